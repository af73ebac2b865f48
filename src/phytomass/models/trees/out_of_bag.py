"""Out-of-bag predictions and permutation importance (Breiman 2001)."""

from typing import NamedTuple

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.models.simd import inner_kernel
from phytomass.models.trees.predict_traverse import LEAF, Nodes, left_children
from phytomass.models.trees.sampling import RowSampler, draw_sample, partial_shuffle, uniform

# A cursor holds a row and its current node. One feature may be permuted: its value is then read
# from another row, the donor.
_NODE, _ROW, _PERMUTED, _DONOR = range(4)


class OutOfBag(NamedTuple):
    sums: Array  # by row: the sum of the predictions of the trees that left it out
    counts: Array  # by row: the number of those trees
    increases: Array  # by feature: the increase in MSE when it is permuted, summed over trees

    @property
    def predictions(self) -> Array:
        """The mean out-of-bag prediction; NaN for a row that was in the sample of every tree."""
        means = np.full(len(self.sums), np.nan)
        np.divide(self.sums, self.counts, out=means, where=self.counts > 0)
        return means


class _OutOfBagWorkspace(NamedTuple):
    state: Array
    bagged: Array  # each row's weight in the tree
    rows: Array  # the out-of-bag rows
    cursors: Array
    moving: Array  # the cursors that have not reached a leaf
    errors: Array  # by row: the squared error with nothing permuted
    paths: Array  # the node and position of each row on its unpermuted path
    shifts: Array  # by feature: the offset in `rows` from a row to its donor
    diverged: Array  # (features, rows): whether the donor's value has taken another branch


def score_out_of_bag(
    nodes: Nodes,
    X: Array,
    y: Array,
    weights: Array,
    sampler: RowSampler,
    seeds: Array,
    permute: bool,
) -> OutOfBag:
    """Score trees on their out-of-bag rows, given the sampler and seeds that grew them."""
    rows, width = X.shape
    scores = OutOfBag(np.zeros(rows), np.zeros(rows), np.zeros(width))
    work = _OutOfBagWorkspace(
        state=np.empty(1, np.uint64),
        bagged=np.empty(rows, np.float32),
        rows=np.empty(rows, np.uint32),
        cursors=np.empty((rows, 4), np.uint32),
        moving=np.empty(rows, np.uint32),
        errors=np.empty(rows),
        paths=np.empty((rows, 2), np.uint32),
        shifts=np.empty(width, np.uint32),
        diverged=np.empty(rows * width * permute, np.bool_),
    )
    left = left_children(nodes.starts, nodes.feature)
    _score(nodes, left, X, y, weights, sampler, seeds, permute, work, scores)
    return scores


@kernel(_nrt=False)
def _score(
    nodes: Nodes,
    left: Array,
    X: Array,
    y: Array,
    weights: Array,
    sampler: RowSampler,
    seeds: Array,
    permute: bool,
    work: _OutOfBagWorkspace,
    scores: OutOfBag,
) -> None:
    for tree in range(len(seeds)):
        rows = work.rows[: _list_left_out(sampler, seeds[tree], work)]
        root, total = nodes.starts[tree], 0.0
        for index in range(len(rows)):
            _set_cursor(work.cursors, index, root, rows[index], LEAF, 0)
        _descend(nodes, left, X, work.cursors[: len(rows)], work.moving)
        for index in range(len(rows)):
            row, prediction = rows[index], nodes.value[work.cursors[index, _NODE]]
            scores.sums[row] += prediction
            scores.counts[row] += 1
            work.errors[row] = (y[row] - prediction) ** 2
            total += weights[row]
        if not permute or total == 0 or nodes.feature[root] == LEAF:
            continue
        active = _choose_donors(rows, root, work)
        while active:
            active, started = _step_paths(nodes, left, X, rows, active, work)
            _descend(nodes, left, X, work.cursors[:started], work.moving)
            for index in range(started):
                row, leaf = work.cursors[index, _ROW], work.cursors[index, _NODE]
                increase = (y[row] - nodes.value[leaf]) ** 2 - work.errors[row]
                scores.increases[work.cursors[index, _PERMUTED]] += (
                    increase * weights[row] * (1 / total)
                )


