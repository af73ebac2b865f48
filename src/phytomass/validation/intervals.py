"""Conformal prediction intervals that widen with the estimate and with the dissimilarity index."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from phytomass.core.arrays import Array
from phytomass.validation.metrics import effective_size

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
        weights: Array | None = None,
    ) -> "Intervals":
        """Fit the spread and the quantiles. The `predicted` values must be held out.

        With the plots' sampling `weights`, the level holds over the area and not over the plots.
        """
        weights = np.ones(len(observed)) if weights is None else weights / weights.max()
        residuals = observed - predicted
        offset = float(np.average(np.abs(observed), weights=weights)) / 4 or 1.0
        minimum = float(np.percentile(dissimilarity, 25))
        terms = np.column_stack([np.abs(predicted) + offset, 1 + dissimilarity.clip(minimum)])
        powers = _spread_powers(np.abs(residuals), np.log(terms), weights)
        scores = residuals / np.exp(np.log(terms) @ powers)
        low, high = _conformal_quantiles(scores, weights, level)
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
    weights: Array | None = None,
) -> tuple[Array, Array]:
    """Return each plot's bounds, calibrated only on the plots of the other folds."""
    folds = np.unique(folds, return_inverse=True)[1] % MAX_CALIBRATION_FOLDS
    weights = np.ones(len(observed)) if weights is None else weights
    lower, upper = np.full((2, len(observed)), np.nan)
    for own in (folds == fold for fold in np.unique(folds) if folds.any()):
        if not (rest := ~own & (weights > 0)).any():
            continue
        others = Intervals.calibrate(
            observed[rest], predicted[rest], dissimilarity[rest], level, lower_bound, weights[rest]
        )
        lower[own], upper[own] = others.around(predicted[own], dissimilarity[own])
    return lower, upper


def min_plots(level: float) -> int:
    """Return the smallest number of plots whose largest residual reaches this level."""
    return math.ceil(round(level / (1 - level), 9))


def _spread_powers(sizes: Array, terms: Array, weights: Array) -> Array:
    """Fit the powers by maximum likelihood for Laplace errors, with the scale profiled out."""
    centred = terms - np.average(terms, axis=0, weights=weights)
    sizes = (sizes / (sizes.mean() or 1) + 1e-9) * weights

    def loss(powers: Array) -> tuple[float, Array]:
        scaled = sizes * np.exp(-centred @ powers)
        return np.log(scaled.mean()), -scaled @ centred / scaled.sum()

    bounds = [(0, 1), (MIN_DISSIMILARITY_POWER, 1.5)]
    return np.asarray(minimize(loss, [0.5, 0.5], jac=True, bounds=bounds, method="L-BFGS-B").x)


def _conformal_quantiles(scores: Array, weights: Array, level: float) -> tuple[float, float]:
    """Calibrate each tail separately if there are enough plots, and otherwise both together."""
    tail = (1 + level) / 2
    if round(effective_size(weights), 9) < min_plots(tail):
        size = _conformal_quantile(np.abs(scores), weights, level)
        return -size, size
    below, above = (_conformal_quantile(side, weights, tail) for side in (-scores, scores))
    # An interval always contains its estimate. If a map is so biased that one bound would pass the
    # estimate, that tail misses less than its share, and the other tail may miss the rest.
    if below < 0:
        missed = np.average(scores < 0, weights=weights)
        return 0.0, max(_conformal_quantile(scores, weights, level + missed), 0.0)
    if above < 0:
        missed = np.average(scores > 0, weights=weights)
        return -max(_conformal_quantile(-scores, weights, level + missed), 0.0), 0.0
    return -below, above


def _conformal_quantile(scores: Array, weights: Array, level: float) -> float:
    """Return the weighted quantile at level * (n + 1) / n, for the effective sample size n.

    With equal weights, this is the score of rank ceil(level * (n + 1)), or else the largest.
    """
    order, size = np.argsort(scores), effective_size(weights)
    ranks = np.cumsum(weights[order]) * size / weights.sum()
    position = np.searchsorted(ranks.round(9), round(level * (size + 1), 9))
    return float(scores[order[min(int(position), len(scores) - 1)]])
