"""Grey-level co-occurrence textures (Haralick, Shanmugam and Dinstein 1973)."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phytomass.core.arrays import Array, kernel
from phytomass.core.errors import InputError
from phytomass.features.glcm_entropy import disorder
from phytomass.features.glcm_moments import moments
from phytomass.features.settings import MAX_LEVELS, MEASURES, checked_window

MISSING = -1

# The two kernels, and the measures that each returns.
MOMENTS = ("mean", "variance", "homogeneity", "contrast", "dissimilarity", "correlation")
DISORDER = ("entropy", "ASM")

_STRIP_PIXELS = 2**17  # so that a strip's working arrays stay in the processor's cache


def texture(
    array: ArrayLike, window: int = 5, levels: int = 32, limits: tuple[float, float] | None = None
) -> Array:
    """The eight co-occurrence measures round every pixel, as float32 (8, rows, columns).

    They are mean, variance, homogeneity, contrast, dissimilarity, entropy, ASM and correlation.
    Each is the mean over four directions, from symmetric matrices of adjacent pixels inside the
    window. Pixels that are masked, not finite or beyond the edge are left out of their pairs, and
    a missing pixel's own measures are NaN. Correlation is 1 on a flat window.

    Values are cut into `levels` equal bins between `limits`, by default the array's extremes.
    Without `limits`, integers from 0 to `levels - 1` are taken as grey levels already.

    >>> texture(np.zeros((3, 3), int), window=3)[:, 1, 1].tolist()
    [0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 1.0]
    """
    window, levels = checked_window(operator.index(window)), operator.index(levels)
    grey = np.ascontiguousarray(_grey_levels(array, levels, limits))
    grey = np.pad(grey, window // 2, constant_values=MISSING)
    rows, columns = grey.shape[0] - window + 1, grey.shape[1] - window + 1
    measures = np.empty((len(MEASURES), rows, columns), np.float32)
    step = max(_STRIP_PIXELS // columns, 4 * window)
    for row in range(0, rows, step):
        strip = grey[row : row + step + window - 1]
        planes = (*moments(strip, window), *disorder(strip, window, levels))
        for name, plane in zip(MOMENTS + DISORDER, planes, strict=True):
            measures[MEASURES.index(name), row : row + step] = plane
    return measures


def quantise(values: Array, low: float, high: float, levels: int) -> Array:
    """Int16 grey levels in equal bins. Values beyond the limits go to the outer bins."""
    if values.dtype != np.float32:
        values = values.astype(np.float64)
    span = float(high) - float(low) if high > low else np.inf
    return _bin(np.ascontiguousarray(values).ravel(), float(low), span, levels).reshape(
        values.shape
    )


@kernel()
def _bin(values: Array, low: float, span: float, levels: int) -> Array:
    grey = np.empty(values.size, np.int16)
    for i in range(values.size):
        level = min(max((values[i] - low) * levels / span, 0.0), levels - 1.0)
        grey[i] = np.int16(level if abs(values[i]) < np.inf else MISSING)
    return grey


def _grey_levels(array: ArrayLike, levels: int, limits: tuple[float, float] | None) -> Array:
    image: np.ma.MaskedArray[Any, Any] = np.ma.asarray(array)
    if image.ndim != 2 or image.size == 0 or image.dtype.kind not in "biuf":
        raise InputError(
            f"Texture needs one band of numbers, not {image.dtype} of shape {image.shape}. "
            "Pass a two-dimensional array."
        )
    if not 2 <= levels <= MAX_LEVELS:
        raise InputError(f"Texture cannot use {levels} grey levels. Give 2 to {MAX_LEVELS}.")
    if limits is not None and not -np.inf < limits[0] < limits[1] < np.inf:
        raise InputError(f"The limits {limits} are impossible. Give (low, high), both finite.")
    present = ~np.ma.getmaskarray(image) & np.isfinite(image.data)
    if not present.any():
        return np.full(image.shape, MISSING, np.int16)
    if limits is None:
        seen = image.data if present.all() else image.data[present]
        limits = float(seen.min()), float(seen.max())
        if image.dtype.kind != "f" and limits[0] >= 0 and limits[1] < levels:
            return np.where(present, image.data.astype(np.int16), np.int16(MISSING))
    return np.where(present, quantise(image.data, *limits, levels), np.int16(MISSING))
