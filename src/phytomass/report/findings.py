"""All that a run has found, as the report needs it."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from phytomass.core.columns import has_location
from phytomass.core.journal import Journal
from phytomass.core.status import USED
from phytomass.core.target import Target
from phytomass.features.descriptors import Feature
from phytomass.field.settings import PlotSettings, TreeSettings
from phytomass.geo.grid import Grid
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.source import Source
from phytomass.validation.assessment import Assessment
from phytomass.validation.settings import ValidationSettings

NOTABLE_GAPS = 0.001  # as a share of the mapped area


@dataclass(frozen=True, eq=False)
class MapFindings:
    path: Path
    date: dt.date | None
    totals: pd.DataFrame  # as totals.csv
    population: str  # what the totals are of, as a phrase
    without_kriging: bytes | None  # a GeoTIFF of the map's central window, from the trend alone


@dataclass(frozen=True, eq=False)
class Findings:
    target: Target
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
    def unit(self) -> str:
        """The target's unit, as the user wrote it."""
        return self.target.unit.label

    @property
    def level(self) -> str:
        """Of every interval, such as "90%"."""
        return f"{100 * self.validation.level:g}%"

    @property
    def shows_positions(self) -> bool:
        return has_location(self.assessment.X) and not self.confidential
