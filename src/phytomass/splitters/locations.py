"""The locations of plots in ground metres, from the reserved columns or from a geometry."""

from typing import Any

import numpy as np
import shapely
from geopandas import GeoDataFrame, GeoSeries

from phytomass.core.arrays import Array
from phytomass.core.columns import EAST, NORTH, location_of
from phytomass.core.errors import InputError
from phytomass.geo.centroids import centroids
from phytomass.geo.projection import LocalProjection


def geometry_of(X: Any) -> GeoSeries | None:
    """Return the geometry of a GeoDataFrame or GeoSeries, or None if no row has one."""
    if isinstance(X, GeoDataFrame) and X.active_geometry_name in X:
        X = X.geometry
    return X if isinstance(X, GeoSeries) and shapely.count_coordinates(X.to_numpy()) else None


def projection_around(geometry: GeoSeries) -> LocalProjection:
    """Choose a projection in ground metres that is centred on the geometry."""
    x, y = shapely.get_coordinates(_checked(geometry).to_numpy()).T
    return LocalProjection.around(x, y, geometry.crs)


def projected(geometry: GeoSeries, projection: LocalProjection | None = None) -> Array:
    """Return the shapes in ground metres, by default in a projection centred on them."""
    projection = projection or projection_around(geometry)
    return np.asarray(_checked(geometry).to_crs(projection.crs).to_numpy())


def ground_locations(X: Any) -> Array:
    """Return east and north in metres for each row: the reserved columns, or else the centroids."""
    if (locations := location_of(X)) is not None:
        return locations
    if (geometry := geometry_of(X)) is None:
        raise InputError(
            "Spatial folds need the coordinates of the plots. Pass a GeoDataFrame with geometries "
            f"as X, or add the columns '{EAST}' and '{NORTH}' in ground metres."
        )
    return centroids(projected(geometry))


def _checked(geometry: GeoSeries) -> GeoSeries:
    if geometry.crs is None:
        raise InputError(
            "The geometry has no coordinate reference system (CRS), so distances cannot be "
            "measured. Set it with `set_crs`."
        )
    _, south, _, north = geometry.total_bounds
    if geometry.crs.is_geographic and max(-south, north) > 90:
        raise InputError(
            f"The CRS of the geometry is in degrees, but its y runs from {south:g} to {north:g}. "
            "Check the CRS, and that x is the longitude and y is the latitude."
        )
    return geometry
