"""Read Excel and OpenDocument workbooks."""

import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from phytomass.core.errors import InputError, listing, suggestion
from phytomass.io.sheet_layout import MAX_HEADER_ROW, find_header
from phytomass.io.text import folded
from phytomass.io.workbook_extent import Extent, checked_extents

SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def read_workbook(path: Path, wanted: Collection[str], sheet: str | None) -> pd.DataFrame:
    """Return the cells under the header, indexed by row number."""
    with _opened(path) as (book, extents):
        chosen = _choose_sheet(book, wanted, sheet, path)
    merged = [cells for each in extents if each.name == chosen.name for cells in each.merged]
    merged = merged if _is_open_document(path) else chosen.merged_cell_ranges
    rows = _rows(chosen)
    if not rows:
        raise InputError(f"{path}: the sheet '{chosen.name}' is empty. Name another with sheet.")
    above = find_header(rows, wanted)[0] + 1
    for (top, left), (bottom, _) in merged:
        if above <= top < len(rows) and left < len(rows[top]):
            for row in rows[top : bottom + 1]:  # such as a plot's name beside its trees
                row[left] = rows[top][left]
    # One cell far to the right would add thousands of empty columns.
    used = [any(cell != "" for cell in column) for column in zip(*rows, strict=True)]
    rows = rows if all(used) else [list(compress(row, used)) for row in rows]
    numbers = range(above + 1, len(rows) + 1)
    return pd.DataFrame(rows[above:], index=numbers, columns=rows[above - 1], dtype=object)


def sheet_names(path: Path) -> list[str]:
    with _opened(path) as (book, _):
        return book.sheet_names


@contextmanager
def _opened(path: Path) -> Iterator[tuple[CalamineWorkbook, list[Extent]]]:
    try:
        extents = checked_extents(path)
        with path.open("rb") as file:
            yield CalamineWorkbook.from_filelike(file), extents
    except (CalamineError, OSError, EOFError, BadZipFile, zlib.error, ExpatError) as error:
        raise InputError(f"{path} is not a readable workbook ({error}). Save it again.") from None


def _is_open_document(path: Path) -> bool:
    """Tell whether the file is of the format whose merged cells calamine cannot list."""
    return path.suffix.lower() == ".ods"


def _rows(sheet: CalamineSheet, most: int | None = None) -> list[list[Any]]:
    return sheet.to_python(skip_empty_area=False, nrows=most) if sheet.height else []


def _choose_sheet(
    book: CalamineWorkbook, wanted: Collection[str], sheet: str | None, path: Path
) -> CalamineSheet:
    merges = not _is_open_document(path)
    if sheet is not None:
        for name in book.sheet_names:
            if folded(name) == folded(sheet):
                return book.get_sheet_by_name(name, load_merged_cells=merges)
        raise InputError(f"{path} has no sheet '{sheet}'. {suggestion(sheet, book.sheet_names)}")
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in book.sheet_names
    }
    scores = {name: find_header(_rows(sheets[name], MAX_HEADER_ROW), wanted)[1] for name in sheets}
    count = len({folded(name) for name in wanted})
    complete = [name for name, (names, words) in scores.items() if names == count and words]
    if len(complete) > 1:
        raise InputError(
            f"{path} has several sheets that could be meant: {listing(complete)}. "
            "Name one with the key sheet."
        )
    return sheets[max(scores, key=lambda name: scores[name])]
