"""Random, spatial, given, leave-one-out and holdout splits."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from phytomass.core.arrays import Array
from phytomass.core.columns import FOLD
from phytomass.core.errors import InputError
from phytomass.splitters.groups import locations_of, unit_means, units_of

NEVER_TESTED = -1


class Folds(ABC):
    """Groups come from `groups` and from the reserved columns of `X`."""

    @abstractmethod
    def _unit_folds(self, X: Any, y: Any, units: Array) -> Array: ...

    def labels(self, X: Any, y: Any = None, groups: Any = None) -> Array:
        """The fold in which each row is tested."""
        units = units_of(X, groups)
        if units.max() == 0:
            raise InputError(
                "All plots share one group or location, so none can be held out. "
                "Name a finer [plots] group, or add plots."
            )
        return np.asarray(self._unit_folds(X, y, units)[units])

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        labels = self.labels(X, y, groups)
        for fold in np.unique(labels[labels != NEVER_TESTED]):
            yield np.flatnonzero(labels != fold), np.flatnonzero(labels == fold)

    def get_n_splits(self, X: Any, y: Any = None, groups: Any = None) -> int:
        return sum(1 for _ in self.split(X, y, groups))


def deal(count: int, n_splits: int, random_state: int | None) -> Array:
    """Shuffle `count` units into folds of equal size."""
    return np.random.default_rng(random_state).permutation(count) % n_splits


@dataclass(frozen=True)
class RandomFolds(Folds):
    n_splits: int = 5
    random_state: int | None = 0

    def _unit_folds(self, X: Any, y: Any, units: Array) -> Array:
        return deal(units.max() + 1, self.n_splits, self.random_state)


@dataclass(frozen=True)
class SpatialFolds(Folds):
    """Each fold is a k-means cluster of the coordinates."""

    n_splits: int = 5
    random_state: int | None = 0

    def _unit_folds(self, X: Any, y: Any, units: Array) -> Array:
        centres = unit_means(locations_of(X), units)
        clusters = min(self.n_splits, len(centres))
        kmeans = KMeans(clusters, n_init=5, random_state=self.random_state)
        return np.asarray(kmeans.fit_predict(centres))


@dataclass(frozen=True)
class LeaveOneOut(Folds):
    """Each group, or each plot that has none, is a fold."""

    def _unit_folds(self, X: Any, y: Any, units: Array) -> Array:
        return np.arange(units.max() + 1)


@dataclass(frozen=True)
class GivenFolds(Folds):
    """The folds in the reserved fold column, merged down to `n_splits` if there are more.

    Inside a training set that holds a single fold, it falls back on random folds.
    """

    n_splits: int | None = None
    random_state: int | None = 0

    def _unit_folds(self, X: Any, y: Any, units: Array) -> Array:
        folds = pd.factorize(X[FOLD].groupby(units).first(), sort=True)[0]
        if folds.max() == 0:
            return deal(len(folds), self.n_splits or 5, self.random_state)
        return np.asarray(folds % (self.n_splits or len(folds)))


@dataclass(frozen=True)
class Holdout(Folds):
    """One test set, drawn evenly from low to high values of the target."""

    test_share: float = 0.2
    random_state: int | None = 0

    def _unit_folds(self, X: Any, y: Any, units: Array) -> Array:
        generator = np.random.default_rng(self.random_state)
        count = units.max() + 1
        order = generator.permutation(count)
        if y is not None:
            means = unit_means(np.asarray(y, float), units)[:, 0]
            order = order[np.argsort(means[order], kind="stable")]
        tested = int(np.clip(round(count * self.test_share), 1, count - 1))
        edges = np.arange(tested + 1) * count // tested
        folds = np.full(count, NEVER_TESTED)
        folds[order[generator.integers(edges[:-1], edges[1:])]] = 0
        return folds
