"""Cells as text, and the rule by which two spellings are the same name."""

import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

_INVISIBLE = str.maketrans("", "", "\0\u200b\ufeff")


def as_text(cell: Any) -> str:
    """A cell without stray spaces. A spreadsheet's 7.0 is "7", and a blank is ""."""
    if isinstance(cell, str):
        if cell.isascii() and cell.isprintable():
            return " ".join(cell.split())
        return " ".join(unicodedata.normalize("NFC", cell.translate(_INVISIBLE)).split())
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def folded(cell: Any) -> str:
    """What is left of a name once letter case, width and spacing are set aside."""
    return unicodedata.normalize("NFKC", as_text(cell)).casefold()


def as_code(cell: Any) -> str:
    """A folded class or filter value, such that 1 and 1.0 are the same code."""
    return folded(cell).removesuffix(".0").removesuffix(",0").removesuffix(".")


def end_to_end(cells: pa.ChunkedArray) -> Iterator[str]:
    """A column's text in long runs, which are far quicker to search than its cells one by one."""
    return (str(chunk.buffers()[-1] or b"", "utf-8") for chunk in cells.chunks)


def as_labels(cells: pd.Series, spell: Callable[[Any], str] = as_text) -> pd.Categorical:
    """Each distinct cell is spelled once, which is what makes long tree lists quick."""
    cells = cells.map(as_text) if cells.dtype == object else cells  # a list cannot be hashed
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    if spell is as_text and distinct.dtype == "str" and distinct.str.fullmatch("[!-~]*").all():
        return pd.Categorical.from_codes(codes, distinct, validate=False)  # nothing to tidy
    labels = pd.Index([spell(cell) for cell in distinct.tolist()], dtype=str)
    merged, labels = pd.factorize(labels)
    codes = codes if len(labels) == len(merged) else merged[codes]
    return pd.Categorical.from_codes(codes, labels, validate=False)


def one_spelling(labels: pd.Categorical) -> pd.Categorical:
    """Labels that differ only in letter case all take their commonest spelling."""
    if labels.categories.map(folded).is_unique:
        return labels
    commonest: dict[str, str] = {}
    counts = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    for label in counts.index:
        commonest.setdefault(folded(label), label)
    return as_labels(pd.Series(labels), lambda label: commonest[folded(label)])
