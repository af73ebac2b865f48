"""Conformal prediction intervals that widen with the estimate and with the dissimilarity index."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from phytomass.core.arrays import Array

# The plots cannot show how errors grow outside their own range, so some growth is assumed.
MIN_DISSIMILARITY_POWER = 0.25
MAX_CALIBRATION_FOLDS = 10


@dataclass(frozen=True)
class Intervals:
    """Each bound is the estimate plus a spread times a quantile of the scaled held-out residuals.

    The spread is (|estimate| + offset)^size_power * (1 + DI)^dissimilarity_power, where DI is the
    dissimilarity index. A DI below `min_dissimilarity` is raised to it. Otherwise the intervals
    would shrink at the plots' own pixels, and show where the plots are.
    """

    level: float
    offset: float
    min_dissimilarity: float
    size_power: float
    dissimilarity_power: float
    low: float
    high: float
    lower_bound: float = 0.0  # of the target

    @classmethod
    def calibrate(
        cls,
        observed: Array,
        predicted: Array,
        dissimilarity: Array,
        level: float,
        lower_bound: float = 0.0,
    ) -> "Intervals":
        """Fit the spread and the quantiles. The `predicted` values must be held out."""
        residuals, offset = observed - predicted, float(np.mean(np.abs(observed))) / 4 or 1.0
        minimum = float(np.percentile(dissimilarity, 25))
        terms = np.column_stack([np.abs(predicted) + offset, 1 + dissimilarity.clip(minimum)])
        powers = _spread_powers(np.abs(residuals), np.log(terms))
        low, high = _conformal_quantiles(residuals / np.exp(np.log(terms) @ powers), level)
        return cls(
            level, offset, minimum, float(powers[0]), float(powers[1]), low, high, lower_bound
        )

    def around(self, predicted: Array, dissimilarity: Array) -> tuple[Array, Array]:
        """Return the lower and the upper bound of each prediction."""
        spread = (np.abs(predicted) + self.offset) ** self.size_power
        spread *= (1 + dissimilarity.clip(self.min_dissimilarity)) ** self.dissimilarity_power
        lower = np.maximum(predicted + self.low * spread, self.lower_bound)
        return lower, predicted + self.high * spread


def cross_calibrated(
    observed: Array,
    predicted: Array,
    dissimilarity: Array,
    folds: Array,
    level: float,
    lower_bound: float = 0.0,
) -> tuple[Array, Array]:
    """Return each plot's bounds, calibrated only on the plots of the other folds."""
    folds = np.unique(folds, return_inverse=True)[1] % MAX_CALIBRATION_FOLDS
    lower, upper = np.full((2, len(observed)), np.nan)
    for own in (folds == fold for fold in np.unique(folds) if folds.any()):
        others = Intervals.calibrate(
            observed[~own], predicted[~own], dissimilarity[~own], level, lower_bound
        )
        lower[own], upper[own] = others.around(predicted[own], dissimilarity[own])
    return lower, upper


def min_plots(level: float) -> int:
    """Return the smallest number of plots whose largest residual reaches this level."""
    return math.ceil(round(level / (1 - level), 9))


def _spread_powers(sizes: Array, terms: Array) -> Array:
    """Fit the powers by maximum likelihood for Laplace errors, with the scale profiled out."""
    centred = terms - terms.mean(axis=0)
    sizes = sizes / (sizes.mean() or 1) + 1e-9

    def loss(powers: Array) -> tuple[float, Array]:
        scaled = sizes * np.exp(-centred @ powers)
        return np.log(scaled.mean()), -scaled @ centred / scaled.sum()

    bounds = [(0, 1), (MIN_DISSIMILARITY_POWER, 1.5)]
    return np.asarray(minimize(loss, [0.5, 0.5], jac=True, bounds=bounds, method="L-BFGS-B").x)


def _conformal_quantiles(scores: Array, level: float) -> tuple[float, float]:
    """Calibrate each tail separately if there are enough plots, and otherwise both together."""
    count = len(scores)
    if count >= min_plots((1 + level) / 2):
        rank, ordered = math.ceil(round((1 + level) / 2 * (count + 1), 9)), np.sort(scores)
        return min(float(ordered[-rank]), 0.0), max(float(ordered[rank - 1]), 0.0)
    rank = min(math.ceil(round(level * (count + 1), 9)), count)
    size = float(np.sort(np.abs(scores))[rank - 1])
    return -size, size
