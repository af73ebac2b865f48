"""A small simulated site whose true biomass is known, for end-to-end tests."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from scipy.ndimage import gaussian_filter

CRS, PIXEL, SIDE = "EPSG:6933", 30, 60  # an equal-area system
WEST, NORTH = 900_000, 3_660_000  # near 30° N, where its pixels are square
TRANSFORM = Affine(PIXEL, 0, WEST, 0, -PIXEL, NORTH)
PIXEL_HA = PIXEL**2 / 1e4


def write_raster(path, bands, crs=CRS, transform=TRANSFORM, **options):
    values = np.float32(list(bands.values()))
    count, height, width = values.shape
    layout = {"count": count, "height": height, "width": width, "dtype": "float32"}
    with rasterio.open(
        path, "w", "GTiff", crs=crs, transform=transform, **layout, **options
    ) as out:
        out.write(values)
        out.descriptions = tuple(bands)
    return str(path)


def write_vrt(path, source, relative=False):
    """A VRT of the bands red and nir of a raster on the site's grid."""
    bands = "".join(
        f'<VRTRasterBand dataType="Float32" band="{number}"><Description>{name}</Description>'
        f'<SimpleSource><SourceFilename relativeToVRT="{int(relative)}">{source}</SourceFilename>'
        f"<SourceBand>{number}</SourceBand></SimpleSource></VRTRasterBand>"
        for number, name in enumerate(["red", "nir"], 1)
    )
    path.write_text(
        f'<VRTDataset rasterXSize="{SIDE}" rasterYSize="{SIDE}"><SRS>{CRS}</SRS>'
        f"<GeoTransform>{WEST},{PIXEL},0,{NORTH},0,-{PIXEL}</GeoTransform>{bands}</VRTDataset>"
    )
    return str(path)


def write_zip(path, *files):
    with zipfile.ZipFile(path, "w") as archive:
        for file in files:
            archive.write(file, Path(file).name)
    return str(path)


def write_boxes(path, boxes, crs=CRS):
    """Boxes by name, as first row, first column, and the row and column after the last."""
    shapes = [
        shapely.box(*TRANSFORM @ (left, bottom), *TRANSFORM @ (right, top))
        for top, left, bottom, right in boxes.values()
    ]
    gpd.GeoDataFrame({"name": list(boxes)}, geometry=shapes, crs=CRS).to_crs(crs).to_file(path)
    return str(path)


def read_map(folder, name="map.tif"):
    with rasterio.open(Path(folder) / name) as raster:
        return raster.read()


def as_toml(study, path):
    def value(item):
        if isinstance(item, dict):
            return "{" + ", ".join(f"{json.dumps(k)} = {value(v)}" for k, v in item.items()) + "}"
        return json.dumps(item)

    path.write_text("".join(f"{key} = {value(item)}\n" for key, item in study.items()))
    return str(path)


@dataclass
class Site:
    folder: Path
    bands: dict
    truth: np.ndarray
    plots: pd.DataFrame

    @classmethod
    def make(cls, folder, count=80, seed=0, side=SIDE):
        rng = np.random.default_rng(seed)
        fields = gaussian_filter(rng.normal(size=(3, side, side)), (0, 4, 4))
        red, nir, unseen = fields / fields.std(axis=(1, 2), keepdims=True)
        truth = np.maximum(150 + 40 * nir - 20 * red + 15 * unseen + rng.normal(0, 8, red.shape), 0)
        bands = {"red": np.float32(0.05 + 0.01 * red), "nir": np.float32(0.3 + 0.05 * nir)}
        rows, columns = np.divmod(rng.choice(side**2, count, replace=False), side)
        x, y = TRANSFORM @ (columns + 0.5, rows + 0.5)
        plots = pd.DataFrame({"plot": [f"p{i}" for i in range(count)], "x": x, "y": y})
        plots = plots.assign(row=rows, column=columns, agb=truth[rows, columns])
        plots = plots.assign(**{name: band[rows, columns] for name, band in bands.items()})
        write_raster(folder / "image.tif", bands)
        return cls(folder, bands, truth, plots)

    def study(self, plots=None, **sections):
        self.plots.to_csv(self.folder / "field.csv", index=False)
        columns = {"id": "plot", "x": "x", "y": "y", "crs": CRS, "target": "agb", "unit": "Mg/ha"}
        return {
            "recipe": "rf",
            "report": False,
            "plots": {"path": str(self.folder / "field.csv"), **columns, **(plots or {})},
            "sources": {"image": {"path": str(self.folder / "image.tif")}},
            "model": {"parameters": {"forest": {"n_estimators": 60}}},
            **sections,
        }

    @property
    def out(self):
        return self.folder / "out"
