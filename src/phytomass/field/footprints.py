"""Compute plot outlines and areas in ground metres, in any coordinate system."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from phytomass.core.arrays import Array
from phytomass.field.positions import centres
from phytomass.geo.scale import ground_jacobian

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
    offsets = ring @ np.linalg.inv(ground_jacobian(x, y, shapes.crs))
    geometries = shapes.to_numpy().copy()
    geometries[resized] = shapely.polygons(np.column_stack([x, y])[:, None] + offsets)
    return gpd.GeoSeries(geometries, index=shapes.index, crs=shapes.crs)


def sampled_areas(plots: pd.DataFrame) -> Array:
    """Return the m2 sampled in each plot: those of the key area, or else of its footprint."""
    return np.asarray(plots.get("sampled_area", plots["area"]))


def ground_areas(shapes: gpd.GeoSeries) -> Array:
    """Return the area of each polygon in m2, and NaN for a point."""
    areas = np.array(shapely.area(shapes.to_numpy()))
    polygons = areas > 0
    areas[~polygons] = np.nan
    if polygons.any():
        areas[polygons] *= np.abs(
            np.linalg.det(ground_jacobian(*centres(shapes[polygons]), shapes.crs))
        )
    return areas
