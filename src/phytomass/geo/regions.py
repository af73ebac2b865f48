"""Polygons on a grid: the pixels whose centres they hold, and their share of each pixel."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from phytomass.core.arrays import Array, Mask
from phytomass.geo.coverage import covered_fractions, polygon_rings
from phytomass.geo.grid import Grid
from phytomass.geo.projection import is_geographic
from phytomass.geo.scale import nominal_unit_metres

TIE_BREAK = 1e-6  # pixels; a point on a shared edge then belongs to one side only
MIN_SHARE = 1e-7  # of a pixel; anything smaller is a rounding error
_NEAR_METRES = 2e6  # the distance from a grid within which its projection is reliable


@dataclass(frozen=True, eq=False)
class PolygonRegions:
    names: tuple[str, ...]
    shapes: Array  # in columns and rows from the grid's origin

    @classmethod
    def on(cls, grid: Grid, polygons: gpd.GeoSeries) -> "PolygonRegions":
        """Make one region for each polygon, named by its index."""
        (x, y), (width, height) = grid.origin, grid.pixel
        to_pixels = [1 / width, 0, 0, -1 / height, -x / width, y / height]
        to_grid = partial(grid.project, crs=polygons.crs)
        shapes = gpd.GeoSeries(shapely.transform(densified(polygons), to_grid, interleaved=False))
        shapes = shapes.affine_transform(to_pixels).make_valid()
        return cls(tuple(map(str, polygons.index)), shapes.to_numpy())

    def name(self, code: int) -> str:
        return self.names[code]

    def coarsened(self, step: float) -> "PolygonRegions":
        """Return the regions on pixels that are `step` times wider, from the same origin."""
        return PolygonRegions(self.names, shapely.transform(self.shapes, lambda xy: xy / step))

    def members(self, window: Grid) -> Iterator[tuple[int, Array]]:
        """Yield each region that holds centres of pixels in the window, with their flat indices."""
        box = pixel_box(window)
        for code in np.sort(self._index.query(box)):
            shifted = shapely.transform(self.shapes[code], lambda points: points + TIE_BREAK)
            part = shapely.clip_by_rect(shifted, *box.bounds)
            if part.area > 0:
                yield int(code), _pixels_inside(part, window)

    def parts_in(self, outline: shapely.Geometry) -> Iterator[tuple[int, shapely.Geometry]]:
        """Yield each region that overlaps an outline, with its part inside that outline."""
        for code in np.sort(self._index.query(outline)):
            if not (part := overlap(self.shapes[code], outline)).is_empty:
                yield int(code), part

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)


def overlap(shape: shapely.Geometry, outline: shapely.Geometry) -> shapely.Geometry:
    """Return the polygons that a shape shares with an outline, without any lines or points.

    This prepares `outline`, so it must not be shared between threads.
    """
    shapely.prepare(outline)
    if not outline.intersects(shape):
        return shapely.Polygon()
    shape = _polygons(shape)
    return shape if outline.contains(shape) else _polygons(shape.intersection(outline))


def within_window(shape: shapely.Geometry, window: Grid) -> shapely.Geometry:
    """Return the part of a shape in a window, as a new geometry."""
    return _polygons(_polygons(shape).intersection(pixel_box(window)))


def pixel_shares(shape: shapely.Geometry, window: Grid) -> tuple[Array, Array]:
    """Return the flat indices of the pixels that a shape in a window covers, and their shares."""
    if shape.is_empty:
        return np.empty(0, int), np.empty(0)
    west, north, east, south = shape.bounds
    top, left = np.maximum(np.floor([north, west]).astype(int), window.edges[:2])
    bottom, right = np.minimum(np.ceil([south, east]).astype(int), window.edges[2:])
    corners, joined, _ = polygon_rings(np.array([shape]))
    columns, rows = corners.T.copy()
    starts, box = np.array([0, len(rows)]), np.array([[top, left, bottom, right]])
    shares = covered_fractions(rows, columns, joined, starts, np.zeros(1, int), box)
    covered = np.flatnonzero(shares > MIN_SHARE)
    rows, columns = np.divmod(covered, max(right - left, 1))
    flat = (rows + top - window.first_row) * window.columns + columns + left - window.first_column
    return flat, shares[covered]


def holds(shape: shapely.Geometry, positions: Array) -> Mask:
    """Say which fractional rows and columns are in a shape. Edges count as those of pixels do."""
    rows, columns = (positions + TIE_BREAK).T
    west, north, east, south = shape.bounds
    held = (columns >= west) & (columns <= east) & (rows >= north) & (rows <= south)
    held[held] = shapely.contains_xy(shape, columns[held], rows[held])
    return np.asarray(held)


def _polygons(shape: shapely.Geometry) -> shapely.Geometry:
    if isinstance(shape, shapely.Polygon | shapely.MultiPolygon):
        return shape
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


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
