"""A table of text, ready for the page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

MAX_ROWS = 60


@dataclass(frozen=True)
class Column:
    heading: str
    source: str | list[str]  # the frame's columns that `write` takes
    write: Callable[..., str] = str
    numeric: bool = True

    @classmethod
    def text(cls, heading: str, source: str, write: Callable[[Any], str] = str) -> "Column":
        return cls(heading, source, write, numeric=False)

    def cells(self, frame: pd.DataFrame) -> list[str]:
        names = [self.source] if isinstance(self.source, str) else self.source
        return list(map(self.write, *(frame[name] for name in names)))


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Sequence[Column]
    rows: list[tuple[str, ...]]
    note: str
    first_leads: bool  # whether the first row is set apart from the rest

    @classmethod
    def of(
        cls,
        caption: str,
        frame: pd.DataFrame,
        columns: Sequence[Column],
        *,
        file: str = "",
        note: str = "",
        first_leads: bool = False,
    ) -> "Table":
        """The first rows of `frame`. `file` is the output that holds them all."""
        if len(frame) > MAX_ROWS:
            note += f" These are the first {MAX_ROWS} of {len(frame):,} rows"
            note += f"; {file} has them all." if file else "."
        cells = (column.cells(frame.head(MAX_ROWS)) for column in columns)
        return cls(caption, columns, list(zip(*cells, strict=True)), note.strip(), first_leads)


def whole_number(count: float) -> str:
    return f"{count:,.0f}"
