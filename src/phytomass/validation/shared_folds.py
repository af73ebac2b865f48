"""Folds that several targets share, although some plots may lack a target."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.validation.schemes import MIN_TRAINING_PLOTS, CVPlanner, CVScheme


@dataclass(frozen=True, eq=False)
class SharedFolds:
    """The folds of the plots that have any target."""

    planner: CVPlanner  # it screens no training rows, because each target does that itself
    plots: pd.DataFrame  # one row for each row of the planner


@dataclass(frozen=True, eq=False)
class SharedFoldPlanner(CVPlanner):
    """Holds out the plots of one target in the shared folds."""

    shared: SharedFolds
    index: pd.Index  # the label of each row of `X` in `shared.plots`

    def scheme(self, name: str, folds: int | None = None) -> CVScheme:
        scheme = self._restricted(self.shared.planner.scheme(name, folds))
        smallest = min((len(train) for train, _ in scheme.splits), default=0)
        if smallest < MIN_TRAINING_PLOTS and len(self.index) < len(self.shared.plots):
            raise InputError(
                f"The {len(self.index)} plots of this target are in too few of the folds that the "
                "targets share. Give this target a study of its own."
            )
        return scheme

    def _extra_scheme(
        self, name: str, dates: pd.Series | None, origins: pd.Series | None
    ) -> CVScheme | None:
        plots = self.shared.plots.reset_index(drop=True)
        scheme = self.shared.planner._extra_scheme(name, plots.get("date"), plots.get("origin"))
        return self._restricted(scheme) if scheme else None

    def _restricted(self, scheme: CVScheme) -> CVScheme:
        """Keep this target's rows, and the folds that test any of them, with their numbers."""
        positions = self.index.get_indexer(self.shared.plots.index)

        def own(rows: Array) -> Array:
            return np.asarray(positions[rows][positions[rows] >= 0])

        splits = {
            number: (own(train), own(test))
            for number, (train, test) in enumerate(scheme.splits)
            if len(own(test))
        }
        return replace(self._scheme_of(scheme.name, splits.values()), numbers=tuple(splits))
