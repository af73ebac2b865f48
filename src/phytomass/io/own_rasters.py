"""Recognise the rasters that phytomass wrote, wherever they have been copied."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath

import rasterio
from rasterio.errors import RasterioError

from phytomass.core.bands import MAP_BANDS
from phytomass.io.dataset_files import with_references
from phytomass.io.dataset_names import locate
from phytomass.io.outputs import AGGREGATED_MAP

OUTPUT_TAG = "phytomass_output"  # its value is one of the next two
MAP, FEATURES = "map", "features"

_WITHOUT_TAGS = (".jp2", ".hgt")  # products' formats, of which JPEG 2000 is slow to open


def own_rasters(datasets: Iterable[str]) -> dict[str, str]:
    """Return the kind of each output of phytomass among these rasters, or behind their VRTs."""
    local = (name for name in with_references(datasets) if locate(name))
    return {name: kind for name in local if (kind := _kind(name))}


def _kind(address: str) -> str | None:
    if address.lower().endswith(_WITHOUT_TAGS):
        return None
    with (
        suppress(RasterioError),  # the reader explains a damaged file
        warnings.catch_warnings(action="ignore"),
        rasterio.Env(CPL_VSIL_GZIP_WRITE_PROPERTIES="NO", CPL_VSIL_GZIP_SAVE_INFO="NO"),
        rasterio.open(address) as raster,
    ):
        tags, bands = raster.tags(), raster.descriptions
        # Release 0.1.0 did not write the tag, and wrote no tags at all in its block means.
        is_map = {"target", "interval_level"} <= tags.keys() or bands == tuple(MAP_BANDS)
        is_block_means = bands == ("estimate",) and PurePath(address).name == AGGREGATED_MAP.name
        return tags.get(OUTPUT_TAG) or (MAP if is_map or is_block_means else None)
    return None
