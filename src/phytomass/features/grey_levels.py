"""Quantisation of values into the grey levels of a GLCM."""

import numpy as np

from phytomass.core.arrays import Array, kernel

MISSING = -1


def quantise(values: Array, low: float, high: float, levels: int) -> Array:
    """Convert values to int16 grey levels of equal width, clipping them to the limits.

    >>> quantise(np.array([-1.0, 0.3, 2.0, np.nan]), 0, 1, levels=4).tolist()
    [0, 1, 3, -1]
    """
    if values.dtype != np.float32:
        values = values.astype(np.float64)
    span = float(high) - float(low) if high > low else np.inf
    grey = _bin(np.ascontiguousarray(values).ravel(), float(low), span, levels)
    return grey.reshape(values.shape)


@kernel()
def _bin(values: Array, low: float, span: float, levels: int) -> Array:
    grey = np.empty(values.size, np.int16)
    for i in range(values.size):
        level = min(max((values[i] - low) * levels / span, 0.0), levels - 1.0)
        grey[i] = np.int16(level if abs(values[i]) < np.inf else MISSING)
    return grey
