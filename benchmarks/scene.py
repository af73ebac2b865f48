"""A simulated scene and plots of any size, for timing."""

import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from rasterio.windows import Window
from scipy.ndimage import gaussian_filter

CRS, TRANSFORM = "EPSG:32633", Affine(10, 0, 400_000, 0, -10, 5_300_000)
PATCH = 1021  # the landscape repeats after this many pixels, out of step with any tiling
SENTINEL_2 = ["B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B11", "B12"]


def write_scene(path, side, names, plots, tiled=True):
    """Write correlated bands as reflectance x 10,000, and return a table of plots on them."""
    generator = np.random.default_rng(0)
    causes = gaussian_filter(generator.normal(size=(5, PATCH, PATCH)), (0, 6, 6), mode="wrap")
    causes /= causes.std()
    mixed = np.tensordot(generator.normal(size=(len(names), 4)), np.tanh(causes[:4]), 1)
    patch = (2500 + 300 * mixed + generator.normal(0, 60, mixed.shape)).clip(1).astype(np.uint16)
    layout = {"count": len(names), "width": side, "height": side, "dtype": "uint16", "nodata": 0}
    layout |= {"tiled": True, "blockxsize": 512, "blockysize": 512} if tiled else {}
    with rasterio.open(
        path,
        "w",
        crs=CRS,
        transform=TRANSFORM,
        compress="deflate",
        zlevel=1,
        bigtiff="IF_SAFER",
        **layout,
    ) as raster:
        raster.descriptions = names
        for top in range(0, side, 512):
            rows = np.arange(top, min(top + 512, side))
            strip = patch[:, rows % PATCH][:, :, np.arange(side) % PATCH]
            raster.write(strip, window=Window(0, top, side, len(rows)))
    rows, columns = generator.integers(0, side, (2, plots))
    first, second, third, _, unseen = causes[:, rows % PATCH, columns % PATCH]
    biomass = 170 + 50 * first + 25 * np.abs(second) + 15 * first * third + 25 * unseen
    x, y = TRANSFORM @ (columns + 0.5, rows + 0.5)
    return pd.DataFrame({"x": x, "y": y, "agb": biomass.clip(0)})


def study_of(image, plots, recipe, **source):
    return {
        "recipe": recipe,
        "simulated": True,
        "plots": {"path": plots, "x": "x", "y": "y", "crs": CRS, "target": "agb", "unit": "Mg/ha"},
        "sources": {"image": {"path": image, **source}},
    }
