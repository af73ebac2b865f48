"""Ground scale: the true length and area of the units of a coordinate system.

A projection's metres are not ground metres: at 60 degrees north, a metre of Web Mercator is half
a metre on the ground. Everything here is measured on the WGS 84 ellipsoid.
"""

from functools import lru_cache
from math import radians

import numpy as np
from pyproj import CRS, Geod

from phytomass.core.arrays import Array
from phytomass.geo.projection import LONLAT, is_geographic, transformer

_RADIUS = 6_378_137.0  # metres, at the equator
_ECCENTRICITY_SQUARED = 6.69437999014e-3

Points = tuple[Array, Array]  # x and y


@lru_cache(maxsize=256)
def nominal_unit_metres(crs: str) -> float:
    """Return the length of one unit as the CRS defines it; for degrees, at the equator."""
    factor = CRS(crs).axis_info[0].unit_conversion_factor
    return float(factor * _RADIUS if is_geographic(crs) else factor)


def ground_displacement(start: Points, end: Points, crs: str) -> tuple[Array, Array]:
    """Return the metres toward true east and true north between pairs of nearby points."""
    to_lonlat = transformer(crs, LONLAT).transform
    (lon0, lat0), (lon1, lat1) = to_lonlat(*start), to_lonlat(*end)
    with np.errstate(invalid="ignore"):  # positions are infinite outside a projection's domain
        east, north = _degree_lengths((lat0 + lat1) / 2)
        return ((lon1 - lon0 + 180) % 360 - 180) * east, (lat1 - lat0) * north


def signed_area(steps: Array) -> Array:
    """Return the area between two displacements, given as east, north, east, north."""
    area: Array = steps[0] * steps[3] - steps[1] * steps[2]
    return area


def ground_jacobian(x: Array, y: Array, crs: CRS) -> Array:
    """Return, for each point, the 2 by 2 matrix from units of the CRS to ground metres.

    Its rows are a step of one unit in x and in y. Its columns are metres to the right and
    metres up, where up is grid north, so that a plot's outline follows the axes of the CRS.
    """
    step = 1e-5 if crs.is_geographic else 1.0
    to_lonlat, earth = transformer(crs, LONLAT).transform, Geod(ellps="WGS84")
    here = to_lonlat(x, y)
    x_bearing, _, x_metres = earth.inv(*here, *to_lonlat(x + step, y))
    y_bearing, _, y_metres = earth.inv(*here, *to_lonlat(x, y + step))
    between = np.radians(x_bearing - y_bearing)
    rows = [[x_metres * np.sin(between), x_metres * np.cos(between)], [0 * y_metres, y_metres]]
    return np.asarray(np.moveaxis(np.array(rows), -1, 0) / step)


def _degree_lengths(latitude: Array) -> tuple[Array, Array]:
    """Return the metres in one degree of longitude and in one degree of latitude."""
    angle = np.radians(latitude)
    curvature = 1 - _ECCENTRICITY_SQUARED * np.sin(angle) ** 2
    prime_vertical = radians(_RADIUS) / np.sqrt(curvature)
    return prime_vertical * np.cos(angle), prime_vertical * (1 - _ECCENTRICITY_SQUARED) / curvature
