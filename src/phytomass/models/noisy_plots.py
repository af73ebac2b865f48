"""Give less weight to plots whose values have large standard errors, whatever the learner."""

from dataclasses import replace

import numpy as np

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.columns import TARGET_SE
from phytomass.models.learners.forest import RandomForest
from phytomass.models.memoization import memoized
from phytomass.models.training import TrainingSet

PILOT_TREES, PILOT_LEAF = 200, 5
MIN_MODEL_SHARE = 0.02  # of the mean squared residual that is taken to be the model's own error


def downweight_noisy_plots(training: TrainingSet) -> TrainingSet:
    """Multiply each plot's deviation from a pilot forest by its inverse-variance weight.

    This is the EM algorithm's step for weighted least squares, so it needs no learner that takes
    weights. A training set without standard errors is returned as it is.
    """
    if TARGET_SE not in training.reserved or not training.reserved[TARGET_SE].any():
        return training
    target, weights = _shrunk_target(training)
    journal.decide(
        "Plots with a large target_se weigh less in the fit. The smallest weight is "
        f"{weights.min():.0%} of the largest."
    )
    return replace(training, target=training.clip(target))


@memoized
def _shrunk_target(training: TrainingSet) -> tuple[Array, Array]:
    observed = training.target
    noise = _at_mean_value(training.reserved[TARGET_SE].to_numpy(float), observed) ** 2
    forest = RandomForest(PILOT_TREES, min_samples_leaf=PILOT_LEAF, random_state=training.seed)
    weights = np.ones(len(observed))
    for _ in range(2):  # the second pilot is itself weighted
        pilot = forest.fit(training.values, observed, sample_weight=weights).oob_prediction_
        squares = np.nan_to_num(observed - pilot) ** 2
        excess = np.average(squares - noise, weights=weights**2)
        variances = max(excess, MIN_MODEL_SHARE * squares.mean(), 1e-12) + noise
        weights = np.minimum(np.quantile(variances, 0.25) / variances, 1)
    return observed - (1 - weights) * np.nan_to_num(observed - pilot), weights


def _at_mean_value(errors: Array, values: Array) -> Array:
    """Remove the part of the errors that only grows with the value.

    Otherwise every high plot would weigh less than every low one, and the map would be too low.
    """
    errors, sizes = np.nan_to_num(errors, nan=np.nanmedian(errors)), np.abs(values)
    if not np.ptp(sizes):
        return errors
    trend = np.polyval(np.polyfit(sizes, errors, 1), sizes)
    return np.asarray(errors * errors.mean() / np.maximum(trend, 0.05 * errors.mean()))
