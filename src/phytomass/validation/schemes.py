"""Which plots are held out, and why."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.columns import FOLD, GROUP, has_location
from phytomass.core.errors import InputError
from phytomass.models.training import Split
from phytomass.splitters import (
    KNNDM,
    Folds,
    GivenFolds,
    Holdout,
    LeaveOneOut,
    RandomFolds,
    SpatialFolds,
)
from phytomass.validation.settings import ValidationSettings

INNER_FOLDS, PUBLISHED_FOLDS, DEFAULT_FOLDS = 5, 5, 10
MIN_TO_TRAIN = 5


@dataclass(frozen=True, eq=False)
class CVScheme:
    name: str
    splits: tuple[Split, ...]  # training rows and test rows

    @property
    def tested(self) -> Array:
        """The rows that get a held-out prediction, in order."""
        return np.sort(np.concatenate([test for _, test in self.splits]))

    def folds(self, rows: int) -> Array:
        """The split that tests each row, or -1."""
        labels = np.full(rows, -1)
        for fold, (_, test) in enumerate(self.splits):
            labels[test] = fold
        return labels


@dataclass(frozen=True, eq=False)
class Planner:
    """Lays out the protocols of one set of plots."""

    settings: ValidationSettings
    X: pd.DataFrame
    y: Array
    seed: int
    prediction_points: Array | None  # ground metres, across the area to be mapped

    @property
    def strategy(self) -> str:
        if FOLD in self.X:
            return "given"
        return self.like_the_map if self.settings.strategy == "auto" else self.settings.strategy

    @property
    def like_the_map(self) -> str:
        return "knndm" if has_location(self.X) else "random"

    def headline(self) -> CVScheme:
        if self.strategy in ("knndm", "spatial") and not has_location(self.X):
            raise InputError(
                f"[validation] strategy '{self.strategy}' needs the plots' coordinates. "
                "Give [plots] x, y and crs, or choose 'random'."
            )
        protocol = self.protocol(self.strategy, self.settings.folds)
        if (fewest := _fewest_to_train(protocol)) < MIN_TO_TRAIN:
            raise InputError(
                f"Too few plots: one fold would leave only {fewest} to train on. "
                "Add plots, or use a finer [plots] group or more [validation] folds."
            )
        return protocol

    def inner_splitter(self) -> Folds:
        """Folds for selection, tuning and blending, spaced like the headline's."""
        if self.strategy in ("leave-one-out", "holdout"):
            return RandomFolds(INNER_FOLDS, self.seed)
        if self.strategy == "given":
            return GivenFolds(INNER_FOLDS, self.seed)
        return self._splitter(self.strategy, INNER_FOLDS)

    def protocol(self, name: str, folds: int | None = None) -> CVScheme:
        return CVScheme(name, tuple(self._splitter(name, folds).split(self.X, self.y)))

    def further(self, dates: pd.Series | None, origins: pd.Series | None) -> list[CVScheme]:
        """The protocols under `also` that these plots allow."""
        protocols = []
        for name in dict.fromkeys(self.settings.also):
            if name == self.strategy:
                continue
            protocol = self._further(name, dates, origins)
            if protocol and protocol.splits and _fewest_to_train(protocol) >= MIN_TO_TRAIN:
                protocols.append(protocol)
            else:
                need = "survey dates" if name == "periods" else "coordinates"
                journal.decide(f"Validation by {name} is left out: too few plots with {need}.")
        return protocols

    def _further(
        self, name: str, dates: pd.Series | None, origins: pd.Series | None
    ) -> CVScheme | None:
        if name == "periods":
            dated = dates is not None and dates.notna().any()
            return self._transfer("periods", _periods(dates)) if dated else None
        if name == "regions" and origins is not None and origins.nunique() > 1:
            return self._transfer("regions", pd.factorize(origins)[0])
        if name in ("regions", "spatial") and not has_location(self.X):
            return None
        if name == "regions":
            return CVScheme(name, self.protocol("spatial", 2).splits)
        if name == "leave-one-out" and self.X[GROUP].nunique() > (most := self.settings.most_folds):
            label = f"random {most}-fold, for leave-one-out"
            return CVScheme(label, self.protocol("random", most).splits)
        return self.protocol(name, PUBLISHED_FOLDS)

    def _transfer(self, name: str, parts: Array) -> CVScheme:
        """Test each part on the others. Groups that span parts are tested half at a time.

        Rows whose part is NaN are neither tested nor trained on.
        """
        groups = self.X[GROUP].to_numpy()
        spanning = pd.Series(parts).groupby(groups).nunique().max() > 1
        halves = RandomFolds(2, self.seed).labels(self.X) if spanning else np.zeros(len(parts))
        tests = pd.DataFrame({"part": parts, "half": halves}).groupby(["part", "half"]).indices
        splits = [
            (
                np.flatnonzero((parts != part) & ~np.isnan(parts) & ~np.isin(groups, groups[test])),
                test,
            )
            for (part, _), test in tests.items()
        ]
        return CVScheme(name, tuple(splits))

    def _splitter(self, name: str, folds: int | None) -> Folds:
        return {
            "knndm": KNNDM(folds or DEFAULT_FOLDS, self.seed, self.prediction_points),
            "random": RandomFolds(folds or DEFAULT_FOLDS, self.seed),
            "spatial": SpatialFolds(folds or PUBLISHED_FOLDS, self.seed),
            "leave-one-out": LeaveOneOut(),
            "holdout": Holdout(self.settings.test_share, self.seed),
            "given": GivenFolds(),
        }[name]


def _periods(dates: pd.Series) -> Array:
    """Earlier and later visits, parted at the change of year nearest the median if there is one."""
    times = dates.dt.year if dates.dt.year.nunique() > 1 else dates
    earlier = times.map((times.value_counts(normalize=True).sort_index().cumsum() - 0.5).abs())
    return np.where(dates.isna(), np.nan, times > times[earlier.idxmin()])


def _fewest_to_train(protocol: CVScheme) -> int:
    return min(len(train) for train, _ in protocol.splits)
