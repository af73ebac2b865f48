"""Resampling and writing of the simulated layers."""

from pathlib import Path

import numpy as np
import rasterio
from pyproj import CRS
from rasterio.warp import Resampling, reproject, transform_bounds

from phytomass.core.arrays import Array
from phytomass.geo.grid import Grid
from phytomass.geo.projection import LONLAT


def coarser(grid: Grid, factor: int) -> Grid:
    pixel = (grid.pixel[0] * factor, grid.pixel[1] * factor)
    return Grid(grid.crs, grid.origin, pixel, grid.rows // factor, grid.columns // factor)


def block_means(values: Array, factor: int) -> Array:
    rows, columns = values.shape[0] // factor, values.shape[1] // factor
    blocks = values[: rows * factor, : columns * factor].reshape(rows, factor, columns, factor)
    return np.asarray(blocks.mean(axis=(1, 3)))


def in_degrees(grid: Grid, step: float) -> Grid:
    """Return the cells of a global grid of `step` degrees that cover `grid`."""
    bounds = np.array(transform_bounds(grid.crs, LONLAT, *grid.bounds)) / step
    (west, south), (east, north) = np.floor(bounds[:2]).tolist(), np.ceil(bounds[2:]).tolist()
    corner = (west * step, north * step)
    return Grid(CRS(LONLAT).to_wkt(), corner, (step, step), int(north - south), int(east - west))


def warped(values: Array, source: Grid, target: Grid) -> Array:
    """Resample bilinearly onto `target`. Pixels outside the source are NaN."""
    resampled = np.full(target.shape, np.nan)
    reproject(
        values,
        resampled,
        src_transform=source.transform,
        src_crs=source.crs,
        dst_transform=target.transform,
        dst_crs=target.crs,
        dst_nodata=np.nan,
        resampling=Resampling.bilinear,
    )
    return resampled


def write_band(path: Path, values: Array, grid: Grid, nodata: float | None = None) -> None:
    """Write a GeoTIFF, or a lossless JPEG 2000 file if the name ends in .jp2."""
    options: dict[str, object] = {"driver": "GTiff", "compress": "deflate"}
    if path.suffix == ".jp2":
        options = {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True}
    path.parent.mkdir(parents=True, exist_ok=True)
    georeferencing = {"crs": grid.crs, "transform": grid.transform, "nodata": nodata}
    with rasterio.open(
        path,
        "w",
        width=grid.columns,
        height=grid.rows,
        count=1,
        dtype=values.dtype,
        **georeferencing,
        **options,
    ) as file:
        file.write(values, 1)
