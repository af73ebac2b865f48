"""Numbers as people write them: 1234.5, 1234,5, 1,234.5, 1.234,5 and 1 234,5."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from phytomass.core.arrays import Array, Mask

BLANKS = ["", "NA", "na", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "-", "–", "."]
_OTHER = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{_OTHER[mark]} '’][0-9]{{3}})+"
    return rf"[-+]?(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


@dataclass(frozen=True)
class Readings:
    """What some texts are worth under either decimal mark: NaN where they make no sense."""

    point: Array
    comma: Array

    @classmethod
    def of(cls, texts: pd.Series) -> "Readings":
        plain = texts.astype(str).fillna("").str.normalize("NFKC").str.strip()
        plain = plain.str.replace("−", "-")
        return cls(_read(plain, "."), _read(plain, ","))

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some text proves, by making sense under no other."""
        point, comma = ~np.isnan(self.point), ~np.isnan(self.comma)
        proofs = {".": point & ~comma, ",": comma & ~point}
        return {mark for mark, proof in proofs.items() if proof.any()}

    @property
    def ambiguous(self) -> Mask:
        return np.asarray(np.abs(self.point - self.comma) > 0)

    def values(self, mark: str) -> Array:
        """Where both readings make sense, `mark` chooses."""
        first, second = (self.point, self.comma) if mark == "." else (self.comma, self.point)
        return np.where(np.isnan(first), second, first)


def minus_first(texts: pd.Series) -> pd.Series:
    """Accountants' (0.2) and 0.2- as -0.2."""
    return texts.str.replace(r"^\s*(?:\(([^()]+)\)|(.*[0-9])-)\s*$", r"-\1\2", regex=True)


def is_number(texts: pd.Series) -> Mask:
    """Whether each text is a number in any of the ways that can be read."""
    return ~np.isnan(Readings.of(minus_first(texts)).values("."))


def plain_numbers(texts: pd.Series) -> Array | None:
    """The quick way, for a column that holds only blanks and numbers with decimal points."""
    cells = pa.array(texts)
    with suppress(pa.ArrowInvalid):
        return np.asarray(cells.cast(pa.float64()), dtype=float)
    with suppress(pa.ArrowInvalid):
        cells = pc.if_else(pc.is_in(cells, pa.array(BLANKS)), None, cells)
        return np.asarray(cells.cast(pa.float64()), dtype=float)
    return None


def lone_codes(values: Array) -> Mask:
    """Values such as -9999 that stand far from all the others: undeclared missing-value codes."""
    if not ((values >= 999) | (values <= -999)).any():
        return np.zeros(len(values), dtype=bool)
    size = np.abs(values)
    coded = np.isin(size, [999, 999.9, 9999, 9999.9, 99999, 999999]) | (values == -32768)
    coded |= size > 1e30
    rest = values[~coded & ~np.isnan(values)]
    return np.asarray(
        coded & ((values > 2 * rest.max(initial=0)) | (values < 2 * rest.min(initial=0)))
    )


def _read(texts: pd.Series, mark: str) -> Array:
    numbers = texts.where(texts.str.fullmatch(_pattern(mark)))
    digits = numbers.str.replace(f"[{_OTHER[mark]} '’]", "", regex=True).str.replace(",", ".")
    return np.array(pa.array(digits, pa.large_string()).cast(pa.float64()), dtype=float)
