"""Fit a model at the level of the weighted sample, and not at that of its most numerous plots."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.columns import GROUP
from phytomass.models.pipeline import ModelPipeline
from phytomass.splitters import RandomFolds
from phytomass.validation.metrics import are_unequal

MIN_STANDARD_SCORE = 2.5
INNER_FOLDS = 3
MIN_GROUPS = 10  # with a weight; fewer cannot measure a bias


def fit_at_weighted_level(
    pipeline: ModelPipeline, X: pd.DataFrame, y: Array, weights: Array
) -> ModelPipeline:
    """Fit a copy of the pipeline, and correct its level if ignoring the weights has biased it.

    Weights matter to a fit only if the residuals depend on them, as when the predictors cannot
    distinguish an oversampled stratum. The bias is then measured on inner folds, and the model is
    fitted again on targets that are scaled to remove it, or shifted if they can be negative.
    """
    with journal.recording() as notes:
        fitted: ModelPipeline = clone(pipeline).fit(X, y)
    corrected = _corrected(pipeline, X, y, weights) if _is_biased(fitted, X, y, weights) else None
    if corrected is None:
        journal.replay(notes.decisions, notes.warnings)
    else:
        fitted = clone(pipeline).fit(X, corrected)
    return fitted


def _corrected(pipeline: ModelPipeline, X: pd.DataFrame, y: Array, weights: Array) -> Array | None:
    """Return targets that remove the bias on inner folds, or None if no factor can remove it."""
    held_out = np.empty(len(y))
    with journal.recording():
        for train, test in RandomFolds(INNER_FOLDS, pipeline.random_state).split(X):
            held_out[test] = clone(pipeline).fit(X.iloc[train], y[train]).predict(X.iloc[test])
    shift = _weighting_effect(y - held_out, weights, X[GROUP])[0]
    level = np.average(held_out, weights=weights)
    if pipeline.lower_bound < 0:
        corrected, how = y + shift, f"shifted by {shift:.3g}"
    elif level > max(-shift, 0):
        corrected, how = y * (1 + shift / level), f"multiplied by {1 + shift / level:.3g}"
    else:
        return None
    journal.decide(
        "With equal weights for all plots, the model would be biased for the weighted sample of "
        f"measured plots. It was therefore fitted on values that were {how}."
    )
    return np.asarray(corrected)


def _is_biased(fitted: ModelPipeline, X: pd.DataFrame, y: Array, weights: Array) -> bool:
    """Test whether the fitted model's residuals depend on the weights."""
    if not are_unequal(weights) or X[GROUP][weights > 0].nunique() < MIN_GROUPS:
        return False
    effect, error = _weighting_effect(y - fitted.predict(X), weights, X[GROUP])
    return bool(abs(effect) > MIN_STANDARD_SCORE * error + 1e-9 * np.abs(y).mean())


def _weighting_effect(residuals: Array, weights: Array, groups: pd.Series) -> tuple[float, float]:
    """Return the weighted minus the unweighted mean residual, and its standard error."""
    shares, plain = weights / weights.sum(), residuals - residuals.mean()
    effect = float(shares @ plain)
    influence = shares * (plain - effect) - plain / len(plain)
    count = groups[weights > 0].nunique()
    sums = np.bincount(pd.factorize(groups)[0], influence)
    return effect, float(np.sqrt(count / (count - 1) * np.sum(sums**2)))
