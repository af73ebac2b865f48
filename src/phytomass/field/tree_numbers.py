"""Refuse a tree list in which several censuses or sites would be added up as one plot.

The sign is a column of tree numbers that repeat within a plot. It is found by its values.
"""

import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, listing
from phytomass.field.tallies import HALF_A_YEAR
from phytomass.field.trees import TreeList
from phytomass.io.input_table import InputTable
from phytomass.io.text import words

MAX_SAMPLE = 3000  # rows on which two columns are compared
MAX_REPEATS = 40  # of one tree, in the longest series of censuses
# Numbering may rightly restart in each part of a plot. These names only ever prevent a refusal.
_PARTS = re.compile(
    r"sub ?(p|unid).*|.*(quadra|cuadra|transect|micro ?plot|sous ?plac).*|[qgp]?[xy]"
    r"|(row|line|col|column|strip|cell|segment|fila|linha|linea|reihe)( ?(id|no|nr|number))?"
)
_STEMS = re.compile(r"(temp ?)?(stem|bole|shoot|fuste|tallo|tige|brin)( ?(id|no|nr|number|tag))?")
_VISITS = re.compile(r"(census|survey|visit|inventory)( ?(id|no|nr|number|date|year))?|year|date")


def find_repeated_rows(tree_list: TreeList, trees: pd.DataFrame) -> pd.Index:
    """Return the rows that only repeat an earlier row's stem. Refuse ids that repeat otherwise."""
    table, columns = tree_list.table, tree_list.settings.id
    ids = pd.DataFrame({name: table.classes(name) for name in columns}).loc[trees.index]
    ids = ids[ids[columns[0]] != ""].set_axis(range(len(columns)), axis="columns")
    stems = ids.join(trees[["plot_row", "diameter_cm", "amount"]])
    repeats, copies = stems.duplicated([*ids, "plot_row"]), stems.duplicated()
    wrong = repeats if copies.mean() > 0.1 else repeats & ~copies
    table.refuse(
        np.isin(np.arange(len(table)), stems.index[wrong]),
        f"an earlier tree of this plot has the same id ({listing(columns)}). For several censuses, "
        "set the key visit. For several sites, add their column to the key plot. For stems or "
        "subplots, add their column to the key id.",
    )
    if copies.any():
        journal.warn(
            f"Row {listing(trees['row'][stems.index[copies]])} of {table.name} repeats the id and "
            "size of an earlier tree, which was counted only once."
        )
    return stems.index[copies]


def refuse_repeated_numbers(
    tree_list: TreeList, trees: pd.DataFrame, unused: Mapping[str, pd.Series]
) -> None:
    """Refuse tree numbers that repeat within plots. `unused` holds the other columns' cells."""
    plot = trees["plot_row"].to_numpy()
    codes = {name: _codes(cells) for name, cells in unused.items()}
    parts = [name for name in codes if _is_part(name, codes[name])]
    for name, cells in unused.items():
        if _PARTS.fullmatch(words(name)) or not _could_be_numbers(cells, codes[name]):
            continue
        unit = _combined(plot, *(codes[part] for part in parts if part != name))
        number = _combined(unit, codes[name])
        rows = _rows_with_repeats(plot, number, codes[name] >= 0)
        if not rows.size:
            continue
        # Numbers may run through the whole plot, or restart in each of its parts.
        levels = [plot[rows], unit[rows]] if parts else [plot[rows]]
        surveys = [
            other
            for other in codes
            if other != name
            and other not in parts
            and any(_separates(level, codes[name][rows], codes[other][rows]) for level in levels)
        ]
        if surveys or _restarts(plot[rows], number[rows]):
            raise InputError(_message(tree_list, trees["plot"].iloc[rows], name, surveys))


def refuse_undeclared_visits(
    tree_list: TreeList, trees: pd.DataFrame, unused: Mapping[str, pd.Series]
) -> None:
    """Refuse a column named like a census that varies within a plot, even with no tree numbers."""
    table, plot = tree_list.table, trees["plot_row"]
    if {"date", "visit"} & set(trees):
        return
    for name, cells in unused.items():
        if not (_VISITS.fullmatch(words(name)) or _dates_a_tally(trees, cells)):
            continue
        labels = pd.Series(table.classes(name))[trees.index]
        varies = labels.where(labels != "").groupby(plot).transform("nunique") > 1
        if varies.any() and (dates := _dates(table, name)) is not None:
            by_plot = dates[trees.index].groupby(plot)
            varies = by_plot.transform("max") - by_plot.transform("min") > HALF_A_YEAR
        if varies.any():
            raise InputError(
                f"{table.name}: the trees of plot {listing(trees['plot'][varies].unique())} differ "
                f"in '{name}', so separate surveys would be added up. Set visit = \"{name}\" under "
                f'[trees]. If they are one survey, set ignore_columns = ["{name}"].'
            )


