"""Bin each feature into one byte per row, so that growing a tree needs no sorting."""

from typing import NamedTuple

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.core.errors import InputError

BINS = 256
_MAX_ROWS = 10_000_000  # single precision must count them exactly
_EVEN_SHARE = 0.25  # share of the edges spaced by value, not rank, to resolve long tails


class BinnedFeatures(NamedTuple):
    X: Array  # (rows, features) float32
    codes: Array  # (rows, features): the number of cuts below each value
    cuts: Array  # (features, BINS): the upper edge of each bin, then infinity
    centres: Array  # (features, BINS): the middle value of each bin, then infinity
    max_bins: int


def bin_features(X: Array, weights: Array | None = None) -> BinnedFeatures:
    """Bin the finite matrix `X`. Rows with zero weight do not affect the bin edges."""
    if len(X) > _MAX_ROWS:
        raise InputError(f"Trees take at most {_MAX_ROWS:,} rows, not {len(X):,}. Use a sample.")
    X = np.array(X, np.float32, order="C")
    ordered = np.array((X if weights is None else X[weights > 0]).T, order="C")
    ordered.sort()
    cuts, centres = np.full((2, X.shape[1], BINS), np.inf, np.float32)
    codes = np.empty(X.shape, np.uint8)
    return BinnedFeatures(X, codes, cuts, centres, _fill_bins(X, ordered, codes, cuts, centres))


@kernel()
def _fill_bins(X: Array, ordered: Array, codes: Array, cuts: Array, centres: Array) -> int:
    most = 1
    for feature in range(X.shape[1]):
        most = max(most, _place_cuts(ordered[feature], cuts[feature], centres[feature]))
        for row in range(len(X)):
            code = 0
            for step in (128, 64, 32, 16, 8, 4, 2, 1):
                code += step * (cuts[feature, code + step - 1] < X[row, feature])
            codes[row, feature] = code
    return most


@kernel()
def _place_cuts(values: Array, cuts: Array, centres: Array) -> int:
    """Place bin edges halfway between sorted values, and return the number of bins.

    If there are enough bins, each distinct value gets its own.
    """
    distinct = 1
    for value in values:
        if value > values[distinct - 1]:
            values[distinct] = value
            distinct += 1
    lowest = np.float64(values[0])
    per_rank = (BINS - 1) * (1 - _EVEN_SHARE) / distinct
    per_value = (BINS - 1) * _EVEN_SHARE / (values[distinct - 1] - lowest)
    count = first = reached = 0
    for rank in range(1, distinct):
        position = int(rank * per_rank + (values[rank] - lowest) * per_value)
        if distinct <= BINS or position > reached:
            middle = np.float32((np.float64(values[rank - 1]) + np.float64(values[rank])) / 2)
            cuts[count] = middle if middle < values[rank] else values[rank - 1]
            centres[count] = values[(first + rank) // 2]
            count, first, reached = count + 1, rank, position
    centres[count] = values[(first + distinct) // 2]
    return count + 1
