"""Measure the sheets of a workbook before it is loaded.

A sheet is loaded as a full rectangle of cells. One stray cell far from the table, or one row that
OpenDocument repeats a million times, would take gigabytes.
"""

import re
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import IO
from xml.parsers import expat

from phytomass.core.errors import InputError
from phytomass.io.archives import check_members, checked_names

CELLS_ALWAYS_ALLOWED = 10**6
MAX_CELLS_PER_VALUE = 10

CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column), from 0

_XLSX_CELL = re.compile(rb"""[<:]c\s[^>]*?\br=["']([A-Z]+)(\d+)[^>]*[^/]>(?!</)""")
_XLSB_DIMENSION = re.compile(rb"\x94\x01\x10(.{16})", re.S)  # the record BrtWsDim
_XLSB_CELL_BYTES = 14  # the record of one number
_ODS_CELLS = ("table:table-cell", "table:covered-table-cell")


@dataclass
class Extent:
    """The last row and column of a sheet that hold a value, counted from 1."""

    name: str
    rows: int = 0
    columns: int = 0
    values: int = 0  # as written in the file: a repeated cell counts once
    merged: list[CellRange] = field(default_factory=list)  # found only in OpenDocument


def checked_extents(path: Path) -> list[Extent]:
    """Measure each sheet, and raise InputError if loading them would exceed the limit."""
    if not zipfile.is_zipfile(path):
        return []  # the old .xls format has at most 65,536 rows of 256 cells
    names = checked_names(path, "Save the table as CSV.")
    check_members(path, {name for name in names if name.endswith((".xml", ".rels", ".bin"))})
    with zipfile.ZipFile(path) as book:
        extents = list(_extents(book, names))
    limit = max(CELLS_ALWAYS_ALLOWED, MAX_CELLS_PER_VALUE * sum(each.values for each in extents))
    if sum(each.rows * each.columns for each in extents) > limit:
        worst = max(extents, key=lambda each: each.rows * each.columns)
        raise InputError(
            f"{path}: a sheet reaches row {worst.rows:,} and column "
            f"{_letters(worst.columns)}, but nearly all of its cells are empty or repeated. "
            "Delete the cells that are far from the table, or copy the table to a new workbook."
        )
    return extents


def _extents(book: zipfile.ZipFile, names: list[str]) -> Iterator[Extent]:
    for name in names:
        if name == "content.xml":
            with book.open(name) as stream:
                yield from _OpenDocumentScan(stream).sheets
        elif sheet := re.fullmatch(r"xl/worksheets/([^/]+)\.(xml|bin)", name, re.I):
            with book.open(name) as stream:
                if sheet[2] == "bin":
                    yield _xlsb_extent(sheet[1], stream, book.getinfo(name).file_size)
                else:
                    yield _xlsx_extent(sheet[1], stream)


def _xlsx_extent(name: str, stream: IO[bytes]) -> Extent:
    extent, end = Extent(name), b""
    while block := stream.read(2**20):
        if cells := _XLSX_CELL.findall(text := end + block):
            extent.rows = max(extent.rows, *map(int, {row for _, row in cells}))
            extent.columns = max(extent.columns, *map(_number, {column for column, _ in cells}))
            extent.values += len(cells)
        end = text[-256:]  # a cell may lie across two blocks
    return extent


def _xlsb_extent(name: str, stream: IO[bytes], size: int) -> Extent:
    found = _XLSB_DIMENSION.search(stream.read(1024))
    _, last_row, _, last_column = struct.unpack("<4I", found[1] if found else bytes(16))
    return Extent(name, last_row + 1, last_column + 1, size // _XLSB_CELL_BYTES)


class _OpenDocumentScan:
    """Follows the position of each cell through repeated rows and columns."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.sheets: list[Extent] = []
        self._row = self._next_row = self._column = 0
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.ParseFile(stream)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table:table":
            self.sheets.append(Extent(attributes.get("table:name", "")))
            self._next_row = 0
        elif tag == "table:table-row":
            self._row, self._column = self._next_row, 0
            self._next_row += int(attributes.get("table:number-rows-repeated", 1))
        elif tag in _ODS_CELLS and self.sheets:
            sheet, row, column = self.sheets[-1], self._row, self._column
            self._column += int(attributes.get("table:number-columns-repeated", 1))
            if any(key.startswith(("office:", "table:formula")) for key in attributes):
                sheet.rows, sheet.columns = self._next_row, max(sheet.columns, self._column)
                sheet.values += 1
            if (span := int(attributes.get("table:number-rows-spanned", 1))) > 1:
                sheet.merged.append(((row, column), (row + span - 1, column)))


def _number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _letters(number: int) -> str:
    rest, last = divmod(number - 1, 26)
    return (_letters(rest) if rest else "") + chr(ord("A") + last)
