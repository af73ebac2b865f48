"""Files and cells as text, and the rule by which two spellings are the same name."""

import re
import unicodedata
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from charset_normalizer import CharsetMatch, from_bytes

from phytomass.errors import InputError

ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
_INSIDE_A_WORD = re.compile(r"[A-Za-z][\u3400-\u9fff]|[\u3400-\u9fff][a-z]{3}")  # Köln as K鰈n
_INVISIBLE = str.maketrans("", "", "\0\u200b\ufeff")


def decode(path: Path) -> str:
    return as_utf8(path).decode()


def as_utf8(path: Path, encoding: str | None = None) -> bytes:
    """A text file as UTF-8 with no byte-order mark, however it was saved."""
    content = path.read_bytes()
    with suppress(ValueError):  # not in the encoding named, or in none of ours
        if encoding:
            return content.decode(encoding).encode().removeprefix(BOM_UTF8)
        if content.isascii() and b"\0" not in content:  # the same bytes in all but UTF-16
            return content
        match = min(from_bytes(content, cp_isolation=ENCODINGS, threshold=1), key=_rank)
        content = content if match.encoding == "utf_8" else str(match).encode()
        return content.removeprefix(BOM_UTF8)
    raise InputError(
        f"{path} is not text in {encoding or 'a common encoding'}. "
        'Save it as UTF-8, or set the key encoding, as in encoding = "cp1250".'
    )


def _rank(match: CharsetMatch) -> tuple[bool, float, bool]:
    """Left to itself, the library breaks ties towards Chinese, even against valid UTF-8."""
    garbled = match.encoding == "gb18030" and bool(_INSIDE_A_WORD.search(str(match)))
    return "utf_8" not in match.could_be_from_charset, match.chaos, garbled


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


def as_labels(cells: pd.Series, spell: Callable[[Any], str] = as_text) -> pd.Categorical:
    """Each distinct cell is spelled once, which is what makes long tree lists quick."""
    cells = cells.map(as_text) if cells.dtype == object else cells  # a list cannot be hashed
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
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
