"""The exported form of a fitted learner, and helpers for predicting with it."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError


class Predictor(Protocol):
    """A dataclass of plain numbers that can be saved. A fitted learner's `export()` returns one."""

    def predict(self, X: Array) -> Array:
        """Predict each row of a finite (rows, features) matrix. Column-major is fastest."""


def feature_rows(X: Array, n_features: int) -> Array:
    """Return `X` as the float32 (features, rows) array that compiled kernels read.

    A column-major float32 matrix is not copied.
    """
    if np.ndim(X) != 2 or np.shape(X)[1] != n_features:
        raise InputError(
            f"The model needs a matrix of {n_features} columns, not one of shape {np.shape(X)}."
        )
    columns = np.ascontiguousarray(np.transpose(X), np.float32).view()
    columns.flags.writeable = False  # numba would compile again for each setting of this flag
    return columns


def in_blocks(predict: Callable[[Array], Array], X: Array, rows: int) -> Array:
    """Predict `rows` rows at a time, so that the working arrays fit in the processor's cache."""
    firsts = range(0, max(len(X), 1), rows)
    return np.concatenate([predict(X[first : first + rows]) for first in firsts])


def rows_in_cache(width: int) -> int:
    """Return how many rows fit in the processor's cache, for arrays with `width` columns."""
    return max(64, 2**16 // width)


def check_array(name: str, array: object, dtype: type[np.generic], *shape: int | None) -> None:
    """Refuse a stored array of the wrong type or shape, or with a value that is not finite.

    A size of None in `shape` accepts any size.
    """
    if not (
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.ndim == len(shape)
        and all(wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True))
        and np.isfinite(array).all()
    ):
        raise ValueError(f"The model's '{name}' array is damaged.")


def check_numbers(*numbers: object) -> None:
    """Refuse stored constants that are not finite numbers."""
    if not all(isinstance(number, int | float) and np.isfinite(number) for number in numbers):
        raise ValueError(f"The model's constants are damaged: {numbers}.")
