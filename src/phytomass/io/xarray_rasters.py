"""Convert between xarray objects and rasters."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import rasterio
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords
from rasterio.windows import Window

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.geo.grid import Grid
from phytomass.io.own_rasters import MAP, OUTPUT_TAG

Labelled = xr.DataArray | xr.Dataset

BLOCK_ROWS = 2048  # written at once
MAX_COORDINATE_ERROR = 0.25  # pixels; coordinates may be rounded to float32

_FILL_KEYS = ("_FillValue", "nodata", "missing_value")  # rioxarray updates only the first
_SCALING_KEYS = ("scale_factor", "add_offset", "scales", "offsets")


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
    chunks = da.core.normalize_chunks((-1, tile_size, tile_size), (len(bands), *grid.shape))  # type: ignore[no-untyped-call]
    values = da.map_blocks(  # type: ignore[no-untyped-call]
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
    geobox = _regular_grid(raster)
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


def _regular_grid(raster: Labelled) -> GeoBox:
    """Return the grid of an array.

    odc takes the pixel size from the first two coordinates, so any rounding in them adds up.
    """
    geobox = raster.odc.geobox
    if not isinstance(geobox, GeoBox) or geobox.crs is None:
        raise InputError(
            "The array has no coordinate system, or no regular x and y coordinates. Open it with "
            'rioxarray or odc-stac, or add its CRS with .odc.assign_crs("EPSG:...").'
        )
    if not geobox.axis_aligned:
        return geobox
    rows, columns = raster.odc.spatial_dims
    transform = geobox.transform
    left, width = _axis(raster, columns, transform.c, transform.a)
    top, height = _axis(raster, rows, transform.f, transform.e)
    return GeoBox(geobox.shape, Affine(width, 0, left, 0, height, top), geobox.crs)


def _axis(raster: Labelled, dim: str, edge: float, step: float) -> tuple[float, float]:
    """Return the first edge and the step that fit all the coordinates of a dimension."""
    if dim not in raster.coords:
        raise InputError(
            f"The array has no {dim} coordinates, so a part of it cannot be located. "
            "Open it again without parse_coordinates=False."
        )
    centres = raster[dim].to_numpy().astype(float)
    places = np.arange(len(centres)) + 0.5

    def fits(edge: float, step: float, pixels: float) -> bool:
        return bool(np.abs(edge + step * places - centres).max() <= pixels * abs(step))

    if len(centres) > 1 and not fits(edge, step, 1e-3):
        step, edge = np.polyfit(places, centres, 1).tolist()
    if not fits(edge, step, MAX_COORDINATE_ERROR):
        raise InputError(
            f"The array's {dim} coordinates are not evenly spaced. Keep all its rows and "
            "columns in order, and mark gaps with NaN, as .where() does without drop=True."
        )
    return edge, step


def _date_suffix(raster: Labelled) -> str:
    """Return the day of the `time` coordinate, which may be a date of any type, or a text."""
    time = raster.coords.get("time")
    day = None if time is None else re.match(r"\d{4}-\d\d-\d\d", str(time.to_numpy()))
    return f"_{day[0]}" if day else ""


def _bands(raster: Labelled, spatial: Sequence[str]) -> list[tuple[str, xr.DataArray]]:
    """Return each band's name, which may be empty, and its rows and columns."""
    if isinstance(raster, xr.Dataset):
        # to_dataset("band") moves the attributes of the bands to the Dataset.
        shared = {k: v for k, v in raster.attrs.items() if k in (*_FILL_KEYS, *_SCALING_KEYS)}
        gridded = {
            name: array if array.attrs else array.assign_attrs(shared)
            for name, array in raster.items()
            if set(spatial) <= set(array.dims)
        }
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
    dtype = np.result_type(dtype, np.float32) if dtype.kind == "f" else dtype  # no float16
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
        if any("interval_level" in band.attrs for _, band in bands):  # a band of our own map
            file.update_tags(**{OUTPUT_TAG: MAP})
        file.scales, file.offsets = zip(*(_scaling(band) for _, band in bands), strict=True)
        arrays = [
            band if len(fills) == 1 else band.where(band != _fill_value(band)) for _, band in bands
        ]
        for top in range(0, height, BLOCK_ROWS):
            for left in range(0, width, BLOCK_ROWS):
                parts = da.compute(  # type: ignore[no-untyped-call]
                    *(a.variable[top : top + BLOCK_ROWS, left : left + BLOCK_ROWS] for a in arrays)
                )
                block = np.array(parts, dtype)
                for (_, band), values in zip(bands, block, strict=True):
                    _refuse_stale_scaling(band, values)
                file.write(block, window=Window(left, top, block.shape[2], block.shape[1]))


def _fill_value(band: xr.DataArray) -> float | None:
    """Return the value that marks gaps. A comparison or a cast keeps one that no longer can."""
    fills = [band.attrs[key] for key in _FILL_KEYS if band.attrs.get(key) is not None]
    if not fills or band.dtype == bool:
        return None
    fill = float(fills[0])
    if band.dtype.kind == "f":
        return fill
    limits = np.iinfo(band.dtype)
    return fill if limits.min <= fill <= limits.max else None


def _scaling(band: xr.DataArray) -> tuple[float, float]:
    """Return the scale and offset that the band's attributes declare."""
    if band.dtype == bool:
        return 1.0, 0.0
    if {"scales", "offsets"} & band.attrs.keys():
        raise InputError(
            "The array's bands have different scales or offsets, which have not been applied. "
            "Open it with mask_and_scale=True, or give the path of its file."
        )
    return float(band.attrs.get("scale_factor", 1)), float(band.attrs.get("add_offset", 0))


def _refuse_stale_scaling(band: xr.DataArray, values: Array) -> None:
    """Refuse to scale fractions, since xarray keeps the attributes through arithmetic."""
    scale, offset = _scaling(band)
    stored_as_float = str(band.encoding.get("rasterio_dtype")).startswith("float")
    if (scale, offset) == (1, 0) or band.dtype.kind != "f" or stored_as_float:
        return
    if (np.modf(values[values != _fill_value(band)])[0] ** 2 > 0).any():
        raise InputError(
            f"The array has the attributes scale_factor = {scale:g} and add_offset = {offset:g}, "
            "but its values are not whole numbers, so they may already be scaled. Open its file "
            "with mask_and_scale=True before you compute with it. Or, if the values are final, "
            "delete these two attributes from .attrs."
        )
