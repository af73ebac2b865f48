"""Write maps as Cloud-Optimized GeoTIFFs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile

from phytomass.core.arrays import Array
from phytomass.geo.grid import Grid
from phytomass.io.own_rasters import FEATURES, MAP, OUTPUT_TAG

GDAL_OPTIONS = {"GDAL_CACHEMAX": 2**27, "COG_TMP_COMPRESSION": "NONE"}
COG = {
    "driver": "COG",
    "compress": "DEFLATE",
    "level": 1,
    "predictor": "YES",
    "bigtiff": "IF_SAFER",
    "overview_resampling": "NEAREST",  # so that `applicable` stays 0 or 1
}


def encode_tile(bands: Array, window: Grid) -> bytes:
    count, height, width = bands.shape
    layout = {"count": count, "height": height, "width": width, "interleave": "band"}
    with MemoryFile() as file:
        with file.open("GTiff", dtype="float32", transform=window.transform, **layout) as raster:
            raster.write(bands)
        return bytes(file.read())


def write_map(
    path: Path,
    grid: Grid,
    tiles: Mapping[Grid, Path],
    units: Mapping[str, str],
    tags: dict[str, str],
    workers: int,
) -> None:
    """Join tiles into one file. `units` gives the name and the unit of each band."""
    with _mosaic(path, grid, tiles, units, tags | {OUTPUT_TAG: MAP}) as mosaic:
        rasterio.shutil.copy(mosaic, path, num_threads=workers, **COG)


def write_features(
    path: Path, grid: Grid, tiles: Mapping[Grid, Path], names: Sequence[str], workers: int
) -> None:
    with _mosaic(path, grid, tiles, dict.fromkeys(names, ""), {OUTPUT_TAG: FEATURES}) as mosaic:
        options = {"compress": "DEFLATE", "zlevel": 1, "predictor": 3, "bigtiff": "IF_SAFER"}
        rasterio.shutil.copy(
            mosaic, path, tiled=True, interleave="band", num_threads=workers, **options
        )


@contextmanager
def _mosaic(
    path: Path,
    grid: Grid,
    tiles: Mapping[Grid, Path],
    units: Mapping[str, str],
    tags: dict[str, str],
) -> Iterator[Any]:
    """Open the tiles as one virtual raster, and check afterwards that `path` was written."""
    root = Element("VRTDataset", rasterXSize=str(grid.columns), rasterYSize=str(grid.rows))
    SubElement(root, "SRS").text = grid.crs
    SubElement(root, "GeoTransform").text = ",".join(map(str, grid.transform.to_gdal()))
    metadata = SubElement(root, "Metadata")
    for key, value in tags.items():
        SubElement(metadata, "MDI", key=key).text = value
    for number, (name, unit) in enumerate(units.items(), 1):
        band = SubElement(root, "VRTRasterBand", dataType="Float32", band=str(number))
        SubElement(band, "Description").text = name
        SubElement(band, "UnitType").text = unit
        SubElement(band, "NoDataValue").text = "nan"
        for window, file in tiles.items():
            band.append(_tile_source(file, number, window, grid))
    index = path.with_suffix(".vrt")
    ElementTree(root).write(index, encoding="utf-8")
    try:
        with rasterio.Env(**GDAL_OPTIONS), rasterio.open(index) as mosaic:
            yield mosaic
            _read_back(path)
    except (RasterioError, CPLE_BaseError, SystemError) as error:
        raise OSError(f"{path.name} could not be written: {error}") from error
    finally:
        index.unlink()


def _read_back(path: Path) -> None:
    """Read every block, because on a full disk GDAL can leave some out without an error."""
    with rasterio.open(path) as written:
        levels = [{}, *({"overview_level": level} for level in range(len(written.overviews(1))))]
    for level in levels:
        with rasterio.open(path, **level) as written:
            for (row, column), window in written.block_windows(1):
                written.block_size(written.count, row, column)
                written.read(window=window)


def _tile_source(file: Path, band: int, window: Grid, grid: Grid) -> Element:
    source = Element("SimpleSource")
    SubElement(source, "SourceFilename").text = str(file.resolve())
    SubElement(source, "SourceBand").text = str(band)
    size = {"xSize": str(window.columns), "ySize": str(window.rows)}
    column, row = window.first_column - grid.first_column, window.first_row - grid.first_row
    SubElement(source, "SrcRect", size, xOff="0", yOff="0")
    SubElement(source, "DstRect", size, xOff=str(column), yOff=str(row))
    return source
