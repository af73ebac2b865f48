"""Plot outlines in pixel coordinates, and the exact share of each pixel that they cover."""

from dataclasses import dataclass

import numpy as np
import shapely
from geopandas import GeoSeries

from phytomass.core.arrays import Array, kernel
from phytomass.geo.grid import Grid

_SLIVER = 1e-7  # of a pixel's side: an outline this near to a pixel's edge lies on it
_FARTHEST = 2.0**31  # pixels from the grid's corner


@dataclass(frozen=True)
class Outlines:
    """Rings that wind one way round ground and the other way round holes.

    A point becomes the outline of the pixel under it.
    """

    rows: Array  # of every vertex
    columns: Array
    joined: Array  # whether each vertex is joined to the next
    starts: Array  # each plot's first vertex, then the number of vertices

    @classmethod
    def on(cls, grid: Grid, footprints: GeoSeries) -> "Outlines":
        shapes = np.array(footprints.to_numpy(), dtype=object)
        point = ~(shapely.area(shapes) > 0)
        centres = _pixels(grid, centres_of(shapes[point]), footprints.crs)
        top, left = np.floor(np.nan_to_num(centres, nan=_FARTHEST))
        shapes[point] = shapely.box(0, 0, 1, 1)
        corners, joined, plot = _rings(shapes)
        rows, columns = np.empty((2, len(corners)))
        drawn = ~point[plot]
        rows[drawn], columns[drawn] = _pixels(grid, corners[drawn], footprints.crs)
        rows[~drawn] = corners[~drawn, 1] + np.repeat(top, 5)
        columns[~drawn] = corners[~drawn, 0] + np.repeat(left, 5)
        return cls(rows, columns, joined, np.searchsorted(plot, np.arange(len(shapes) + 1)))

    def extents(self) -> Array:
        """Top, left, bottom and right of each plot, in fractional pixels: shape (n, 4)."""
        first = self.starts[:-1]
        ends = (np.minimum, np.maximum)
        return np.column_stack(
            [end.reduceat(axis, first) for end in ends for axis in (self.rows, self.columns)]
        )

    def boxes(self) -> Array:
        """The whole pixels that each plot touches, as top, left, and one past bottom and right."""
        extents = np.nan_to_num(self.extents(), nan=_FARTHEST).clip(-_FARTHEST, _FARTHEST)
        first = np.floor(extents[:, :2] + _SLIVER)
        last = np.maximum(np.ceil(extents[:, 2:] - _SLIVER), first + 1)
        return np.hstack([first, last]).astype(int)

    def cover(self, plots: Array, boxes: Array) -> Array:
        """For each plot in turn, the area that it covers of each pixel of its box, row by row."""
        return _cover(self.rows, self.columns, self.joined, self.starts, plots, boxes)


def centres_of(shapes: Array) -> Array:
    """The x and y of centroids, of shape (n, 2), and NaN where there is no geometry."""
    centres: Array = shapely.bounds(shapely.centroid(shapes))[:, :2]
    return centres


def _pixels(grid: Grid, points: Array, crs: object) -> Array:
    x, y = grid.project(points[:, 0], points[:, 1], crs)
    return np.array(grid.locate(x, y)).clip(-_FARTHEST, _FARTHEST)


def _rings(shapes: Array) -> tuple[Array, Array, Array]:
    """Every vertex, whether it is joined to the next, and the shape that it belongs to."""
    corners, plot = shapely.get_coordinates(shapes, return_index=True)
    ring = plot
    simple = shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON
    if not simple.all() or shapely.get_num_interior_rings(shapes).any():
        parts, owner = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
        rings, part = shapely.get_rings(parts, return_index=True)
        corners, ring = shapely.get_coordinates(rings, return_index=True)
        plot = owner[part[ring]]
    return corners, np.r_[ring[1:] == ring[:-1], False], plot


@kernel()
def _cover(
    rows: Array, columns: Array, joined: Array, starts: Array, plots: Array, boxes: Array
) -> Array:
    total = 0
    for top, left, bottom, right in boxes:
        total += (bottom - top) * (right - left)
    areas, start = np.zeros(total), 0
    for k in range(plots.size):
        top, left, bottom, right = boxes[k]
        height, width = bottom - top, right - left
        cells = areas[start : start + height * width].reshape(height, width)
        start += height * width
        for v in range(starts[plots[k]], starts[plots[k] + 1]):
            if joined[v]:
                y0, y1 = rows[v] - top, rows[v + 1] - top
                _add_edge(cells, y0, columns[v] - left, y1, columns[v + 1] - left)
        for row in range(height):
            running = 0.0
            for column in range(width):
                running += cells[row, column]
                cells[row, column] = abs(running) if abs(running) > 1e-10 else 0.0
    return areas


@kernel()
def _add_edge(cells: Array, y0: float, x0: float, y1: float, x1: float) -> None:
    """Add the signed area to the right of an edge, as differences along each row."""
    height, width = cells.shape
    low, high = max(min(y0, y1), 0.0), min(max(y0, y1), float(height))
    if not low < high:
        return
    slope, sign = (x1 - x0) / (y1 - y0), 1.0 if y1 > y0 else -1.0
    for row in range(int(low), int(np.ceil(high))):
        upper, lower = max(low, row), min(high, row + 1.0)
        xa, xb = x0 + (upper - y0) * slope, x0 + (lower - y0) * slope
        west, east = min(xa, xb), max(xa, xb)
        before = 0.0
        for column in range(int(max(west, 0.0)), min(int(max(east, 0.0)) + 2, width)):
            share = _share_east(west - column, east - column)
            cells[row, column] += sign * (lower - upper) * (share - before)
            before = share


@kernel()
def _share_east(west: float, east: float) -> float:
    """The mean share of a unit cell lying east of x, as x runs from `west` to `east`."""
    enters, leaves = min(max(west, 0.0), 1.0), min(max(east, 0.0), 1.0)
    inside = 1 - (enters + leaves) / 2
    if east - west < 1e-9:
        return inside
    return (min(east, 0.0) - min(west, 0.0) + (leaves - enters) * inside) / (east - west)
