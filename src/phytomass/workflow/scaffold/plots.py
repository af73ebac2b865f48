"""Write the [plots] or [trees] table of a new study. Uncertain values are marked "?"."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from phytomass.core.errors import InputError, listing
from phytomass.io import sqlite, vectors, workbooks
from phytomass.io.input_table import InputTable
from phytomass.io.settings import FileSettings
from phytomass.io.table_files import read_table
from phytomass.io.text import as_labels, words
from phytomass.workflow.scaffold.column_roles import columns_for, unit_in
from phytomass.workflow.scaffold.inventories import inventory_sections
from phytomass.workflow.scaffold.table_lines import (
    date_lines,
    has_duplicates,
    one_of,
    plot_file_to_fill_in,
    position_lines,
)
from phytomass.workflow.scaffold.toml_lines import Line, Section, unknown
from phytomass.workflow.scaffold.trees import is_tree_list, tree_lines

_UNIT_HINT = 'the unit of the target, such as "Mg/ha", "kg/ha", "g/m2" or "m3/ha"'


def field_sections(path: Path, *, has_rasters: bool) -> list[Section]:
    is_database = sqlite.is_database(path)
    if is_database and (known := inventory_sections(path, None, has_rasters)):
        return known
    table, part = _open(path)
    if not (is_database or part) and (known := inventory_sections(path, table, has_rasters)):
        return known
    start = [Line("path", path), *part]
    if is_tree_list(table):
        return _tree_sections(table, start, has_rasters)
    lines = [*start, *_id_lines(table), *position_lines(table, has_rasters), *_target_lines(table)]
    return [Section(("plots",), [*lines, *_remaining_lines(table, lines, has_rasters)])]


def _tree_sections(table: InputTable, start: list[Line], has_rasters: bool) -> list[Section]:
    lines = [*start, *tree_lines(table)]
    positions = position_lines(table, needed=False)
    # Other x and y are usually the positions of trees within their plot.
    if any(line.key == "utm_zone" or line.value == "EPSG:4326" for line in positions):
        return [Section(("trees",), [*lines, *positions])]
    return [*([plot_file_to_fill_in()] if has_rasters else []), Section(("trees",), lines)]


def _open(path: Path) -> tuple[InputTable, list[Line]]:
    """Return the table, and the line that names its layer or sheet if the file has several."""
    key, names = "layer", []
    if sqlite.is_database(path):
        names = list(sqlite.table_columns(path))
    elif path.suffix.lower() in vectors.SUFFIXES:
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
    return tables[likely[0]], [one_of(key, likely, f"the {key} that holds the plots")]


def _id_lines(table: InputTable) -> Iterator[Line]:
    """Yield the id and date. An id that repeats on one date becomes a group, to share a fold."""
    names = [name for name in columns_for("id", table) if "" not in as_labels(table.column(name))]
    names.sort(key=lambda name: "plot" not in words(name))
    dates = date_lines(table)
    when = [line.value for line in dates[:1]]
    repeats = bool(names) and has_duplicates(table, names[0], *when)
    visits = columns_for("visit", table)[:1]
    if repeats and visits and not has_duplicates(table, names[0], *visits):
        yield from (Line("id", names[0]), Line("visit", visits[0]))
    elif repeats:
        yield Line("group", names[0], "rows with the same name stay in one cross-validation fold")
    elif names:
        yield Line("id", names[0])
    yield from dates


def _target_lines(table: InputTable) -> list[Line]:
    names = columns_for("target", table)
    possible = sorted(columns_for("maybe target", table), key=lambda name: "bio" not in words(name))
    target = one_of("target", names, "the column to map", possible or table.columns)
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
