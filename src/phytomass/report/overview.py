"""A small copy of the map for the page, read from the overviews of `map.tif`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import rasterio
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap

from phytomass.core.arrays import Array
from phytomass.core.bands import MAP_BANDS
from phytomass.geo.grid import Grid
from phytomass.report.figures.common import RED
from phytomass.report.wording import labelled

MAX_SIDE = 1400  # pixels
APPLICABILITY_CLASSES = ("Outside", "Inside")
APPLICABILITY_COLOURS = ListedColormap([RED, "#C5D9E8"])


class MapLabels(Protocol):
    @property
    def unit(self) -> str: ...

    @property
    def level(self) -> str: ...


@dataclass(frozen=True, eq=False)
class MapLayer:
    name: str
    unit: str
    values: Array
    colours: Colormap
    limits: tuple[float, float]  # the values at the two ends of the colour scale
    classes: tuple[str, ...] = ()  # the meaning of 0, 1...; none for a continuous layer

    @property
    def label(self) -> str:
        return labelled(self.name, self.unit)


@dataclass(frozen=True, eq=False)
class MapOverview:
    grid: Grid  # of the map itself
    step: int  # the number of map pixels along the side of one pixel here
    layers: tuple[MapLayer, ...]

    @classmethod
    def read(cls, path: Path, grid: Grid, findings: MapLabels) -> "MapOverview":
        step = math.ceil(max(grid.shape) / MAX_SIDE)
        shape = math.ceil(grid.rows / step), math.ceil(grid.columns / step)
        with rasterio.open(path) as raster:
            bands = dict(zip(MAP_BANDS, raster.read(out_shape=shape), strict=True))
        unit, estimate, width = findings.unit, bands["estimate"], bands["upper"] - bands["lower"]
        name = f"{findings.level} prediction interval width"
        layers = (
            MapLayer("Estimate", unit, estimate, colormaps["viridis"], colour_limits(estimate)),
            MapLayer(name, unit, width, colormaps["magma_r"], colour_limits(width)),
            MapLayer(
                "Area of applicability",
                "",
                bands["applicable"].round(),
                APPLICABILITY_COLOURS,
                (0, 1),
                APPLICABILITY_CLASSES,
            ),
        )
        return cls(grid, step, layers)


def colour_limits(values: Array) -> tuple[float, float]:
    """Return the 1st and 99th percentiles, so that a few extremes do not set the colour scale."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [1, 99]).tolist() if known.size else (0, 0)
    if high - low > 1e-5 * abs(high):
        return low, high
    margin = abs(high) or 1  # a constant map gets the middle colour
    return high - margin, high + margin
