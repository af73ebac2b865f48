"""What textures need from the image, estimated once on a fixed sample of its pixels."""

import datetime as dt
from collections.abc import Mapping, Sequence

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.features.layers import (
    ComponentLayer,
    Cooccurrence,
    FeatureLayer,
    TextureLayer,
    WindowCache,
    readings,
)
from phytomass.features.settings import TextureSettings
from phytomass.features.state import FeatureDefinition
from phytomass.geo.grid import Grid
from phytomass.imagery.source import Source

_PATCH = 48  # pixels on a side
_LATTICES = (5, 20, 60)  # patches on a side; the denser ones serve grids that are mostly empty
_ENOUGH = 2000  # pixels
_TAILS = (0.01, 0.99)  # so that a few bright roofs or clouds do not take up most grey levels


def grey_limits(
    bases: Sequence[FeatureDefinition], levels: int, sources: Mapping[str, Source], grid: Grid
) -> list[tuple[float, float]]:
    """The range of each layer to spread the grey levels over."""
    sample = _sample([base.layer for base in bases], sources, grid)
    return [_limits(values[np.isfinite(values)], levels) for values in sample]


def _limits(values: Array, levels: int) -> tuple[float, float]:
    if np.isin(values, np.arange(levels)).all():
        return 0.0, float(levels)
    low, high = np.quantile(values, _TAILS)
    return (float(low), float(high)) if low < high else (float(values.min()), float(values.max()))


def principal_components(
    pairs: tuple[Cooccurrence, ...],
    settings: TextureSettings,
    sources: Mapping[str, Source],
    grid: Grid,
) -> tuple[list[ComponentLayer], float]:
    """The leading components of the standardised textures, and the share of variance they hold."""
    textures = [TextureLayer(each, measure) for each in pairs for measure in settings.measures]
    sample = _sample(textures, sources, grid)
    sample = sample[:, np.isfinite(sample).all(axis=0)].astype(np.float64)
    centre, spread = sample.mean(axis=1), sample.std(axis=1)
    spread[spread < 1e-6] = np.inf  # a constant texture has no part in any component
    standard = (sample - centre[:, None]) / spread[:, None]
    # Not BLAS, whose rounding depends on the number of threads.
    variances, axes = np.linalg.eigh(np.einsum("ik,jk->ij", standard, standard))
    variances, axes = variances[::-1].clip(1e-30), axes.T[::-1]
    shares = np.cumsum(variances) / variances.sum()
    count = int(np.searchsorted(shares, (settings.components or 1) - 1e-9)) + 1
    layers = []
    for axis in axes[:count]:
        weights = np.round(axis * np.sign(axis[np.abs(axis).argmax()]), 7) / spread
        offset = -float((weights * centre).sum())
        layers.append(ComponentLayer(pairs, settings.measures, tuple(weights.tolist()), offset))
    return layers, float(shares[count - 1])


def _sample(layers: Sequence[FeatureLayer], sources: Mapping[str, Source], grid: Grid) -> Array:
    """The layers in physical units, of shape (layers, pixels), in patches spread over the grid."""
    needs = readings(layers)
    dates = _dates([sources[name] for name in needs])
    for side in _LATTICES:
        parts = []
        for number, patch in enumerate(_patches(grid, side)):
            canvas = WindowCache(sources, needs, patch, dates[number % len(dates)])
            values = np.array([layer.physical(canvas, 0).ravel() for layer in layers])
            parts.append(values[:, np.isfinite(values).any(axis=0)])
        sample = np.hstack(parts)
        complete = np.isfinite(sample).all(axis=0).sum()
        if complete >= _ENOUGH or side * _PATCH >= max(grid.shape):
            break
    if not complete:
        raise InputError(
            f"Textures found no pixel with values in all the chosen bands of {listing(needs)}. "
            "Check their clouds, dates and nodata, and [map] area."
        )
    return sample


def _dates(sources: Sequence[Source]) -> Sequence[dt.date | None]:
    dates = sorted({date for source in sources if source.varies_in_time for date in source.dates})
    return dates[:: max(len(dates) // 12, 1)] or [None]


def _patches(grid: Grid, side: int) -> list[Grid]:
    def spans(length: int) -> list[tuple[int, int]]:
        if length <= side * _PATCH:
            return [(start, min(_PATCH, length - start)) for start in range(0, length, _PATCH)]
        return [(int((k + 0.5) * length / side) - _PATCH // 2, _PATCH) for k in range(side)]

    return [
        grid.window(row, column, rows, columns)
        for row, rows in spans(grid.rows)
        for column, columns in spans(grid.columns)
    ]
