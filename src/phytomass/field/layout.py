"""Where the table lies among a sheet's titles, units, blank rows and totals."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.field.text import as_text, folded

HEADER_WITHIN = 100  # rows

Row = Sequence[Any]

_NUMBER = re.compile(r"[-+]?[\d.,][\d.,\s/:e+-]*")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.{1,8}/.{2,8}|.*-[12]|[cdmk]?m[23]?|k?g|t|ha|in|ft|%|°.?|deg\w*|met(er|re)s|units?"
)
_SUMMARY = re.compile(
    r"((grand )?totals?|totale|sum|summe|suma|somme|gesamt|mean|average|合计|总计|平均)\s*:?"
)
_NOTE = re.compile(r"```|\*|# |(notes?|source|remarks?)\b")


def find_header(rows: Sequence[Row], wanted: Collection[str]) -> tuple[int, tuple[int, int]]:
    """The first row that holds the wanted names, and how well it fits: (names, words).

    Failing that, it is the likeliest row, so that a message can offer its columns.
    """
    names = {folded(name) for name in wanted}
    best, best_fit = 0, (0, 0)
    for position, row in enumerate(rows[:HEADER_WITHIN]):
        cells = {folded(cell) for cell in row} - {""}
        fit = len(names & cells), sum(not _NUMBER.fullmatch(cell) for cell in cells)
        if names and fit[0] == len(names):
            return position, fit
        if fit > best_fit:
            best, best_fit = position, fit
    return best, best_fit


def data_rows(cells: pd.DataFrame, name: str) -> pd.DataFrame:
    """The rows under a header, less blank ones, a row of units and closing totals."""
    cells = cells if cells.empty else _without_blank_rows(cells)
    if len(cells) > 1 and _is_units(cells.iloc[0].tolist()):
        journal.decide(f"Row {cells.index[0]} of {name} was read as units, not as data.")
        cells = cells.iloc[1:]
    while len(cells) > 1 and _ends_in_summary(cells):
        journal.warn(f"Row {cells.index[-1]} of {name} is a summary or a note, and was left out.")
        cells = cells.iloc[:-1]
    return cells


def _without_blank_rows(cells: pd.DataFrame) -> pd.DataFrame:
    blank = np.flatnonzero(cells.iloc[:, 0].astype(str) < "!")  # a quick sieve for long lists
    for position in range(cells.shape[1]):
        if not blank.size:
            return cells
        blank = blank[cells.iloc[blank, position].astype(str).str.strip() == ""]
    return cells.drop(index=cells.index[blank])


def _is_units(row: Row) -> bool:
    cells = [folded(cell) for cell in row]
    only_dashes = set(cells) <= {"", "-"}
    return (only_dashes or any(map(_UNIT.fullmatch, cells))) and not any(
        map(_NUMBER.fullmatch, cells)
    )


def _ends_in_summary(cells: pd.DataFrame) -> bool:
    """A label such as "Total" opens the last row, and is not just a class that other rows share."""
    last = [as_text(cell) for cell in cells.iloc[-1]]
    first = next((position for position, cell in enumerate(last) if cell), 0)
    if sum(map(bool, last)) == 1 and _NOTE.match(folded(last[first])):
        return True
    if not _SUMMARY.fullmatch(folded(last[first])):
        return False
    return bool((cells.iloc[:, first] == cells.iloc[-1, first]).sum() == 1)
