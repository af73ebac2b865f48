"""Array types, and the decorator that compiles numerical loops with numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Return a decorator that compiles a function with numba, and caches the result on disk.

    The compiled function releases the GIL. Division by zero gives inf or NaN, as in NumPy.
    """

    def compile_function(function: Function) -> Function:
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # no folder can be written, so each run compiles again
            compiled.enable_caching()
        return cast("Function", compiled)

    return compile_function
