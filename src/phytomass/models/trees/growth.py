"""Growing regression trees on binned features, level by level."""

from typing import NamedTuple

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.models.simd import inner_kernel
from phytomass.models.trees.bags import Bag, draw_to_front, fill_bag
from phytomass.models.trees.bins import BINS, Binned
from phytomass.models.trees.predict_traverse import LEAF, Nodes
from phytomass.models.trees.splits import LANES, Search, best_cuts, random_cuts

UNLIMITED = 2**31


class Rules(NamedTuple):
    """How trees grow. Sizes count distinct rows."""

    candidates: int  # features tried at each node
    min_split: int = 6
    min_leaf: int = 1
    max_depth: int = UNLIMITED
    random_cuts: bool = False


class _Work(NamedTuple):
    state: Array  # of the random numbers
    features: Array  # in the order last drawn
    weights: Array  # of every row, in this tree
    rows: Array  # those in the bag, each node's together
    spans: Array  # (nodes, 3): each node's first and last place in `rows`, and its depth


class Grower:
    """Grows trees on one table, reusing its working space. Each thread needs its own."""

    def __init__(self, binned: Binned, rules: Rules, features: Array | None = None) -> None:
        rows, width = binned.codes.shape
        self.binned, self.rules = binned, rules
        self.features = np.array(np.arange(width) if features is None else features, np.uint32)
        self.most_nodes = min(2 * rows, 2 << min(rules.max_depth, 31))
        self.search = Search.for_rows(rows)
        self.work = _Work(
            np.empty(1, np.uint64),
            self.features.copy(),
            np.empty(rows, np.float32),
            np.empty(rows, np.uint32),
            np.empty((self.most_nodes, 3), np.int64),
        )

    def grow(self, y: Array, bag: Bag, seeds: Array) -> Nodes:
        """One tree per seed, for the float64 target `y`."""
        room = Nodes.empty(len(seeds), len(seeds) * self.most_nodes)
        unit = float(y.max() - y.min()) or 1.0  # keeps single precision in range
        table = self.binned, y, unit, self.features
        _grow(*table, bag, self.rules, seeds, self.search, self.work, room)
        return Nodes(room.starts, *(column[: room.starts[-1]].copy() for column in room[1:]))


@kernel(_nrt=False)
def _grow(
    binned: Binned,
    y: Array,
    unit: float,
    features: Array,
    bag: Bag,
    rules: Rules,
    seeds: Array,
    search: Search,
    work: _Work,
    nodes: Nodes,
) -> None:
    for tree in range(len(seeds)):
        _plant(seeds[tree], bag, features, work)
        root, node, count = nodes.starts[tree], 0, 1
        while node < count:
            first, last, depth = work.spans[node, 0], work.spans[node, 1], work.spans[node, 2]
            rows = work.rows[first:last]
            total, mean, varies = _summarise(rows, y, work.weights)
            feature, value, cut = LEAF, mean, 0.0
            if varies and len(rows) >= rules.min_split and depth < rules.max_depth:
                for place in range(len(rows)):
                    weight = search.weights[place] = work.weights[rows[place]]
                    search.residuals[place] = weight * (y[rows[place]] - mean) * (1 / unit)
                feature, cut = _choose_split(binned, rows, total, rules, search, work)
            if feature != LEAF:
                size, value = _divide(binned, rows, feature, cut, rules.random_cuts, node & 1)
                _set_span(work.spans, count, first, first + size, depth + 1)
                _set_span(work.spans, count + 1, first + size, last, depth + 1)
                count += 2
            nodes.feature[root + node], nodes.value[root + node] = feature, value
            nodes.cover[root + node] = total
            node += 1
        nodes.starts[tree + 1] = root + count


@inner_kernel
def _plant(seed: int, bag: Bag, features: Array, work: _Work) -> None:
    """Start a tree afresh, so that it owes nothing to those grown before it."""
    work.state[0] = seed
    fill_bag(bag, work.state, work.weights)
    for place in range(len(features)):
        work.features[place] = features[place]
    count = 0
    for row in range(len(work.weights)):
        work.rows[count] = row
        count += work.weights[row] > 0
    _set_span(work.spans, 0, 0, count, 0)


@inner_kernel
def _set_span(spans: Array, node: int, first: int, last: int, depth: int) -> None:
    spans[node, 0], spans[node, 1], spans[node, 2] = first, last, depth


@inner_kernel
def _summarise(rows: Array, y: Array, weights: Array) -> tuple[float, float, bool]:
    """The rows' weight, their mean target, and whether it varies."""
    total, excess, varies, first = 0.0, 0.0, False, y[rows[0]]
    for place in range(len(rows)):
        row = rows[place]
        total += weights[row]
        excess += weights[row] * (y[row] - first)
        varies |= y[row] != first
    return total, first + excess / total, varies


@inner_kernel
def _choose_split(
    binned: Binned, rows: Array, total: float, rules: Rules, search: Search, work: _Work
) -> tuple[int, float]:
    """The best (feature, cut) of a random few features, or of more if those are constant."""
    feature, gain, cut = LEAF, -0.5, 0.0
    tried, wanted, constant = 0, rules.candidates, True
    while tried < wanted:
        last = min(tried + LANES, wanted)
        draw_to_front(work.features, tried, last, work.state)
        features = work.features[tried:last]
        if rules.random_cuts:
            random_cuts(binned, rows, features, work.state, rules.min_leaf, search)
        else:
            best_cuts(binned, rows, features, total, rules.min_leaf, search)
        best = 0
        for lane in range(1, len(features)):
            best = lane if search.gains[lane] > search.gains[best] else best
        if search.gains[best] > gain:
            feature, gain, cut = int(features[best]), search.gains[best], search.cuts[best]
        constant = constant and feature == LEAF and _constant(binned.codes, rows, features)
        tried = last
        if constant and tried == wanted:
            wanted = min(wanted + rules.candidates, len(work.features))
    return feature, cut


@inner_kernel
def _constant(codes: Array, rows: Array, features: Array) -> bool:
    for feature in features:
        for row in rows:
            if codes[row, feature] != codes[rows[0], feature]:
                return False
    return True


@inner_kernel
def _divide(
    binned: Binned, rows: Array, feature: int, cut: float, by_value: bool, round_up: int
) -> tuple[int, float]:
    """Move the rows that go left to the front. Returns their number, and the threshold."""
    column, code = np.uint64(feature), 0 if by_value else int(cut)
    if by_value:
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            code += step * (binned.centres[column, np.uint64(code + step)] <= cut)
    size, gap_below, gap_above = 0, np.uint64(BINS), np.uint64(BINS)
    for place in range(len(rows)):
        row = rows[place]
        above = np.int64(binned.codes[row, column]) - code
        rows[place], rows[np.uint64(size)] = rows[np.uint64(size)], row
        size += int(above <= 0)
        # As unsigned numbers, the distances of rows on the other side are too large to count.
        gap_below = min(gap_below, np.uint64(-above))
        gap_above = min(gap_above, np.uint64(above - 1))
    if not by_value:  # cut in the middle of the empty bins between the two sides
        code += int(np.int64(gap_above) - np.int64(gap_below) + round_up) >> 1
    return size, binned.cuts[column, code]