@inner_kernel
def _list_left_out(sampler: RowSampler, seed: int, work: _OutOfBagWorkspace) -> int:
    work.state[0] = seed
    draw_sample(sampler, work.state, work.bagged)
    count = 0
    for row in range(len(work.bagged)):
        work.rows[np.uint64(count)] = row
        count += work.bagged[row] == 0
    return count


@inner_kernel
def _set_cursor(cursors: Array, index: int, node: int, row: int, permuted: int, donor: int) -> None:
    at = np.uint64(index)
    cursors[at, _NODE], cursors[at, _ROW] = node, row
    cursors[at, _PERMUTED], cursors[at, _DONOR] = permuted, donor


@inner_kernel
def _descend(nodes: Nodes, left: Array, X: Array, cursors: Array, moving: Array) -> None:
    """Move all the cursors down to their leaves, one level at a time."""
    count = 0
    for index in range(len(cursors)):
        moving[np.uint64(count)] = index
        count += nodes.feature[cursors[index, _NODE]] != LEAF
    while count:
        remaining = 0
        for index in range(count):
            cursor = moving[index]
            node = cursors[cursor, _NODE]
            feature = np.uint32(nodes.feature[node])
            permuted = feature == cursors[cursor, _PERMUTED]
            source = cursors[cursor, np.uint64(_ROW + permuted * (_DONOR - _ROW))]
            child = np.uint32(left[node] + (X[source, feature] > nodes.value[node]))
            cursors[cursor, _NODE], moving[np.uint64(remaining)] = child, cursor
            remaining += nodes.feature[child] != LEAF
        count = remaining


@inner_kernel
def _choose_donors(rows: Array, root: int, work: _OutOfBagWorkspace) -> int:
    """Permute every feature: shuffle the rows once, then rotate them randomly for each feature."""
    work.state[0] = ~work.state[0]  # use other random numbers than those that chose the splits
    partial_shuffle(rows, 0, len(rows), work.state)
    for feature in range(len(work.shifts)):
        work.shifts[feature] = int(uniform(work.state) * len(rows))
    for cell in range(len(rows) * len(work.shifts)):
        work.diverged[cell] = False
    for index in range(len(rows)):
        work.paths[index, 0], work.paths[index, 1] = root, index
    return len(rows)


@inner_kernel
def _step_paths(
    nodes: Nodes, left: Array, X: Array, rows: Array, count: int, work: _OutOfBagWorkspace
) -> tuple[int, int]:
    """Move each row one step down its unpermuted path.

    A cursor starts wherever a donor's value first takes the other branch, since only those
    permutations can change a prediction. Return the number of rows that have not reached a leaf,
    and the number of new cursors.
    """
    remaining = started = 0
    for path in range(count):
        node, index = work.paths[path, 0], work.paths[path, 1]
        feature, threshold = np.uint32(nodes.feature[node]), nodes.value[node]
        shifted = np.int64(index) + np.int64(work.shifts[feature])
        row, donor = rows[index], rows[np.uint64(shifted - len(rows) * (shifted >= len(rows)))]
        right, donor_right = X[row, feature] > threshold, X[donor, feature] > threshold
        cell = np.uint64(np.int64(feature) * len(rows) + index)
        _set_cursor(work.cursors, started, left[node] + donor_right, row, int(feature), donor)
        started += (right != donor_right) > work.diverged[cell]
        work.diverged[cell] |= right != donor_right
        child, at = np.uint32(left[node] + right), np.uint64(remaining)
        work.paths[at, 0], work.paths[at, 1] = child, index
        remaining += nodes.feature[child] != LEAF
    return remaining, started
