"""Accuracy metrics of held-out predictions, pooled over all folds."""

import numpy as np

from phytomass.core.arrays import Array


def accuracy(observed: Array, predicted: Array) -> dict[str, float]:
    """Return every accuracy metric. A metric that is undefined for these values is NaN.

    R² is 1 - SSE/SST, not a squared correlation. Bias is predicted minus observed. MAPE leaves
    out plots observed as 0. LCCC is Lin's concordance, and RPD the standard deviation of the
    observations over the RMSE.
    """
    observed, predicted = np.asarray(observed, float), np.asarray(predicted, float)
    error = predicted - observed
    mse, nonzero = np.mean(error**2), observed != 0
    rmse, count = np.sqrt(mse), len(observed)
    covariance = np.mean((observed - observed.mean()) * (predicted - predicted.mean()))
    return {
        "n": count,
        "r2": 1 - _ratio(mse, observed.var()),
        "rmse": float(rmse),
        "rmse_percent": 100 * _ratio(rmse, observed.mean()),
        "mae": float(np.abs(error).mean()),
        "mape": 100 * _ratio(np.abs(error[nonzero] / observed[nonzero]).sum(), nonzero.sum()),
        "bias": float(error.mean()),
        "lccc": _ratio(2 * covariance, observed.var() + predicted.var() + error.mean() ** 2),
        "rpd": _ratio(np.sqrt(_ratio(observed.var() * count, count - 1)), rmse),
    }


def coverage(observed: Array, lower: Array, upper: Array) -> float:
    """Return the share of the observations that are inside their intervals."""
    return float(np.mean((lower <= observed) & (observed <= upper)))


def _ratio(numerator: float | np.number, denominator: float | np.number) -> float:
    return float(numerator) / float(denominator) if denominator else np.nan
