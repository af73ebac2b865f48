"""The [plots] or [trees] table of a starter study. What is not evident is left marked."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from phytomass.core.errors import InputError, listing
from phytomass.field.positions import EARTH_ENGINE_SHAPES, earth_engine_shapes
from phytomass.io import vectors, workbooks
from phytomass.io.input_table import InputTable
from phytomass.io.settings import FileSettings
from phytomass.io.table_files import read_table
from phytomass.io.text import as_labels
from phytomass.workflow.scaffold.column_roles import columns_for, unit_in, words
from phytomass.workflow.scaffold.toml_lines import Line, Section, unknown

_POSITION_KEYS = [("x", "lon"), ("y", "lat"), ("crs", "EPSG:4326")]
_CRS_NEED = 'the system of the coordinates: "EPSG:4326" for GPS degrees, or your map grid\'s code'
_UNIT_NEED = 'the unit of the target, such as "Mg/ha", "kg/ha", "g/m2" or "m3/ha"'


def field_sections(path: Path, *, has_rasters: bool) -> list[Section]:
    table, part = _open(path)
    start = [Line("path", path), *part]
    if _is_tree_list(table):
        where = [unknown("path", "a file of the plots' positions"), unknown("id", "its id column")]
        where += [Line(key, example, "for a table", True) for key, example in _POSITION_KEYS]
        listed = [Section(("plots",), where)] if has_rasters else []
        return [*listed, Section(("trees",), [*start, *_trees(table)])]
    lines = [*start, *_identity(table), *_position(table, has_rasters), *_target(table)]
    return [Section(("plots",), [*lines, *_choices(table, lines, has_rasters)])]


def _open(path: Path) -> tuple[InputTable, list[Line]]:
    """The table, and the line that picks its layer or sheet if the file has several."""
    key, names = "layer", []
    if path.suffix.lower() in vectors.SUFFIXES:
        names = vectors.layer_names(path)
    elif path.suffix.lower() in workbooks.SUFFIXES:
        key, names = "sheet", workbooks.sheet_names(path)
    tables = {}
    for name in names if len(names) > 1 else []:
        with suppress(InputError):
            tables[name] = read_table(FileSettings.model_validate({"path": path, key: name}))
    if not tables:
        return read_table(FileSettings(path=path)), []
    likely = [name for name in tables if columns_for("target", tables[name])] or list(tables)
    return tables[likely[0]], [_one_of(key, likely, f"the {key} that holds the plots")]


def _one_of(key: str, candidates: list[str], need: str, others: list[str] | None = None) -> Line:
    if len(candidates) == 1:
        return Line(key, candidates[0])
    return unknown(key, need, candidates or others or [])


def _repeats(table: InputTable, *columns: str) -> bool:
    return len(set(zip(*(as_labels(table.column(name)) for name in columns), strict=True))) < len(
        table
    )


def _identity(table: InputTable) -> Iterator[Line]:
    """Rows of one plot must share a fold, so a repeated name becomes a visit or a group."""
    names = [name for name in columns_for("id", table) if "" not in as_labels(table.column(name))]
    names.sort(key=lambda name: "plot" not in words(name))
    dates = _dates(table)
    if names and _repeats(table, names[0], *(line.value for line in dates[:1])):
        yield Line("group", names[0], "these repeat, so rows that share one are kept in one fold")
    elif names:
        yield Line("id", names[0])
    yield from dates


def _dates(table: InputTable) -> list[Line]:
    names = columns_for("date", table)
    names = [name for name in names if words(name) == "date"] or names
    if len(names) != 1 or "plant" in words(names[0]):
        return []
    try:
        table.dates(names[0])
    except InputError as error:
        order = unknown("date_order", '"day-first" or "month-first"')
        return [Line("date", names[0]), order] if "date_order" in str(error) else []
    return [Line("date", names[0])]


def _position(table: InputTable, needed: bool) -> list[Line]:
    shapes = table.shapes
    if shapes is None and table.has(EARTH_ENGINE_SHAPES):
        shapes = earth_engine_shapes(table)
    if shapes is not None and not (shapes.isna() | shapes.is_empty).all():
        return [] if vectors.declared_crs(shapes) else [unknown("crs", _CRS_NEED)]
    east, north = columns_for("longitude", table), columns_for("latitude", table)
    if len(east) == len(north) == 1 and _are_degrees(table, east[0], north[0]):
        crs = Line("crs", "EPSG:4326", "GPS longitude and latitude; change it for another datum")
        return [Line("x", east[0]), Line("y", north[0]), crs]
    east, north = east + columns_for("x", table), north + columns_for("y", table)
    if not needed and not (east and north):
        return []
    return [
        _one_of("x", east, "the column of eastings or longitudes", table.columns),
        _one_of("y", north, "the column of northings or latitudes", table.columns),
        unknown("crs", _CRS_NEED),
    ]


def _are_degrees(table: InputTable, east: str, north: str) -> bool:
    with suppress(InputError):
        x, y = np.abs(table.numbers(east)), np.abs(table.numbers(north))
        return bool(np.mean((x <= 180) & (y <= 90)) > 0.5)
    return False


def _target(table: InputTable) -> list[Line]:
    names = columns_for("target", table)
    hints = sorted(columns_for("maybe target", table), key=lambda name: "bio" not in words(name))
    target = _one_of("target", names, "the column to map", hints or table.columns)
    unit = unit_in(names[0]) if len(names) == 1 else None
    return [target, Line("unit", unit) if unit else unknown("unit", _UNIT_NEED)]


def _choices(table: InputTable, lines: list[Line], has_rasters: bool) -> Iterator[Line]:
    taken = {line.value for line in lines}
    free = [name for name in table.columns if name and name not in taken]
    if not has_rasters:
        need = 'a list of columns to model on, such as ["B*", "elevation"]; none from field work'
        yield unknown("predictors", need, free)
    else:
        yield Line(
            "radius", 12.6, "metres, or size = [20, 30]; else the pixel under the plot", True
        )
    groups = [name for name in columns_for("group", table) if name in free]
    if groups and not any(line.key == "group" for line in lines):
        also = f" (or {listing(groups[1:])})" if groups[1:] else ""
        yield Line("group", groups[0], f"keeps related plots in one fold{also}", True)
    if has_rasters:
        yield Line("design", "random", "or systematic, if the plots are a probability sample", True)


def _is_tree_list(table: InputTable) -> bool:
    """Diameters beside repeated plot names, and not revisited plots with their mean diameter."""
    located = table.shapes is not None or columns_for("longitude", table) or columns_for("x", table)
    if located and columns_for("target", table):
        return False
    plots = columns_for("id", table)
    return bool(columns_for("diameter", table)) and any(_repeats(table, name) for name in plots)


def _trees(table: InputTable) -> Iterator[Line]:
    plots = [name for name in columns_for("id", table) if _repeats(table, name)]
    diameters = columns_for("diameter", table)
    yield _one_of("plot", plots, "the column that names each tree's plot")
    yield _one_of("diameter", diameters, "the column of diameters")
    units = words(diameters[0]).split()[1:] if len(diameters) == 1 else []
    yield _one_of("diameter_unit", units, '"cm", "mm", "in" or "m"')
    for key in ("genus", "species", "height") if columns_for("species", table) else ("height",):
        if len(names := columns_for(key, table)) == 1:
            yield Line(key, names[0], "in metres" if key == "height" else "")
    yield from _dates(table)
    areas = [name for name in table.columns if "area" in words(name)]
    yield unknown("area", "the m2 on which trees were tallied: a number or a column", areas)
    yield unknown("equation", '"zeng", "chave", or an expression in D, H and WD that gives kg')
    yield Line("wood_density", 0.5, "g/cm3: a number, a column or a table by species", True)
    yield Line("status", ["live"], "if the list holds dead trees too", True, within="live")
