"""Prediction for many rows, with one bit per row: a split decides 512 rows in one instruction.

Number a tree's leaves from left to right, and let `beyond[j]` be the set of rows whose leaf is j
or later. A split over leaves a to e - 1, whose right side starts at j, gives

    beyond[j] = beyond[a] where the row exceeds the threshold, and beyond[e] elsewhere.

Bit b of a row's leaf number is then the parity of `beyond` over the multiples of 2^b.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array, kernel
from phytomass.models.simd import (
    aligned_zeros,
    as_word,
    bits,
    filled,
    inner_kernel,
    load,
    store,
    where,
)
from phytomass.models.trees.walking import LEAF, Nodes

MOST_LEAVES = 2**16 - 1  # in one tree
_BLOCK = 512  # rows
_WORDS = _BLOCK // 64
_BATCH = 4  # trees whose leaves are looked up together


class Slices(NamedTuple):
    cuts: Array  # each feature's distinct thresholds
    cut_starts: Array  # by feature
    steps: Array  # (splits, 4): where a split finds its cut's rows, and beyond[a], [j] and [e]
    leaves: Array  # their values, left to right
    leaf_starts: Array  # by tree

    @classmethod
    def of(cls, nodes: Nodes, left: Array, n_features: int) -> "Slices":
        splits = nodes.feature != LEAF
        # For float32 features, a threshold is as good as the next float32 down.
        thresholds = nodes.value[splits].astype(np.float32)
        np.nextafter(thresholds, -np.inf, out=thresholds, where=thresholds > nodes.value[splits])
        keys = (nodes.feature[splits].astype(np.int64) << 32) | thresholds.view(np.uint32)
        cut_of_split, distinct = pd.factorize(keys, sort=True)
        cuts = distinct.astype(np.uint32).view(np.float32)
        cut_starts = np.searchsorted(distinct >> 32, np.arange(n_features + 1))
        leaf_starts = (nodes.starts + np.arange(len(nodes.starts))) // 2
        steps, leaves = np.empty((len(keys), 4), np.uint32), np.empty(leaf_starts[-1])
        steps[:, 0] = cut_of_split * _WORDS
        _number_leaves(nodes, left, steps, leaves)
        return cls(cuts, cut_starts, steps, leaves, leaf_starts)

    def add_leaves(self, columns: Array, sums: Array) -> None:
        """Add the leaves that each row reaches to `sums`, a (groups of trees, rows) array."""
        work = _Work(
            values=aligned_zeros(_BLOCK, np.float32),
            exceeds=aligned_zeros(len(self.cuts) * _WORDS, np.uint64),
            beyond=aligned_zeros((np.diff(self.leaf_starts).max() + 1) * _WORDS, np.uint64),
            planes=aligned_zeros(16 * _WORDS, np.uint64),
            numbers=aligned_zeros(_BATCH * _BLOCK, np.uint16).reshape(_BATCH, _BLOCK),
        )
        views = work.exceeds.view(np.uint16), work.planes.view(np.uint32)
        _add_leaves(self, columns, sums, work, *views)


class _Work(NamedTuple):
    """For one block of rows."""

    values: Array  # of one feature
    exceeds: Array  # by cut: the set of rows above it
    beyond: Array  # by leaf of one tree
    planes: Array  # by bit of that tree's leaf numbers: the set of rows that have it
    numbers: Array  # (trees of the batch, rows)


@kernel()
def _number_leaves(nodes: Nodes, left: Array, steps: Array, leaves: Array) -> None:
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
            steps[split, 1], steps[split, 2] = first[node] * _WORDS, middle * _WORDS
            steps[split, 3] = (first[node] + size[node]) * _WORDS
            split += 1


@kernel(_nrt=False)
def _add_leaves(
    slices: Slices, columns: Array, sums: Array, work: _Work, exceeds16: Array, planes32: Array
) -> None:
    per_group = (len(slices.leaf_starts) - 1) // len(sums)
    for first in range(0, columns.shape[1], _BLOCK):
        for feature in range(len(columns)):
            start, end = slices.cut_starts[feature], slices.cut_starts[feature + 1]
            if start < end:
                values = columns[feature, first : first + _BLOCK]
                for row in range(len(values)):
                    work.values[row] = values[row]
                _compare(work.values, slices.cuts[start:end], exceeds16[start * _BLOCK // 16 :])
        for group in range(len(sums)):
            for tree in range(group * per_group, (group + 1) * per_group, _BATCH):
                batch = min(_BATCH, (group + 1) * per_group - tree)
                for member in range(batch):
                    count = _find_leaves(slices, tree + member, work.exceeds, work.beyond)
                    depth = _leaf_bits(work.beyond, count, work.planes)
                    _read_numbers(planes32, depth, work.numbers[member])
                _look_up(slices, tree, batch, work.numbers, sums[group, first : first + _BLOCK])


@inner_kernel
def _compare(values: Array, cuts: Array, words: Array) -> None:
    """For each cut, the set of rows that exceed it, as 16-bit words."""
    for word in range(0, _BLOCK // 16, 4):
        a, b = load(values, word * 16), load(values, word * 16 + 16)
        c, d = load(values, word * 16 + 32), load(values, word * 16 + 48)
        for index in range(len(cuts)):
            cut, place = cuts[index], index * (_BLOCK // 16) + word
            words[np.uint64(place)] = as_word(cut < a)
            words[np.uint64(place + 1)] = as_word(cut < b)
            words[np.uint64(place + 2)] = as_word(cut < c)
            words[np.uint64(place + 3)] = as_word(cut < d)


@inner_kernel
def _find_leaves(slices: Slices, tree: int, exceeds: Array, beyond: Array) -> int:
    """Fill `beyond` for one tree, and return its number of leaves."""
    first, last = slices.leaf_starts[tree], slices.leaf_starts[tree + 1]
    store(beyond, 0, -1)
    store(beyond, (last - first) * _WORDS, 0)
    steps = slices.steps[first - tree : last - tree - 1]
    for split in range(len(steps)):
        right = load(exceeds, steps[split, 0]) & load(beyond, steps[split, 1])
        store(beyond, steps[split, 2], right | load(beyond, steps[split, 3]))
    return int(last - first)


@inner_kernel
def _leaf_bits(beyond: Array, count: int, planes: Array) -> int:
    """Fill `planes` with the bits of the leaf numbers, highest first, and count them."""
    depth = 0
    while 1 << depth < count:
        depth += 1
    parity = filled(np.uint64(0))
    for plane in range(depth):
        stride = _WORDS << (depth - plane)
        place = stride >> 1
        while place < count * _WORDS:
            parity = parity ^ load(beyond, place)
            place += stride
        store(planes, plane * _WORDS, parity)
    return depth


@inner_kernel
def _read_numbers(words: Array, depth: int, numbers: Array) -> None:
    """Turn bit planes, as 32-bit words, into one number per row."""
    for word in range(0, _BLOCK // 32, 4):
        a = b = c = d = filled(np.uint16(0))
        for plane in range(depth):
            place, bit = plane * 2 * _WORDS + word, 1 << (depth - 1 - plane)
            a = where(bits(words[np.uint64(place)]), a | bit, a)
            b = where(bits(words[np.uint64(place + 1)]), b | bit, b)
            c = where(bits(words[np.uint64(place + 2)]), c | bit, c)
            d = where(bits(words[np.uint64(place + 3)]), d | bit, d)
        store(numbers, word * 32, a)
        store(numbers, word * 32 + 32, b)
        store(numbers, word * 32 + 64, c)
        store(numbers, word * 32 + 96, d)


@inner_kernel
def _look_up(slices: Slices, tree: int, batch: int, numbers: Array, sums: Array) -> None:
    """Add leaves in the order of their trees, as walking does, so that both give the same sums."""
    leaves, starts = slices.leaves, slices.leaf_starts
    if batch == _BATCH:
        a, b = leaves[starts[tree] :], leaves[starts[tree + 1] :]
        c, d = leaves[starts[tree + 2] :], leaves[starts[tree + 3] :]
        for row in range(len(sums)):
            partial = sums[row] + a[numbers[0, row]] + b[numbers[1, row]]
            sums[row] = partial + c[numbers[2, row]] + d[numbers[3, row]]
        return
    for member in range(batch):
        a = leaves[starts[tree + member] :]
        for row in range(len(sums)):
            sums[row] += a[numbers[member, row]]
