"""Slope and aspect, from a DEM's own pixels in ground metres."""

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
    """Slope is in degrees. Aspect runs clockwise from true north; on flats both parts are 0."""

    def _holds(self, sheet: AlignedMosaic, name: str) -> bool:
        return True

    def _read_native(self, sheet: AlignedMosaic, names: Sequence[str], block: Grid) -> Array:
        if list(names) == ["elevation"]:
            return sheet.read(names, block)
        heights = sheet.read(["elevation"], block.padded(1))[0]
        east, north = _gradient(heights, block)
        steepness = np.sqrt(east * east + north * north)
        downhill = -1 / np.maximum(steepness, 1e-20)
        slope = np.degrees(np.arctan(steepness))
        bands = heights[1:-1, 1:-1], slope, east * downhill, north * downhill
        return np.array([bands[BANDS.index(name)] for name in names])


def _gradient(heights: Array, block: Grid) -> tuple[Array, Array]:
    """The rise in a metre eastward and in a metre northward."""
    per_column, per_row = _horn(heights)
    steps = block.ground_steps(*block.nodes())
    inverse = steps / signed_area(steps)
    column_east, column_north, row_east, row_north = block.interpolate_nodes(
        inverse.astype(np.float32)
    )
    east = per_column * row_north - per_row * column_north
    return east, per_row * column_east - per_column * row_east


@kernel(inline="always")
def _rise(before: float, middle: float, after: float) -> float:
    """A central difference, or a one-sided one beside a void or an edge."""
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
    """The rise per column and per row by Horn's method, inside a margin of one pixel."""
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
