"""What trees make of the rows that their bootstrap samples left out."""

from typing import NamedTuple

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.models.simd import inner_kernel
from phytomass.models.trees.bags import Bag, draw_to_front, fill_bag, uniform
from phytomass.models.trees.predict_traverse import LEAF, Nodes, left_children

# A walker is a row on its way down a tree, which may take one feature from a donor row.
_NODE, _ROW, _SWAPPED, _DONOR = range(4)


class OutOfBag(NamedTuple):
    sums: Array  # by row: of the predictions of the trees that left it out
    counts: Array  # by row: of those trees
    rises: Array  # by feature: in mean squared error when it is permuted, summed over trees

    @property
    def predictions(self) -> Array:
        """NaN for a row that every tree was grown on."""
        means = np.full(len(self.sums), np.nan)
        np.divide(self.sums, self.counts, out=means, where=self.counts > 0)
        return means


class _Work(NamedTuple):
    state: Array
    bagged: Array  # each row's weight in the tree
    rows: Array  # those out of the bag
    walkers: Array
    moving: Array  # the walkers that have not reached a leaf
    errors: Array  # by row: squared, with nothing permuted
    followers: Array  # walkers that retrace the rows' own paths
    shifts: Array  # by feature: how far down `rows` a row's donor is
    strayed: Array  # (features, rows): whether the donor's value has already left the row's path


def score_out_of_bag(
    nodes: Nodes, X: Array, y: Array, weights: Array, bag: Bag, seeds: Array, permute: bool
) -> OutOfBag:
    """Score the trees that were grown from this bag and these seeds."""
    rows, width = X.shape
    scores = OutOfBag(np.zeros(rows), np.zeros(rows), np.zeros(width))
    work = _Work(
        state=np.empty(1, np.uint64),
        bagged=np.empty(rows, np.float32),
        rows=np.empty(rows, np.uint32),
        walkers=np.empty((rows, 4), np.uint32),
        moving=np.empty(rows, np.uint32),
        errors=np.empty(rows),
        followers=np.empty((rows, 2), np.uint32),
        shifts=np.empty(width, np.uint32),
        strayed=np.empty(rows * width * permute, np.bool_),
    )
    left = left_children(nodes.starts, nodes.feature)
    _score(nodes, left, X, y, weights, bag, seeds, permute, work, scores)
    return scores


@kernel(_nrt=False)
def _score(
    nodes: Nodes,
    left: Array,
    X: Array,
    y: Array,
    weights: Array,
    bag: Bag,
    seeds: Array,
    permute: bool,
    work: _Work,
    scores: OutOfBag,
) -> None:
    for tree in range(len(seeds)):
        rows = work.rows[: _list_left_out(bag, seeds[tree], work)]
        root, total = nodes.starts[tree], 0.0
        for place in range(len(rows)):
            _set_walker(work.walkers, place, root, rows[place], LEAF, 0)
        _descend(nodes, left, X, work.walkers[: len(rows)], work.moving)
        for place in range(len(rows)):
            row, prediction = rows[place], nodes.value[work.walkers[place, _NODE]]
            scores.sums[row] += prediction
            scores.counts[row] += 1
            work.errors[row] = (y[row] - prediction) ** 2
            total += weights[row]
        if not permute or total == 0 or nodes.feature[root] == LEAF:
            continue
        following = _choose_donors(rows, root, work)
        while following:
            following, strays = _follow(nodes, left, X, rows, following, work)
            _descend(nodes, left, X, work.walkers[:strays], work.moving)
            for place in range(strays):
                row, leaf = work.walkers[place, _ROW], work.walkers[place, _NODE]
                rise = (y[row] - nodes.value[leaf]) ** 2 - work.errors[row]
                scores.rises[work.walkers[place, _SWAPPED]] += rise * weights[row] * (1 / total)


@inner_kernel
def _list_left_out(bag: Bag, seed: int, work: _Work) -> int:
    work.state[0] = seed
    fill_bag(bag, work.state, work.bagged)
    count = 0
    for row in range(len(work.bagged)):
        work.rows[np.uint64(count)] = row
        count += work.bagged[row] == 0
    return count


@inner_kernel
def _set_walker(walkers: Array, place: int, node: int, row: int, swapped: int, donor: int) -> None:
    at = np.uint64(place)
    walkers[at, _NODE], walkers[at, _ROW] = node, row
    walkers[at, _SWAPPED], walkers[at, _DONOR] = swapped, donor


@inner_kernel
def _descend(nodes: Nodes, left: Array, X: Array, walkers: Array, moving: Array) -> None:
    """Take all the walkers to their leaves, a level at a time."""
    count = 0
    for place in range(len(walkers)):
        moving[np.uint64(count)] = place
        count += nodes.feature[walkers[place, _NODE]] != LEAF
    while count:
        remaining = 0
        for place in range(count):
            walker = moving[place]
            node = walkers[walker, _NODE]
            feature = np.uint32(nodes.feature[node])
            swapped = feature == walkers[walker, _SWAPPED]
            source = walkers[walker, np.uint64(_ROW + swapped * (_DONOR - _ROW))]
            child = np.uint32(left[node] + (X[source, feature] > nodes.value[node]))
            walkers[walker, _NODE], moving[np.uint64(remaining)] = child, walker
            remaining += nodes.feature[child] != LEAF
        count = remaining


@inner_kernel
def _choose_donors(rows: Array, root: int, work: _Work) -> int:
    """Permute every feature, as one shuffle of the rows and a random rotation each."""
    work.state[0] = ~work.state[0]  # leave the stream of numbers that chose the tree's splits
    draw_to_front(rows, 0, len(rows), work.state)
    for feature in range(len(work.shifts)):
        work.shifts[feature] = int(uniform(work.state) * len(rows))
    for cell in range(len(rows) * len(work.shifts)):
        work.strayed[cell] = False
    for place in range(len(rows)):
        work.followers[place, 0], work.followers[place, 1] = root, place
    return len(rows)


@inner_kernel
def _follow(
    nodes: Nodes, left: Array, X: Array, rows: Array, count: int, work: _Work
) -> tuple[int, int]:
    """Take the rows one step down their own paths, and start a walker wherever a donor's value
    first turns the other way: no other permutation changes a prediction. Counts both."""
    remaining = strays = 0
    for follower in range(count):
        node, place = work.followers[follower, 0], work.followers[follower, 1]
        feature, threshold = np.uint32(nodes.feature[node]), nodes.value[node]
        shifted = np.int64(place) + np.int64(work.shifts[feature])
        row, donor = rows[place], rows[np.uint64(shifted - len(rows) * (shifted >= len(rows)))]
        right, donor_right = X[row, feature] > threshold, X[donor, feature] > threshold
        cell = np.uint64(np.int64(feature) * len(rows) + place)
        _set_walker(work.walkers, strays, left[node] + donor_right, row, int(feature), donor)
        strays += (right != donor_right) > work.strayed[cell]
        work.strayed[cell] |= right != donor_right
        child, at = np.uint32(left[node] + right), np.uint64(remaining)
        work.followers[at, 0], work.followers[at, 1] = child, place
        remaining += nodes.feature[child] != LEAF
    return remaining, strays
