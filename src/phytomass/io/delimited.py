"""Read CSV and other delimited files as text, so that no value is converted by a guess."""

import csv
import io
import re
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import chardet
import pandas as pd

from phytomass.core import journal
from phytomass.core.errors import InputError
from phytomass.io.sheet_layout import MAX_HEADER_ROW, find_header

SEPARATORS = ",;\t|"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030"]
_BATCH_ROWS = 10_000  # Python lists of cells take several times the memory of a DataFrame
# Databases export ="007" so that spreadsheets keep the cell as it is written.
_PROTECTED = re.compile(r'(?<=[,;\t|\n])=(?="[^"\n]*"(?:[,;\t|\r\n]|$))')
_FIELD_LIMIT_LOCK = threading.Lock()


def read_delimited(
    path: Path, wanted: Collection[str], encoding: str | None
) -> tuple[pd.DataFrame, str]:
    """Return the cells under the header, indexed by row number, and the separator."""
    # With one more line at the end, a quote that is never closed always spans several lines.
    lines = [*io.StringIO(_read_text(path, encoding), newline=None), "\n"]
    with _long_cells_allowed():
        separator, header_row, header = _find_layout(lines, wanted)
        if not header:
            raise InputError(f"{path} is empty or is not a table. Export it again.")
        records = islice(_records(lines, separator, len(header), path), header_row, None)
        rows = _padded_rows(records, len(header), path)
        batches = [pd.DataFrame(columns=range(len(header)), dtype=str)]
        while batch := list(islice(rows, _BATCH_ROWS)):
            batches.append(pd.DataFrame(batch, dtype=str))
    cells = pd.concat(batches, ignore_index=True).set_axis(header, axis="columns")
    cells.index += header_row + 1
    return cells, separator


def _read_text(path: Path, encoding: str | None) -> str:
    content = path.read_bytes()
    chosen = encoding or chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=ENCODINGS, compat_names=False
    )["encoding"]  # fmt: skip
    try:
        text = content.decode(chosen or "utf-8")
    except UnicodeError:
        raise InputError(
            f"{path} is not text in {encoding or 'a common encoding'}. "
            'Save it as UTF-8, or set the key encoding, as in encoding = "cp1252".'
        ) from None
    if chosen not in (encoding, "utf-8", "utf-8-sig") and not text.isascii():
        journal.decide(f"{path} was read as {chosen}. If names look garbled, set its encoding.")
    text = text.removeprefix("\ufeff")
    return _PROTECTED.sub("", text) if '="' in text else text


@contextmanager
def _long_cells_allowed() -> Iterator[None]:
    """Lift the csv module's limit on a cell, which a stand's outline can exceed.

    The limit applies to the whole process, so it is put back afterwards.
    """
    with _FIELD_LIMIT_LOCK:
        previous = csv.field_size_limit(2**30)
        try:
            yield
        finally:
            csv.field_size_limit(previous)


def _find_layout(lines: Sequence[str], wanted: Collection[str]) -> tuple[str, int, list[str]]:
    """Return the separator that gives the best header, that header's row number, and its cells."""
    layouts = []
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = list(islice(reader, MAX_HEADER_ROW))
        position, score = find_header(rows, wanted)
        layouts.append((score, (separator, position + 1, rows[position])))
    return max(layouts, key=lambda layout: layout[0])[1]


def _records(
    lines: Sequence[str], separator: str, width: int, path: Path
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its number. Refuse a stray quote that would join several rows."""
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for number, row in enumerate(reader, start=1):
        end = reader.line_num
        if end > start + 1 and _has_stray_quote(lines[start:end], separator, width):
            raise InputError(
                f'{path}, row {number}: a quotation mark (") is out of place. Remove it.'
            )
        start = end
        yield number, row


def _has_stray_quote(lines: Sequence[str], separator: str, width: int) -> bool:
    """Tell whether a row of several lines is badly quoted, or has whole rows inside one cell."""
    try:
        row = next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return any("\n" in cell and cell.count(separator) >= max(width - 1, 3) for cell in row)


def _padded_rows(
    records: Iterable[tuple[int, list[str]]], width: int, path: Path
) -> Iterator[list[str]]:
    """Yield rows as wide as the header.

    Extra cells are refused, because they mean that values have moved to the wrong column. Blank
    extra cells are allowed if every row has them.
    """
    first_row_of_length: dict[int, int] = {}
    for number, row in records:
        if len(row) not in first_row_of_length and "".join(row).strip():
            first_row_of_length[len(row)] = number
        if "".join(row[width:]).strip():
            raise _too_long(path, number, len(row), width)
        yield row[:width] + [""] * (width - len(row))
    usual = max(width, min(first_row_of_length, default=0))
    for length, number in first_row_of_length.items():
        if length > usual:
            raise _too_long(path, number, length, width)


def _too_long(path: Path, number: int, length: int, width: int) -> InputError:
    return InputError(
        f"{path}, row {number}: {length} cells under a header of {width}. "
        "Put quotes around any value that contains the separator, such as a decimal comma."
    )
