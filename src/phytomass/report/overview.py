"""The map at the size of a page, read through its overviews."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap

from phytomass.core.arrays import Array
from phytomass.geo.grid import Grid
from phytomass.report.figures.chart import RED
from phytomass.report.findings import Findings
from phytomass.report.wording import labelled

LONGEST_SIDE = 1400  # pixels
# At a plot's own pixel the interval narrows and a kriged map peaks, which would give it away.
CONFIDENTIAL_BLOCK = 5  # pixels
LIKENESS, TWO_TONES = ("Unlike any plot", "Like the plots"), ListedColormap([RED, "#C5D9E8"])


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    unit: str
    values: Array
    colours: Colormap
    limits: tuple[float, float]  # of the colours
    classes: tuple[str, ...] = ()  # the meaning of 0, 1...; none for a continuous layer

    @property
    def label(self) -> str:
        return labelled(self.name, self.unit)


@dataclass(frozen=True, eq=False)
class Overview:
    grid: Grid  # of the map itself
    step: int  # its pixels along the side of one here
    layers: tuple[Layer, ...]

    @classmethod
    def read(cls, path: Path, grid: Grid, findings: Findings) -> "Overview":
        step = math.ceil(max(grid.shape) / LONGEST_SIDE)
        shape = math.ceil(grid.rows / step), math.ceil(grid.columns / step)
        with rasterio.open(path) as raster:
            bands = raster.read(out_shape=shape)
        if findings.confidential:
            bands, step = _block_means(bands), step * CONFIDENTIAL_BLOCK
        estimate, lower, upper, applicable = bands
        unit, width, name = findings.unit, upper - lower, f"{findings.level} interval width"
        layers = (
            Layer("Estimate", unit, estimate, colormaps["viridis"], colour_limits(estimate)),
            Layer(name, unit, width, colormaps["magma_r"], colour_limits(width)),
            Layer("Applicability", "", applicable.round(), TWO_TONES, (0, 1), LIKENESS),
        )
        return cls(grid, step, layers)


def _block_means(bands: Array) -> Array:
    totals = np.stack([np.nan_to_num(bands), np.isfinite(bands)])
    for axis in (2, 3):
        side = totals.shape[axis]
        starts = np.linspace(0, side, max(side // CONFIDENTIAL_BLOCK, 1), endpoint=False)
        totals = np.add.reduceat(totals, starts.astype(int), axis)
    sums, counts = totals
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))


def colour_limits(values: Array) -> tuple[float, float]:
    """The 1st and 99th percentiles, so that a few extremes do not take up the scale."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [1, 99]).tolist() if known.size else (0, 0)
    return (low, high) if high - low > 1e-5 * high else (0, 2 * high or 1)
