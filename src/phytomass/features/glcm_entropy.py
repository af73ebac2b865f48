"""GLCM entropy and angular second moment (ASM), from a sliding histogram of pixel pairs.

In a symmetric GLCM of N pairs, a pair that occurs c times has P = m / 2N, where m is 2c on the
diagonal and c off it. So entropy is (N ln 2N - sum of c ln m) / N, and the second moment is
(sum of c m) / 2N². Both sums share one int64, and a table gives its change when a count rises by
one. The cost grows with the window's side, not its area. Rounding errors do not accumulate.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from phytomass.core.arrays import Array, kernel

ENTROPY_AND_ASM = ("entropy", "ASM")


class _Tables(NamedTuple):
    steps: Array  # by count, in three parts: pairs with a missing pixel, off the diagonal, on it
    start: Array  # for each kind of pair and direction, where its part of `steps` begins
    log_terms: Array  # N ln 2N in fixed point, by N
    scales: Array  # by N: the factors for entropy and second moment, and whether N > 0
    bits: int  # the low bits, which hold the sum of c m


def entropy_and_asm(grey: Array, window: int, levels: int) -> Array:
    """Compute the entropy and ASM of each window that is completely inside `grey`.

    `grey` is int16, and negative where a pixel is missing.
    """
    tables = _tables(window, levels)
    pairs = _code_pairs(grey)
    return _slide(grey, pairs, window, tables.start.copy(), tables.steps, *tables[2:])


@lru_cache(maxsize=16)
def _tables(window: int, levels: int) -> _Tables:
    max_pairs = window * (window - 1)
    counts = np.arange(max_pairs + 2)
    bits = (2 * max_pairs * max_pairs).bit_length()
    unit = 2.0 ** min(62 - bits - int(max_pairs * np.log(2 * max_pairs) + 1).bit_length(), 32)
    off, on = (np.rint(xlogy(counts, m * counts) * unit).astype(np.int64) for m in (1, 2))
    steps = np.diff([0 * counts, (off << bits) + counts**2, (on << bits) + 2 * counts**2])
    high, low = np.tril_indices(levels)
    start = np.r_[0, np.where(high == low, 2, 1) * (max_pairs + 1)].astype(np.uint32)
    share = (counts > 0) / np.maximum(counts, 1)
    scales = np.column_stack([share / unit, share**2 / 2, counts > 0])
    return _Tables(steps.ravel(), np.repeat(start, 4), on, scales, bits)


@kernel()
def _code_pairs(grey: Array) -> Array:
    """Give a code to each pair of adjacent pixels, or 0 if either pixel is missing.

    The four directions are stored at the lower right pixel of the pair's bounding box. The image is
    treated as one long row. Windows that wrap around its edge are never used.
    """
    width, line = grey.shape[1], grey.ravel()
    pairs = np.zeros(4 * (line.size + 1), np.uint16)
    for p in range(1, width):
        pairs[4 * p] = _code(line[p - 1], line[p])
    pairs[4 * width + 1] = _code(line[0], line[width])
    corner, above, left, here = line, line[1:], line[width:], line[width + 1 :]
    rest = pairs[4 * (width + 1) :]
    for p in range(here.size):
        rest[4 * p] = _code(left[p], here[p])
        rest[4 * p + 1] = _code(above[p], here[p])
        rest[4 * p + 2] = _code(corner[p], here[p])
        rest[4 * p + 3] = _code(above[p], left[p])
    return pairs


@kernel(inline="always")
def _code(i: Any, j: Any) -> np.uint16:
    low, high = min(i, j), max(i, j)
    return np.uint16((np.uint16(high * (high + 1)) >> 1) + low + 1 if low >= 0 else 0)


@kernel(inline="always")
def _swap(
    pairs: Array, counts: Array, steps: Array, leaving: int, entering: int, direction: int
) -> int:
    """Replace one pair of the window by another, and return the change in the sums."""
    old = np.uint64(4 * pairs[np.uint64(4 * leaving + direction)] + direction)
    reduced_count = np.uint32(counts[old] - 1)
    counts[old] = reduced_count
    new = np.uint64(4 * pairs[np.uint64(4 * entering + direction)] + direction)
    new_count = counts[new]
    counts[new] = new_count + 1
    change: int = steps[new_count] - steps[reduced_count]
    return change


@kernel()
def _first_window(pairs: Array, width: int, window: int, counts: Array, steps: Array) -> Array:
    sums = np.zeros(4, np.int64)
    for direction in range(4):
        for y in range(int(direction != 0), window):
            for x in range(int(direction != 1), window):
                cell = 4 * pairs[4 * (y * width + x) + direction] + direction
                sums[direction] += steps[counts[cell]]
                counts[cell] += 1
    return sums


@kernel()
def _slide(
    grey: Array,
    pairs: Array,
    window: int,
    counts: Array,
    steps: Array,
    log_terms: Array,
    scales: Array,
    bits: int,
) -> Array:
    width, half = grey.shape[1], window // 2
    rows, columns = grey.shape[0] - window + 1, width - window + 1
    measures = np.empty((2, rows, columns), np.float32)
    across, down, diagonal, antidiagonal = _first_window(pairs, width, window, counts, steps)
    axial_pairs, diagonal_pairs = window * (window - 1), (window - 1) ** 2
    for row in range(rows):
        centres = grey[row + half, half:]
        for column in range(width if row < rows - 1 else columns):
            if column < columns:
                entropy = moment = directions = 0.0
                for sums, present in (
                    (across, axial_pairs - counts[0]),
                    (down, axial_pairs - counts[1]),
                    (diagonal, diagonal_pairs - counts[2]),
                    (antidiagonal, diagonal_pairs - counts[3]),
                ):
                    n = np.uint64(present)
                    entropy += (log_terms[n] - (sums >> bits)) * scales[n, 0]
                    moment += (sums & ((1 << bits) - 1)) * scales[n, 1]
                    directions += scales[n, 2]
                share = 1 / directions if centres[column] >= 0 else np.nan
                measures[0, row, column] = entropy * share
                measures[1, row, column] = moment * share
            p = row * width + column
            across += _swap(pairs, counts, steps, p + 1, p + window, 0)
            for _ in range(window - 1):
                p += width
                across += _swap(pairs, counts, steps, p + 1, p + window, 0)
                down += _swap(pairs, counts, steps, p, p + window, 1)
                diagonal += _swap(pairs, counts, steps, p + 1, p + window, 2)
                antidiagonal += _swap(pairs, counts, steps, p + 1, p + window, 3)
    return measures
