"""All that a run has found, as the report needs it."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.columns import has_location
from phytomass.core.ground import GroundFrame
from phytomass.core.journal import Journal
from phytomass.core.status import USED
from phytomass.features.descriptors import Feature
from phytomass.field.settings import PlotSettings, TreeSettings
from phytomass.imagery.grid import Grid
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.source import Source
from phytomass.models.candidates import Candidate
from phytomass.report.spacing import Spacing
from phytomass.validation.settings import ValidationSettings

NOTABLE_GAPS = 0.001  # as a share of the mapped area


@dataclass(frozen=True, eq=False)
class Assessment:
    """The models, and how they did on held-out plots."""

    X: pd.DataFrame  # a row for each plot used: its features and the reserved columns
    y: Array
    candidates: Sequence[Candidate]  # fitted on all plots; the delivered one is first
    metrics: pd.DataFrame  # as metrics.csv
    predictions: pd.DataFrame  # as predictions.csv
    held_out: pd.DataFrame  # as `scores.prediction_table`, for every protocol, headline first
    classes: pd.DataFrame  # the headline's error and coverage by class and by fold
    comparisons: pd.DataFrame | None  # paired tests
    frame: GroundFrame | None  # of the location columns
    prediction_points: Array | None  # in that frame, across the area to be mapped

    @property
    def headline(self) -> pd.Series:
        """The delivered model's row of the metrics."""
        return self.metrics.iloc[0]

    @property
    def contest(self) -> pd.DataFrame:
        """Every model's metrics under the headline's protocol, the delivered model first."""
        return self.metrics[self.metrics["validation"] == self.headline["validation"]]

    def rmse_of(self, model: str) -> float | None:
        """A baseline's, under the headline's protocol."""
        rivals = self.contest.iloc[1:]
        return next(iter(rivals.loc[rivals["model"] == model, "rmse"]), None)

    @cached_property
    def folds(self) -> dict[str, Array]:
        """For each protocol, headline first, the fold that tests each row of `X`, or -1."""
        delivered, folds = self.held_out[self.held_out["delivered"]], {}
        for name, tested in delivered.groupby("validation", sort=False):
            folds[name] = np.full(len(self.y), -1)
            folds[name][tested["row"]] = tested["fold"]
        return folds

    @cached_property
    def spacing(self) -> Spacing | None:
        if not has_location(self.X):
            return None
        folds = self.folds[self.headline["validation"]]
        return Spacing.measure(self.X, folds, self.prediction_points)


@dataclass(frozen=True, eq=False)
class MapFindings:
    path: Path
    date: dt.date | None
    totals: pd.DataFrame  # as totals.csv
    population: str  # what the totals are of, as a phrase
    without_kriging: bytes | None  # a GeoTIFF of the map's central window, from the trend alone


@dataclass(frozen=True, eq=False)
class Findings:
    target: str
    unit: str
    recipe: str
    recipe_citation: str
    plot_settings: PlotSettings | None
    tree_settings: TreeSettings | None
    source_settings: Mapping[str, SourceSettings]
    simulated: bool
    confidential: bool  # if so, nothing in the report may show where a plot lies
    seed: int
    validation: ValidationSettings
    carbon_fraction: float
    plots: pd.DataFrame  # as plots.csv; the rows with status "used" are those of `X`, in order
    field_tables: Mapping[str, pd.DataFrame]  # such as the matches of wood density
    sources: Mapping[str, Source]  # the predictors among them
    grid: Grid | None
    features: Sequence[Feature]
    assessment: Assessment
    map: MapFindings | None
    journal: Journal

    @cached_property
    def used(self) -> pd.DataFrame:
        """The plots of `assessment.X`, in its order."""
        return self.plots[self.plots["status"] == USED].reset_index(drop=True)

    @property
    def level(self) -> str:
        """Of every interval, such as "90%"."""
        return f"{100 * self.validation.level:g}%"

    @property
    def shows_positions(self) -> bool:
        return has_location(self.assessment.X) and not self.confidential
