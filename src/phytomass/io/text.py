"""Turn cells into text, and decide when two spellings are the same name."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

_INVISIBLE = str.maketrans("", "", "\0\u200b\ufeff")


def as_text(cell: Any) -> str:
    """Return a cell as text without extra spaces. The number 7.0 is "7", and a blank is ""."""
    if isinstance(cell, str):
        return " ".join(unicodedata.normalize("NFC", cell.translate(_INVISIBLE)).split())
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def folded(cell: Any) -> str:
    """Case-fold a name and normalise its character width and spacing, for comparison."""
    return unicodedata.normalize("NFKC", as_text(cell)).casefold()


def as_code(cell: Any) -> str:
    """Case-fold a class or filter value, so that 1 and 1.0 are also the same code."""
    return folded(cell).removesuffix(".0").removesuffix(",0").removesuffix(".")


def words(name: str) -> str:
    """Return lower-case words without accents: "Biomass (kg/há)" gives "biomass kg ha"."""
    plain = unicodedata.normalize("NFKD", name).casefold()
    plain = "".join(letter for letter in plain if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W_]+", plain))


def as_labels(cells: pd.Series, spell: Callable[[Any], str] = as_text) -> pd.Categorical:
    """Turn cells into categories, by applying `spell` to each distinct cell."""
    cells = cells.map(as_text) if cells.dtype == object else cells  # a list cannot be hashed
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    merged, labels = pd.factorize(pd.Index([spell(cell) for cell in distinct.tolist()], dtype=str))
    return pd.Categorical.from_codes(merged[codes], labels)


def unify_spelling(labels: pd.Categorical) -> pd.Categorical:
    """Give labels that differ only in letter case their most common spelling."""
    if labels.categories.map(folded).is_unique:
        return labels
    commonest: dict[str, str] = {}
    counts = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    for label in counts.index:
        commonest.setdefault(folded(label), label)
    return as_labels(pd.Series(labels), lambda label: commonest[folded(label)])
