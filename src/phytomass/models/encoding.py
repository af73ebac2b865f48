"""Convert a table of predictors to a matrix of finite numbers, in the same way every time."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, listing

MAX_CLASSES = 64  # rarer classes get no column of their own


def class_labels(column: pd.Series) -> pd.Categorical:
    """Convert classes to text, so that 10, 10.0 and "10" are one class. Gaps stay missing."""
    codes, distinct = pd.factorize(column)
    labels = pd.Categorical([_label(value) for value in distinct])
    return labels.take(codes, allow_fill=True)


def _label(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float | np.floating) else str(value)


@dataclass(frozen=True)
class EncodedColumn:
    """A column of the matrix: a numeric predictor, or a 0/1 indicator of one class."""

    column: str
    fill: float  # for missing values: the training median, or the share of plots in the class
    level: str | None = None  # the class, or None for a numeric predictor

    @property
    def name(self) -> str:
        return self.column if self.level is None else f"{self.column} = {self.level}"


@dataclass(frozen=True)
class Encoding:
    """Median imputation of numeric predictors, and one-hot encoding of categorical ones."""

    terms: tuple[EncodedColumn, ...]
    classes: dict[str, tuple[str, ...]]  # the classes of the training plots, by column

    @classmethod
    def fit(cls, X: pd.DataFrame, categorical: Collection[str] = ()) -> "Encoding":
        """Learn the medians and classes. Text columns and those in `categorical` hold classes."""
        terms: list[EncodedColumn] = []
        classes = {}
        for name, column in X.items():
            if name in categorical or not pd.api.types.is_numeric_dtype(column):
                shares = pd.Series(class_labels(column)).value_counts(normalize=True)
                classes[name] = tuple(shares.index)
                terms += _indicator_columns(name, shares)
            else:
                terms.append(EncodedColumn(name, _median(column)))
        return cls(tuple(terms), classes)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns of the table that the encoding reads."""
        return tuple(dict.fromkeys([*(term.column for term in self.terms), *self.classes]))

    def subset(self, which: Iterable[int]) -> "Encoding":
        """Return the encoding of only these columns of the matrix."""
        terms = tuple(self.terms[index] for index in which)
        kept = {term.column for term in terms}
        # If all plots had one class, the model could not learn whether the class matters. That
        # column is kept, so that other classes are still flagged as unknown.
        classes = {
            name: seen for name, seen in self.classes.items() if name in kept or len(seen) == 1
        }
        return Encoding(terms, classes)

    def encode(self, X: pd.DataFrame) -> Array:
        """Return the column-major float32 matrix. For an unseen class, all indicators are 0."""
        if missing := [name for name in self.columns if name not in X]:
            raise InputError(f"The model needs the predictors {listing(missing)}. Add them.")
        labels = {name: class_labels(X[name]) for name in self.classes}
        matrix = np.empty((len(X), len(self.terms)), dtype=np.float32, order="F")
        for term, values in zip(self.terms, matrix.T, strict=True):
            if term.level is None:
                values[:] = _numbers(X[term.column])
                np.copyto(values, term.fill, where=~np.isfinite(values))
            else:
                classes = labels[term.column]
                values[:] = np.where(classes.isna(), term.fill, classes == term.level)
        return matrix

    def unknown_class(self, X: pd.DataFrame) -> Mask:
        """Mark the rows that have a class which the training plots did not have."""
        unknown = np.zeros(len(X), dtype=bool)
        for name, seen in self.classes.items():
            labels = class_labels(X[name])
            unknown |= ~(labels.isin(seen) | labels.isna())
        return unknown


def _numbers(column: pd.Series) -> Array:
    try:
        return np.asarray(column, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The model was fitted on numbers in '{column.name}', but that column now holds text. "
            "Correct the column, or list its codes for missing values under `missing`."
        ) from error


def _median(column: pd.Series) -> float:
    values = _numbers(column)
    known = values[np.isfinite(values)]
    return float(np.median(known)) if known.size else 0.0


def _indicator_columns(name: str, shares: pd.Series) -> Iterator[EncodedColumn]:
    if shares.empty:
        yield EncodedColumn(name, 0.0, "")
    for level, share in shares.head(MAX_CLASSES).items():
        yield EncodedColumn(name, float(share), level)
