"""A regression tree of values against their positions, pruned by cross-validation (CART)."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from phytomass.core.arrays import Array

_FOLDS = 10
_MAX_DEPTH = 30


def pruned_fit(values: Array, random: np.random.RandomState) -> Array:
    """The fitted values of the subtree with the least held-out error; the smaller, in a tie."""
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
        known, held_out = positions[folds != fold], positions[folds == fold]
        _, fitted = _fit(scaled, known, held_out, penalties * len(known))
        errors += np.sum((fitted - scaled[held_out]) ** 2, axis=1)
    _, fitted = _fit(scaled, positions, positions, penalties[[errors.argmin()]] * len(values))
    return np.asarray(fitted[0] * values.std())


def _fit(
    values: Array, known: Array, asked: Array, penalties: Array, depth: int = 0
) -> tuple[Array, Array]:
    """For each penalty per leaf: the best subtree's cost, and its predictions at `asked`."""
    mean = values[known].mean()
    centred = values[known] - mean
    cost, fitted = centred @ centred + penalties, np.full((len(penalties), len(asked)), mean)
    if len(known) == 1 or depth == _MAX_DEPTH:
        return cost, fitted
    sizes = np.arange(1, len(known))
    size = sizes[np.argmax(np.cumsum(centred[:-1]) ** 2 / (sizes * sizes[::-1]))]
    cut = np.searchsorted(asked, (known[size - 1] + known[size]) / 2)  # as rpart: ties go right
    left_cost, left = _fit(values, known[:size], asked[:cut], penalties, depth + 1)
    right_cost, right = _fit(values, known[size:], asked[cut:], penalties, depth + 1)
    split = left_cost + right_cost < cost
    fitted[split] = np.hstack([left, right])[split]
    return np.minimum(cost, left_cost + right_cost), fitted
