"""Extremely randomised trees that also split on linear combinations of the features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phytomass.core.arrays import Array
from phytomass.models.gaussian_process.axes import principal_axes, project
from phytomass.models.gaussian_process.scaled_plots import ScaledPlots, leaf_size
from phytomass.models.learners.forest import RandomForest
from phytomass.models.predictor import Predictor, check_array

_TREES = 100
_TREES_PER_FOLD = 40
_MAX_AXES = 8
_MAX_RIDGES = 12
_MAX_RIDGE_FEATURES = 30


@dataclass(frozen=True, eq=False)
class ObliqueTrees:
    """Trees that split on each feature, and on the projections onto `directions`."""

    directions: Array
    trees: Predictor

    def __post_init__(self) -> None:
        check_array("directions", self.directions, np.float64, None, None)

    def predict(self, X: Array) -> Array:
        return self.trees.predict(np.vstack([X.T, project(X, self.directions).T]).T)


def fit_trees(data: ScaledPlots, folds: Sequence[Array]) -> tuple[Predictor, Array]:
    """Fit the trees, and return them with their held-out predictions for `folds`."""
    features, target = data.features, data.target
    held_out = np.empty(len(target))
    for fold in folds:
        others = np.delete(features, fold, axis=0), np.delete(target, fold)
        held_out[fold] = _grow(*others, _TREES_PER_FOLD, data.seed).predict(features[fold])
    return _grow(features, target, _TREES, data.seed), held_out


def _grow(features: Array, target: Array, count: int, seed: int) -> ObliqueTrees:
    axes = principal_axes(features)[1][:, : min(_MAX_AXES, features.shape[1] // 2)]
    directions = np.hstack([axes, _ridge_directions(features, target, seed)])
    forest = RandomForest(
        count,
        max_features=0.4,
        min_samples_split=2,
        min_samples_leaf=leaf_size(len(target)),
        extremely_randomized=True,
        random_state=seed,
    )
    forest.fit(np.hstack([features, project(features, directions)]), target)
    return ObliqueTrees(directions, forest.export())


def _ridge_directions(features: Array, target: Array, seed: int) -> Array:
    """Fit ridge slopes, each on a bootstrap sample and a random half of the features."""
    generator = np.random.default_rng(seed)
    n_plots, n_features = features.shape
    centred, target = features - features.mean(axis=0, dtype=np.float64), target - target.mean()
    penalty = _ridge_penalty(centred, target)
    size = min(-(-n_features // 2), _MAX_RIDGE_FEATURES)
    directions = np.zeros((n_features, min(size, _MAX_RIDGES)))
    for direction in directions.T:
        rows = generator.integers(n_plots, size=n_plots)
        columns = generator.choice(n_features, size, replace=False)
        sample = centred[np.ix_(rows, columns)]
        matrix = sample.T @ sample + penalty * np.eye(size)
        direction[columns] = np.linalg.solve(matrix, target[rows] @ sample)
    return directions


def _ridge_penalty(centred: Array, target: Array) -> float:
    """Choose the penalty by generalised cross-validation (Golub, Heath and Wahba 1979)."""
    variances, axes = principal_axes(centred)
    penalties = np.logspace(-3, 2, 11)
    gains = 1 / (variances + penalties[:, None])
    residuals = target - (gains * (target @ centred @ axes / len(target))) @ (centred @ axes).T
    degrees_of_freedom = np.maximum(len(target) - 1 - gains @ variances, 1e-6)
    return float(
        len(target) * penalties[np.argmin((residuals**2).sum(axis=1) / degrees_of_freedom**2)]
    )
