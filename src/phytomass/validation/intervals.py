"""Conformal prediction intervals that widen with the estimate and with unfamiliar features."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from phytomass.core.arrays import Array

# Plots show little of how errors grow beyond their own range, so some growth is assumed.
MIN_DISSIMILARITY_POWER = 0.25
MAX_CALIBRATION_FOLDS = 10


@dataclass(frozen=True)
class Intervals:
    """Bounds are the estimate plus a quantile of scaled held-out residuals times a spread.

    The spread is (estimate + offset)^size_power * (1 + dissimilarity)^dissimilarity_power, where
    dissimilarity is dissimilarity over the threshold of applicability. It counts as no less than
    `min_dissimilarity`, or intervals would shrink at the plots' own pixels, and point them out.
    """

    level: float
    offset: float
    min_dissimilarity: float
    size_power: float
    dissimilarity_power: float
    low: float
    high: float
    lower_bound: float = 0.0

    @classmethod
    def calibrate(
        cls, observed: Array, predicted: Array, dissimilarity: Array, level: float
    ) -> "Intervals":
        """`predicted` must be held out."""
        residuals, offset = observed - predicted, float(np.mean(observed)) / 4 or 1.0
        min_dissimilarity = float(np.percentile(dissimilarity, 25))
        terms = np.log(
            np.column_stack([predicted + offset, 1 + dissimilarity.clip(min_dissimilarity)])
        )
        powers = _spread_powers(np.abs(residuals), terms)
        low, high = _conformal_quantiles(residuals / np.exp(terms @ powers), level)
        return cls(level, offset, min_dissimilarity, float(powers[0]), float(powers[1]), low, high)

    def around(self, predicted: Array, dissimilarity: Array) -> tuple[Array, Array]:
        spread = (predicted + self.offset) ** self.size_power
        spread *= (1 + dissimilarity.clip(self.min_dissimilarity)) ** self.dissimilarity_power
        return np.maximum(
            predicted + self.low * spread, self.lower_bound
        ), predicted + self.high * spread


def cross_calibrated(
    observed: Array, predicted: Array, dissimilarity: Array, folds: Array, level: float
) -> tuple[Array, Array]:
    """Each plot's bounds, calibrated on the plots of other folds alone."""
    folds = np.unique(folds, return_inverse=True)[1] % MAX_CALIBRATION_FOLDS
    lower, upper = np.full((2, len(observed)), np.nan)
    for own in (folds == fold for fold in np.unique(folds) if folds.any()):
        others = Intervals.calibrate(observed[~own], predicted[~own], dissimilarity[~own], level)
        lower[own], upper[own] = others.around(predicted[own], dissimilarity[own])
    return lower, upper


def fewest_plots(level: float) -> int:
    """With fewer, even the largest residual falls short of this level."""
    return math.ceil(round(level / (1 - level), 9))


def _spread_powers(sizes: Array, terms: Array) -> Array:
    """Maximum likelihood for Laplace errors, whose scale is profiled out."""
    centred = terms - terms.mean(axis=0)
    sizes = sizes / (sizes.mean() or 1) + 1e-9

    def loss(powers: Array) -> tuple[float, Array]:
        scaled = sizes * np.exp(-centred @ powers)
        return np.log(scaled.mean()), -scaled @ centred / scaled.sum()

    bounds = [(0, 1), (MIN_DISSIMILARITY_POWER, 1.5)]
    return np.asarray(minimize(loss, [0.5, 0.5], jac=True, bounds=bounds, method="L-BFGS-B").x)


def _conformal_quantiles(scores: Array, level: float) -> tuple[float, float]:
    """Each tail on its own where the plots are enough for that, otherwise both together."""
    count = len(scores)
    if count >= fewest_plots((1 + level) / 2):
        rank, ordered = math.ceil(round((1 + level) / 2 * (count + 1), 9)), np.sort(scores)
        return min(float(ordered[-rank]), 0.0), max(float(ordered[rank - 1]), 0.0)
    rank = min(math.ceil(round(level * (count + 1), 9)), count)
    size = float(np.sort(np.abs(scores))[rank - 1])
    return -size, size
