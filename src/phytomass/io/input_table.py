"""A table as it was read. Its columns are converted to numbers, dates or labels on request."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, Problems, listing, suggestion
from phytomass.io import dates
from phytomass.io.angles import read_angle
from phytomass.io.numbers import (
    BLANKS,
    ParsedNumbers,
    is_number,
    minus_first,
    plain_numbers,
    suspected_missing_codes,
)
from phytomass.io.settings import Code, FileSettings
from phytomass.io.text import as_code, as_labels, as_text, folded, unify_spelling

MISSING_REMEDY = "Correct it or, if it means 'not measured', list it under the key missing."


@dataclass(frozen=True)
class InputTable:
    name: str  # the name used in messages
    cells: pd.DataFrame  # indexed by the row numbers that a spreadsheet shows
    settings: FileSettings
    separator: str | None = None
    shapes: gpd.GeoSeries | None = None

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def columns(self) -> list[str]:
        return [as_text(name) for name in self.cells.columns]

    def has(self, name: str) -> bool:
        return folded(name) in self._positions

    def column(self, name: str) -> pd.Series:
        """Return the column of that name, ignoring letter case and spacing."""
        found = self._positions.get(folded(name), [])
        found = [at for at in found if self.columns[at] == as_text(name)] or found
        if not found:
            offer = suggestion(name, filter(None, self.columns))
            raise InputError(f"{self.name} has no column '{name}'. {offer}")
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns called '{name}'. Rename one.")
        return self.cells.iloc[:, found[0]]

    def subset(self, positions: Sequence[int] | pd.Index) -> "InputTable":
        """Return a table of the rows at these positions, without their shapes."""
        return replace(self, cells=self.cells.iloc[list(positions)], shapes=None)

    def other_columns(self, named: Iterable[object]) -> list[str]:
        """List the columns that are not among `named`, except those whose name is not unique."""
        taken = {folded(name) for name in named} | {""}
        return [
            self.columns[found[0]]
            for name, found in self._positions.items()
            if len(found) == 1 and name not in taken
        ]

    def refuse(self, wrong: Mask, complaint: str, column: str | None = None) -> None:
        """Raise an error that names the wrong rows, if any, and their first value in `column`."""
        if not wrong.any():
            return
        rows = self.cells.index[wrong]
        place = f"{self.name}, row {rows[0]}"
        if column is not None:
            place += f", column '{column}': '{as_text(self.column(column)[rows[0]])[:60]}'"
        more = f" The same applies to row {listing(rows[1:])}." if len(rows) > 1 else ""
        raise InputError(f"{place}{' ' if column else ': '}{complaint}{more}")

    def read_columns(self, readers: Mapping[str, tuple[Any, Callable[[Any], Any]]]) -> pd.DataFrame:
        """Apply each reader to its column, if one is named, and report all problems together."""
        problems, columns = Problems(), {}
        for name, (column, reader) in readers.items():
            if column is not None:
                with problems.gather():
                    columns[name] = reader(column)
        problems.raise_any()
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self)))

    def names(self, column: str) -> pd.Categorical:
        """Read identifiers as text, so that 007 and 7 stay two plots. Refuse blanks."""
        labels = as_labels(self.column(column))
        self.refuse(labels == "", f"'{column}' is blank. Fill it in on every row.")
        return labels

    def joined_names(self, columns: Sequence[str]) -> pd.Categorical:
        """Read identifiers that may take several columns, and join the parts as in North/12."""
        joined = self.names(columns[0])
        for column in columns[1:]:
            part = self.names(column)
            codes, pairs = pd.factorize(
                joined.codes.astype(int) * len(part.categories) + part.codes
            )
            first, second = np.divmod(pairs, len(part.categories))
            labels = joined.categories[first] + "/" + part.categories[second]
            complaint = "makes the same name as another row when joined with a slash. Rename one."
            self.refuse(labels.duplicated()[codes], complaint, column)
            joined = pd.Categorical.from_codes(codes, labels)
        return joined

    def classes(self, column: str) -> pd.Categorical:
        """Read class labels, with one spelling for each class and "" for a missing value."""
        return unify_spelling(as_labels(self.column(column), self._text_unless_missing))

    def rows_with(self, allowed: Mapping[str, Sequence[Code]]) -> Mask:
        """Flag the rows that have one of the allowed values in each of these columns.

        In a value, * stands for any text.
        """
        chosen = np.ones(len(self), dtype=bool)
        for column, values in allowed.items():
            labels = as_labels(self.column(column), as_code)
            pattern = "|".join(re.escape(as_code(value)).replace(r"\*", ".*") for value in values)
            matches = labels.isin(
                [each for each in labels.categories if re.fullmatch(pattern, each)]
            )
            if not matches.any():
                raise InputError(
                    f"{self.name}: no row has {listing(values)} in the column '{column}'. "
                    f"Choose from: {listing(labels.categories)}."
                )
            chosen &= matches
        return chosen

    def numbers(self, column: str) -> Array:
        """Read finite numbers, with NaN for blanks and for declared missing-value codes."""
        values = self._values(column)
        for code in self._coded_numbers if self.settings.missing else ():
            rounding = 1e-6 if abs(code) > 1e30 else 0  # -3.4028235e38 has many spellings
            values = np.where(np.isclose(values, code, rtol=rounding, atol=0), np.nan, values)
        self.refuse(np.isinf(values), f"is not a finite number. {MISSING_REMEDY}", column)
        return values

    def coordinates(self, column: str, hemispheres: str) -> Array:
        """Read numbers, or else angles with minutes, seconds or a letter of `hemispheres`."""
        if pd.api.types.is_numeric_dtype(self.column(column)):
            return self.numbers(column)
        labels = self.classes(column)
        texts = labels.categories
        if not any(map(read_angle, texts[~is_number(pd.Series(texts))])):
            return self.numbers(column)
        angles = [read_angle(text) for text in texts]
        degrees = np.array([angle.degrees if angle else np.nan for angle in angles])[labels.codes]
        letters = np.array([angle.hemisphere if angle else "" for angle in angles])[labels.codes]
        complaint = f"is not an angle. Write it as 15°30'20\"{hemispheres[1]}, or as -15.5056."
        self.refuse(np.isnan(degrees) & (labels != ""), complaint, column)
        complaint = "belongs to the other axis, so x and y look swapped: x is the longitude."
        self.refuse(~np.isin(letters, ["", *hemispheres]), complaint, column)
        if (letters == hemispheres[1]).any():
            complaint = f"has no hemisphere, unlike other rows. Add {' or '.join(hemispheres)}."
            self.refuse((letters == "") & (degrees > 0), complaint, column)
        return np.asarray(degrees)

    def measurements(self, column: str, least: float = -np.inf, most: float = np.inf) -> Array:
        """Read numbers, and refuse any that is out of range or looks like a missing-value code."""
        values = self.numbers(column)
        bounds = f"{least:g} or more" if np.isinf(most) else f"from {least:g} to {most:g}"
        complaint = f"is impossible: it must be {bounds}, in the unit declared. {MISSING_REMEDY}"
        self.refuse((values < least) | (values > most), complaint, column)
        self.refuse(
            suspected_missing_codes(values),
            f"looks like a missing-value code. {MISSING_REMEDY}",
            column,
        )
        return values

    def areas(self, given: str | float) -> Array:
        """Return each row's area in m2, from a column or from one number."""
        if not isinstance(given, str):
            return np.full(len(self), given)
        areas = self.measurements(given, least=0)
        return np.where(areas > 0, areas, np.nan)

    def is_numeric(self, column: str) -> bool:
        """Tell whether at least half of the cells that are not missing are numbers."""
        cells = self.column(column)
        if pd.api.types.is_numeric_dtype(cells) or isinstance(cells.dtype, pd.CategoricalDtype):
            return bool(pd.api.types.is_numeric_dtype(cells))
        if cells.dtype == "str" and plain_numbers(cells) is not None:
            return True
        labels = self.classes(column)
        numeric = is_number(pd.Series(labels.categories))
        return bool(2 * numeric[labels.codes].sum() >= (labels != "").sum())

    def dates(self, column: str) -> Array:
        """Read dates as datetime64, with NaT for blanks."""
        labels = self.classes(column)
        texts = [folded(text) for text in labels.categories]
        orders = [self.settings.date_order] if self.settings.date_order else dates.ORDERS
        parsed = [
            np.array([dates.read_date(text, order) for text in texts], "M8[D]")[labels.codes]
            for order in orders
        ]
        best = min(parsed, key=lambda days: int(np.isnat(days).sum()))
        complaint = (
            "is not a date, or its day and month are in another order than in the other rows. "
            "Write it as 2021-04-23."
        )
        self.refuse(np.isnat(best) & (labels != ""), complaint, column)
        if len({int(np.isnat(days).sum()) for days in parsed}) == 1:
            complaint = 'is ambiguous. Set date_order = "day-first" or "month-first".'
            self.refuse((parsed[0] != parsed[-1]) & ~np.isnat(best), complaint, column)
        decimals = list(filter(dates.DECIMAL_YEAR.fullmatch, texts))
        if decimals and all(map(dates.YEAR_AND_MONTH.fullmatch, decimals)):
            complaint = (
                "is ambiguous. Write a month as 2021-04-15, or a decimal year with three decimals."
            )
            self.refuse(labels.isin(decimals), complaint, column)
        if any(map(dates.YEAR.fullmatch, texts)):
            journal.decide(f"Bare years in '{column}' of {self.name} were dated 1 July.")
        return np.asarray(best, "M8[s]")

    def _text_unless_missing(self, cell: Any) -> str:
        return "" if folded(cell) in self._blanks else as_text(cell)

    def _values(self, column: str) -> Array:
        cells = self.column(column)
        if pd.api.types.is_numeric_dtype(cells):
            return np.array(cells.to_numpy(dtype=float, na_value=np.nan))
        if cells.dtype == "str":
            values = plain_numbers(cells) if self._usual_mark == "." else None
            return self._parsed(cells, column) if values is None else values
        # In a workbook, some cells are numbers already and the rest are text.
        typed = np.array([isinstance(cell, Real) for cell in cells], dtype=bool)
        values = self._parsed(cells.astype(object).mask(typed, ""), column)
        values[typed] = cells[typed].astype(float)
        return values

    def _parsed(self, cells: pd.Series, column: str) -> Array:
        codes, distinct = pd.factorize(cells.astype(str).fillna(""))
        texts = pd.Series(distinct)
        parsed = ParsedNumbers.of(minus_first(texts) if self.settings.accounting else texts)
        mark = self.settings.decimal or self._decimal_mark(parsed, distinct[parsed.ambiguous])
        if mark is None:
            complaint = 'is ambiguous. Set decimal = "." or "," to say which is the decimal mark.'
            self.refuse(parsed.ambiguous[codes], complaint, column)
        values = parsed.values(mark or ".")
        unread = np.isnan(values)
        unread[unread] = [folded(text) not in self._blanks for text in distinct[unread]]
        if unread.any():
            # Field forms also put estimates in brackets, so the sign cannot be assumed.
            complaint = "is ambiguous. If it is negative, set accounting = true, or else retype it."
            self.refuse((unread & is_number(texts))[codes], complaint, column)
            self.refuse(unread[codes], f"is not a number. {MISSING_REMEDY}", column)
        return np.asarray(values[codes])

    def _decimal_mark(self, parsed: ParsedNumbers, ambiguous: pd.Index) -> str | None:
        """Choose the decimal mark from the column itself, or else from the rest of the file."""
        if proven := parsed.marks:
            return proven.pop() if len(proven) == 1 else None
        if self._usual_mark == "." and ambiguous.str.contains(",").any():
            # A comma separates thousands only if the file has decimal points elsewhere.
            return "." if self._file_marks == {"."} and self.separator != ";" else None
        return self._usual_mark

    @cached_property
    def _usual_mark(self) -> str | None:
        if self.settings.decimal:
            return self.settings.decimal
        if not self._file_marks:
            return None if self.separator == ";" else "."
        return next(iter(self._file_marks)) if len(self._file_marks) == 1 else None

    @cached_property
    def _file_marks(self) -> set[str]:
        sample = self.cells.iloc[: max(20, 5000 // len(self.columns))].to_numpy().ravel()
        return ParsedNumbers.of(
            pd.Series([*{cell for cell in sample if isinstance(cell, str)}])
        ).marks

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.columns):
            positions.setdefault(folded(name), []).append(position)
        return positions

    @cached_property
    def _blanks(self) -> set[str]:
        return {folded(code) for code in [*BLANKS, *self.settings.missing]}

    @cached_property
    def _coded_numbers(self) -> Array:
        texts = pd.Series([as_text(code) for code in self.settings.missing])
        codes = ParsedNumbers.of(texts).values(".")
        return np.asarray(codes[~np.isnan(codes)])
