"""CSV and its relatives, read as text so that nothing is converted by guesswork."""

import codecs
import csv
import io
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import chardet
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from phytomass.core import journal
from phytomass.core.errors import InputError
from phytomass.io.sheet_layout import HEADER_WITHIN, find_header
from phytomass.io.text import end_to_end

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = ",;\t|"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030"]
HEAD = 2**21  # bytes from which the encoding is judged, and in which the header is sought
_BATCH = 10_000  # rows held as Python objects at one time


def read_delimited(
    path: Path, wanted: Collection[str], encoding: str | None
) -> tuple[pd.DataFrame, str]:
    """The cells under the header, indexed by row number, and the separator."""
    with path.open("rb") as file:
        head = file.read(HEAD)
    encoding = codecs.lookup(encoding or _likely_encoding(head, path)).name.removesuffix("-sig")
    try:
        separator, top = _down_to_header(head, encoding, wanted)
        if not top:
            raise InputError(f"{path} is empty or is not a table. Export it again.")
        above, header = len(top), top[-1]
        cells = _regular_rows(path, encoding, separator, top)
        if cells is None:
            cells = _irregular_rows(path, encoding, separator, above, len(header))
    except UnicodeError:
        raise _not_text(path, encoding) from None
    cells.index = pd.RangeIndex(above + 1, above + 1 + len(cells))
    return cells.set_axis(header, axis="columns"), separator


def _likely_encoding(head: bytes, path: Path) -> str:
    encoding = chardet.detect(
        head,
        max_bytes=HEAD - 1,  # so that a character cut in two is known to be cut
        include_encodings=ENCODINGS,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise _not_text(path, "a common encoding")
    if not encoding.startswith("utf-8"):
        journal.decide(f"{path} was read as {encoding}. If names look garbled, set its encoding.")
    return encoding


def _not_text(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not text in {encoding}. "
        'Save it as UTF-8, or set the key encoding, as in encoding = "cp1252".'
    )


def _down_to_header(
    head: bytes, encoding: str, wanted: Collection[str]
) -> tuple[str, list[list[str]]]:
    """The separator under which a header fits best, and the rows as far as that header."""
    heads = {}
    for separator in SEPARATORS:
        text = io.TextIOWrapper(io.BytesIO(head), encoding, errors="ignore")
        lines = (line.removeprefix("\ufeff") for line in text)
        heads[separator] = list(islice(_reader(lines, separator, strict=False), HEADER_WITHIN))
    found = {separator: find_header(rows, wanted) for separator, rows in heads.items()}
    separator = max(SEPARATORS, key=lambda candidate: found[candidate][1])
    return separator, heads[separator][: found[separator][0] + 1]


def _reader(lines: Iterable[str], separator: str, *, strict: bool) -> "Reader":
    csv.field_size_limit(2**30)  # a stand's outline in one cell outgrows the default
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _regular_rows(
    path: Path, encoding: str, separator: str, top: list[list[str]]
) -> pd.DataFrame | None:
    """The quick way, for files with one full row on every line."""
    if not top[-1] or _needs_care("".join(map("".join, top))):
        return None
    names = [str(position) for position in range(len(top[-1]))]
    as_text = dict.fromkeys(names, pa.large_string())
    utf8 = encoding == "utf-8"
    with suppress(pa.ArrowInvalid):
        cells = arrow_csv.read_csv(
            path if utf8 else pa.BufferReader(path.read_bytes().decode(encoding).encode()),
            arrow_csv.ReadOptions(column_names=names, skip_rows=len(top)),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=as_text, check_utf8=False),
        )
        if not any(_needs_care(run) for column in cells.columns for run in end_to_end(column)):
            return cells.to_pandas()
    return None


def _needs_care(cells: str) -> bool:
    """Whether quotes have spanned lines, or were not taken as quotes because of a space."""
    return "\n" in cells or "\r" in cells or ('"' in cells and ' "' in cells)


def _irregular_rows(
    path: Path, encoding: str, separator: str, above: int, width: int
) -> pd.DataFrame:
    """The careful way, for rows of any length and cells of several lines."""
    schema = pa.schema(dict.fromkeys(map(str, range(width)), pa.large_string()))
    with path.open(encoding=encoding) as lines:
        rows = _even_rows(_records(lines, separator, width, path), above, width, path)
        batches = []
        while cells := list(chain.from_iterable(islice(rows, _BATCH))):
            batches.append(pa.record_batch([cells[at::width] for at in range(width)], schema))
    return pa.Table.from_batches(batches, schema).to_pandas()


def _records(
    lines: Iterable[str], separator: str, width: int, path: Path
) -> Iterator[tuple[int, list[str]]]:
    """Each row with its number. A quote left open, or closed by another row's, is refused."""
    reader, number, lines_read = _reader(lines, separator, strict=True), 0, 0
    try:
        for row in reader:
            if reader.line_num > lines_read + 1 and _holds_rows(row, separator, width):
                raise csv.Error
            number, lines_read = number + 1, reader.line_num
            yield number, row
    except csv.Error:
        raise InputError(
            f'{path}, row {number + 1}: a quotation mark (") is out of place. Remove it.'
        ) from None


def _holds_rows(row: list[str], separator: str, width: int) -> bool:
    """Whether two stray quotes have swallowed the rows between them."""
    return any("\n" in cell and cell.count(separator) >= max(width - 1, 3) for cell in row)


def _even_rows(
    records: Iterator[tuple[int, list[str]]], above: int, width: int, path: Path
) -> Iterator[list[str]]:
    """Rows as wide as the header. Extra cells mean shifted values, unless blank on every row."""
    first_of_length: dict[int, int] = {}
    for number, row in islice(records, above, None):
        if len(row) not in first_of_length and "".join(row).strip():
            first_of_length[len(row)] = number
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise _too_long(path, number, len(row), width)
            row = (row + [""] * width)[:width]
        yield row
    usual = max(width, min(first_of_length, default=0))
    for length, number in first_of_length.items():
        if length > usual:
            raise _too_long(path, number, length, width)


def _too_long(path: Path, number: int, length: int, width: int) -> InputError:
    return InputError(
        f"{path}, row {number}: {length} cells under a header of {width}. "
        "Put quotes round any value that holds the separator, such as a decimal comma."
    )
