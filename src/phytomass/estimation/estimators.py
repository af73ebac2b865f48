"""The mean of an area and its variance (Särndal et al. 1992; Ståhl et al. 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import pdist

from phytomass.core.arrays import Array
from phytomass.geo.variogram import Variogram, empirical_lags, fit_lags

MAX_PAIRED_PIXELS = 1000


@dataclass(frozen=True)
class Estimate:
    mean: float
    variance: float
    freedom: float

    def bounds(self, level: float) -> tuple[float, float, float]:
        """The mean and its interval, none of which goes below 0."""
        half = stats.t.ppf((1 + level) / 2, self.freedom) * np.sqrt(self.variance)
        mean, lower, upper = np.maximum([self.mean, self.mean - half, self.mean + half], 0)
        return mean, lower, upper


def sample_mean(values: pd.Series, units: pd.Series) -> Estimate:
    """From a simple random sample of units, each a plot or a cluster of plots."""
    sums = (values - values.mean()).groupby(units).sum()
    count = len(sums)
    variance = count / (count - 1) * (sums**2).sum() / len(values) ** 2
    return Estimate(values.mean(), variance, count - 1)


def weighted_sum(parts: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """Of independent estimates, with Satterthwaite's degrees of freedom."""
    means, variances, freedoms = np.array([(p.mean, p.variance, p.freedom) for p in parts]).T
    variances = variances * np.square(weights)
    spread = np.sum(variances**2 / freedoms)
    freedom = variances.sum() ** 2 / spread if spread else np.inf
    return Estimate(float(means @ np.asarray(weights)), variances.sum(), freedom)


def dependence_factor(refitted: Array, residuals: Array) -> float:
    """What the variance of a mean of held-out residuals must be multiplied by.

    Each plot helps to predict the others, so their residuals are not independent. By the
    Cauchy-Schwarz inequality, the covariances add at most the part of the squared error that is
    the model's own variance. That is estimated by the jackknife, from (folds, sampled pixels).
    """
    model_variance = (len(refitted) - 1) * refitted.var(axis=0).mean()
    return 1 + min(float(model_variance / (np.mean(residuals**2) or 1)), 1)


def jackknife_variance(refitted: Array, weights: Array, held_out: Array, pixels: float) -> Estimate:
    """How the mean of a map moves when folds of plots are left out: a delete-a-group jackknife.

    `refitted` is (folds, sampled pixels), `held_out` each fold's share of the plots, and `pixels`
    the number that the sample stands for.
    """
    changes = refitted - refitted.mean(axis=0)
    shifts = np.average(changes, axis=1, weights=weights)
    # Part of each shift is only the chance of which pixels were sampled.
    sampled = refitted.shape[1]
    chance = changes.var(axis=1) / max(sampled - 1, 1) * max(1 - sampled / pixels, 0)
    variance = np.mean((1 - held_out) / held_out * (shifts**2 - chance))
    return Estimate(0.0, max(variance, 0.0), len(held_out) - 1)


@dataclass(frozen=True)
class ResidualField:
    """The spatial correlation of held-out errors, which keeps them from averaging away."""

    variogram: Variogram
    unresolved_ha: float

    @classmethod
    def fit(cls, points: Array, residuals: Array) -> "ResidualField":
        """Plots show nothing under their first lag, so the nugget is given that range."""
        lags = empirical_lags(points, residuals)
        reach = lags.distance[0] if lags.distance.size else np.median(pdist(points[:1000]))
        return cls(fit_lags(lags, residuals), np.pi / 5 * reach**2 / 1e4)

    def error_of_mean(self, points: Array, hectares: float, pixels: float) -> Estimate:
        distances = pdist(points[:MAX_PAIRED_PIXELS])
        shared = self.variogram.covariance(distances).mean() if distances.size else 0.0
        correlated = shared + (self.variogram.partial_sill - shared) / pixels
        patches = min(1 + hectares / (self.unresolved_ha or 1e-9), pixels)
        return Estimate(0.0, correlated + self.variogram.nugget / patches, np.inf)
