"""Feature importance of a fitted learner."""

from typing import Any, get_args

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, suggestion
from phytomass.models.explanation.shap import shap_values
from phytomass.models.learners.forest import RandomForest
from phytomass.models.predictor import Predictor
from phytomass.models.settings import Importance

MEASURES = get_args(Importance)

_MAX_EXPLAINED_ROWS = 256
_PERMUTED_ROWS = 2048  # per feature: small tables are shuffled many times, large ones are sampled


def importance(learner: Any, X: Array, y: Array, measure: str, random_state: int = 0) -> Array:
    """Return the importance of each column of the matrix `X`.

    "impurity" and "gain" are the same measure: the share of the decrease in squared error over all
    splits. "permutation" is the increase in mean squared error when the column is shuffled, and can
    be negative. For a forest on its own training rows it is computed out of bag. "shap" is the mean
    absolute SHAP value.
    """
    if measure not in MEASURES:
        raise InputError(
            f"There is no importance named '{measure}'. {suggestion(measure, MEASURES)}"
        )
    X, y, random = np.asarray(X, np.float32), np.asarray(y), np.random.default_rng(random_state)
    if measure == "shap":
        rows = X[random.permutation(len(X))[:_MAX_EXPLAINED_ROWS]]
        values = shap_values(learner.export(), rows, random_state=random_state)
        return np.asarray(np.abs(values).mean(axis=0))
    if measure == "permutation":
        if isinstance(learner, RandomForest) and learner.has_out_of_bag_for(X):
            return learner.permutation_importances_
        return _permutation_importances(learner.export(), X, y, random)
    gains = getattr(learner, "feature_importances_", None)
    if gains is None:
        raise InputError(
            f"{type(learner).__name__} has no trees, so it has no {measure} importance. "
            "Use 'permutation' or 'shap'."
        )
    return np.asarray(gains)


def _permutation_importances(
    predictor: Predictor, X: Array, y: Array, random: np.random.Generator
) -> Array:
    repeats = min(max(_PERMUTED_ROWS // len(X), 1), 10)
    rows, donors = (
        np.concatenate([random.permutation(len(X))[:_PERMUTED_ROWS] for _ in range(repeats)])
        for _ in range(2)
    )
    table, increases = np.asfortranarray(X[rows]), np.empty(X.shape[1])
    error = np.mean((predictor.predict(table) - y[rows]) ** 2)
    for feature in range(X.shape[1]):
        table[:, feature] = X[donors, feature]
        increases[feature] = np.mean((predictor.predict(table) - y[rows]) ** 2) - error
        table[:, feature] = X[rows, feature]
    return increases
