"""Refuse a tree list that has the further stems of each tree in further columns."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.field.trees import TreeList
from phytomass.io.text import words

# Two diameters of one stem agree better than this, and the stems of one tree usually do not.
MAX_STEM_RATIO = 0.85
MAX_FORKED_SHARE = 0.75  # of the trees; a fuller unused column may be an earlier census


def refuse_stem_columns(tree_list: TreeList, trees: pd.DataFrame, unused: Iterable[str]) -> None:
    """Refuse columns such as dbh2 and dbh3, whether they would be left out or averaged."""
    table, named = tree_list.table, tree_list.settings.diameter
    if not named or tree_list.settings.amount:
        return
    first = table.numbers(named[0])[trees.index]
    numbered = [name for name in unused if _without_number(name) == _without_number(named[0])]
    for name in [*named[1:], *numbered]:
        other = np.zeros(len(trees))
        with suppress(InputError):
            other = table.numbers(name)[trees.index]
        if _are_other_stems(first, other):
            remedy = (
                f"If '{name}' is a second diameter of the same stem, give their mean as one column."
                if name in named
                else f'If it holds something else, set ignore_columns = ["{name}"].'
            )
            raise InputError(
                f"{table.name}: the column '{name}' seems to hold further stems of the trees in "
                f"'{named[0]}', which would not be added. Give each stem a row of its own. {remedy}"
            )


def _without_number(column: str) -> str:
    """Drop the number of a stem from a name, but not a year or a height such as 130."""
    return re.sub(r"(?<!\d)\d(?!\d)| ", "", words(column))


def _are_other_stems(first: Array, other: Array) -> bool:
    both = (first > 0) & (other > 0)
    if not 0 < both.mean() <= MAX_FORKED_SHARE:
        return False
    ratios = np.minimum(first, other)[both] / np.maximum(first, other)[both]
    return bool(np.median(ratios) < MAX_STEM_RATIO)
