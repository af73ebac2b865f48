"""Simulated reflectance and radar backscatter. Both saturate at high biomass."""

import numpy as np

from phytomass.core.arrays import Array, Mask
from phytomass.demo.landscape import FOREST_TYPES, GRASS, Landscape, smooth_noise

# The reflectance of open ground, of a young closed canopy, and of an old canopy with deep shadows.
_SPECTRA = {
    "B02": (0.065, 0.030, 0.018),
    "B03": (0.095, 0.062, 0.038),
    "B04": (0.110, 0.036, 0.020),
    "B05": (0.150, 0.105, 0.066),
    "B06": (0.205, 0.290, 0.205),
    "B07": (0.230, 0.360, 0.262),
    "B08": (0.245, 0.385, 0.280),
    "B8A": (0.260, 0.400, 0.295),
    "B11": (0.290, 0.200, 0.115),
    "B12": (0.200, 0.095, 0.048),
}
_INFRARED = ("B06", "B07", "B08", "B8A")
# The power of bare ground, the power of dense forest, and the scale of saturation in Mg/ha.
_BACKSCATTER = {"HH": (0.05, 0.19, 45), "HV": (0.007, 0.075, 75)}


def surface_reflectance(random: np.random.Generator, landscape: Landscape) -> dict[str, Array]:
    """Simulate each band on level ground under a clear sky. All scenes share these values."""
    shape = landscape.grid.shape
    apparent_biomass = landscape.visible * np.exp(0.15 * smooth_noise(random, shape, 4))
    closure = np.where(landscape.cover == GRASS, 0.55, 1 - 0.85 * np.exp(-apparent_biomass / 20))
    maturity = 1 - np.exp(-apparent_biomass / 110)
    crowns = 1 + (0.02 + 0.07 * maturity) * smooth_noise(random, shape, 0.6)
    brightness = np.array([each.brightness for each in FOREST_TYPES])[landscape.forest_type]
    bands = {}
    for band, (ground, young, old) in _SPECTRA.items():
        canopy = (young + (old - young) * maturity) * (brightness if band in _INFRARED else 1)
        tint = 1 + 0.03 * smooth_noise(random, shape, 5)
        bands[band] = (ground + (canopy - ground) * closure) * crowns * tint
    return bands


def clouds(random: np.random.Generator, shape: tuple[int, int], share: float) -> tuple[Mask, Mask]:
    """Return masks of cloud over a share of the scene, and of its shadow to the north-west."""
    thickness = smooth_noise(random, shape, min(shape[0] / 20, 12))
    cloud = thickness > np.quantile(thickness, 1 - share)
    return cloud, np.roll(cloud, (-7, -9), axis=(0, 1)) & ~cloud


def observed(
    random: np.random.Generator, surface: Array, shading: Array, cloud: Mask, shadow: Mask
) -> Array:
    """Simulate one band of one scene, with terrain shading, cloud, shadow and noise."""
    lit = surface * shading * np.where(shadow, 0.35, 1) * random.normal(1, 0.01)
    return np.where(cloud, 0.55, lit) + random.normal(0, 0.002, surface.shape)


def shading(landscape: Landscape, elevation: float, azimuth: float) -> Array:
    """Return the brightness relative to level ground, under direct and diffuse light."""
    diffuse = 0.5
    lit = landscape.illumination(elevation, azimuth).clip(0) + diffuse
    return np.asarray(lit / (np.sin(np.radians(elevation)) + diffuse))


def backscatter(landscape: Landscape) -> dict[str, Array]:
    """Return L-band power without speckle, from the water cloud model."""
    return {
        band: forest + (ground - forest) * np.exp(-landscape.visible / scale)
        for band, (ground, forest, scale) in _BACKSCATTER.items()
    }
