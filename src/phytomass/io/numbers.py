"""Parse numbers as people write them: 1234.5, 1234,5, 1,234.5, 1.234,5 and 1 234,5."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from phytomass.core.arrays import Array, Mask

BLANKS = ["", "NA", "na", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "-", "–", "."]
_OTHER = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{_OTHER[mark]} '’][0-9]{{3}})+"
    return rf"[-+]?(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


@dataclass(frozen=True)
class ParsedNumbers:
    """The values of texts with a decimal point and with a decimal comma, or NaN if invalid."""

    point: Array
    comma: Array

    @classmethod
    def of(cls, texts: pd.Series) -> "ParsedNumbers":
        plain = texts.astype(str).fillna("").str.normalize("NFKC").str.strip()
        plain = plain.str.replace("−", "-")
        return cls(_read(plain, "."), _read(plain, ","))

    @property
    def marks(self) -> set[str]:
        """Return each decimal mark that is the only valid one for some text."""
        point, comma = ~np.isnan(self.point), ~np.isnan(self.comma)
        proofs = {".": point & ~comma, ",": comma & ~point}
        return {mark for mark, proof in proofs.items() if proof.any()}

    @property
    def ambiguous(self) -> Mask:
        return np.asarray((self.point < self.comma) | (self.point > self.comma))

    def values(self, mark: str) -> Array:
        """Return the valid value of each text. If both are valid, use the decimal mark `mark`."""
        first, second = (self.point, self.comma) if mark == "." else (self.comma, self.point)
        return np.where(np.isnan(first), second, first)


def minus_first(texts: pd.Series) -> pd.Series:
    """Rewrite the accounting forms (0.2) and 0.2- as -0.2."""
    return texts.str.replace(r"^\s*(?:\(([^()]+)\)|(.*[0-9])-)\s*$", r"-\1\2", regex=True)


def is_number(texts: pd.Series) -> Mask:
    """Tell whether each text is a number, in any supported form."""
    return ~np.isnan(ParsedNumbers.of(minus_first(texts)).values("."))


def plain_numbers(texts: pd.Series) -> Array | None:
    """Convert a column that has only blanks and numbers with decimal points, or return None.

    On tables with many predictors, this is several times faster than `ParsedNumbers`.
    """
    try:
        return np.array(pa.array(texts.mask(texts.isin(BLANKS))).cast(pa.float64()), dtype=float)
    except pa.ArrowInvalid:
        return None


def suspected_missing_codes(values: Array) -> Mask:
    """Flag values such as -9999 that are far from all others, and so probably mean 'missing'."""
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
