"""Where the table lies among a sheet's titles, units, blank rows and totals."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from phytomass.core import journal
from phytomass.io.text import end_to_end, folded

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
    if len(cells) > 1 and _is_units(cells.iloc[0].tolist(), cells.iloc[1].tolist()):
        journal.decide(f"Row {cells.index[0]} of {name} was read as units, not as data.")
        cells = cells.iloc[1:]
    while len(cells) > 1 and _ends_in_summary(cells):
        journal.warn(f"Row {cells.index[-1]} of {name} is a summary or a note, and was left out.")
        cells = cells.iloc[:-1]
    return cells


def _without_blank_rows(cells: pd.DataFrame) -> pd.DataFrame:
    first = cells.iloc[:, 0].astype(str)
    if _is_filled(pa.chunked_array(first)):
        return cells
    blank = np.flatnonzero(first < "!")  # a quick sieve for long lists
    for position in range(cells.shape[1]):
        if not blank.size:
            return cells
        blank = blank[cells.iloc[blank, position].astype(str).str.strip() == ""]
    if blank.size and blank[0] + blank.size == len(cells):
        return cells.iloc[: blank[0]]  # all at the end, so nothing need be copied
    return cells.drop(index=cells.index[blank])


def _is_filled(cells: pa.ChunkedArray) -> bool:
    """A quick proof that no cell is blank: none is empty, and none holds a space."""
    shortest = pc.min(pc.binary_length(cells)).as_py()
    return bool(shortest) and not any(
        space in run for run in end_to_end(cells) for space in " \t\n"
    )


def _is_units(row: Row, below: Row) -> bool:
    """No numbers, and units or only dashes above the next row's numbers."""
    cells = [folded(cell) for cell in row]
    if any(map(_NUMBER.fullmatch, cells)):
        return False
    over = [
        cell for cell, under in zip(cells, below, strict=True) if _NUMBER.fullmatch(folded(under))
    ]
    return set(cells) <= {"", "-"} or any(map(_UNIT.fullmatch, over))


def _ends_in_summary(cells: pd.DataFrame) -> bool:
    """The last row's only word is a note, or one like "Total" that no other row shares."""
    last = {position: folded(cell) for position, cell in enumerate(cells.iloc[-1])}
    worded = [
        at for at, cell in last.items() if cell not in ("", "-") and not _NUMBER.fullmatch(cell)
    ]
    if len(worded) != 1:
        return False
    column, word = cells.iloc[:, worded[0]], last[worded[0]]
    filled = [position for position, cell in last.items() if cell]
    if filled == worded and _NOTE.match(word):
        return True
    opens = filled[0] == worded[0]
    return bool(opens and _SUMMARY.fullmatch(word) and (column == column.iloc[-1]).sum() == 1)
