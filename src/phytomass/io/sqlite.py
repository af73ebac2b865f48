"""Read tables from an SQLite database, whatever its file is called."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd

from phytomass.core.errors import InputError, listing, suggestion
from phytomass.io import vectors
from phytomass.io.text import folded

_SIGNATURE = b"SQLite format 3\0"
_SPATIAL_INDEXES = {"gpkg_contents", "geometry_columns"}
_BATCH_ROWS = 10_000  # Python tuples of cells take several times the memory of a DataFrame


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def table_columns(path: Path) -> dict[str, list[str]]:
    """Return the names of the columns of each table and view."""
    with _opened(path) as database:
        listed = database.execute(
            "SELECT name FROM sqlite_master "
            "WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite!_%' ESCAPE '!'"
        )
        names = [name for (name,) in listed]
        if _SPATIAL_INDEXES & set(names):
            names = vectors.layer_names(path)
        query = "SELECT name FROM pragma_table_info(?)"
        return {name: [each for (each,) in database.execute(query, [name])] for name in names}


def read_database(path: Path, layer: str | None, wanted: Collection[str]) -> pd.DataFrame:
    """Read the table called `layer`, or else the only one that has the wanted columns.

    GDAL reads a database with shapes. It cuts a plain INTEGER to 32 bits, so it reads no others.
    """
    with _opened(path) as database:
        if _SPATIAL_INDEXES & {
            name for (name,) in database.execute("SELECT name FROM sqlite_master")
        }:
            return vectors.read_layer(path, layer)
        tables = table_columns(path)
        name = _choose_table(path, tables, layer, wanted)
        quoted = name.replace('"', '""')
        batches = pd.read_sql_query(
            f'SELECT * FROM "{quoted}"',
            database,
            chunksize=_BATCH_ROWS,
            dtype_backend="numpy_nullable",  # long whole numbers stay exact beside blanks
        )
        # A batch of blanks has no type, and must not change the type of its column.
        cells = pd.concat(batch.dropna(axis="columns", how="all") for batch in batches)
    cells = cells.astype(dict.fromkeys(cells.select_dtypes("string"), str))
    return cells.reindex(columns=tables[name])


def _choose_table(
    path: Path, tables: dict[str, list[str]], layer: str | None, wanted: Collection[str]
) -> str:
    if layer is not None:
        if found := [name for name in tables if folded(name) == folded(layer)]:
            return found[0]
        raise InputError(f"{path} has no table '{layer}'. {suggestion(layer, tables)}")
    needed = {folded(column) for column in wanted}
    found = [name for name in tables if needed <= set(map(folded, tables[name]))] or list(tables)
    if len(found) != 1:
        raise InputError(
            f"{path} has {len(tables)} tables: {listing(tables, most=20)}. "
            "Name one with the key layer."
        )
    return found[0]


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            yield database
    except (sqlite3.Error, pd.errors.DatabaseError) as error:
        raise InputError(
            f"{path} is not a readable SQLite database ({error}). Copy or export it again."
        ) from None
