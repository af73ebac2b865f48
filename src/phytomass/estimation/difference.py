"""The model-assisted difference estimator (Särndal, Swensson and Wretman 1992)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phytomass.core.arrays import Array
from phytomass.estimation.estimate import Estimate
from phytomass.estimation.sample import SampledStratum, design_mean

MAX_DEPENDENCE_FACTOR = 2.0


def difference_estimate(
    map_mean: float, strata: Sequence[SampledStratum], dependence: float
) -> Estimate:
    """Correct the mean of a map by the mean residual of a probability sample."""
    residual = design_mean(strata, "residual")
    return replace(residual, mean=map_mean + residual.mean, variance=residual.variance * dependence)


def dependence_factor(replicated: Array, residuals: Array) -> float:
    """Return the factor by which to multiply the variance of a mean of held-out residuals.

    Each plot helps to predict the others, so their residuals are not independent. By the
    Cauchy-Schwarz inequality, the covariances add at most the part of the squared error that is
    the model's own variance. The jackknife estimates that from `replicated`, which has the shape
    (folds, sampled pixels).
    """
    model_variance = (len(replicated) - 1) * replicated.var(axis=0).mean()
    return min(1 + float(model_variance / (np.mean(residuals**2) or 1)), MAX_DEPENDENCE_FACTOR)
