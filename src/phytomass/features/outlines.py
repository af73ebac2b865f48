"""Plot outlines in pixel coordinates, and the exact fraction of each pixel that they cover."""

from dataclasses import dataclass

import numpy as np
import shapely
from geopandas import GeoSeries

from phytomass.core.arrays import Array, kernel
from phytomass.geo.centroids import centroids
from phytomass.geo.grid import Grid

_EDGE_TOLERANCE = 1e-7  # pixels; an outline this near to the edge of a pixel is treated as on it
_MAX_OFFSET = 2.0**31  # pixels from the grid's corner


@dataclass(frozen=True)
class Outlines:
    """The rings of plot polygons. Outer rings and holes run in opposite directions.

    A point is replaced by the outline of the pixel that contains it.
    """

    rows: Array  # of every vertex
    columns: Array
    joined: Array  # whether each vertex is joined to the next
    starts: Array  # each plot's first vertex, then the number of vertices

    @classmethod
    def on(cls, grid: Grid, footprints: GeoSeries) -> "Outlines":
        """Convert footprints in any CRS to the pixel coordinates of `grid`."""
        shapes = np.array(footprints.to_numpy(), dtype=object)
        is_point = ~(shapely.area(shapes) > 0)
        centres = _pixels(grid, centroids(shapes[is_point]), footprints.crs)
        top, left = np.floor(np.nan_to_num(centres, nan=_MAX_OFFSET))
        shapes[is_point] = shapely.box(0, 0, 1, 1)
        corners, joined, plot = _rings(shapes)
        rows, columns = np.empty((2, len(corners)))
        in_polygon = ~is_point[plot]
        rows[in_polygon], columns[in_polygon] = _pixels(grid, corners[in_polygon], footprints.crs)
        rows[~in_polygon] = corners[~in_polygon, 1] + np.repeat(top, 5)
        columns[~in_polygon] = corners[~in_polygon, 0] + np.repeat(left, 5)
        return cls(rows, columns, joined, np.searchsorted(plot, np.arange(len(shapes) + 1)))

    def extents(self) -> Array:
        """Return each plot's top, left, bottom and right in fractional pixels, shape (n, 4)."""
        first = self.starts[:-1]
        ends = (np.minimum, np.maximum)
        return np.column_stack(
            [end.reduceat(axis, first) for end in ends for axis in (self.rows, self.columns)]
        )

    def boxes(self) -> Array:
        """Return each plot's bounding box in whole pixels. Bottom and right are exclusive."""
        extents = np.nan_to_num(self.extents(), nan=_MAX_OFFSET).clip(-_MAX_OFFSET, _MAX_OFFSET)
        first = np.floor(extents[:, :2] + _EDGE_TOLERANCE)
        last = np.maximum(np.ceil(extents[:, 2:] - _EDGE_TOLERANCE), first + 1)
        return np.hstack([first, last]).astype(int)

    def cover(self, plots: Array, boxes: Array) -> Array:
        """Return the covered fraction of each pixel in each plot's box, as one flat array."""
        return _cover(self.rows, self.columns, self.joined, self.starts, plots, boxes)


def _pixels(grid: Grid, points: Array, crs: object) -> Array:
    x, y = grid.project(points[:, 0], points[:, 1], crs)
    return np.array(grid.locate(x, y)).clip(-_MAX_OFFSET, _MAX_OFFSET)


def _rings(shapes: Array) -> tuple[Array, Array, Array]:
    """Return every vertex, whether it is joined to the next, and the shape it belongs to."""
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
            share = _fraction_east(west - column, east - column)
            cells[row, column] += sign * (lower - upper) * (share - before)
            before = share


@kernel()
def _fraction_east(west: float, east: float) -> float:
    """Return the mean fraction of a unit cell that is east of x, for x from `west` to `east`."""
    enters, leaves = min(max(west, 0.0), 1.0), min(max(east, 0.0), 1.0)
    inside = 1 - (enters + leaves) / 2
    if east - west < 1e-9:
        return inside
    return (min(east, 0.0) - min(west, 0.0) + (leaves - enters) * inside) / (east - west)
