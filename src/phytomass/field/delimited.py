"""CSV and its relatives, read as text so that nothing is converted by guesswork."""

import csv
import io
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from phytomass.core import journal
from phytomass.errors import InputError
from phytomass.field.layout import HEADER_WITHIN, find_header

SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
_HEAD = 2**20  # bytes searched for the header


def read_delimited(
    path: Path, wanted: Collection[str], encoding: str | None
) -> tuple[pd.DataFrame, str]:
    """The cells under the header, indexed by row number, and the separator."""
    content = _as_utf8(path, encoding).removeprefix(BOM_UTF8)
    head = content[:_HEAD].decode(errors="ignore")
    heads = {separator: _first_rows(head, separator) for separator in SEPARATORS}
    found = {separator: find_header(rows, wanted) for separator, rows in heads.items()}
    separator = max(SEPARATORS, key=lambda candidate: found[candidate][1])
    if not heads[separator]:
        raise InputError(f"{path} is empty or is not a table. Export it again.")
    above = found[separator][0] + 1
    header = heads[separator][above - 1]
    cells = _regular_rows(content, separator, above, len(header))
    if cells is None:
        cells = _irregular_rows(content.decode(), separator, above, len(header), path)
    cells.index = pd.RangeIndex(above + 1, above + 1 + len(cells))
    return cells.set_axis(header, axis="columns"), separator


def _as_utf8(path: Path, encoding: str | None) -> bytes:
    content = path.read_bytes()
    if encoding is None:
        match = from_bytes(content, cp_isolation=ENCODINGS).best()
        encoding = match.encoding if match else None
        if encoding == "utf_8":
            return content
        journal.decide(f"{path} was read as {encoding}. If names look garbled, set its encoding.")
    with suppress(UnicodeError):
        if encoding:
            return content.decode(encoding).encode()
    raise InputError(
        f"{path} is not text in {encoding or 'a common encoding'}. "
        'Save it as UTF-8, or set the key encoding, as in encoding = "cp1250".'
    )


def _reader(text: str, separator: str, *, strict: bool) -> Iterator[list[str]]:
    csv.field_size_limit(2**30)  # a stand's outline in one cell outgrows the default
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _first_rows(text: str, separator: str) -> list[list[str]]:
    return list(islice(_reader(text, separator, strict=False), HEADER_WITHIN))


def _regular_rows(content: bytes, separator: str, above: int, width: int) -> pd.DataFrame | None:
    """The quick way, for files with one full row on every line."""
    quoted = b'"' in content
    if not width or (quoted and f'{separator} "'.encode() in content):
        return None
    names = [str(position) for position in range(width)]
    as_text = dict.fromkeys(names, pa.large_string())
    with suppress(pa.ArrowInvalid):
        cells = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=names, skip_rows=above),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=as_text, check_utf8=False),
        )
        if not quoted or _is_line_by_line(cells, content, above):
            return cells.to_pandas()
    return None


def _is_line_by_line(cells: pa.Table, content: bytes, above: int) -> bool:
    """False where quotes span lines, which takes the careful reader."""
    return bool(above + len(cells) == content.count(b"\n") + (not content.endswith(b"\n")))


def _irregular_rows(text: str, separator: str, above: int, width: int, path: Path) -> pd.DataFrame:
    rows: list[list[str]] = []
    try:
        for row in _reader(text, separator, strict=True):
            if any("\n" in cell and cell.count(separator) >= max(width - 1, 3) for cell in row):
                raise csv.Error  # two stray quotes have swallowed the rows between them
            rows.append(row)
    except csv.Error:
        raise InputError(
            f'{path}, row {len(rows) + 1}: a quotation mark (") is out of place. Remove it.'
        ) from None
    rows = rows[above:]
    _refuse_long_rows(rows, above, width, path)
    return pd.DataFrame([(row + [""] * width)[:width] for row in rows], columns=range(width))


def _refuse_long_rows(rows: list[list[str]], above: int, width: int, path: Path) -> None:
    """Extra cells mean shifted values, unless every row ends in the same blank ones."""
    usual = max(width, min((len(row) for row in rows if "".join(row).strip()), default=0))
    for number, row in enumerate(rows, start=above + 1):
        if "".join(row[width:]).strip() or (len(row) > usual and "".join(row).strip()):
            raise InputError(
                f"{path}, row {number}: {len(row)} cells under a header of {width}. "
                "Put quotes round any value that holds the separator, such as a decimal comma."
            )
