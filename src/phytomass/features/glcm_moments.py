"""The GLCM measures that are sums over pixel pairs, and can be computed without the matrix.

All running sums are integers, so a pixel's result does not depend on where the image starts.
Each inner loop runs along one row and writes few arrays, so that the compiler can vectorise it.
"""

import numpy as np

from phytomass.core.arrays import Array, kernel

MOMENTS = ("mean", "variance", "homogeneity", "contrast", "dissimilarity", "correlation")

# For each direction: the rows between a pair's two pixels, and each one's offset in columns.
_DIRECTIONS = ((0, 0, 1), (1, 0, 0), (1, 0, 1), (1, 1, 0))
_PAIRS, _LEVELS, _SQUARES, _HOMOGENEITY, _CONTRAST, _DISSIMILARITY = range(6)


@kernel()
def moments(grey: Array, window: int) -> Array:
    """Compute the measures in `MOMENTS` for each window that is completely inside `grey`.

    `grey` is int16, and negative where a pixel is missing.
    """
    rows, columns = grey.shape[0] - window + 1, grey.shape[1] - window + 1
    measures = np.zeros((6, rows, columns), np.float32)
    column_sums = np.zeros((4, 6, grey.shape[1]), np.int32)
    sums = np.empty((6, columns), np.int32)
    shares, directions = np.empty(columns, np.float32), np.empty(columns, np.float32)
    # Homogeneity is summed in fixed point, with the highest precision that an int32 allows.
    one = np.float32(2.0 ** int(30 - np.log2(window * window)))
    for row in range(1 - window, rows):
        directions[:] = 0
        for direction in range(4):
            down, upper, lower = _DIRECTIONS[direction]
            for top, sign in ((row + window - 1 - down, 1), (row - 1, -1)):
                if top >= 0:
                    first, second = grey[top, upper:], grey[top + down, lower:]
                    _add_pairs(first, second, np.int32(sign), one, column_sums[direction])
            if row >= 0:
                _sum_across(column_sums[direction], window - upper - lower, sums)
                _add_direction(sums, one, shares, directions, measures, row)
        if row >= 0:
            _average(measures, row, directions, grey[row + window // 2, window // 2 :])
    return measures


@kernel()
def _add_pairs(first: Array, second: Array, sign: np.int32, one: np.float32, sums: Array) -> None:
    count = min(first.size, second.size)
    pairs, levels, squares = sums[_PAIRS], sums[_LEVELS], sums[_SQUARES]
    for x in range(count):
        i, j = np.int32(first[x]), np.int32(second[x])
        weight = sign if min(i, j) >= 0 else np.int32(0)
        pairs[x] += weight
        levels[x] += weight * (i + j)
        squares[x] += weight * (i * i + j * j)
    homogeneity, contrast, dissimilarity = sums[_HOMOGENEITY], sums[_CONTRAST], sums[_DISSIMILARITY]
    for x in range(count):
        i, j = np.int32(first[x]), np.int32(second[x])
        weight = sign if min(i, j) >= 0 else np.int32(0)
        difference = np.int32(max(i, j) - min(i, j))
        square = np.int32(difference * difference)
        homogeneity[x] += weight * np.int32(one / (np.float32(1) + np.float32(square)))
        contrast[x] += weight * square
        dissimilarity[x] += weight * difference


@kernel()
def _sum_across(column_sums: Array, width: int, sums: Array) -> None:
    for plane in range(6):
        total, column = sums[plane], column_sums[plane]
        first, second, third = column, column[1:], column[2:]
        if width % 2:
            for x in range(total.size):
                total[x] = first[x] + second[x] + third[x]
        else:
            for x in range(total.size):
                total[x] = first[x] + second[x]
        for offset in range(2 + width % 2, width, 2):
            first, second = column[offset:], column[offset + 1 :]
            for x in range(total.size):
                total[x] += first[x] + second[x]


@kernel()
def _add_direction(
    sums: Array, one: np.float32, shares: Array, directions: Array, measures: Array, row: int
) -> None:
    """Add one direction's measures to a row. A direction without pairs adds nothing."""
    pairs, levels, squares, contrast = sums[_PAIRS], sums[_LEVELS], sums[_SQUARES], sums[_CONTRAST]
    for x in range(shares.size):
        present = np.float32(pairs[x] > 0)
        shares[x] = present / max(np.float32(pairs[x]), np.float32(1))
        directions[x] += present
    linear = (
        (0, _LEVELS, 0.5),
        (2, _HOMOGENEITY, 1 / one),
        (3, _CONTRAST, 1.0),
        (4, _DISSIMILARITY, 1.0),
    )
    for measure, plane, factor in linear:
        target, total, scale = measures[measure, row], sums[plane], np.float32(factor)
        for x in range(shares.size):
            target[x] += np.float32(total[x]) * shares[x] * scale
    variance, correlation = measures[1, row], measures[5, row]
    for x in range(shares.size):
        # This is exact in float64, so the variance of a uniform window is exactly 0.
        scaled_variance = np.float32(2.0 * pairs[x] * squares[x] - float(levels[x]) * levels[x])
        variance[x] += scaled_variance * shares[x] * shares[x] * np.float32(0.25)
        scaled_contrast = np.float32(2) * np.float32(pairs[x]) * np.float32(contrast[x])
        correlation[x] += np.float32(pairs[x] > 0) - scaled_contrast / max(
            scaled_variance, np.float32(1)
        )


@kernel()
def _average(measures: Array, row: int, directions: Array, centres: Array) -> None:
    for x in range(directions.size):
        directions[x] = np.float32(1) / directions[x] if centres[x] >= 0 else np.float32(np.nan)
    for measure in range(6):
        target = measures[measure, row]
        for x in range(directions.size):
            target[x] *= directions[x]  # without any pair, 0 times infinity is NaN
