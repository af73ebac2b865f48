"""Compute slope and aspect on a DEM's own pixels, in ground metres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.geo.grid import Grid
from phytomass.geo.scale import signed_area
from phytomass.imagery.scene import AlignedMosaic, Scene

BANDS = ("elevation", "slope", "aspect_sin", "aspect_cos")


@dataclass(frozen=True)
class Terrain(Scene):
    """A DEM with its slope, in degrees, and its aspect, clockwise from true north.

    On flat ground, the sine and the cosine of aspect are both 0.
    """

    def _has_band(self, mosaic: AlignedMosaic, name: str) -> bool:
        return True

    def _read_native(self, mosaic: AlignedMosaic, names: Sequence[str], window: Grid) -> Array:
        if list(names) == ["elevation"]:
            return mosaic.read(names, window)
        heights = mosaic.read(["elevation"], window.padded(1))[0]
        east, north = _gradient(heights, window)
        steepness = np.sqrt(east * east + north * north)
        downhill = -1 / np.maximum(steepness, 1e-20)
        slope = np.degrees(np.arctan(steepness))
        bands = heights[1:-1, 1:-1], slope, east * downhill, north * downhill
        return np.array([bands[BANDS.index(name)] for name in names])


def _gradient(heights: Array, window: Grid) -> tuple[Array, Array]:
    """Return the rise per metre toward the east and toward the north."""
    per_column, per_row = _horn(heights)
    steps = window.ground_steps(*window.nodes())
    inverse = steps / signed_area(steps)
    column_east, column_north, row_east, row_north = window.interpolate_nodes(
        inverse.astype(np.float32)
    )
    east = per_column * row_north - per_row * column_north
    return east, per_row * column_east - per_column * row_east


@kernel(inline="always")
def _rise(before: float, middle: float, after: float) -> float:
    """Return the central difference, or a one-sided difference beside a void or an edge."""
    if np.isnan(before):
        return after - middle
    return middle - before if np.isnan(after) else (after - before) / 2


@kernel(inline="always")
def _smoothed(first: float, middle: float, last: float) -> float:
    total = weight = 0.0
    for rise, share in ((first, 1.0), (middle, 2.0), (last, 1.0)):
        if not np.isnan(rise):
            total, weight = total + share * rise, weight + share
    return total / weight


@kernel()
def _horn(heights: Array) -> Array:
    """Return the rise per column and per row by Horn's method. The outer pixels are dropped."""
    out = np.full((2, heights.shape[0] - 2, heights.shape[1] - 2), np.nan, np.float32)
    for row in range(out.shape[1]):
        upper, level, lower = heights[row], heights[row + 1], heights[row + 2]
        for k in range(out.shape[2]):
            a, b, c = float(upper[k]), float(upper[k + 1]), float(upper[k + 2])
            d, e, f = float(level[k]), float(level[k + 1]), float(level[k + 2])
            g, h, i = float(lower[k]), float(lower[k + 1]), float(lower[k + 2])
            if not np.isnan(e):
                out[0, row, k] = _smoothed(_rise(a, b, c), _rise(d, e, f), _rise(g, h, i))
                out[1, row, k] = _smoothed(_rise(a, d, g), _rise(b, e, h), _rise(c, f, i))
    return out
