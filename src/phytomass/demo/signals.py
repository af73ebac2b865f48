"""What satellites would see of the landscape. Both light and radar saturate with biomass."""

import numpy as np

from phytomass.core.arrays import Array, Mask
from phytomass.demo.landscape import FOREST_TYPES, GRASS, Landscape, smooth_noise

# By Sentinel-2 band: open ground, a young closed canopy, and an old one with its deep shadows.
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
# By polarisation: the power of bare ground and of dense forest, and the Mg/ha between them.
_BACKSCATTER = {"HH": (0.05, 0.19, 45), "HV": (0.007, 0.075, 75)}


def surface_reflectance(random: np.random.Generator, landscape: Landscape) -> dict[str, Array]:
    """Each band on level ground under a clear sky, with the variation that every scene shares."""
    shape = landscape.grid.shape
    seeming = landscape.visible * np.exp(0.15 * smooth_noise(random, shape, 4))
    closure = np.where(landscape.cover == GRASS, 0.55, 1 - 0.85 * np.exp(-seeming / 20))
    maturity = 1 - np.exp(-seeming / 110)
    crowns = 1 + (0.02 + 0.07 * maturity) * smooth_noise(random, shape, 0.6)
    brightness = np.array([each.brightness for each in FOREST_TYPES])[landscape.forest_type]
    bands = {}
    for band, (ground, young, old) in _SPECTRA.items():
        canopy = (young + (old - young) * maturity) * (brightness if band in _INFRARED else 1)
        tint = 1 + 0.03 * smooth_noise(random, shape, 5)
        bands[band] = (ground + (canopy - ground) * closure) * crowns * tint
    return bands


def clouds(random: np.random.Generator, shape: tuple[int, int], share: float) -> tuple[Mask, Mask]:
    """Cloud over a share of a scene, and its shadow to the north-west."""
    thickness = smooth_noise(random, shape, min(shape[0] / 20, 12))
    cloud = thickness > np.quantile(thickness, 1 - share)
    return cloud, np.roll(cloud, (-7, -9), axis=(0, 1)) & ~cloud


def observed(
    random: np.random.Generator, surface: Array, shading: Array, cloud: Mask, shadow: Mask
) -> Array:
    """One band of one scene."""
    lit = surface * shading * np.where(shadow, 0.35, 1) * random.normal(1, 0.01)
    return np.where(cloud, 0.55, lit) + random.normal(0, 0.002, surface.shape)


def shading(landscape: Landscape, elevation: float, azimuth: float) -> Array:
    """Brightness beside that of level ground, under direct sun and some light from the sky."""
    sky = 0.5
    lit = landscape.illumination(elevation, azimuth).clip(0) + sky
    return np.asarray(lit / (np.sin(np.radians(elevation)) + sky))


def backscatter(landscape: Landscape) -> dict[str, Array]:
    """L-band power before speckle, by the water-cloud model."""
    return {
        band: forest + (ground - forest) * np.exp(-landscape.visible / scale)
        for band, (ground, forest, scale) in _BACKSCATTER.items()
    }
