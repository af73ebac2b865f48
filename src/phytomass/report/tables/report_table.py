"""A table of text, ready for the page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

MAX_ROWS = 60


@dataclass(frozen=True)
class Column:
    heading: str
    source: str | list[str]  # the frame's columns that `format` takes
    format: Callable[..., str] = str
    numeric: bool = True

    @classmethod
    def text(cls, heading: str, source: str, format: Callable[[Any], str] = str) -> "Column":
        return cls(heading, source, format, numeric=False)

    def cells(self, frame: pd.DataFrame) -> list[str]:
        names = [self.source] if isinstance(self.source, str) else self.source
        return list(map(self.format, *(frame[name] for name in names)))


@dataclass(frozen=True)
class ReportTable:
    caption: str
    columns: Sequence[Column]
    rows: list[tuple[str, ...]]
    note: str
    highlight_first: bool

    @classmethod
    def of(
        cls,
        caption: str,
        frame: pd.DataFrame,
        columns: Sequence[Column],
        *,
        file: str = "",
        note: str = "",
        highlight_first: bool = False,
    ) -> "ReportTable":
        """Format the first rows of `frame`. `file` is the output that holds all the rows."""
        if len(frame) > MAX_ROWS:
            note += f" These are the first {MAX_ROWS} of {len(frame):,} rows"
            note += f". All rows are in {file}." if file else "."
        cells = (column.cells(frame.head(MAX_ROWS)) for column in columns)
        return cls(caption, columns, list(zip(*cells, strict=True)), note.strip(), highlight_first)


def whole_number(count: float) -> str:
    return f"{count:,.0f}"
