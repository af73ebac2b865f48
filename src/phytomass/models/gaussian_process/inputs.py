"""The features as the Gaussian process and its fellow learners see them."""

from dataclasses import dataclass

import numpy as np

from phytomass.core.arrays import Array
from phytomass.models.gaussian_process.scaling import FeatureScaling
from phytomass.models.learners.base import centre_and_spread
from phytomass.models.learners.forest import RandomForest
from phytomass.models.training import TrainingSet

MAX_FEATURES = 128
_PILOT_ROWS = 500_000  # over all trees: small samples get more, as their ranking is less steady
_PILOT_TREES = 100, 1000
_CHANCE_QUANTILE = 0.9


@dataclass(frozen=True)
class Inputs:
    """Scaled plots, and what a pilot forest found out about them."""

    scaling: FeatureScaling
    scores: Array
    target: Array  # standardised
    target_centre: float
    target_spread: float
    importances: Array  # the forest's, for each column of `scores`
    relevance: Array  # the same raised to the level of chance, as positive shares
    pilot: Array  # the forest's out-of-bag estimate of `target`
    noise_scale: Array  # each plot's noise variance, relative to the others'
    location: Array | None
    groups: Array | None
    seed: int

    @classmethod
    def of(cls, plots: TrainingSet) -> "Inputs":
        centre, spread = centre_and_spread(plots.target)
        target = (plots.target - centre) / spread
        pilot, importances, chance = _pilot(plots, target)
        # Below chance a ranking is noise, and a model built on it would fit the same noise again.
        relevance = np.maximum(importances, chance) + 1e-3 / len(importances)
        columns = _best_columns(plots.values, relevance, plots.seed)
        scaling = FeatureScaling.fit(plots.values, columns)
        return cls(
            scaling=scaling,
            scores=scaling.apply(plots.values),
            target=target,
            target_centre=float(centre),
            target_spread=float(spread),
            importances=importances[columns] / (importances[columns].sum() or 1),
            relevance=relevance[columns] / relevance[columns].sum(),
            pilot=pilot,
            noise_scale=np.ones(len(plots)),
            location=_usable(plots.location),
            groups=plots.groups,
            seed=plots.seed,
        )


def leaf_size(plots: int) -> int:
    """Leaves grow with the sample, which keeps trees small and maps fast."""
    return max(2, round(plots**0.25 / 2))


def _pilot(plots: TrainingSet, target: Array) -> tuple[Array, Array, float]:
    """A forest's out-of-bag estimates, its importances, and the importance that chance reaches."""
    trees = int(np.clip(_PILOT_ROWS // len(plots), *_PILOT_TREES))
    forest = RandomForest(trees, min_samples_leaf=leaf_size(len(plots)), random_state=plots.seed)
    forest.fit(plots.values, target, groups=plots.groups)
    estimates, importances = np.nan_to_num(forest.oob_prediction_), forest.feature_importances_
    shuffled = np.random.default_rng(plots.seed).permutation(target)
    forest.set_params(n_estimators=trees // 2).fit(plots.values, shuffled)
    unexplained = min(np.mean((target - estimates) ** 2), 1)
    chance = unexplained * np.quantile(forest.feature_importances_, _CHANCE_QUANTILE)
    return estimates, importances, float(chance)


def _best_columns(X: Array, relevance: Array, seed: int) -> Array:
    """The most relevant columns, ties broken at random, without constants and copies."""
    ranked = np.lexsort((np.random.default_rng(seed).random(len(relevance)), -relevance))
    varying = ranked[np.ptp(X, axis=0)[ranked] > 0]
    distinct: dict[bytes, int] = {}
    for column in varying:
        if len(distinct) < MAX_FEATURES:
            distinct.setdefault(X[:, column].tobytes(), column)
    return np.sort(list(distinct.values()) or [0])


def _usable(location: Array | None) -> Array | None:
    if location is None or not np.isfinite(location).all() or not np.ptp(location, axis=0).any():
        return None
    return location
