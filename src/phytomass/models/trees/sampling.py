"""Draw the training rows of each tree.

The sample depends only on the tree's seed, so it can be drawn again and need not be stored.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.models.simd import inner_kernel


class RowSampler(NamedTuple):
    """Draws a bootstrap sample or, if `first_rows` is empty, takes all rows with their weights."""

    weights: Array  # for a bootstrap: cumulative, and scaled to end at the number of draws
    first_rows: Array  # for each integer k: the first row that a draw in [k, k + 1) can select
    groups: Array = np.empty(0, np.intp)  # the group of each row, if whole groups are drawn

    @classmethod
    def bootstrap(cls, weights: Array, draws: int) -> "RowSampler":
        """Draw rows with replacement, with probabilities in proportion to their weights."""
        cumulative = np.cumsum(weights, dtype=np.float64)
        cumulative = cumulative * draws / cumulative[-1]
        return cls(cumulative, np.searchsorted(cumulative, np.arange(draws), side="right"))

    @classmethod
    def of_groups(cls, labels: Array) -> "RowSampler":
        """Draw whole groups with replacement, so that a group is wholly in or out of the bag."""
        groups, names = pd.factorize(labels, use_na_sentinel=False)
        return cls.bootstrap(np.ones(len(names)), len(names))._replace(groups=groups)

    @classmethod
    def all_rows(cls, weights: Array) -> "RowSampler":
        """Give every tree all rows, with the given weights."""
        return cls(np.array(weights, np.float64), np.empty(0, np.intp))


@inner_kernel
def uniform(state: Array) -> float:
    """Return the next random number in [0, 1) from SplitMix64, whose state is one uint64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    word = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64(word >> np.uint64(32))) * 2.0**-32


@inner_kernel
def partial_shuffle(items: Array, first: int, last: int, state: Array) -> None:
    """Shuffle partly: fill positions `first` to `last` with random items from `first` onwards."""
    for place in range(first, last):
        other = place + int(uniform(state) * (len(items) - place))
        items[place], items[other] = items[other], items[place]


@inner_kernel
def draw_sample(sampler: RowSampler, state: Array, weights: Array) -> None:
    """Draw the sample of one tree, and write the weight of each row into `weights`."""
    draws = len(sampler.first_rows)
    for row in range(len(weights)):
        weights[row] = 0 if draws else sampler.weights[row]
    for _ in range(draws):
        point = uniform(state) * draws
        drawn = np.uint64(sampler.first_rows[np.uint64(point)])
        while sampler.weights[drawn] <= point:
            drawn += np.uint64(1)
        weights[drawn] += 1
    # Groups are numbered in order of appearance, so a backward pass overwrites no count too early.
    for row in range(len(sampler.groups) - 1, -1, -1):
        weights[row] = weights[sampler.groups[row]]
