"""A regression tree (CART) of values against their rank, pruned by cross-validation."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from phytomass.core.arrays import Array

_FOLDS = 10
_MAX_DEPTH = 30


def pruned_fit(values: Array, random: np.random.RandomState) -> Array:
    """Return the fitted values of the subtree with the lowest held-out error.

    In a tie, the smaller subtree is used.
    """
    if np.ptp(values) == 0:
        return values.copy()
    positions, scaled = np.arange(len(values)), values / values.std()
    tree = DecisionTreeRegressor(max_depth=_MAX_DEPTH, random_state=0)
    steps = np.unique(
        tree.cost_complexity_pruning_path(positions[:, None], scaled).ccp_alphas.clip(0)
    )
    penalties = np.append(np.sqrt(steps[:-1] * steps[1:]), 1e6)[::-1]  # one for each subtree
    folds, errors = random.permutation(positions % _FOLDS), np.zeros(len(penalties))
    for fold in np.unique(folds):
        train, held_out = positions[folds != fold], positions[folds == fold]
        _, fitted = _fit(scaled, train, held_out, penalties * len(train))
        errors += np.sum((fitted - scaled[held_out]) ** 2, axis=1)
    _, fitted = _fit(scaled, positions, positions, penalties[[errors.argmin()]] * len(values))
    return np.asarray(fitted[0] * values.std())


def _fit(
    values: Array, train: Array, test: Array, penalties: Array, depth: int = 0
) -> tuple[Array, Array]:
    """Return the best subtree's cost and its predictions at `test`, for each penalty per leaf."""
    mean = values[train].mean()
    centred = values[train] - mean
    cost, fitted = centred @ centred + penalties, np.full((len(penalties), len(test)), mean)
    if len(train) == 1 or depth == _MAX_DEPTH:
        return cost, fitted
    sizes = np.arange(1, len(train))
    size = sizes[np.argmax(np.cumsum(centred[:-1]) ** 2 / (sizes * sizes[::-1]))]
    cut = np.searchsorted(test, (train[size - 1] + train[size]) / 2)  # as rpart: ties go right
    left_cost, left = _fit(values, train[:size], test[:cut], penalties, depth + 1)
    right_cost, right = _fit(values, train[size:], test[cut:], penalties, depth + 1)
    split = left_cost + right_cost < cost
    fitted[split] = np.hstack([left, right])[split]
    return np.minimum(cost, left_cost + right_cost), fitted
