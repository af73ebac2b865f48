"""Write the lines that tables of plots and of trees have in common."""

from contextlib import suppress

import numpy as np

from phytomass.core.errors import InputError
from phytomass.field.positions import EARTH_ENGINE_SHAPES, earth_engine_shapes
from phytomass.io import vectors
from phytomass.io.input_table import InputTable
from phytomass.io.text import as_labels, words
from phytomass.workflow.scaffold.column_roles import columns_for
from phytomass.workflow.scaffold.toml_lines import Line, Section, unknown

_POSITION_KEYS = [("x", "lon"), ("y", "lat"), ("crs", "EPSG:4326")]
_CRS_HINT = 'the coordinate system: "EPSG:4326" for GPS degrees, or the code of your projection'


def one_of(key: str, candidates: list[str], hint: str, others: list[str] | None = None) -> Line:
    """Use the only candidate. If there are several or none, ask the user to choose."""
    if len(candidates) == 1:
        return Line(key, candidates[0])
    return unknown(key, hint, candidates or others or [])


def has_duplicates(table: InputTable, *columns: str) -> bool:
    """Tell whether any two rows have the same values in all of `columns`."""
    labels = [as_labels(table.column(name)) for name in columns]
    return len(set(zip(*labels, strict=True))) < len(table)


def date_lines(table: InputTable) -> list[Line]:
    names = columns_for("date", table)
    names = [name for name in names if "dat" in words(name)] or names
    names = [name for name in names if words(name) == "date"] or names
    if len(names) != 1 or "plant" in words(names[0]):
        return []
    try:
        table.dates(names[0])
    except InputError as error:
        order = unknown("date_order", '"day-first" or "month-first"')
        return [Line("date", names[0]), order] if "date_order" in str(error) else []
    return [Line("date", names[0])]


def position_lines(table: InputTable, needed: bool) -> list[Line]:
    shapes = table.shapes
    if shapes is None and table.has(EARTH_ENGINE_SHAPES):
        shapes = earth_engine_shapes(table)
    if shapes is not None and not (shapes.isna() | shapes.is_empty).all():
        return [] if vectors.declared_crs(shapes) else [unknown("crs", _CRS_HINT)]
    east, north = columns_for("longitude", table), columns_for("latitude", table)
    if len(east) == len(north) == 1 and _are_degrees(table, east[0], north[0]):
        crs = Line("crs", "EPSG:4326", "GPS longitude and latitude; change it for another datum")
        return [Line("x", east[0]), Line("y", north[0]), crs]
    east, north = east + columns_for("x", table), north + columns_for("y", table)
    if not needed and not (east and north):
        return []
    zones = (
        [one_of("utm_zone", names, "the column of UTM zones")]
        if (names := columns_for("zone", table))
        else []
    )
    return [
        *zones,
        one_of("x", east, "the column of eastings or longitudes", table.columns),
        one_of("y", north, "the column of northings or latitudes", table.columns),
        unknown("crs", _CRS_HINT),
    ]


def _are_degrees(table: InputTable, east: str, north: str) -> bool:
    with suppress(InputError):
        x, y = np.abs(table.coordinates(east, "EW")), np.abs(table.coordinates(north, "NS"))
        return bool(np.mean((x <= 180) & (y <= 90)) > 0.5)
    return False


def plot_file_to_fill_in() -> Section:
    """Return a [plots] table for a tree list that has no positions."""
    lines = [
        unknown("path", "a file with the position of each plot"),
        unknown("id", "its id column"),
    ]
    lines += [
        Line(key, example, "if that file is a table", optional=True)
        for key, example in _POSITION_KEYS
    ]
    return Section(("plots",), lines)
