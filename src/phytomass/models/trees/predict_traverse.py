"""The layout of tree nodes, and prediction by traversal, which needs almost no preparation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from phytomass.core.arrays import Array, kernel

LEAF = -1
_BLOCK = 1024  # rows that descend together, which hides memory and branch delays


class Nodes(NamedTuple):
    """The nodes of several trees, one tree after another, each in breadth-first order.

    No links are stored: the children of a tree's k-th split are its nodes 2k + 1 and 2k + 2.
    """

    starts: Array  # each tree's root, then the number of nodes
    feature: Array  # or LEAF
    value: Array  # a leaf's prediction, or the highest value that a split sends left
    cover: Array  # the training weight that reached the node

    @classmethod
    def empty(cls, trees: int, nodes: int) -> "Nodes":
        columns = (np.empty(nodes, dtype) for dtype in (np.int32, np.float64, np.float32))
        return cls(np.zeros(trees + 1, np.int64), *columns)

    @classmethod
    def tree(cls, feature: ArrayLike, value: ArrayLike, cover: ArrayLike) -> "Nodes":
        columns = np.array(feature, np.int32), np.array(value, float), np.array(cover, np.float32)
        return cls(np.array([0, np.size(columns[0])], np.int64), *columns)

    @classmethod
    def join(cls, parts: Sequence["Nodes"]) -> "Nodes":
        starts, *columns = zip(*parts, strict=True)
        sizes = np.concatenate([[0], *(each[1:] - each[:-1] for each in starts)])
        return cls(np.cumsum(sizes), *(np.concatenate(column) for column in columns))

    def part(self, first: int, last: int) -> "Nodes":
        """Return the trees from `first` up to, but not including, `last`."""
        starts = self.starts[first : last + 1]
        return Nodes(starts - starts[0], *(column[starts[0] : starts[-1]] for column in self[1:]))


def sum_leaves(nodes: Nodes, columns: Array) -> Array:
    """Sum the leaves that each row reaches. `columns` is (features, rows), and is not checked."""
    sums = np.zeros((1, columns.shape[1]))
    traverse(nodes, left_children(nodes.starts, nodes.feature), columns, sums)
    return sums.ravel()


@kernel()
def left_children(starts: Array, feature: Array) -> Array:
    """Return the index of each split's left child. The right child follows it."""
    left = np.empty(len(feature), np.uint32)
    for tree in range(len(starts) - 1):
        child = starts[tree] + 1
        for node in range(starts[tree], starts[tree + 1]):
            left[node] = child
            child += 2 * (feature[node] != LEAF)
    return left


@kernel()
def max_tree_depth(starts: Array, feature: Array) -> int:
    """Return the largest number of splits between a root and a leaf."""
    most = 0
    for root in starts[:-1]:
        first, last, depth = root, root + 1, -1
        while first < last:
            splits = 0
            for node in range(first, last):
                splits += feature[node] != LEAF
            first, last, depth = last, last + 2 * splits, depth + 1
        most = max(most, depth)
    return most


@kernel()
def right_share(cover: Array, left_child: int) -> float:
    """Return the share of a split's training weight that went right."""
    total = np.float64(cover[left_child]) + cover[left_child + 1]
    return float(cover[left_child + 1] / total) if total > 0 else 0.5


@kernel()
def traverse(nodes: Nodes, left: Array, columns: Array, sums: Array) -> None:
    """Add the leaves that each row reaches to `sums`, a (groups of trees, rows) array."""
    at, moving = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    trees = len(nodes.starts) - 1
    for tree in range(trees):
        root, group = nodes.starts[tree], tree * len(sums) // trees
        for first in range(0, columns.shape[1], _BLOCK):
            size = min(_BLOCK, columns.shape[1] - first)
            for row in range(size):
                at[row], moving[row] = root, row
            count = size if nodes.feature[root] != LEAF else 0
            while count:
                remaining = 0
                for index in range(count):
                    cursor = moving[index]
                    node = at[cursor]
                    value = columns[np.uint32(nodes.feature[node]), np.uint64(first + cursor)]
                    at[cursor] = child = np.uint32(left[node] + (value > nodes.value[node]))
                    moving[np.uint64(remaining)] = cursor
                    remaining += nodes.feature[child] != LEAF
                count = remaining
            for row in range(size):
                sums[group, np.uint64(first + row)] += nodes.value[at[row]]
