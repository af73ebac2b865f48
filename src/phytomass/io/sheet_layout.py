"""Find the table among a sheet's titles, units, blank rows and totals."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from phytomass.core import journal
from phytomass.io.text import folded

MAX_HEADER_ROW = 100  # rows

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
    """Return the position of the first row that has all wanted names, and its score.

    The score counts the wanted names, then the cells that are words. If no row has all names, the
    best row is returned, so that a message can list its columns.
    """
    names = {folded(name) for name in wanted}
    best, best_score = 0, (0, 0)
    for position, row in enumerate(rows[:MAX_HEADER_ROW]):
        cells = {folded(cell) for cell in row} - {""}
        score = len(names & cells), sum(not _NUMBER.fullmatch(cell) for cell in cells)
        if names and score[0] == len(names):
            return position, score
        if score > best_score:
            best, best_score = position, score
    return best, best_score


def data_rows(cells: pd.DataFrame, name: str) -> pd.DataFrame:
    """Drop blank rows, a first row of units, and final rows of totals or notes."""
    cells = _without_blank_rows(cells)
    if len(cells) > 1 and _is_units(cells.iloc[0].tolist(), cells.iloc[1].tolist()):
        journal.decide(f"Row {cells.index[0]} of {name} was read as units, not as data.")
        cells = cells.iloc[1:]
    while len(cells) > 1 and _ends_in_summary(cells):
        journal.warn(f"Row {cells.index[-1]} of {name} is a summary or a note, and was left out.")
        cells = cells.iloc[:-1]
    return cells


def _without_blank_rows(cells: pd.DataFrame) -> pd.DataFrame:
    blank = cells
    for position in range(cells.shape[1]):
        blank = blank[blank.iloc[:, position].astype(str).str.strip() == ""]
        if blank.empty:
            break
    return cells.drop(index=blank.index)


def _is_units(row: Row, below: Row) -> bool:
    """Tell whether a row has no numbers, and has only dashes or has units above numbers."""
    cells = [folded(cell) for cell in row]
    if any(map(_NUMBER.fullmatch, cells)):
        return False
    over = [
        cell for cell, under in zip(cells, below, strict=True) if _NUMBER.fullmatch(folded(under))
    ]
    return set(cells) <= {"", "-"} or any(map(_UNIT.fullmatch, over))


def _ends_in_summary(cells: pd.DataFrame) -> bool:
    """Tell whether the last row's only word is a note, or a word like "Total" in no other row."""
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
