"""Weighted sums of Matérn kernels, which a fitted Gaussian process evaluates at every pixel."""

from dataclasses import dataclass

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.models.kriging.exponential import fast_decay
from phytomass.models.predictor import check_array, feature_rows

_BLOCK = 128  # points evaluated together; their coordinates stay in the first-level cache
_STRIDE = 4  # dimensions added in one pass over a block


@dataclass(frozen=True, eq=False)
class MaternSum:
    """Σ weight · (1 + r) · exp(−r), where r is the distance to a row of `centres`."""

    centres: Array
    weights: Array

    def __post_init__(self) -> None:
        check_array("weights", self.weights, np.float64, None)
        check_array("centres", self.centres, np.float64, len(self.weights), None)

    def predict(self, X: Array) -> Array:
        dimensions = self.centres.shape[1]
        padded = np.pad(self.centres, ((0, 0), (0, -dimensions % _STRIDE)))
        centres = np.ascontiguousarray(padded, np.float32)
        return _matern_sum(feature_rows(X, dimensions), centres, self.weights.copy())


@kernel(fastmath={"contract", "nnan", "ninf", "nsz"})
def _matern_sum(points: Array, centres: Array, weights: Array) -> Array:
    # Direct differences avoid the cancellation error of a matrix product. A fixed block size
    # gives a point the same sum in any batch.
    count = points.shape[1]
    sums = np.empty(count)
    block = np.zeros((centres.shape[1], _BLOCK), np.float32)
    squares = np.zeros(_BLOCK, np.float32)
    for start in range(0, count, _BLOCK):
        size = min(_BLOCK, count - start)
        for j in range(len(points)):
            for i in range(size):
                block[j, i] = points[j, start + i]
        total = np.zeros(_BLOCK)
        for c in range(len(centres)):
            for j in range(0, len(block), _STRIDE):
                c0, c1 = centres[c, j], centres[c, j + 1]
                c2, c3 = centres[c, j + 2], centres[c, j + 3]
                x0, x1, x2, x3 = block[j], block[j + 1], block[j + 2], block[j + 3]
                for i in range(_BLOCK):
                    d0, d1, d2, d3 = x0[i] - c0, x1[i] - c1, x2[i] - c2, x3[i] - c3
                    squares[i] = squares[i] + d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
            weight = weights[c]
            for i in range(_BLOCK):
                r = np.sqrt(min(squares[i], np.float32(3600)))
                total[i] += weight * ((np.float32(1) + r) * fast_decay(r))
                squares[i] = 0
        for i in range(size):
            sums[start + i] = total[i]
    return sums
