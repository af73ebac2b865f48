"""Extremely randomised trees that also cut along combinations of the features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phytomass.core.arrays import Array
from phytomass.models.gaussian_process.axes import principal_axes, project
from phytomass.models.gaussian_process.inputs import Inputs, leaf_size
from phytomass.models.learners.forest import RandomForest
from phytomass.models.predictor import Predictor, check_array

_TREES = 100
_TREES_PER_FOLD = 40
_MAX_AXES = 8
_MAX_RIDGES = 12
_MAX_RIDGE_FEATURES = 30


@dataclass(frozen=True, eq=False)
class ObliqueTrees:
    """Trees that cut along some combinations of the features, as well as along each one."""

    directions: Array
    trees: Predictor

    def __post_init__(self) -> None:
        check_array("directions", self.directions, np.float64, None, None)

    def predict(self, X: Array) -> Array:
        return self.trees.predict(np.vstack([X.T, project(X, self.directions).T]).T)


def fit_trees(inputs: Inputs, folds: Sequence[Array]) -> tuple[Predictor, Array]:
    """The trees, and their predictions of each fold from the others."""
    scores, target = inputs.scores, inputs.target
    held_out = np.empty(len(target))
    for fold in folds:
        others = np.delete(scores, fold, axis=0), np.delete(target, fold)
        held_out[fold] = _grow(*others, _TREES_PER_FOLD, inputs.seed).predict(scores[fold])
    return _grow(scores, target, _TREES, inputs.seed), held_out


def _grow(scores: Array, target: Array, count: int, seed: int) -> ObliqueTrees:
    axes = principal_axes(scores)[1][:, : min(_MAX_AXES, scores.shape[1] // 2)]
    directions = np.hstack([axes, _ridge_directions(scores, target, seed)])
    forest = RandomForest(
        count,
        max_features=0.4,
        min_samples_split=2,
        min_samples_leaf=leaf_size(len(target)),
        extremely_randomized=True,
        random_state=seed,
    )
    forest.fit(np.hstack([scores, project(scores, directions)]), target)
    return ObliqueTrees(directions, forest.export())


def _ridge_directions(scores: Array, target: Array, seed: int) -> Array:
    """Slopes of ridge regressions, each on a bootstrap sample and a random half of the features."""
    generator = np.random.default_rng(seed)
    plots, features = scores.shape
    centred, target = scores - scores.mean(axis=0, dtype=np.float64), target - target.mean()
    penalty = _ridge_penalty(centred, target)
    size = min(-(-features // 2), _MAX_RIDGE_FEATURES)
    directions = np.zeros((features, min(size, _MAX_RIDGES)))
    for direction in directions.T:
        rows = generator.integers(plots, size=plots)
        columns = generator.choice(features, size, replace=False)
        sample = centred[np.ix_(rows, columns)]
        matrix = sample.T @ sample + penalty * np.eye(size)
        direction[columns] = np.linalg.solve(matrix, target[rows] @ sample)
    return directions


def _ridge_penalty(centred: Array, target: Array) -> float:
    """By generalised cross-validation (Golub, Heath and Wahba 1979)."""
    variances, axes = principal_axes(centred)
    penalties = np.logspace(-3, 2, 11)
    gains = 1 / (variances + penalties[:, None])
    residuals = target - (gains * (target @ centred @ axes / len(target))) @ (centred @ axes).T
    freedom = np.maximum(len(target) - 1 - gains @ variances, 1e-6)
    return float(len(target) * penalties[np.argmin((residuals**2).sum(axis=1) / freedom**2)])
