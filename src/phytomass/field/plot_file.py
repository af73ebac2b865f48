"""Read and check one file of plots."""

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
from phytomass.field.weights import OWN_AREA, read_weights, with_weights
from phytomass.io.input_table import InputTable
from phytomass.io.table_files import read_table
from phytomass.io.text import unify_spelling


@dataclass(frozen=True)
class SharedOptions:
    """The options that apply to every plot file of a study."""

    predictors: list[str]
    categorical: list[str]
    fold_column: str | None
    need_target: bool
    allow_negative: bool


@dataclass(frozen=True)
class PlotFile:
    """The plots of one file, or of several joined files, before their final checks."""

    rows: pd.DataFrame  # id, target, status and area; where known, also x, y, footprint and labels
    predictors: pd.DataFrame
    unit: str
    reports: dict[str, pd.DataFrame] = field(default_factory=dict)


def read_plot_file(settings: PlotFileSettings, options: SharedOptions) -> PlotFile:
    """Read one file, and report its independent problems together."""
    table = _read(settings, options)
    target = settings.target if settings.target and table.has(settings.target) else None
    problems = Problems()
    with problems.gather():
        rows = _labels(table, settings, options.fold_column)
    with problems.gather():
        reserved = _named_columns(settings, options)
        names = choose_predictors(table, options.predictors, settings.target, reserved)
        predictors = read_predictors(table, names, options.categorical)
    if settings.weight is not None:
        with problems.gather():
            weights = read_weights(table, settings.weight)
    geometry = None
    with problems.gather():
        geometry = _read_geometry(table, settings)
    values = np.full(len(table), np.nan)
    if target and (geometry is not None or settings.per_plot is None):
        with problems.gather():
            areas = values if geometry is None else geometry["area"].to_numpy()
            values = read_target(table, target, settings, areas, options.allow_negative)
    problems.raise_any()
    rows = pd.concat([rows, geometry], axis="columns").assign(target=values)
    if settings.weight is not None:
        rows["weight"] = weights
    unit = "Mg/ha" if settings.expansion else (settings.unit or "").strip()
    plot_file = PlotFile(rows, predictors, unit)
    if settings.quadrats:
        plot_file = _averaged(plot_file, table)
    rows = with_weights(plot_file.rows, settings.weight, table.name)
    return _with_footprints(replace(plot_file, rows=rows), settings)


def _named_columns(settings: PlotFileSettings, options: SharedOptions) -> list[object]:
    """List the values of the keys that can name a column, except the target."""
    geometry = [settings.x, settings.y, settings.radius, settings.area]
    labels = [settings.id, settings.group, settings.date, settings.stratum, options.fold_column]
    weight = None if settings.weight == OWN_AREA else settings.weight
    return [*geometry, *labels, weight, *settings.keep]


def _read(settings: PlotFileSettings, options: SharedOptions) -> InputTable:
    named = [name for name in options.predictors if not is_glob(name)]
    target = settings.target if options.need_target else None
    table = read_table(settings, [*_named_columns(settings, options), target, *named])
    if len(table) > MAX_PLOTS:
        raise InputError(
            f"{table.name} has {len(table):,} rows, and the limit is {MAX_PLOTS:,} plots. "
            "Take a random sample of them, or, if the rows are trees, give the file under [trees]."
        )
    return table


def _labels(table: InputTable, settings: PlotFileSettings, fold_column: str | None) -> pd.DataFrame:
    def label(column: str) -> pd.Categorical:
        return unify_spelling(table.names(column))

    rows = table.read_columns(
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
            f"is a duplicate id{' on one date' if settings.date else ''}. Give each plot its own "
            "id, name the date column for revisits, or set quadrats = true to average the rows.",
            settings.id,
        )
    status = np.where(table.rows_with(settings.keep), USED, "filtered out")
    return rows.assign(row=table.cells.index, status=status)


def _read_geometry(table: InputTable, settings: PlotFileSettings) -> pd.DataFrame:
    """Read each row's radius in m, its area in m2, and its shape if the file has shapes."""
    radius: Array = np.full(len(table), np.nan)
    if isinstance(settings.radius, str):
        radius = table.measurements(settings.radius, 0.01, 5000)
    elif settings.radius is not None:
        radius[:] = settings.radius
    area = np.prod(settings.size) if settings.size else np.pi * radius**2
    geometry = pd.DataFrame({"radius": radius, "area": area})
    if (shapes := read_shapes(table, settings)) is None:
        return geometry
    return geometry.assign(
        shape=shapes, area=geometry["area"].fillna(pd.Series(ground_areas(shapes)))
    )


def _averaged(plot_file: PlotFile, table: InputTable) -> PlotFile:
    rows, predictors, report = average_quadrats(plot_file.rows, plot_file.predictors, table.name)
    return PlotFile(rows, predictors, plot_file.unit, {"quadrats": report})


def _with_footprints(plot_file: PlotFile, settings: PlotFileSettings) -> PlotFile:
    if "shape" not in plot_file.rows:
        return plot_file
    shapes = gpd.GeoSeries(plot_file.rows["shape"])
    x, y = centres(shapes)
    if settings.polygons == "centre":
        shapes = gpd.GeoSeries.from_xy(x, y, index=shapes.index, crs=shapes.crs).mask(np.isnan(x))
    footprints = outlines(shapes, plot_file.rows["radius"].to_numpy(), settings.size)
    return replace(
        plot_file, rows=plot_file.rows.drop(columns="shape").assign(x=x, y=y, footprint=footprints)
    )
