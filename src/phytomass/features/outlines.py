"""Plot outlines in pixel coordinates, and the exact fraction of each pixel that they cover."""

from dataclasses import dataclass

import numpy as np
import shapely
from geopandas import GeoSeries

from phytomass.core.arrays import Array
from phytomass.geo.centroids import centroids
from phytomass.geo.coverage import covered_fractions, polygon_rings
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
        corners, joined, plot = polygon_rings(shapes)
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
        return covered_fractions(self.rows, self.columns, self.joined, self.starts, plots, boxes)


def _pixels(grid: Grid, points: Array, crs: object) -> Array:
    x, y = grid.project(points[:, 0], points[:, 1], crs)
    return np.array(grid.locate(x, y)).clip(-_MAX_OFFSET, _MAX_OFFSET)
