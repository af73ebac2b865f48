"""The features as the Gaussian process and its fellow learners see them."""

from dataclasses import dataclass

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.core.storage import storable
from phytomass.models.learners.base import centre_and_spread
from phytomass.models.learners.forest import RandomForest
from phytomass.models.predictor import check_array, feature_rows
from phytomass.models.training import Training

MOST_FEATURES = 128
_PILOT_ROWS = 500_000  # over all trees: small samples get more, as their ranking is less steady
_PILOT_TREES = 100, 1000
_CHANCE_QUANTILE = 0.9
_LOG_OFFSET = 0.1  # of a feature's mean, so that values near zero are no outliers
_TAIL = 0.01  # the share at each end that has no say in a feature's spread
_FARTHEST = 10.0  # standard deviations
_MARGIN = 0.5  # standard deviations beyond the plots' range, at which features are held
_WHITENING_FLOOR = 0.03  # of the mean variance; weaker directions are taken for noise


@storable
@dataclass(frozen=True)
class Scaling:
    """Logarithms of non-negative features, so that their ratios become differences; then
    standard scores, held near the plots' range, with their tails drawn in."""

    columns: tuple[int, ...]
    units: Array  # the mean of a feature that is logged, and otherwise 0
    centre: Array
    spread: Array
    lowest: Array
    highest: Array

    def __post_init__(self) -> None:
        for name in ("units", "centre", "spread", "lowest", "highest"):
            check_array(name, getattr(self, name), np.float64, len(self.columns))

    @classmethod
    def fit(cls, X: Array, columns: Array) -> "Scaling":
        chosen = X[:, columns]
        units = np.where(chosen.min(axis=0) >= 0, chosen.mean(axis=0, dtype=np.float64), 0)
        values = _logged(X, tuple(columns), units).T.astype(np.float64)
        core = values.clip(*np.quantile(values, [_TAIL, 1 - _TAIL], axis=0))
        centre, spread = centre_and_spread(np.where(np.ptp(core, axis=0) > 0, core, values))
        extremes = np.array([values.min(axis=0), values.max(axis=0)])
        lowest, highest = ((extremes - centre) / spread).clip(-_FARTHEST, _FARTHEST)
        kept = tuple(map(int, columns))
        return cls(kept, units, centre, spread, lowest - _MARGIN, highest + _MARGIN)

    def apply(self, X: Array) -> Array:
        """A column-major float32 matrix of the chosen columns."""
        scores = _logged(X, self.columns, self.units).T
        with np.errstate(over="ignore"):
            scores -= self.centre.astype(np.float32)
            scores /= self.spread.astype(np.float32)
        scores.clip(self.lowest.astype(np.float32), self.highest.astype(np.float32), out=scores)
        scores /= 2
        return np.asarray(2 * np.arcsinh(scores, out=scores))


def _logged(X: Array, columns: tuple[int, ...], units: Array) -> Array:
    rows = np.empty((len(columns), len(X)), np.float32)
    with np.errstate(over="ignore"):
        for row, column, unit in zip(rows, columns, units.tolist(), strict=True):
            row[:] = X[:, column]
            if np.float32(unit) > 0:
                np.log(np.maximum(row, 0) / unit + _LOG_OFFSET, out=row)
    return rows


@dataclass(frozen=True)
class Inputs:
    """Scaled plots, and what a pilot forest found out about them."""

    scaling: Scaling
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
    def of(cls, plots: Training) -> "Inputs":
        centre, spread = centre_and_spread(plots.target)
        target = (plots.target - centre) / spread
        pilot, importances, chance = _pilot(plots, target)
        # Below chance a ranking is noise, and a model built on it would fit the same noise again.
        relevance = np.maximum(importances, chance) + 1e-3 / len(importances)
        columns = _best_columns(plots.values, relevance, plots.seed)
        scaling = Scaling.fit(plots.values, columns)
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


def _pilot(plots: Training, target: Array) -> tuple[Array, Array, float]:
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
        if len(distinct) < MOST_FEATURES:
            distinct.setdefault(X[:, column].tobytes(), column)
    return np.sort(list(distinct.values()) or [0])


def _usable(location: Array | None) -> Array | None:
    if location is None or not np.isfinite(location).all() or not np.ptp(location, axis=0).any():
        return None
    return location


def principal_axes(values: Array) -> tuple[Array, Array]:
    """Variances, largest first, and their directions as columns."""
    centred = values - values.mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(values))
    return variances[::-1].clip(min=0), axes[:, ::-1]


def whitening(scores: Array) -> Array:
    """The map to decorrelated features, of total variance 1, in which band contrasts stand out."""
    variances, axes = principal_axes(scores)
    gains = 1 / (variances + _WHITENING_FLOOR * variances.mean() + 1e-12)
    return np.asarray(axes * np.sqrt(gains / ((gains @ variances) or gains.max())) @ axes.T)


def project(scores: Array, directions: Array) -> Array:
    """`scores @ directions`, column-major. Unlike BLAS, it rounds a row the same in any batch."""
    features = feature_rows(scores, len(directions))
    return _project(features, np.array(directions.T, np.float32, order="C")).T


@kernel()
def _project(features: Array, directions: Array) -> Array:
    projected = np.zeros((len(directions), features.shape[1]), np.float32)
    for start in range(0, features.shape[1], 512):
        for k in range(len(directions)):
            total = projected[k, start : start + 512]
            for j in range(len(features)):
                weight, values = directions[k, j], features[j, start : start + 512]
                for i in range(len(total)):
                    total[i] += weight * values[i]
    return projected
