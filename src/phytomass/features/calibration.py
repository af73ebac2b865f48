"""Grey-level limits and principal components, estimated once on a fixed sample of pixels."""

import datetime as dt
from collections.abc import Mapping, Sequence

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.features.layers import (
    ComponentLayer,
    FeatureLayer,
    GLCMSpec,
    TextureLayer,
    WindowCache,
    source_needs,
)
from phytomass.features.settings import TextureSettings
from phytomass.features.state import FeatureDefinition
from phytomass.geo.grid import Grid
from phytomass.imagery.source import Source

_PATCH_SIDE = 48  # pixels on a side
_LATTICES = (
    5,
    20,
    60,
)  # patches on a side; the denser lattices are for grids that are mostly empty
_MIN_SAMPLE_PIXELS = 2000  # pixels
# With the minimum and maximum as limits, a few bright roofs or clouds would use most grey levels.
_LIMIT_QUANTILES = (0.01, 0.99)


def grey_limits(
    bases: Sequence[FeatureDefinition], levels: int, sources: Mapping[str, Source], grid: Grid
) -> list[tuple[float, float]]:
    """Return, for each layer, the range of values that is divided into grey levels."""
    sample = _sample([base.layer for base in bases], sources, grid)
    return [_limits(values[np.isfinite(values)], levels) for values in sample]


def _limits(values: Array, levels: int) -> tuple[float, float]:
    if np.isin(values, np.arange(levels)).all():
        return 0.0, float(levels)
    low, high = np.quantile(values, _LIMIT_QUANTILES)
    return (float(low), float(high)) if low < high else (float(values.min()), float(values.max()))


def principal_components(
    glcms: tuple[GLCMSpec, ...],
    settings: TextureSettings,
    sources: Mapping[str, Source],
    grid: Grid,
) -> tuple[list[ComponentLayer], float]:
    """Return the leading components of the standardised textures, and their explained variance."""
    textures = [TextureLayer(each, measure) for each in glcms for measure in settings.measures]
    sample = _sample(textures, sources, grid)
    sample = sample[:, np.isfinite(sample).all(axis=0)].astype(np.float64)
    mean, deviation = sample.mean(axis=1), sample.std(axis=1)
    deviation[deviation < 1e-6] = np.inf  # this gives a constant texture a weight of zero
    standard = (sample - mean[:, None]) / deviation[:, None]
    # einsum avoids BLAS, whose rounding depends on the number of threads.
    variances, axes = np.linalg.eigh(np.einsum("ik,jk->ij", standard, standard))
    variances, axes = variances[::-1].clip(1e-30), axes.T[::-1]
    shares = np.cumsum(variances) / variances.sum()
    count = int(np.searchsorted(shares, (settings.components or 1) - 1e-9)) + 1
    layers = []
    for axis in axes[:count]:
        weights = np.round(axis * np.sign(axis[np.abs(axis).argmax()]), 7) / deviation
        offset = -float((weights * mean).sum())
        layers.append(ComponentLayer(glcms, settings.measures, tuple(weights.tolist()), offset))
    return layers, float(shares[count - 1])


def _sample(layers: Sequence[FeatureLayer], sources: Mapping[str, Source], grid: Grid) -> Array:
    """Sample patches across the grid. Return physical values with shape (layers, pixels)."""
    needs = source_needs(layers)
    dates = _dates([sources[name] for name in needs])
    for side in _LATTICES:
        parts = []
        for number, patch in enumerate(_patches(grid, side)):
            cache = WindowCache(sources, needs, patch, dates[number % len(dates)])
            values = np.array([layer.physical(cache, 0).ravel() for layer in layers])
            parts.append(values[:, np.isfinite(values).any(axis=0)])
        sample = np.hstack(parts)
        complete = np.isfinite(sample).all(axis=0).sum()
        if complete >= _MIN_SAMPLE_PIXELS or side * _PATCH_SIDE >= max(grid.shape):
            break
    if not complete:
        raise InputError(
            "Textures cannot be computed, because there is no pixel with values in all the chosen "
            f"bands of {listing(needs)}. Check their clouds, dates and nodata, and [map] area."
        )
    return sample


def _dates(sources: Sequence[Source]) -> Sequence[dt.date | None]:
    dates = sorted({date for source in sources if source.varies_in_time for date in source.dates})
    return dates[:: max(len(dates) // 12, 1)] or [None]


def _patches(grid: Grid, side: int) -> list[Grid]:
    def spans(length: int) -> list[tuple[int, int]]:
        if length <= side * _PATCH_SIDE:
            return [
                (start, min(_PATCH_SIDE, length - start)) for start in range(0, length, _PATCH_SIDE)
            ]
        return [
            (int((k + 0.5) * length / side) - _PATCH_SIDE // 2, _PATCH_SIDE) for k in range(side)
        ]

    return [
        grid.window(row, column, rows, columns)
        for row, rows in spans(grid.rows)
        for column, columns in spans(grid.columns)
    ]
