"""What remains of a learner once it is fitted: plain numbers that predict."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError


class Predictor(Protocol):
    """A storable dataclass, as returned by the `export()` of every fitted learner."""

    def predict(self, X: Array) -> Array:
        """One value per row of the finite (rows, features) matrix; fastest if column-major."""


def feature_rows(X: Array, n_features: int) -> Array:
    """`X` as kernels take it: (features, rows), float32, and not copied if it is column-major."""
    if np.ndim(X) != 2 or np.shape(X)[1] != n_features:
        raise InputError(
            f"The model needs a matrix of {n_features} columns, not one of shape {np.shape(X)}."
        )
    columns = np.ascontiguousarray(np.transpose(X), np.float32).view()
    columns.flags.writeable = False  # numba would compile again for each setting of this flag
    return columns


def in_blocks(predict: Callable[[Array], Array], X: Array, rows: int) -> Array:
    """Predict so many rows at a time, which keeps working arrays in the processor's cache."""
    firsts = range(0, max(len(X), 1), rows)
    return np.concatenate([predict(X[first : first + rows]) for first in firsts])


def rows_in_cache(width: int) -> int:
    """The size of a block whose working arrays have this many columns."""
    return max(64, 2**16 // width)


def check_array(name: str, array: object, dtype: type[np.generic], *shape: int | None) -> None:
    """Refuse a stored array that is not finite, or not of this type and shape (None: any size)."""
    if not (
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.ndim == len(shape)
        and all(wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True))
        and np.isfinite(array).all()
    ):
        raise ValueError(f"The model's '{name}' array is damaged.")


def check_numbers(*numbers: object) -> None:
    if not all(isinstance(number, int | float) and np.isfinite(number) for number in numbers):
        raise ValueError(f"The model's constants are damaged: {numbers}.")
