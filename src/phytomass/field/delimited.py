"""CSV and its relatives, read as text so that nothing is converted by guesswork."""

import csv
import io
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from phytomass.errors import InputError
from phytomass.field.layout import HEADER_WITHIN, find_header

SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
_HEAD = 2**20  # characters searched for the header


def read_delimited(
    path: Path, wanted: Collection[str], encoding: str | None
) -> tuple[pd.DataFrame, str]:
    """The cells under the header, indexed by row number, and the separator."""
    text = _decoded(path, encoding)
    heads = {separator: _first_rows(text, separator) for separator in SEPARATORS}
    found = {separator: find_header(rows, wanted) for separator, rows in heads.items()}
    separator = max(SEPARATORS, key=lambda candidate: found[candidate][1])
    if not heads[separator]:
        raise InputError(f"{path} is empty or is not a table. Export it again.")
    above = found[separator][0] + 1
    header = heads[separator][above - 1]
    cells = _regular_rows(text, separator, above, len(header))
    if cells is None:
        cells = _irregular_rows(text, separator, above, len(header), path)
    cells.index = pd.RangeIndex(above + 1, above + 1 + len(cells))
    return cells.set_axis(header, axis="columns"), separator


def _decoded(path: Path, encoding: str | None) -> str:
    content = path.read_bytes()
    try:
        if encoding:
            return content.decode(encoding).removeprefix("\ufeff")
        if (match := from_bytes(content, cp_isolation=ENCODINGS, threshold=1).best()) is not None:
            return str(match).removeprefix("\ufeff")
    except UnicodeError:
        pass
    raise InputError(
        f"{path} is not text in {encoding or 'a common encoding'}. "
        'Save it as UTF-8, or set the key encoding, as in encoding = "cp1250".'
    )


def _reader(text: str, separator: str, *, strict: bool) -> "csv.Reader":  # type: ignore[name-defined]
    csv.field_size_limit(2**30)  # a stand's outline in one cell outgrows the default
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _first_rows(text: str, separator: str) -> list[list[str]]:
    return list(islice(_reader(text[:_HEAD], separator, strict=False), HEADER_WITHIN))


def _regular_rows(text: str, separator: str, above: int, width: int) -> pd.DataFrame | None:
    """The quick way, for files with one full row on every line."""
    if not width or ('"' in text and f'{separator} "' in text):
        return None
    names = [str(position) for position in range(width)]
    with suppress(pa.ArrowInvalid):
        cells = arrow_csv.read_csv(
            pa.BufferReader(text.encode()),
            arrow_csv.ReadOptions(column_names=names, skip_rows=above, use_threads=False),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
        if above + len(cells) == text.count("\n") + (not text.endswith("\n")):
            return cells.to_pandas()
    return None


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
