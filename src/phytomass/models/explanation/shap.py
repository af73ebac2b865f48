"""How much each feature matters to each prediction of a learner."""

import numpy as np

from phytomass.core.arrays import Array
from phytomass.models.predictor import Predictor
from phytomass.models.trees.decision_trees import DecisionTrees
from phytomass.models.trees.shapley import tree_shap

_ORDERS = 16


def shap_values(predictor: Predictor, X: Array, random_state: int = 0) -> Array:
    """(rows, features): each row's prediction less one baseline, shared among its features.

    Exact for a table of trees. For any other predictor they are sampled (Štrumbelj and Kononenko
    2014): features are switched from another row's values to the row's own, one at a time, in
    random orders and their reverses.
    """
    if isinstance(predictor, DecisionTrees):
        return tree_shap(predictor, X)
    rows, random = np.asarray(X, np.float32), np.random.default_rng(random_state)
    values = _switch_features(predictor, rows, _representatives(predictor, rows, _ORDERS), random)
    # Exact values average zero over the rows, so any mean there is sampling error.
    return np.asarray(values - values.mean(axis=0))


def _switch_features(
    predictor: Predictor, X: Array, starts: Array, random: np.random.Generator
) -> Array:
    """The mean change due to each feature, on the way from each of `starts` to each row."""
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


def _representatives(predictor: Predictor, rows: Array, count: int) -> Array:
    """Rows spread evenly over the ranks of their predictions, so that few make a fair baseline."""
    ranks = (np.arange(count) + 0.5) * len(rows) / count
    return np.asarray(rows[np.argsort(predictor.predict(rows), kind="stable")[ranks.astype(int)]])
