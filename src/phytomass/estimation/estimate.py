"""An estimate with its variance, and its confidence interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from phytomass.core.arrays import Array


@dataclass(frozen=True)
class Estimate:
    mean: float
    variance: float  # NaN if it is unknown
    degrees_of_freedom: float = np.inf

    def interval(self, level: float) -> Array:
        """Return the mean and the two limits of its confidence interval, from Student's t."""
        quantile = stats.t.ppf((1 + level) / 2, self.degrees_of_freedom)
        half_width = quantile * np.sqrt(self.variance)
        return np.array([self.mean, self.mean - half_width, self.mean + half_width])


def weighted_sum(parts: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """Add independent estimates, with Satterthwaite's degrees of freedom."""
    means, variances, degrees = np.array(
        [(part.mean, part.variance, part.degrees_of_freedom) for part in parts]
    ).T
    variances = variances * np.square(weights)
    denominator = np.sum(variances**2 / degrees)
    combined = variances.sum() ** 2 / denominator if denominator else np.inf
    return Estimate(float(means @ np.asarray(weights)), variances.sum(), combined)
