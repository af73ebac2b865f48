"""Number the leaves of each tree from left to right, for prediction with bitsets."""

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.models.trees.predict_traverse import LEAF, Nodes, max_tree_depth

_MAX_SYMMETRIC_LEVELS = 10


@kernel()
def symmetric_layout(nodes: Nodes, left: Array, split_cuts: Array) -> tuple[Array, Array]:
    """Return the cut of each level and the leaves, if all trees are symmetric (oblivious).

    A short branch repeats its leaf to fill the full depth. The arrays are empty if any tree is not
    symmetric or is too deep.
    """
    trees, depth = len(nodes.starts) - 1, max_tree_depth(nodes.starts, nodes.feature)
    if depth > _MAX_SYMMETRIC_LEVELS:
        return np.zeros((trees, 0), np.uint32), np.empty(0)
    level_cuts, leaves = np.zeros((trees, depth), np.uint32), np.empty(trees << depth)
    levels, first, split = np.zeros(len(left), np.int64), np.zeros(len(left), np.int64), 0
    for tree in range(trees):
        first[nodes.starts[tree]], known = tree << depth, 0
        for node in range(nodes.starts[tree], nodes.starts[tree + 1]):
            level, width = levels[node], 1 << (depth - levels[node])
            if nodes.feature[node] == LEAF:
                leaves[first[node] : first[node] + width] = nodes.value[node]
                continue
            if level < known and level_cuts[tree, level] != split_cuts[split]:
                return np.zeros((trees, 0), np.uint32), np.empty(0)
            level_cuts[tree, level], known, split = split_cuts[split], level + 1, split + 1
            levels[left[node]] = levels[left[node] + 1] = level + 1
            first[left[node]], first[left[node] + 1] = first[node], first[node] + width // 2
    return level_cuts, leaves


@kernel()
def number_leaves(nodes: Nodes, left: Array, spans: Array, leaves: Array) -> None:
    """List the leaves from left to right, and fill `spans` with three leaf numbers per split.

    They are the first leaf of the split, the first leaf of its right side, and one past its last.
    """
    size, first = np.ones(len(left), np.int32), np.zeros(len(left), np.int32)
    for node in range(len(left) - 1, -1, -1):
        if nodes.feature[node] != LEAF:
            size[node] = size[left[node]] + size[left[node] + 1]
    split = 0
    for tree in range(len(nodes.starts) - 1):
        for node in range(nodes.starts[tree], nodes.starts[tree + 1]):
            if nodes.feature[node] == LEAF:
                leaves[(nodes.starts[tree] + tree) // 2 + first[node]] = nodes.value[node]
                continue
            first[left[node]] = first[node]
            first[left[node] + 1] = middle = first[node] + size[left[node]]
            spans[3 * split], spans[3 * split + 1] = first[node], middle
            spans[3 * split + 2] = first[node] + size[node]
            split += 1