def _dates_a_tally(trees: pd.DataFrame, cells: pd.Series) -> bool:
    """Tell whether a column holds years, and a plot's diameter classes repeat once for each."""
    if "count" not in trees or not pd.to_numeric(cells, errors="coerce").between(1900, 2100).all():
        return False
    classes = trees[["plot_row", "species", "diameter_cm"]]
    repeats, in_one_year = classes.duplicated(), classes.assign(year=cells).duplicated()
    return bool(repeats.mean() - in_one_year.mean() > 0.2)


def _dates(table: InputTable, column: str) -> pd.Series | None:
    with suppress(InputError), journal.recording():
        return pd.Series(table.dates(column))
    return None


def _codes(cells: pd.Series) -> Array:
    """Number the distinct cells, with -1 for a blank."""
    return np.asarray(pd.factorize(cells.mask(cells.isin(["", "NA"])))[0])


def _combined(*codes: Array) -> Array:
    """Number the distinct combinations of several columns, in order of first appearance."""
    combined = np.zeros(len(codes[0]), dtype=np.int64)
    for each in codes:
        combined = pd.factorize(combined * (each.max(initial=0) + 2) + each + 1)[0]
    return combined


def _is_part(name: str, codes: Array) -> bool:
    """Tell whether a column names parts of a plot, or numbers the few stems of each tree."""
    if _STEMS.fullmatch(words(name)):
        return bool(codes.max() < 50)
    return bool(_PARTS.fullmatch(words(name)))


def _could_be_numbers(cells: pd.Series, codes: Array) -> bool:
    """Tell whether a column has at least three labels, and they mostly have digits."""
    return bool(
        codes.max() >= 2 and cells[codes >= 0][:200].astype(str).str.contains(r"\d").mean() > 0.8
    )


def _rows_with_repeats(plot: Array, number: Array, filled: Mask) -> Array:
    """Return a sample of rows from the plots in which most numbers occur a few times."""
    times = np.bincount(number)[number]
    repeated = filled & (times > 1) & (times <= MAX_REPEATS)
    share = np.bincount(plot, repeated) / np.maximum(np.bincount(plot), 1)
    distinct = np.bincount(plot, repeated / times)
    rows = np.flatnonzero(filled & ((share >= 0.5) & (distinct > 2.5))[plot])
    return np.sort(rows[np.lexsort((number[rows], plot[rows]))][:MAX_SAMPLE])


def _pairs(plot: Array, *codes: Array) -> Array:
    """Count, for each plot, the pairs of its rows that agree in all of these columns."""
    cell = _combined(plot, *codes)
    return np.bincount(plot, np.bincount(cell)[cell] - 1) / 2


def _separates(plot: Array, number: Array, survey: Array) -> bool:
    """Tell whether numbers repeat between the values of `survey`, but hardly within them."""
    plot = _combined(plot)
    surveys, numbers = _combined(plot, survey).max() + 1, _combined(plot, number).max() + 1
    if (survey < 0).mean() > 0.5 or surveys <= plot.max() + 1 or len(plot) < 3 * surveys:
        return False
    by_chance = (_pairs(plot, number) * _pairs(plot, survey) / np.maximum(_pairs(plot), 1)).sum()
    found = _pairs(plot, number, survey).sum()
    if by_chance >= 12:
        return bool(found <= 0.4 * by_chance)
    # In a short list, only a nearly complete repetition in sorted rows is evidence.
    changes = [np.count_nonzero(np.diff(_combined(plot, each))) for each in (survey, number)]
    is_sorted = changes[0] < surveys or changes[1] < numbers
    return bool(is_sorted and found == 0 and surveys <= numbers <= len(plot) / 1.75)


def _restarts(plot: Array, number: Array) -> bool:
    """Tell whether the plots' numbers come a second time, in the same order as the first time."""
    order = np.argsort(plot, kind="stable")
    sequence = _combined(number[order])
    again = pd.Series(sequence).duplicated().to_numpy()[1:]
    in_order = (np.diff(sequence) == 1)[again]
    per_plot = (sequence.max() + 1) / len(np.unique(plot))
    return bool(per_plot >= max(5, len(plot) / (sequence.max() + 1)) and in_order.mean() >= 0.7)


def _message(tree_list: TreeList, plots: pd.Series, number: str, surveys: list[str]) -> str:
    finding = (
        f"{tree_list.table.name}: the tree numbers in '{number}' repeat within plot "
        f"{listing(plots.unique())}"
    )
    if not surveys:
        return (
            f"{finding}, so trees would be counted more than once. Add a column that tells the "
            "censuses or sites apart, and name it under the key visit or plot. If every row is a "
            f'different stem of one plot, set ignore_columns = ["{number}"].'
        )
    survey = surveys[0]
    both = ", ".join(f'"{name}"' for name in [survey, *tree_list.settings.plot])
    return (
        f"{finding}, once for each value of '{survey}', and would all be added up. Under [trees], "
        f'set visit = "{survey}" if these are censuses, or plot = [{both}] if they are sites. '
        f'If they are stems or parts of one plot, set id = ["{number}", "{survey}"].'
    )
