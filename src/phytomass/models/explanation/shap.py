"""SHAP values: the contribution of each feature to each prediction of a learner."""

import numpy as np

from phytomass.core.arrays import Array
from phytomass.models.predictor import Predictor
from phytomass.models.trees.decision_trees import DecisionTrees
from phytomass.models.trees.shapley import tree_shap

_PERMUTATIONS = 16


def shap_values(predictor: Predictor, X: Array, random_state: int = 0) -> Array:
    """Return SHAP values with shape (rows, features), in the unit of the target.

    Each row sums to its prediction minus one common baseline. The values are exact for decision
    trees. For any other predictor they are estimated by sampling (Štrumbelj and Kononenko 2014):
    the features are switched one at a time from a background row's values to the row's own, in
    random orders and in the reverse of those orders.
    """
    if isinstance(predictor, DecisionTrees):
        return tree_shap(predictor, X)
    rows, random = np.asarray(X, np.float32), np.random.default_rng(random_state)
    values = _switch_features(
        predictor, rows, _background_rows(predictor, rows, _PERMUTATIONS), random
    )
    # Exact values average zero over the rows, so any other mean is sampling error.
    return np.asarray(values - values.mean(axis=0))


def _switch_features(
    predictor: Predictor, X: Array, starts: Array, random: np.random.Generator
) -> Array:
    """Return the mean change that each feature causes, going from each of `starts` to each row."""
    forwards = random.permuted(np.tile(np.arange(X.shape[1]), (len(starts), 1)), axis=1)
    table = np.asfortranarray(np.repeat(np.vstack([starts, starts]), len(X), axis=0))
    runs, values = np.split(table, 2 * len(starts)), np.zeros(X.shape)
    before = predictor.predict(table)
    for switched in np.vstack([forwards, forwards[:, ::-1]]).T:
        for run, feature in zip(runs, switched, strict=True):
            run[:, feature] = X[:, feature]
        after = predictor.predict(table)
        np.add.at(values.T, switched, (after - before).reshape(len(runs), -1))
        before = after
    return values / len(runs)


def _background_rows(predictor: Predictor, rows: Array, count: int) -> Array:
    """Choose rows that are evenly spaced in the rank of their predictions, as the background."""
    ranks = (np.arange(count) + 0.5) * len(rows) / count
    return np.asarray(rows[np.argsort(predictor.predict(rows), kind="stable")[ranks.astype(int)]])
