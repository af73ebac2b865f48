"""Coordinate systems, and a local projection in ground metres."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from pyproj import CRS, Transformer

from phytomass.core.arrays import Array

LONLAT = "EPSG:4326"


@lru_cache(maxsize=64)
def transformer(source: object, target: object) -> Transformer:
    """Return a transformer that takes x then y, whatever axis order the systems declare."""
    return Transformer.from_crs(source, target, always_xy=True)


@lru_cache(maxsize=256)
def is_geographic(crs: str) -> bool:
    return bool(CRS(crs).is_geographic)


@lru_cache(maxsize=256)
def same_crs(one: str, other: str) -> bool:
    return one == other or CRS(one).equals(other, ignore_axis_order=True)


@dataclass(frozen=True)
class LocalProjection:
    """An azimuthal equidistant plane. Within 1,500 km of its centre, distances are true to 1%."""

    longitude: float
    latitude: float

    @classmethod
    def around(cls, x: Array, y: Array, crs: object) -> "LocalProjection":
        """Return the projection that is centred on these points."""
        longitude, latitude = transformer(crs, LONLAT).transform(x, y)
        # A circular mean, so that plots on both sides of the antimeridian get a nearby centre.
        centre = np.angle(np.nanmean(np.exp(1j * np.radians(longitude))), deg=True)
        return cls(round(float(centre), 4), round(float(np.nanmean(latitude)), 4))

    @property
    def crs(self) -> CRS:
        return CRS(f"+proj=aeqd +lon_0={self.longitude} +lat_0={self.latitude} +datum=WGS84")

    def project(self, x: Array, y: Array, crs: object) -> Array:
        """Return the metres east and north of the centre, of shape (n, 2)."""
        return np.column_stack(transformer(crs, self.crs).transform(x, y))
