"""Read a table from any supported format, and write one as CSV."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from phytomass.core.errors import InputError, Problems
from phytomass.io import sqlite, vectors, workbooks
from phytomass.io.delimited import read_delimited
from phytomass.io.input_table import InputTable
from phytomass.io.settings import FileSettings, source_name
from phytomass.io.sheet_layout import data_rows

_FORMULA = re.compile(r"[\t\r]|\s*(?:=|[-+@].)", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"[-+](?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def read_table(settings: FileSettings, columns: Iterable[object] = ()) -> InputTable:
    """Read a table that must have these columns. Entries that are not strings are ignored."""
    wanted = [column for column in columns if isinstance(column, str)]
    name = source_name(settings.path)
    try:
        cells, separator = _cells(settings, wanted)
    except OSError as error:
        raise InputError(f"{name} cannot be read ({error.strerror}). Check the path.") from None
    shapes = None
    if isinstance(cells, gpd.GeoDataFrame) and cells.active_geometry_name in cells:
        shapes = cells.geometry
        cells = pd.DataFrame(cells.drop(columns=shapes.name))
    table = InputTable(name, cells, settings, separator, shapes)
    problems = Problems()
    for column in wanted:
        with problems.gather():
            table.column(column)
    problems.raise_any()
    if not len(table):
        raise InputError(f"{name} has no rows of data. Check that it was exported whole.")
    return table


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a UTF-8 file, with an apostrophe before text that a spreadsheet would run."""
    safe = frame.rename(columns=_escaped)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O":
            risky = [cell for cell in column.dropna().unique() if _escaped(cell) != cell]
            if risky:
                safe.isetitem(position, column.astype(object).map(_escaped))
    safe.to_csv(path, index=False, lineterminator="\n", encoding="utf-8")


def _escaped(cell: Any) -> Any:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def _cells(settings: FileSettings, wanted: Collection[str]) -> tuple[pd.DataFrame, str | None]:
    path = settings.path
    if isinstance(path, pd.DataFrame):
        named_index = path.index.name is not None and path.index.name not in path
        return _numbered(path.reset_index() if named_index else path), None
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path, which is relative to the study.")
    suffix = path.suffix.lower()
    if sqlite.is_database(path):
        return _numbered(sqlite.read_database(path, settings.layer, wanted)), None
    if suffix in vectors.SUFFIXES:
        return _numbered(vectors.read_layer(path, settings.layer)), None
    if suffix in (".parquet", ".geoparquet", ".pq"):
        return _numbered(_read_parquet(path)), None
    if suffix in workbooks.SUFFIXES:
        return data_rows(workbooks.read_workbook(path, wanted, settings.sheet), str(path)), None
    cells, separator = read_delimited(path, wanted, settings.encoding)
    return data_rows(cells, str(path)), separator


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        spatial = b"geo" in (parquet.read_schema(path).metadata or {})
        frame = gpd.read_parquet(path) if spatial else pd.read_parquet(path)
    except (pa.ArrowException, ValueError, OSError) as error:
        raise InputError(f"{path} is not readable Parquet ({error}). Export it again.") from None
    return frame.reset_index(drop=frame.index.name is None or frame.index.name in frame)
