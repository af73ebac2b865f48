"""Ground metres, whatever the coordinate system of the data."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from pyproj import CRS, Transformer

from phytomass.core.arrays import Array

LONLAT = "EPSG:4326"


@lru_cache(maxsize=64)
def transformer(source: object, target: object) -> Transformer:
    """Always x then y, whatever axis order the systems declare."""
    return Transformer.from_crs(source, target, always_xy=True)


@dataclass(frozen=True)
class LocalProjection:
    """An azimuthal equidistant plane. Within 1,500 km of its centre, distances are true to 1%."""

    longitude: float
    latitude: float

    @classmethod
    def around(cls, x: Array, y: Array, crs: object) -> "LocalProjection":
        longitude, latitude = transformer(crs, LONLAT).transform(x, y)
        # A circular mean, so that plots astride the antimeridian get a centre among them.
        centre = np.angle(np.nanmean(np.exp(1j * np.radians(longitude))), deg=True)
        return cls(round(float(centre), 4), round(float(np.nanmean(latitude)), 4))

    @property
    def crs(self) -> CRS:
        return CRS(f"+proj=aeqd +lon_0={self.longitude} +lat_0={self.latitude} +datum=WGS84")

    def project(self, x: Array, y: Array, crs: object) -> Array:
        """East and north in metres, of shape (n, 2)."""
        return np.column_stack(transformer(crs, self.crs).transform(x, y))
