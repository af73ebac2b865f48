"""The model-assisted difference estimator (Särndal, Swensson and Wretman 1992)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phytomass.core.arrays import Array
from phytomass.estimation.design import SampledStratum, design_mean
from phytomass.estimation.estimate import Estimate
from phytomass.estimation.model_based import ZonePixels

MAX_DEPENDENCE_FACTOR = 2.0


def difference_estimate(
    map_mean: float, strata: Sequence[SampledStratum], dependence: float, shift: Estimate
) -> Estimate:
    """Correct the mean of a map by the mean residual of a probability sample.

    `dependence` is the `dependence_factor`, and `shift` is the `refitting_shift`.
    """
    residual = design_mean(strata, "residual")
    squared_shift = max(shift.mean**2 - shift.variance, 0.0)
    from_model = (dependence - 1) * residual.variance + squared_shift
    return replace(residual, mean=map_mean + residual.mean, model_variance=from_model)


def refitting_shift(pixels: ZonePixels, final: Array, fold_shares: Array) -> Estimate:
    """Estimate the mean of the folds' maps minus the mean of the `final` map, at sampled pixels.

    Held-out residuals measure the bias of the folds' maps. The final map is another fit, so the
    residuals cannot correct this difference. The variance is that of the sample of pixels.
    """
    shifts, sampled = fold_shares @ pixels.replicated - final, len(final)
    unsampled = max(1 - sampled / pixels.zone_pixel_count, 0)
    variance = shifts.var() / max(sampled - 1, 1) * unsampled
    return Estimate(float(np.average(shifts, weights=pixels.weights)), float(variance))


def dependence_factor(replicated: Array, residuals: Array) -> float:
    """Return the factor by which to multiply the variance of a mean of held-out residuals.

    Each plot helps to predict the others, so their residuals are not independent. By the
    Cauchy-Schwarz inequality, the covariances add at most the part of the squared error that is
    the model's own variance. The jackknife estimates that from `replicated`, which has the shape
    (folds, sampled pixels).
    """
    model_variance = (len(replicated) - 1) * replicated.var(axis=0).mean()
    return min(1 + float(model_variance / (np.mean(residuals**2) or 1)), MAX_DEPENDENCE_FACTOR)
