"""All that a run has found, as the report needs it."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.ground import GroundFrame
from phytomass.core.journal import Journal
from phytomass.features.descriptors import Feature
from phytomass.features.settings import FeatureSettings
from phytomass.field.settings import PlotSettings, TreeSettings
from phytomass.imagery.grid import Grid
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.source import Source
from phytomass.models.candidates import Candidate
from phytomass.validation.settings import ValidationSettings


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
    recipe_description: str
    recipe_citation: str
    model_description: str  # sentences for the methods paragraph
    plot_settings: PlotSettings | None
    tree_settings: TreeSettings | None
    source_settings: Mapping[str, SourceSettings]
    feature_settings: FeatureSettings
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
