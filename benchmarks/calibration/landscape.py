"""Small simulated landscapes, in which the true biomass of every pixel is known."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from scipy.ndimage import gaussian_filter

SIDE, PIXEL, CRS = 96, 30, "EPSG:6933"  # an equal-area system
TRANSFORM = Affine(PIXEL, 0, 900_000, 0, -PIXEL, 3_660_000)  # near 30° N, where pixels are square
PIXEL_HA = PIXEL**2 / 1e4
ROWS, COLUMNS = np.indices((SIDE, SIDE))
EVERYWHERE = np.ones((SIDE, SIDE), bool)


@dataclass
class Draw:
    """A study, and the truth that its results are compared with."""

    study: dict
    truth: np.ndarray  # of each pixel; NaN where the ground is not part of the population
    plot_truth: np.ndarray | None = None  # of a plot centred on each pixel, if plots are larger
    zones: dict = field(default_factory=dict)  # the pixels of each zone, by name


class Landscape:
    """Biomass depends on a canopy that the image shows, a site that it does not, and chance."""

    def __init__(self, seed, folder: Path):
        self.random, self.folder = np.random.default_rng(seed), folder
        self.canopy, self.site = self.smooth(3), self.smooth(4)
        self.expected = 150 + 40 * self.canopy + 8 * self.site
        self.truth = (self.expected + self.noise(22)).clip(0)

    def smooth(self, pixels):
        values = gaussian_filter(self.noise(1), pixels)
        return (values - values.mean()) / values.std()

    def noise(self, deviation):
        return self.random.normal(0, deviation, (SIDE, SIDE))

    def image(self):
        red, nir = 0.06 - 0.010 * self.canopy, 0.30 + 0.035 * self.canopy
        return np.array([red + self.noise(0.004), nir + self.noise(0.012)])

    def write(self, name, bands):
        bands = np.float32(bands).reshape(-1, SIDE, SIDE)
        profile = {"width": SIDE, "height": SIDE, "count": len(bands), "dtype": "float32"}
        path = self.folder / f"{name}.tif"
        with rasterio.open(
            path, "w", "GTiff", crs=CRS, transform=TRANSFORM, nodata=np.nan, **profile
        ) as raster:
            raster.write(bands)
        return path

    def sample(self, count, where=EVERYWHERE):
        """Draw a simple random sample of pixels, as flat indices."""
        return self.random.choice(np.flatnonzero(where), count, replace=False)

    def plots(self, cells, truth=None, **columns):
        values = (self.truth if truth is None else truth).ravel()[cells]
        x, y = TRANSFORM @ (COLUMNS.ravel()[cells] + 0.5, ROWS.ravel()[cells] + 0.5)
        return pd.DataFrame({"id": cells, "x": x, "y": y, "agb": values, **columns})

    def study(self, plots, image=None, tables=None, **plot_keys):
        located = {"id": "id", "x": "x", "y": "y", "crs": CRS} if "x" in plots else {}
        study = {
            "plots": {"path": plots, "target": "agb", "unit": "Mg/ha", **located, **plot_keys},
            **(tables or {}),
        }
        if "sources" not in study:
            path = self.write("image", self.image() if image is None else image)
            study["sources"] = {"image": {"path": path}}
        return study


def blocks(values):
    """Enlarge a small square array to the landscape."""
    size = SIDE // len(values)
    return values.repeat(size, axis=0).repeat(size, axis=1)
