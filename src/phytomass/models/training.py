"""The plots that a model is fitted on, and their inner cross-validation folds."""

import hashlib
import pickle
from dataclasses import dataclass, is_dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.columns import GROUP, location_of
from phytomass.models.memoization import memoized
from phytomass.splitters import LeaveOneOut, RandomFolds
from phytomass.splitters.groups import group_codes

Split = tuple[Array, Array]  # the training rows and the test rows


@dataclass(frozen=True, eq=False, repr=False)
class TrainingSet:
    """Encoded predictors and the target, with all else that affects how a model is fitted."""

    values: Array  # (plots, features), all finite
    target: Array
    reserved: pd.DataFrame  # location, group, fold and stratum, where they are known
    splitter: Any
    seed: int
    lower_bound: float = 0.0  # of the target; minus infinity if it has none

    def __len__(self) -> int:
        return len(self.target)

    def __repr__(self) -> str:
        return self._fingerprint  # memoized functions identify their arguments by repr

    @cached_property
    def _fingerprint(self) -> str:
        places = pd.util.hash_pandas_object(self.reserved, index=True).to_numpy()
        options = self.splitter, self.seed, self.lower_bound, self.values.shape
        digest = hashlib.blake2b(pickle.dumps(options))
        for array in (self.values, self.target, places):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def rows(self, which: Array) -> "TrainingSet":
        """Return the training set of only these plots."""
        reserved = self.reserved.iloc[which].reset_index(drop=True)
        return replace(
            self, values=self.values[which], target=self.target[which], reserved=reserved
        )

    def columns(self, which: Array) -> "TrainingSet":
        """Return the training set with only these features."""
        return replace(self, values=self.values[:, which])

    def clip(self, predictions: Array) -> Array:
        """Raise the predictions that are below the target's lower bound to that bound."""
        return np.asarray(np.maximum(predictions, self.lower_bound))

    @property
    def location(self) -> Array | None:
        return location_of(self.reserved)

    @cached_property
    def groups(self) -> Array | None:
        """A code for each plot, equal for plots of one group or at one location.

        It is None if all plots are in one group, or if every plot is alone.
        """
        units = group_codes(self.reserved)
        return units if 0 < units.max() < len(self) - 1 else None

    def folds(self, count: int) -> list[Split]:
        """Return up to `count` inner folds, which hold out every plot exactly once.

        Groups stay whole, and the folds are as far apart as the splitter makes them.
        """
        # Folds do not depend on the predictors, so every feature set shares them.
        labels = _fold_labels(replace(self, values=self.values[:, :0]), count)
        held_out = (labels == label for label in np.unique(labels))
        return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in held_out]


@memoized
def _fold_labels(training: TrainingSet, count: int) -> Array:
    tests = _splitter_tests(training, count)
    if len(tests) < 2 or not np.array_equal(np.sort(np.hstack(tests)), np.arange(len(training))):
        random_folds = RandomFolds(count, training.seed)
        return random_folds.labels(training.values, groups=training.groups)
    labels = np.empty(len(training), dtype=np.intp)
    sizes = np.zeros(count)
    for test in sorted(tests, key=len, reverse=True):  # extra folds are merged to similar sizes
        labels[test] = smallest = sizes.argmin()
        sizes[smallest] += len(test)
    return labels


def _splitter_tests(training: TrainingSet, count: int) -> list[Array]:
    """Return the splitter's test sets, or none if there is no splitter or only one group."""
    splitter = training.splitter
    if splitter is None or group_codes(training.reserved).max() == 0:
        return []
    if isinstance(splitter, LeaveOneOut):  # merging its folds would give random folds
        return []
    if is_dataclass(splitter) and hasattr(splitter, "n_splits"):
        splitter = replace(training.splitter, n_splits=count)
    groups = group_codes(training.reserved) if GROUP in training.reserved else training.groups
    return [test for _, test in splitter.split(training.reserved, training.target, groups)]
