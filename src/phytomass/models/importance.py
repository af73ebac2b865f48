"""How much each feature matters to a fitted learner, and to each of its predictions."""

from typing import Any

import numpy as np

from phytomass.core.arrays import Array
from phytomass.errors import InputError, suggestion
from phytomass.models.learners.forest import RandomForest
from phytomass.models.predictor import Predictor
from phytomass.models.trees.shapley import tree_shap
from phytomass.models.trees.table import TreeTable

KINDS = ("impurity", "gain", "permutation", "shap")

_MOST_EXPLAINED_ROWS = 256
_PERMUTED_ROWS = 2048  # per feature: small tables are shuffled many times, large ones sampled


def importance(learner: Any, X: Array, y: Array, kind: str, random_state: int = 0) -> Array:
    """One value per column of `X`.

    "impurity" and "gain" both name the share of the fall in squared error over all splits.
    "permutation" is the rise in mean squared error, and can be negative; it is taken out of bag
    for a forest on its own training rows. "shap" is the mean absolute SHAP value.
    """
    if kind not in KINDS:
        raise InputError(f"There is no importance named '{kind}'. {suggestion(kind, KINDS)}")
    X, y, random = np.asarray(X, np.float32), np.asarray(y), np.random.default_rng(random_state)
    if kind == "shap":
        rows = X[random.permutation(len(X))[:_MOST_EXPLAINED_ROWS]]
        values = shap_values(learner.export(), rows, random_state=random_state)
        return np.asarray(np.abs(values).mean(axis=0))
    if kind == "permutation":
        if isinstance(learner, RandomForest) and learner.was_bagged_from(X):
            return learner.permutation_importances_
        return _permutation_rises(learner.export(), X, y, random)
    gains = getattr(learner, "feature_importances_", None)
    if gains is None:
        raise InputError(
            f"{type(learner).__name__} has no trees, so no importance by {kind}. "
            "Use 'permutation' or 'shap'."
        )
    return np.asarray(gains)


def _permutation_rises(
    predictor: Predictor, X: Array, y: Array, random: np.random.Generator
) -> Array:
    repeats = min(max(_PERMUTED_ROWS // len(X), 1), 10)
    rows, donors = (
        np.concatenate([random.permutation(len(X))[:_PERMUTED_ROWS] for _ in range(repeats)])
        for _ in range(2)
    )
    table, rises = np.asfortranarray(X[rows]), np.empty(X.shape[1])
    error = np.mean((predictor.predict(table) - y[rows]) ** 2)
    for feature in range(X.shape[1]):
        table[:, feature] = X[donors, feature]
        rises[feature] = np.mean((predictor.predict(table) - y[rows]) ** 2) - error
        table[:, feature] = X[rows, feature]
    return rises


def shap_values(
    predictor: Predictor,
    X: Array,
    *,
    background: Array | None = None,
    orders: int = 16,
    random_state: int = 0,
) -> Array:
    """(rows, features): each row's prediction less one baseline, shared among its features.

    Exact for a table of trees. For any other predictor they are sampled (Štrumbelj and Kononenko
    2014): features are switched from a `background` row (of `X`, by default) to the row's own
    values, one at a time, in so many random `orders` and their reverses.
    """
    if isinstance(predictor, TreeTable):
        return tree_shap(predictor, X)
    rows, random = np.asarray(X, np.float32), np.random.default_rng(random_state)
    if background is not None:
        sample = random.permutation(np.asarray(background, np.float32))[:_MOST_EXPLAINED_ROWS]
        rows = np.vstack([rows, sample])
    reference = slice(0 if background is None else len(X), None)
    starts = _representatives(predictor, rows[reference], orders)
    values = _switch_features(predictor, rows, starts, random)
    # Exact values average zero over the background, so any mean there is sampling error.
    return np.asarray(values[: len(X)] - values[reference].mean(axis=0))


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
