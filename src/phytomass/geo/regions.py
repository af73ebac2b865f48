"""Polygons as sets of pixels. A pixel belongs to the polygon that holds its centre."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from phytomass.core.arrays import Array
from phytomass.geo.grid import Grid
from phytomass.geo.projection import is_geographic
from phytomass.geo.scale import nominal_unit_metres

TIE_BREAK = 1e-6  # pixels; a centre on a shared edge then belongs to one side only
_NEAR_METRES = 2e6  # the distance from a grid within which its projection is reliable


@dataclass(frozen=True, eq=False)
class PolygonRegions:
    names: tuple[str, ...]
    shapes: Array  # in columns and rows from the grid's origin

    @classmethod
    def on(cls, grid: Grid, polygons: gpd.GeoSeries) -> "PolygonRegions":
        """Make one region for each polygon, named by its index."""
        (x, y), (width, height) = grid.origin, grid.pixel
        to_pixels = [1 / width, 0, 0, -1 / height, TIE_BREAK - x / width, TIE_BREAK + y / height]
        to_grid = partial(grid.project, crs=polygons.crs)
        shapes = gpd.GeoSeries(shapely.transform(densified(polygons), to_grid, interleaved=False))
        shapes = shapes.affine_transform(to_pixels).make_valid()
        return cls(tuple(map(str, polygons.index)), shapes.to_numpy())

    def name(self, code: int) -> str:
        return self.names[code]

    def coarsened(self, step: int) -> "PolygonRegions":
        """Return the regions on pixels that are `step` times wider, from the same origin."""
        return PolygonRegions(self.names, shapely.transform(self.shapes, lambda xy: xy / step))

    def members(self, window: Grid) -> Iterator[tuple[int, Array]]:
        """Yield each region that has pixels in the window, with their flat indices."""
        box = pixel_box(window)
        for code in np.sort(self._index.query(box)):
            part = shapely.clip_by_rect(self.shapes[code], *box.bounds)
            if part.area > 0:
                yield int(code), _pixels_inside(part, window)

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)


def densified(polygons: gpd.GeoSeries) -> Array:
    """Add vertices along long edges, because a straight line is curved in another CRS."""
    shapes = polygons.to_numpy()
    return np.asarray(shapely.segmentize(shapes, np.maximum(shapely.length(shapes) / 64, 1e-9)))


def pixel_box(window: Grid) -> shapely.Polygon:
    """Return the window's outline, in columns and rows from the grid's origin."""
    top, left, bottom, right = window.edges
    return shapely.box(left, top, right, bottom)


def clip_near_grid(polygons: gpd.GeoSeries, grid: Grid) -> gpd.GeoSeries:
    """Remove the parts of polygons that are far from the grid, where its projection fails."""
    crs = polygons.crs.to_wkt()
    west, south, east, north = grid.bounds_in(crs)
    margin = _NEAR_METRES / nominal_unit_metres(crs)
    if not np.isfinite([west, south, east, north]).all():
        return polygons
    shifts = np.array([-360, 0, 360] if is_geographic(crs) else [0])
    boxes = shapely.box(
        west + shifts - margin, south - margin, east + shifts + margin, north + margin
    )
    return polygons.intersection(shapely.union_all(boxes))


def _pixels_inside(shape: shapely.Geometry, window: Grid) -> Array:
    left, top = np.floor(shape.bounds[:2]).astype(int)
    right, bottom = np.ceil(shape.bounds[2:]).astype(int)
    polygons = [part for part in shapely.get_parts(shape) if part.area > 0]
    # Doubled, because rasterio warns of a transform that might be the identity.
    doubled = shapely.transform(polygons, lambda points: 2 * points)
    transform = Affine(2, 0, 2 * left, 0, 2, 2 * top)
    inside = rasterize(doubled, (bottom - top, right - left), transform=transform, dtype="uint8")
    rows, columns = np.nonzero(inside)
    return np.asarray(
        (rows + top - window.first_row) * window.columns + columns + left - window.first_column
    )
