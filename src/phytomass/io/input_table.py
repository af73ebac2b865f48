"""A table as it was read, whose columns become numbers, dates or labels on request."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa

from phytomass.core import journal
from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, Problems, listing, suggestion
from phytomass.io import dates
from phytomass.io.numbers import (
    BLANKS,
    Readings,
    is_number,
    lone_codes,
    minus_first,
    plain_numbers,
)
from phytomass.io.settings import Code, FileSettings
from phytomass.io.text import as_code, as_labels, as_text, folded, one_spelling

LONG = 100_000  # rows, from which columns are read on as many threads as the file was
MISSING_REMEDY = "Correct it or, if it means 'not measured', list it under the key missing."


@dataclass(frozen=True)
class InputTable:
    name: str  # what messages call it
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
        """The column of that name, whatever its letter case and spacing."""
        found = self._positions.get(folded(name), [])
        found = [at for at in found if self.columns[at] == as_text(name)] or found
        if not found:
            offer = suggestion(name, filter(None, self.columns))
            raise InputError(f"{self.name} has no column '{name}'. {offer}")
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns called '{name}'. Rename one.")
        return self.cells.iloc[:, found[0]]

    def refuse(self, wrong: Mask, complaint: str, column: str | None = None) -> None:
        """Raise if any row is wrong, naming the rows and the first one's value in `column`."""
        if not wrong.any():
            return
        rows = self.cells.index[wrong]
        place = f"{self.name}, row {rows[0]}"
        if column is not None:
            place += f", column '{column}': '{as_text(self.column(column)[rows[0]])[:60]}'"
        more = f" Likewise row {listing(rows[1:])}." if len(rows) > 1 else ""
        raise InputError(f"{place}{' ' if column else ': '}{complaint}{more}")

    def gather(self, readers: Mapping[str, tuple[Any, Callable[[Any], Any]]]) -> pd.DataFrame:
        """Apply each reader to its column, where one is named, and report all problems together."""
        problems, columns = Problems(), {}
        with ThreadPoolExecutor(pa.cpu_count() if len(self) > LONG else 1) as pool:
            readings = {
                name: pool.submit(copy_context().run, reader, column)
                for name, (column, reader) in readers.items()
                if column is not None
            }
        for name, reading in readings.items():
            with problems.gather():
                columns[name] = reading.result()
        problems.raise_any()
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self)), copy=False)

    def names(self, column: str) -> pd.Categorical:
        """Identifiers: text exactly as written, so that 007 and 7 stay two plots."""
        labels = as_labels(self.column(column))
        self.refuse(labels == "", f"'{column}' is blank. Fill it in on every row.")
        return labels

    def classes(self, column: str) -> pd.Categorical:
        """Labels in one spelling each, and "" where there is none."""
        text = as_labels(
            self.column(column), lambda cell: "" if folded(cell) in self._blanks else as_text(cell)
        )
        return one_spelling(text)

    def among(self, allowed: Mapping[str, Sequence[Code]]) -> Mask:
        """The rows that hold one of the allowed values in each of these columns."""
        chosen = np.ones(len(self), dtype=bool)
        for column, values in allowed.items():
            labels = as_labels(self.column(column), as_code)
            matches = labels.isin([as_code(value) for value in values])
            if not matches.any():
                raise InputError(
                    f"{self.name}: no row has {listing(values)} in the column '{column}'. "
                    f"Choose from: {listing(labels.categories)}."
                )
            chosen &= matches
        return chosen

    def numbers(self, column: str) -> Array:
        """Finite float64 values, and NaN for blanks and declared codes."""
        values = self._values(column)
        for code in self._coded_numbers if self.settings.missing else ():
            rounding = 1e-6 if abs(code) > 1e30 else 0  # -3.4028235e38 has many spellings
            values = np.where(np.isclose(values, code, rtol=rounding, atol=0), np.nan, values)
        self.refuse(np.isinf(values), f"is not a finite number. {MISSING_REMEDY}", column)
        return values

    def measurements(self, column: str, least: float = -np.inf, most: float = np.inf) -> Array:
        """Numbers that are possible, and that do not look like missing-value codes."""
        values = self.numbers(column)
        bounds = f"{least:g} or more" if np.isinf(most) else f"from {least:g} to {most:g}"
        complaint = f"is impossible: it must be {bounds}, in the unit declared. {MISSING_REMEDY}"
        self.refuse((values < least) | (values > most), complaint, column)
        self.refuse(
            lone_codes(values), f"looks like a missing-value code. {MISSING_REMEDY}", column
        )
        return values

    def areas(self, given: str | float) -> Array:
        """Square metres for each row, from a column or one number."""
        if not isinstance(given, str):
            return np.full(len(self), given)
        areas = self.measurements(given, least=0)
        return np.where(areas > 0, areas, np.nan)

    def is_numeric(self, column: str) -> bool:
        """Whether at least half of the cells that are filled in hold numbers."""
        cells = self.column(column)
        if pd.api.types.is_numeric_dtype(cells) or isinstance(cells.dtype, pd.CategoricalDtype):
            return bool(pd.api.types.is_numeric_dtype(cells))
        if cells.dtype == "str" and plain_numbers(cells) is not None:
            return True
        labels = self.classes(column)
        numeric = is_number(pd.Series(labels.categories))
        return bool(2 * numeric[labels.codes].sum() >= (labels != "").sum())

    def dates(self, column: str) -> Array:
        """Days as datetime64, and NaT for blanks."""
        labels = self.classes(column)
        texts = [folded(text) for text in labels.categories]
        orders = [self.settings.date_order] if self.settings.date_order else dates.ORDERS
        readings = [
            np.array([dates.read_date(text, order) for text in texts], "M8[D]")[labels.codes]
            for order in orders
        ]
        best = min(readings, key=lambda days: int(np.isnat(days).sum()))
        complaint = "is not a date, or not in the others' order. Write it as 2021-04-23."
        self.refuse(np.isnat(best) & (labels != ""), complaint, column)
        if len({int(np.isnat(days).sum()) for days in readings}) == 1:
            complaint = 'is ambiguous. Set date_order = "day-first" or "month-first".'
            self.refuse((readings[0] != readings[-1]) & ~np.isnat(best), complaint, column)
        if any(map(dates.YEAR.fullmatch, texts)):
            journal.decide(f"Bare years in '{column}' of {self.name} were dated 1 July.")
        return np.asarray(best, "M8[s]")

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
        readings = Readings.of(minus_first(texts) if self.settings.accounting else texts)
        mark = self.settings.decimal or self._mark(readings, distinct[readings.ambiguous])
        if mark is None:
            complaint = 'is ambiguous. Set decimal = "." or "," to say which is the decimal mark.'
            self.refuse(readings.ambiguous[codes], complaint, column)
        values = readings.values(mark or ".")
        unread = np.isnan(values)
        unread[unread] = [folded(text) not in self._blanks for text in distinct[unread]]
        if unread.any():
            # Tally sheets also put estimates in brackets, so the sign cannot be assumed.
            complaint = "is ambiguous. If it is negative, set accounting = true, or else retype it."
            self.refuse((unread & is_number(texts))[codes], complaint, column)
            self.refuse(unread[codes], f"is not a number. {MISSING_REMEDY}", column)
        return np.asarray(values[codes])

    def _mark(self, readings: Readings, doubtful: pd.Index) -> str | None:
        """The column's own evidence first, and then the rest of the file's."""
        if proven := readings.marks:
            return proven.pop() if len(proven) == 1 else None
        if self._usual_mark == "." and doubtful.str.contains(",").any():
            # A comma is taken for thousands only in a file that shows decimal points elsewhere.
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
        return Readings.of(pd.Series([*{cell for cell in sample if isinstance(cell, str)}])).marks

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
        codes = Readings.of(pd.Series([as_text(code) for code in self.settings.missing])).values(
            "."
        )
        return np.asarray(codes[~np.isnan(codes)])
