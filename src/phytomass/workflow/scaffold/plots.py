"""Write the [plots] or [trees] table of a new study. Uncertain values are marked "?"."""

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
_CRS_HINT = 'the coordinate system: "EPSG:4326" for GPS degrees, or the code of your projection'
_UNIT_HINT = 'the unit of the target, such as "Mg/ha", "kg/ha", "g/m2" or "m3/ha"'


def field_sections(path: Path, *, has_rasters: bool) -> list[Section]:
    table, part = _open(path)
    start = [Line("path", path), *part]
    if _is_tree_list(table):
        where = [
            unknown("path", "a file with the position of each plot"),
            unknown("id", "its id column"),
        ]
        where += [
            Line(key, example, "if that file is a table", optional=True)
            for key, example in _POSITION_KEYS
        ]
        listed = [Section(("plots",), where)] if has_rasters else []
        return [*listed, Section(("trees",), [*start, *_tree_lines(table)])]
    lines = [*start, *_id_lines(table), *_position_lines(table, has_rasters), *_target_lines(table)]
    return [Section(("plots",), [*lines, *_remaining_lines(table, lines, has_rasters)])]


def _open(path: Path) -> tuple[InputTable, list[Line]]:
    """Return the table, and the line that names its layer or sheet if the file has several."""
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


def _one_of(key: str, candidates: list[str], hint: str, others: list[str] | None = None) -> Line:
    """Use the only candidate. If there are several or none, ask the user to choose."""
    if len(candidates) == 1:
        return Line(key, candidates[0])
    return unknown(key, hint, candidates or others or [])


def _has_duplicates(table: InputTable, *columns: str) -> bool:
    """Tell whether any two rows have the same values in all of `columns`."""
    labels = [as_labels(table.column(name)) for name in columns]
    return len(set(zip(*labels, strict=True))) < len(table)


def _id_lines(table: InputTable) -> Iterator[Line]:
    """Yield the id and date. An id that repeats on one date becomes a group, to share a fold."""
    names = [name for name in columns_for("id", table) if "" not in as_labels(table.column(name))]
    names.sort(key=lambda name: "plot" not in words(name))
    dates = _date_lines(table)
    if names and _has_duplicates(table, names[0], *(line.value for line in dates[:1])):
        yield Line("group", names[0], "rows with the same name stay in one cross-validation fold")
    elif names:
        yield Line("id", names[0])
    yield from dates


def _date_lines(table: InputTable) -> list[Line]:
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


def _position_lines(table: InputTable, needed: bool) -> list[Line]:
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
    return [
        _one_of("x", east, "the column of eastings or longitudes", table.columns),
        _one_of("y", north, "the column of northings or latitudes", table.columns),
        unknown("crs", _CRS_HINT),
    ]


def _are_degrees(table: InputTable, east: str, north: str) -> bool:
    with suppress(InputError):
        x, y = np.abs(table.numbers(east)), np.abs(table.numbers(north))
        return bool(np.mean((x <= 180) & (y <= 90)) > 0.5)
    return False


def _target_lines(table: InputTable) -> list[Line]:
    names = columns_for("target", table)
    possible = sorted(columns_for("maybe target", table), key=lambda name: "bio" not in words(name))
    target = _one_of("target", names, "the column to map", possible or table.columns)
    unit = unit_in(names[0]) if len(names) == 1 else None
    return [target, Line("unit", unit) if unit else unknown("unit", _UNIT_HINT)]


def _remaining_lines(table: InputTable, lines: list[Line], has_rasters: bool) -> Iterator[Line]:
    used = {line.value for line in lines}
    unused = [name for name in table.columns if name and name not in used]
    if not has_rasters:
        hint = 'a list of columns, such as ["B*", "elevation"]. Leave out field measurements'
        yield unknown("predictors", hint, unused)
    else:
        comment = "in metres, or give size = [20, 30]. Without either, a plot is one pixel"
        yield Line("radius", 12.6, comment, optional=True)
    groups = [name for name in columns_for("group", table) if name in unused]
    if groups and not any(line.key == "group" for line in lines):
        also = f" (or {listing(groups[1:])})" if groups[1:] else ""
        yield Line("group", groups[0], f"keeps related plots in one fold{also}", optional=True)
    if has_rasters:
        comment = 'or "systematic". Set this only if the plots are a probability sample'
        yield Line("design", "random", comment, optional=True)


def _is_tree_list(table: InputTable) -> bool:
    """Tell whether each row is a tree: the table has diameters, and plot names that repeat.

    A table with positions and a target holds revisited plots with their mean diameter instead.
    """
    located = table.shapes is not None or columns_for("longitude", table) or columns_for("x", table)
    if located and columns_for("target", table):
        return False
    plots = columns_for("id", table)
    return bool(columns_for("diameter", table)) and any(
        _has_duplicates(table, name) for name in plots
    )


def _tree_lines(table: InputTable) -> Iterator[Line]:
    plots = [name for name in columns_for("id", table) if _has_duplicates(table, name)]
    diameters = columns_for("diameter", table)
    yield _one_of("plot", plots, "the column that names each tree's plot")
    yield _one_of("diameter", diameters, "the column of diameters")
    units = words(diameters[0]).split()[1:] if len(diameters) == 1 else []
    yield _one_of("diameter_unit", units, '"cm", "mm", "in" or "m"')
    for key in ("genus", "species", "height") if columns_for("species", table) else ("height",):
        if len(names := columns_for(key, table)) == 1:
            yield Line(key, names[0], "in metres" if key == "height" else "")
    yield from _date_lines(table)
    areas = [name for name in table.columns if "area" in words(name)]
    yield unknown("area", "the plot's area in m2, as a number or a column", areas)
    yield unknown("equation", '"zeng", "chave", or an expression in D, H and WD that gives kg')
    yield Line(
        "wood_density", 0.5, "in g/cm3: a number, a column or a table by species", optional=True
    )
    yield Line("status", ["live"], "if the list includes dead trees", optional=True, within="live")
