"""Kriging in dual form: one solve, then one sum over the plots for each pixel."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from phytomass.core.arrays import Array, kernel
from phytomass.geo.variogram import Variogram
from phytomass.models.kriging.exponential import fast_decay
from phytomass.models.predictor import check_array, check_numbers
from phytomass.splitters.groups import pair_key

MAX_KNOTS = 3000  # more locations are merged in square cells, to bound the solve and the sums

BLOCK = 256  # locations that are summed together
EXPONENTIAL, GAUSSIAN, SPHERICAL = range(3)
MAX_EXPONENT = 18.0  # exp(−18) is below float32's resolution
# Each shape's code, and the distance, divided by the scale, beyond which its correlation is 0.
SHAPES = {
    "exponential": (EXPONENTIAL, MAX_EXPONENT),
    "gaussian": (GAUSSIAN, MAX_EXPONENT**0.5),
    "spherical": (SPHERICAL, 1.0),
}


@dataclass(frozen=True)
class KrigedSurface:
    """The kriged residuals. The nugget is treated as noise, so there is no spike at a plot."""

    variogram: Variogram
    knots: Array  # (n, 2), metres
    weights: Array
    mean: float

    def __post_init__(self) -> None:
        check_array("weights", self.weights, np.float64, None)
        check_array("knots", self.knots, np.float64, len(self.weights), 2)
        check_numbers(self.mean)

    def predict(self, location: Array) -> Array:
        """Predict the residual at (n, 2) locations. A row without coordinates gets the mean."""
        sums = np.zeros(len(location))
        located = np.isfinite(location[:, 0]) & np.isfinite(location[:, 1])
        east, north = (
            location[located, axis] / np.float64(self.variogram.scale) for axis in (0, 1)
        )
        knots = np.ascontiguousarray(self.knots / self.variogram.scale)
        weights = self.weights * self.variogram.partial_sill
        sums[located] = _weighted_correlations(
            east, north, knots, weights, *SHAPES[self.variogram.shape]
        )
        return sums + self.mean


def krige(points: Array, residuals: Array, variogram: Variogram, ordinary: bool) -> KrigedSurface:
    """Krige the residuals. Simple kriging takes their mean as 0; ordinary kriging estimates it."""
    knots, means, noise = _merge(points, residuals, variogram)
    system = variogram.covariance(cdist(knots, knots))
    system[np.diag_indices_from(system)] += noise
    factor = cho_factor(system, overwrite_a=True, check_finite=False)
    weights, unit = cho_solve(factor, np.column_stack([means, np.ones(len(means))])).T
    mean = float(weights.sum() / unit.sum()) if ordinary else 0.0
    return KrigedSurface(variogram, knots, weights - mean * unit, mean)


def _merge(points: Array, residuals: Array, variogram: Variogram) -> tuple[Array, Array, Array]:
    """Merge nearby plots into knots, which is exact for plots at the same location.

    Return the knots, their mean residuals, and the noise variance of those means.
    """
    knot = _knot_numbers(points)
    counts = np.bincount(knot)
    east, north, means = (np.bincount(knot, values) / counts for values in (*points.T, residuals))
    knots = np.column_stack([east, north])
    scatter = variogram.semivariance(np.hypot(*(points - knots[knot]).T))
    return knots, means, np.bincount(knot, scatter) / counts**2


def _knot_numbers(points: Array) -> Array:
    cells, side = points, np.ptp(points, axis=0).max() / MAX_KNOTS / 16
    while True:
        distinct, numbers = np.unique(pair_key(cells), return_inverse=True)
        if len(distinct) <= MAX_KNOTS:
            return np.asarray(numbers)
        side *= 1.25
        cells = np.floor(points / side)


@kernel(fastmath={"contract"})
def _weighted_correlations(
    east: Array, north: Array, knots: Array, weights: Array, shape: int, cutoff: float
) -> Array:
    """Sum weighted correlations with the knots. Coordinates are divided by the variogram's scale.

    The sum at a location is the same in any batch.
    """
    sums = np.zeros(len(east))
    values = np.empty(BLOCK, dtype=np.float32)
    limit = np.float32(cutoff * cutoff)
    for start in range(0, len(east), BLOCK):
        x, y = east[start : start + BLOCK], north[start : start + BLOCK]
        total = sums[start : start + BLOCK]
        left, right, bottom, top = x.min(), x.max(), y.min(), y.max()
        for knot in range(len(weights)):
            x0, y0, weight = knots[knot, 0], knots[knot, 1], weights[knot]
            gap = max(left - x0, x0 - right, 0.0) ** 2 + max(bottom - y0, y0 - top, 0.0) ** 2
            if gap > 1.001 * limit:
                continue
            for i in range(len(x)):
                values[i] = (x[i] - x0) ** 2 + (y[i] - y0) ** 2
            _correlate(values, shape, limit)
            for i in range(len(x)):
                total[i] += weight * values[i]
    return sums


@kernel(fastmath={"contract"})
def _correlate(values: Array, shape: int, limit: np.float32) -> None:
    """Convert squared distances to correlations, in place."""
    zero = np.float32(0)
    if shape == EXPONENTIAL:
        for i in range(BLOCK):
            values[i] = fast_decay(np.sqrt(min(values[i], limit))) if values[i] < limit else zero
    elif shape == GAUSSIAN:
        for i in range(BLOCK):
            values[i] = fast_decay(min(values[i], limit)) if values[i] < limit else zero
    else:
        for i in range(BLOCK):
            fall = np.sqrt(values[i]) * (np.float32(1.5) - np.float32(0.5) * values[i])
            values[i] = np.float32(1) - fall if values[i] < limit else zero
