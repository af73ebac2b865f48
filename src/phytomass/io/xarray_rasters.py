"""Convert between xarray objects and rasters."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import rasterio
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords
from rasterio.windows import Window

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.geo.grid import Grid

Labelled = xr.DataArray | xr.Dataset

BLOCK_ROWS = 2048  # written at once


def lazy_dataset(
    grid: Grid,
    compute: Callable[[Grid], Array],
    bands: Mapping[str, str],
    tile_size: int,
    attrs: Mapping[str, Any],
) -> xr.Dataset:
    """Return a Dataset whose tiles are computed by Dask when they are first needed.

    `compute` gives the float32 bands of a window, and `bands` gives the unit of each band.
    """
    chunks = da.core.normalize_chunks((-1, tile_size, tile_size), (len(bands), *grid.shape))
    values = da.map_blocks(
        partial(_compute_block, grid, compute),
        chunks=chunks,
        meta=np.empty((0, 0, 0), np.float32),
        name=f"phytomass-{uuid4().hex}",
    )
    geobox = GeoBox(grid.shape, grid.transform, grid.crs)
    dims = ("y", "x")
    # Each band keeps the attributes, so that `estimate_totals` still recognises it on its own.
    encoding = {"grid_mapping": "spatial_ref"}
    variables = {
        name: xr.Variable(dims, band, dict(attrs) | ({"units": unit} if unit else {}), encoding)
        for (name, unit), band in zip(bands.items(), values, strict=True)
    }
    return xr.Dataset(variables, xr_coords(geobox, dims=dims), dict(attrs))


def _compute_block(grid: Grid, compute: Callable[[Grid], Array], block_info: Any = None) -> Array:
    _, (top, bottom), (left, right) = block_info[None]["array-location"]
    return compute(grid.window(top, left, bottom - top, right - left))


def write_geotiffs(raster: Labelled, folder: Path) -> list[Path]:
    """Write one GeoTIFF, or one for each date of a `time` dimension, in flat memory."""
    geobox = raster.odc.geobox
    if not isinstance(geobox, GeoBox) or geobox.crs is None:
        raise InputError(
            "The array has no coordinate system, or no regular x and y coordinates. Open it with "
            'rioxarray or odc-stac, or add its CRS with .odc.assign_crs("EPSG:...").'
        )
    steps = (
        [raster.isel(time=n) for n in range(raster.sizes["time"])]
        if "time" in raster.dims
        else [raster]
    )
    # Files whose names differ only in their date are read as scenes of the same bands.
    paths = [folder / str(n) / f"array{_date_suffix(step)}.tif" for n, step in enumerate(steps)]
    for step, path in zip(steps, paths, strict=True):
        path.parent.mkdir()
        _write_bands(_bands(step, raster.odc.spatial_dims), geobox, path)
    return paths


def _date_suffix(raster: Labelled) -> str:
    time = raster.coords.get("time")
    is_date = time is not None and time.dtype.kind == "M"
    return f"_{time.dt.strftime('%Y-%m-%d').item()}" if is_date else ""  # type: ignore[union-attr]


def _bands(raster: Labelled, spatial: Sequence[str]) -> list[tuple[str, xr.DataArray]]:
    """Return each band's name, which may be empty, and its rows and columns."""
    if isinstance(raster, xr.Dataset):
        gridded = {name: array for name, array in raster.items() if set(spatial) <= set(array.dims)}
        return [
            (str(name) if len(bands) == 1 else f"{name}_{label or number}", band)
            for name, array in gridded.items()
            for bands in [_bands(array, spatial)]
            for number, (label, band) in enumerate(bands, 1)
        ]
    others = [dim for dim in raster.dims if dim not in spatial]
    raster = raster.squeeze([dim for dim in others[1:] if raster.sizes[dim] == 1])
    if raster.ndim > 3:
        raise InputError(
            f"The array has the dimensions {listing(raster.dims)}. Besides y and x, it may have "
            "only one dimension of bands and one called time. Select from the others with .sel()."
        )
    stack = (
        raster.transpose(..., *spatial)
        if others
        else raster.expand_dims("band").transpose(..., *spatial)
    )
    return list(zip(_band_names(stack), stack, strict=True))


def _band_names(stack: xr.DataArray) -> list[str]:
    labels = stack[stack.dims[0]].values.tolist()
    if all(isinstance(label, str) for label in labels):
        return list(labels)
    # rioxarray keeps a file's band descriptions whole, even after some bands have been selected.
    described = stack.attrs.get("long_name", ())
    described = [described] if isinstance(described, str) else list(described)
    if len(described) == len(labels) == 1:
        return [str(described[0])]
    if all(label in range(1, len(described) + 1) for label in labels):
        return [str(described[label - 1] or "") for label in labels]
    return [""] * len(labels)


def _write_bands(bands: list[tuple[str, xr.DataArray]], geobox: GeoBox, path: Path) -> None:
    """Keep the stored numbers, since sensors' readers judge their scaling by them."""
    height, width = geobox.shape
    fills = {repr(_fill_value(band)) for _, band in bands}
    dtype = np.result_type(np.uint8, *(band.dtype for _, band in bands))
    # A GeoTIFF has one nodata value, so bands that differ in theirs get NaN.
    dtype, nodata = (
        (dtype, _fill_value(bands[0][1]))
        if len(fills) == 1
        else (np.result_type(dtype, np.float32), np.nan)
    )
    profile = {
        "count": len(bands),
        "height": height,
        "width": width,
        "dtype": dtype,
        "nodata": nodata,
    }
    grid = {"crs": geobox.crs.wkt, "transform": geobox.transform}  # type: ignore[union-attr]
    layout = {
        "tiled": True,
        "interleave": "band",
        "photometric": "MINISBLACK",
        "bigtiff": "IF_SAFER",
    }
    with rasterio.open(path, "w", "GTiff", **profile, **grid, **layout) as file:
        file.descriptions = [name for name, _ in bands]
        file.units = [str(band.attrs.get("units", "")) for _, band in bands]
        file.scales = [band.attrs.get("scale_factor", 1) for _, band in bands]
        file.offsets = [band.attrs.get("add_offset", 0) for _, band in bands]
        arrays = [
            band if len(fills) == 1 else band.where(band != _fill_value(band)) for _, band in bands
        ]
        for top in range(0, height, BLOCK_ROWS):
            for left in range(0, width, BLOCK_ROWS):
                parts = da.compute(
                    *(a.variable[top : top + BLOCK_ROWS, left : left + BLOCK_ROWS] for a in arrays)
                )
                block = np.array(parts, dtype)
                file.write(block, window=Window(left, top, block.shape[2], block.shape[1]))


def _fill_value(band: xr.DataArray) -> float | None:
    fill = band.attrs.get("nodata", band.attrs.get("_FillValue"))
    return None if fill is None else float(fill)
