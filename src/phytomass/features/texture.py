"""Grey-level co-occurrence matrix (GLCM) textures (Haralick, Shanmugam and Dinstein 1973)."""

import operator
from typing import Any, overload

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.features.glcm_entropy import ENTROPY_AND_ASM, entropy_and_asm
from phytomass.features.glcm_moments import MOMENTS, moments
from phytomass.features.grey_levels import MISSING, quantise
from phytomass.features.settings import MAX_LEVELS, MEASURES, checked_window

Limits = tuple[float, float]

_NODATA_ATTRIBUTES = ("_FillValue", "missing_value", "nodata")
_STRIP_PIXELS = 2**17  # so that a strip's working arrays stay in the processor's cache


@overload
def texture(
    array: xr.DataArray, window: int = 5, levels: int = 32, limits: Limits | None = None
) -> xr.DataArray: ...
@overload
def texture(
    array: ArrayLike, window: int = 5, levels: int = 32, limits: Limits | None = None
) -> Array: ...
def texture(
    array: ArrayLike, window: int = 5, levels: int = 32, limits: Limits | None = None
) -> Array | xr.DataArray:
    """Compute eight GLCM texture measures in a moving window (Haralick et al. 1973).

    The measures are mean, variance, homogeneity, contrast, dissimilarity, entropy, ASM and
    correlation. Each is the mean over four directions, from symmetric matrices of adjacent pixels
    inside the window. Correlation is 1 on a uniform window. Pairs with a pixel that is masked, not
    finite or outside the image are left out. The measures of a missing pixel are NaN.

    Values are divided into `levels` bins of equal width between `limits`, which by default are the
    minimum and maximum. Without `limits`, integers from 0 to `levels - 1` are used as grey levels.

    A two-dimensional array gives a float32 array with shape (8, rows, columns).

    >>> texture(np.zeros((3, 3), int), window=3)[:, 1, 1].tolist()
    [0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 1.0]

    A DataArray gives a DataArray with the same coordinates and a new first dimension, `measure`.
    Its nodata value counts as missing. It may have other dimensions of length 1, such as `band`.

    >>> stripes = xr.DataArray(np.tile([0, 2], (4, 2)), dims=("y", "x"))
    >>> float(texture(stripes, window=3).sel(measure="contrast")[1, 1])
    3.0
    """
    if not isinstance(array, xr.DataArray):
        return _array_texture(array, window, levels, limits)
    image = array.squeeze() if array.ndim > 2 else array
    values = image.to_numpy()
    nodata = [image.attrs[key] for key in _NODATA_ATTRIBUTES if key in image.attrs]
    masked = np.ma.masked_where(np.isin(values, nodata), values, copy=False)
    measures = xr.DataArray(
        _array_texture(masked, window, levels, limits),
        coords={**image.coords, "measure": list(MEASURES)},
        dims=("measure", *image.dims),
    )
    # rioxarray and odc-geo find the CRS through this name, if it is not their default.
    if grid_mapping := (image.attrs | image.encoding).get("grid_mapping"):
        measures.encoding["grid_mapping"] = grid_mapping
    return measures


def _array_texture(array: ArrayLike, window: int, levels: int, limits: Limits | None) -> Array:
    window, levels = checked_window(operator.index(window)), operator.index(levels)
    grey = np.ascontiguousarray(_grey_levels(array, levels, limits))
    grey = np.pad(grey, window // 2, constant_values=MISSING)
    rows, columns = grey.shape[0] - window + 1, grey.shape[1] - window + 1
    measures = np.empty((len(MEASURES), rows, columns), np.float32)
    step = max(_STRIP_PIXELS // columns, 4 * window)
    for row in range(0, rows, step):
        strip = grey[row : row + step + window - 1]
        planes = (*moments(strip, window), *entropy_and_asm(strip, window, levels))
        for name, plane in zip(MOMENTS + ENTROPY_AND_ASM, planes, strict=True):
            measures[MEASURES.index(name), row : row + step] = plane
    return measures


def _grey_levels(array: ArrayLike, levels: int, limits: Limits | None) -> Array:
    image: np.ma.MaskedArray[Any, Any] = np.ma.asarray(array)
    if image.ndim != 2 or image.size == 0 or image.dtype.kind not in "biuf":
        raise InputError(
            f"Texture needs one band of numbers, not {image.dtype} of shape {image.shape}. "
            "Pass a two-dimensional array, or select one band."
        )
    if not 2 <= levels <= MAX_LEVELS:
        raise InputError(f"Texture cannot use {levels} grey levels. Give 2 to {MAX_LEVELS}.")
    if limits is not None and not -np.inf < limits[0] < limits[1] < np.inf:
        raise InputError(f"The limits {limits} are not valid. Give finite (low, high), low first.")
    present = ~np.ma.getmaskarray(image) & np.isfinite(image.data)
    if not present.any():
        return np.full(image.shape, MISSING, np.int16)
    if limits is None:
        seen = image.data if present.all() else image.data[present]
        limits = float(seen.min()), float(seen.max())
        if image.dtype.kind != "f" and limits[0] >= 0 and limits[1] < levels:
            return np.where(present, image.data.astype(np.int16), np.int16(MISSING))
    return np.where(present, quantise(image.data, *limits, levels), np.int16(MISSING))
