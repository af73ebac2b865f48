"""A simulated landscape of hills and forest stands, whose true biomass is known everywhere."""

from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from phytomass.core.arrays import Array
from phytomass.geo.grid import Grid

EPSG = 32650
PIXEL = 10.0  # metres
FOREST, GRASS, CROPS = 10, 30, 40  # as in ESA WorldCover

_CORNER = (549_960.0, 2_935_020.0)
_STAND_PIXELS = 350


@dataclass(frozen=True)
class ForestType:
    name: str
    species: str
    max_biomass: float  # Mg/ha, in an old stand on an ordinary site
    brightness: float  # of its canopy in the near infrared


FOREST_TYPES = (
    ForestType("fir", "Cunninghamia lanceolata", 210, 0.90),
    ForestType("pine", "Pinus massoniana", 160, 0.80),
    ForestType("broadleaf", "Castanopsis hystrix", 260, 1.15),
)


@dataclass(frozen=True)
class Landscape:
    grid: Grid
    elevation: Array  # metres
    cover: Array
    forest_type: Array  # positions in FOREST_TYPES
    visible: Array  # Mg/ha: the part of the biomass that sensors respond to
    biomass: Array  # Mg/ha: the true value
    boundary: shapely.Polygon

    def illumination(self, elevation: float, azimuth: float) -> Array:
        """Return the cosine of the solar incidence angle. The sun's angles are in degrees."""
        south, east = np.gradient(self.elevation, PIXEL)
        height, bearing = np.radians([elevation, azimuth])
        towards_sun = east * np.sin(bearing) - south * np.cos(bearing)
        cosine: Array = np.sin(height) - np.cos(height) * towards_sun
        return np.asarray(cosine / np.sqrt(1 + east**2 + south**2))


def smooth_noise(random: np.random.Generator, shape: tuple[int, ...], scale: float) -> Array:
    """Draw a random field with mean 0 and variance 1, correlated over about `scale` pixels."""
    field = gaussian_filter(random.standard_normal(shape), scale, mode="wrap")
    standard: Array = (field - field.mean()) / field.std()
    return standard


def simulate_landscape(random: np.random.Generator, size: int) -> Landscape:
    """Simulate a landscape of `size` by `size` pixels of 10 m.

    >>> simulate_landscape(np.random.default_rng(0), 48).biomass.shape
    (48, 48)
    """
    grid = Grid(CRS(EPSG).to_wkt(), _CORNER, (PIXEL, PIXEL), size, size)
    relief = smooth_noise(random, grid.shape, min(size / 10, 30))
    elevation = 600 + min(size / 4, 75) * relief + 5 * smooth_noise(random, grid.shape, 6)
    stand, count = _stands(random, size)
    cover = random.permutation(np.resize([FOREST] * 12 + [GRASS, CROPS], count))[stand]
    forest_type = random.integers(len(FOREST_TYPES), size=count)[stand]
    age = random.uniform(4, 55, count)[stand]
    max_biomass = np.array([each.max_biomass for each in FOREST_TYPES])[forest_type]
    site_quality = np.exp(-0.12 * relief + 0.12 * smooth_noise(random, grid.shape, 2))
    visible = (cover == FOREST) * max_biomass * site_quality * (1 - np.exp(-age / 16)) ** 2
    # The variation that no sensor detects is spatially correlated, so kriging can find it.
    undetected = np.exp(0.16 * smooth_noise(random, grid.shape, min(size / 12, 20)))
    return Landscape(
        grid, elevation, cover, forest_type, visible, visible * undetected, _boundary(grid)
    )


def _stands(random: np.random.Generator, size: int) -> tuple[Array, int]:
    """Return each pixel's stand and the number of stands. They are irregular Voronoi cells."""
    count = max(size * size // _STAND_PIXELS, 28)
    positions = np.indices((size, size)) + [2 * smooth_noise(random, (size, size), 5) for _ in "yx"]
    _, nearest = KDTree(random.uniform(0, size, (count, 2))).query(np.moveaxis(positions, 0, -1))
    return np.asarray(nearest), count


def _boundary(grid: Grid) -> shapely.Polygon:
    west, south, east, north = grid.bounds
    inner = shapely.box(west, south, east, north).buffer(-6 * PIXEL)
    rounding = (east - west) / 6
    return inner.buffer(-rounding).buffer(rounding)
