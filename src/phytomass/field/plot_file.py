"""One file of plots, read and checked."""

from dataclasses import dataclass, field, replace

import geopandas as gpd
import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, Problems
from phytomass.core.status import USED
from phytomass.field.footprints import ground_areas, outlines
from phytomass.field.positions import centres, read_shapes
from phytomass.field.predictors import choose_predictors, is_glob, read_predictors
from phytomass.field.quadrats import average_quadrats
from phytomass.field.settings import MAX_PLOTS, PlotFileSettings
from phytomass.field.targets import read_target
from phytomass.io.input_table import InputTable
from phytomass.io.table_files import read_table
from phytomass.io.text import one_spelling


@dataclass(frozen=True)
class SharedOptions:
    """What a study wants of every plot file, whatever their other columns are called."""

    predictors: list[str]
    categorical: list[str]
    fold_column: str | None
    need_target: bool
    allow_negative: bool


@dataclass(frozen=True)
class PlotFile:
    rows: pd.DataFrame  # id, target, status, area; and where known: x, y, footprint and labels
    predictors: pd.DataFrame
    unit: str
    reports: dict[str, pd.DataFrame] = field(default_factory=dict)


def read_plot_file(settings: PlotFileSettings, options: SharedOptions) -> PlotFile:
    table = _read(settings, options)
    target = settings.target if settings.target and table.has(settings.target) else None
    problems = Problems()
    with problems.gather():
        rows = _labels(table, settings, options.fold_column)
    with problems.gather():
        reserved = _roles(settings, options)
        names = choose_predictors(table, options.predictors, settings.target, reserved)
        predictors = read_predictors(table, names, options.categorical)
    place = None
    with problems.gather():
        place = _place(table, settings)
    values = np.full(len(table), np.nan)
    if target and (place is not None or settings.per_plot is None):
        with problems.gather():
            areas = values if place is None else place["area"].to_numpy()
            values = read_target(table, target, settings, areas, options.allow_negative)
    problems.raise_any()
    rows = pd.concat([rows, place], axis="columns").assign(target=values)
    unit = "Mg/ha" if settings.expansion else (settings.unit or "").strip()
    survey = PlotFile(rows, predictors, unit)
    return _with_footprints(_averaged(survey, table) if settings.quadrats else survey, settings)


def _roles(settings: PlotFileSettings, options: SharedOptions) -> list[object]:
    """The keys that may name a column, but for the target."""
    place = [settings.x, settings.y, settings.radius, settings.area]
    labels = [settings.id, settings.group, settings.date, settings.stratum, options.fold_column]
    return [*place, *labels, *settings.keep]


def _read(settings: PlotFileSettings, options: SharedOptions) -> InputTable:
    named = [name for name in options.predictors if not is_glob(name)]
    target = settings.target if options.need_target else None
    table = read_table(settings, [*_roles(settings, options), target, *named])
    if len(table) > MAX_PLOTS:
        raise InputError(
            f"{table.name} has {len(table):,} rows, and the limit is {MAX_PLOTS:,} plots. "
            "Take a random sample of them, or, if the rows are trees, give the file under [trees]."
        )
    return table


def _labels(table: InputTable, settings: PlotFileSettings, fold_column: str | None) -> pd.DataFrame:
    def label(column: str) -> pd.Categorical:
        return one_spelling(table.names(column))

    rows = table.gather(
        {
            "id": (settings.id, table.names),
            "date": (settings.date, table.dates),
            "group": (settings.group, label),
            "stratum": (settings.stratum, label),
            "fold": (fold_column, label),
        }
    )
    if settings.id is None:
        if settings.quadrats:
            raise InputError("quadrats = true needs the key id, naming each quadrat's plot.")
        rows["id"] = np.arange(1, len(table) + 1)
    rows = rows.astype({column: str for column in rows if column != "date"})
    if not settings.quadrats:
        table.refuse(
            rows.duplicated([key for key in ("id", "date") if key in rows]).to_numpy(),
            f"is a duplicate id{' on one date' if settings.date else ''}. Give each plot its own, "
            "name the date column if these are revisits, or set quadrats = true to average them.",
            settings.id,
        )
    status = np.where(table.among(settings.keep), USED, "filtered out")
    return rows.assign(row=table.cells.index, status=status)


def _place(table: InputTable, settings: PlotFileSettings) -> pd.DataFrame:
    """Each row's shape if the file has any, its radius, and its area in m2."""
    radius: Array = np.full(len(table), np.nan)
    if isinstance(settings.radius, str):
        radius = table.measurements(settings.radius, 0.01, 5000)
    elif settings.radius is not None:
        radius[:] = settings.radius
    area = np.prod(settings.size) if settings.size else np.pi * radius**2
    place = pd.DataFrame({"radius": radius, "area": area})
    if (shapes := read_shapes(table, settings)) is None:
        return place
    return place.assign(shape=shapes, area=place["area"].fillna(pd.Series(ground_areas(shapes))))


def _averaged(survey: PlotFile, table: InputTable) -> PlotFile:
    rows, predictors, report = average_quadrats(survey.rows, survey.predictors, table.name)
    return PlotFile(rows, predictors, survey.unit, {"quadrats": report})


def _with_footprints(survey: PlotFile, settings: PlotFileSettings) -> PlotFile:
    if "shape" not in survey.rows:
        return survey
    shapes = gpd.GeoSeries(survey.rows["shape"])
    x, y = centres(shapes)
    if settings.polygons == "centre":
        shapes = gpd.GeoSeries.from_xy(x, y, index=shapes.index, crs=shapes.crs).mask(np.isnan(x))
    footprints = outlines(shapes, survey.rows["radius"].to_numpy(), settings.size)
    return replace(
        survey, rows=survey.rows.drop(columns="shape").assign(x=x, y=y, footprint=footprints)
    )
