"""Which rows a tree is grown on. A tree's seed alone decides, so its bag need not be kept."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.models.simd import inner_kernel


class Bag(NamedTuple):
    """Either a bootstrap sample or, with no `slots`, all rows at their own weights."""

    weights: Array  # for a bootstrap, cumulative and rising to the number of draws
    slots: Array  # the first row that a draw between each two whole numbers can land on
    groups: Array = np.empty(0, np.intp)  # of each row, if it is groups that are drawn

    @classmethod
    def bootstrap(cls, weights: Array, draws: int) -> "Bag":
        """Rows drawn with replacement, with chances in proportion to their weights."""
        cumulative = np.cumsum(weights, dtype=np.float64)
        cumulative = cumulative * draws / cumulative[-1]
        return cls(cumulative, np.searchsorted(cumulative, np.arange(draws), side="right"))

    @classmethod
    def of_groups(cls, labels: Array) -> "Bag":
        """Whole groups drawn with replacement, so that no row out of bag has a sibling in it."""
        groups, names = pd.factorize(labels, use_na_sentinel=False)
        return cls.bootstrap(np.ones(len(names)), len(names))._replace(groups=groups)

    @classmethod
    def whole(cls, weights: Array) -> "Bag":
        return cls(np.array(weights, np.float64), np.empty(0, np.intp))


@inner_kernel
def uniform(state: Array) -> float:
    """The next number in [0, 1) from SplitMix64, whose state is one unsigned word."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    word = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64(word >> np.uint64(32))) * 2.0**-32


@inner_kernel
def draw_to_front(items: Array, first: int, last: int, state: Array) -> None:
    """Fill places `first` to `last` with a random choice of the items from `first` on."""
    for place in range(first, last):
        other = place + int(uniform(state) * (len(items) - place))
        items[place], items[other] = items[other], items[place]


@inner_kernel
def fill_bag(bag: Bag, state: Array, weights: Array) -> None:
    """Set each row's weight in one tree."""
    draws = len(bag.slots)
    for row in range(len(weights)):
        weights[row] = 0 if draws else bag.weights[row]
    for _ in range(draws):
        point = uniform(state) * draws
        drawn = np.uint64(bag.slots[np.uint64(point)])
        while bag.weights[drawn] <= point:
            drawn += np.uint64(1)
        weights[drawn] += 1
    for row in range(len(bag.groups) - 1, -1, -1):  # numbered as met, so no group is above its row
        weights[row] = weights[bag.groups[row]]
