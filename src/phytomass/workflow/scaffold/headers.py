"""Read the column names of tables, to find the several tables of one inventory."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path

from phytomass.io import sqlite
from phytomass.io.input_table import InputTable
from phytomass.io.settings import FileSettings
from phytomass.io.table_files import read_table
from phytomass.io.text import words
from phytomass.workflow.scaffold.toml_lines import Line, unknown

MAX_NEIGHBOURS = 300  # files whose header is read, to find the other tables of an inventory


@dataclass(frozen=True)
class Header:
    """The place and the column names of a table."""

    path: Path
    layer: str | None
    columns: list[str]

    def name(self, *spellings: str) -> str | None:
        """Return the first of these columns that exists, whatever its punctuation or case."""
        own = {words(name).replace(" ", ""): name for name in self.columns}
        keys = (words(spelling).replace(" ", "") for spelling in spellings)
        return next((own[key] for key in keys if key in own), None)

    def has(self, *columns: str) -> bool:
        return all(map(self.name, columns))

    def line(self, key: str, *spellings: str, comment: str = "") -> Line:
        name = self.name(*spellings)
        return Line(key, name, comment) if name else unknown(key, "a column", self.columns)

    @property
    def place(self) -> list[Line]:
        return [Line("path", self.path), *([Line("layer", self.layer)] if self.layer else [])]

    def read(self) -> InputTable:
        return read_table(FileSettings(path=self.path, layer=self.layer))


def database_headers(path: Path) -> list[Header]:
    return [Header(path, name, columns) for name, columns in sqlite.table_columns(path).items()]


def headers_beside(path: Path) -> Iterator[Header]:
    """Yield the headers of the CSV files beside `path`, those with similar names first."""

    def rank(file: Path) -> tuple[int, int, Path]:
        shared = commonprefix([file.name, path.name])  # noqa: RUF071 (these are names, not paths)
        return -len(shared), len(file.name), file

    files = sorted(
        (file for file in path.absolute().parent.iterdir() if file.suffix.lower() == ".csv"),
        key=rank,
    )
    for file in files[:MAX_NEIGHBOURS]:
        with (
            suppress(OSError, csv.Error),
            file.open(encoding="utf-8-sig", errors="replace") as text,
        ):
            yield Header(file, None, next(csv.reader([text.readline(100_000)]), []))
