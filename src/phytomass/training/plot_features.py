"""Plots with their features, and the reason why any is left out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.cache import Cache
from phytomass.core.errors import InputError, listing
from phytomass.core.fingerprint import digest
from phytomass.core.status import USED
from phytomass.features.descriptors import Feature
from phytomass.features.sampling import sample_plots
from phytomass.features.settings import FeatureSettings
from phytomass.features.stack import FeatureStack
from phytomass.field.plots import Plots
from phytomass.geo.grid import Grid
from phytomass.mapping.study_area import StudyArea

NO_VALUES = "no predictor values"


@dataclass(frozen=True, eq=False)
class PlotFeatures:
    plots: Plots
    table: pd.DataFrame  # every plot, with its final status
    values: pd.DataFrame  # the features of those used, under the same index
    features: tuple[Feature, ...]
    stack: FeatureStack | None

    @classmethod
    def of_field_data(cls, plots: Plots) -> "PlotFeatures":
        """With no features."""
        return cls(plots, plots.table, plots.table.loc[plots.table["status"] == USED, []], (), None)

    @classmethod
    def gather(
        cls, plots: Plots, site: StudyArea | None, workers: int, cache: Cache
    ) -> "PlotFeatures":
        table, values, stack = plots.table.copy(), plots.predictors, None
        features = [
            Feature(name, "plots", "table", "column", column.dtype == "category")
            for name, column in values.items()
        ]
        if site is None:
            table.loc[(table["status"] == USED) & values.isna().all(axis=1), "status"] = NO_VALUES
        else:
            stack, sampled, outcome = _sample(plots, site, workers, cache)
            _refuse_shared_names(values, sampled)
            table.loc[outcome.index, outcome.columns] = outcome
            values, features = pd.concat([sampled, values], axis=1), [*stack.features, *features]
        _warn_of_losses(table[(plots.table["status"] == USED) & (table["status"] != USED)])
        return cls(
            plots, table, values.loc[table.index[table["status"] == USED]], tuple(features), stack
        )

    @property
    def used(self) -> pd.DataFrame:
        """The rows of `table` that are used, numbered afresh."""
        return self.table.loc[self.values.index].reset_index(drop=True)

    @property
    def status_counts(self) -> str:
        """Such as "78 used, 2 off the rasters"."""
        return listing(f"{n} {status}" for status, n in self.table["status"].value_counts().items())

    def feature_table(self) -> pd.DataFrame:
        return pd.concat([self.used["id"], self.values.reset_index(drop=True)], axis=1)

    def pixels(self, grid: Grid) -> Array:
        """The row and column under each used plot, counted from the grid's origin."""
        used = self.used
        x, y = grid.project(used["x"].to_numpy(), used["y"].to_numpy(), self.plots.crs)
        corner = [grid.first_row, grid.first_column]
        return np.asarray(np.floor(np.column_stack(grid.locate(x, y))).astype(int) + corner)

    def classes(self, site: StudyArea, source: str, workers: int) -> pd.Series:
        """Each used plot's class in a source."""
        stack = FeatureStack.plan({source: site.sources[source]}, site.grid, FeatureSettings())
        footprints = self.plots.footprints.loc[self.values.index]  # type: ignore[union-attr]
        return sample_plots(stack, footprints, workers=workers).values.iloc[:, 0]


def plan_stack(site: StudyArea, plots: Plots | None) -> FeatureStack:
    usable = (
        None
        if plots is None or plots.footprints is None
        else plots.footprints[plots.table["status"] == USED]
    )
    study = site.study
    return FeatureStack.plan(
        site.predictors, site.grid, study.features, footprint=usable, demands=study.feature_demands
    )


def _sample(
    plots: Plots, site: StudyArea, workers: int, cache: Cache
) -> tuple[FeatureStack, pd.DataFrame, pd.DataFrame]:
    """The stack, and the features and status of the plots that the field data allow."""
    usable = plots.table[plots.table["status"] == USED]
    if usable.empty:
        raise InputError(f"No plot can be used: {listing(plots.table['status'].unique())}.")
    footprints = plots.footprints.loc[usable.index]  # type: ignore[union-attr]

    def compute() -> dict[str, Any]:
        with journal.recording() as notes:
            stack = plan_stack(site, plots)
            if stack.varies_in_time and "date" not in usable:
                timed = listing(name for name, s in stack.sources.items() if s.varies_in_time)
                raise InputError(
                    f"The source {timed} varies in time. Name the survey dates with [plots] date, "
                    'or give it composite = "median".'
                )
            samples = sample_plots(stack, footprints, usable.get("date"), workers=workers)
        return {
            "state": stack.state,
            "values": samples.values.to_numpy(),
            "status": samples.status.tolist(),
            "valid_share": samples.valid_share.to_numpy(),
            "notes": (notes.decisions, notes.warnings),
        }

    outlines = shapely.get_coordinates(footprints.to_numpy(), return_index=True)
    study = site.study
    about = str(plots.crs), outlines, list(site.predictors), study.feature_demands
    found = cache.remember(digest(site.key(), about, usable.filter(["date"])), compute)
    journal.replay(*found["notes"])
    stack = FeatureStack(found["state"], site.predictors, site.grid)
    values = pd.DataFrame(found["values"], usable.index, [f.name for f in stack.features])
    outcome = {"status": list(found["status"]), "valid_share": found["valid_share"]}
    return stack, values, pd.DataFrame(outcome, usable.index)


def _refuse_shared_names(columns: pd.DataFrame, sampled: pd.DataFrame) -> None:
    if shared := [name for name in columns if name in sampled]:
        raise InputError(
            f"[plots] predictors and the sources both give {listing(shared)}. "
            "Take them out of predictors, or rename the source."
        )


def _warn_of_losses(lost: pd.DataFrame) -> None:
    for status, ids in lost.groupby("status")["id"]:
        count = "1 plot is" if len(ids) == 1 else f"{len(ids)} plots are"
        journal.warn(f"{count} left out ({status}): {listing(ids)}.")
