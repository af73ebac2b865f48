"""Compute plot outlines and areas in ground metres, in any coordinate system."""

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS, Geod

from phytomass.core.arrays import Array
from phytomass.field.positions import centres
from phytomass.geo.projection import LONLAT, transformer

_CORNERS = 48
_ANGLES = np.linspace(0, 2 * np.pi, _CORNERS, endpoint=False)
# The corners lie a little outside the circle, so that the polygon has the circle's area.
_STRETCH = np.sqrt(_ANGLES[1] / np.sin(_ANGLES[1]))
_CIRCLE = _STRETCH * np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def outlines(
    shapes: gpd.GeoSeries, radius: Array, size: tuple[float, float] | None
) -> gpd.GeoSeries:
    """Turn points into circles, or into rectangles along the axes of the CRS. Keep polygons."""
    resized = (shapes.geom_type == "Point").to_numpy() & (size is not None or ~np.isnan(radius))
    if not resized.any():
        return shapes
    x, y = centres(shapes[resized])
    ring = _SQUARE[None] * size if size else _CIRCLE * radius[resized, None, None]
    offsets = ring @ np.linalg.inv(_metres_per_unit(x, y, shapes.crs))
    geometries = shapes.to_numpy().copy()
    geometries[resized] = shapely.polygons(np.column_stack([x, y])[:, None] + offsets)
    return gpd.GeoSeries(geometries, index=shapes.index, crs=shapes.crs)


def ground_areas(shapes: gpd.GeoSeries) -> Array:
    """Return the area of each polygon in m2, and NaN for a point."""
    areas = np.array(shapely.area(shapes.to_numpy()))
    polygons = areas > 0
    areas[~polygons] = np.nan
    if polygons.any():
        areas[polygons] *= np.abs(
            np.linalg.det(_metres_per_unit(*centres(shapes[polygons]), shapes.crs))
        )
    return areas


def _metres_per_unit(x: Array, y: Array, crs: CRS) -> Array:
    """Return a 2 x 2 matrix for each point, with the ground metres of one unit of the CRS.

    The rows are a step in x and a step in y. The columns are across and along grid north.
    """
    step = 1e-5 if crs.is_geographic else 1.0
    to_lonlat, earth = transformer(crs, LONLAT).transform, Geod(ellps="WGS84")
    here = to_lonlat(x, y)
    x_bearing, _, x_metres = earth.inv(*here, *to_lonlat(x + step, y))
    y_bearing, _, y_metres = earth.inv(*here, *to_lonlat(x, y + step))
    between = np.radians(x_bearing - y_bearing)
    rows = [[x_metres * np.sin(between), x_metres * np.cos(between)], [0 * y_metres, y_metres]]
    return np.asarray(np.moveaxis(np.array(rows), -1, 0) / step)
