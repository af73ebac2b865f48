"""Read the header and the stored numbers of one raster file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from affine import Affine
from pyproj import CRS
from pyproj.exceptions import CRSError
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, listing
from phytomass.core.fingerprint import stamp
from phytomass.geo.grid import Grid
from phytomass.imagery import handles
from phytomass.imagery.files import FileLocation


@dataclass(frozen=True)
class Band:
    """How the stored numbers of one band become physical values."""

    index: int  # from 1, as GDAL counts
    description: str
    scale: float
    offset: float
    nodata: float | None
    fills: tuple[float, ...] = ()  # the product's own fill values, whether declared or not
    units: str = ""  # for radar: "dB", "power" or "DN"
    clear: Mask | None = None  # for a quality band: whether each code is usable

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)


@dataclass(frozen=True)
class Raster:
    """The header of a raster file. A south-up file is flipped, to align with north-up grids."""

    address: str
    label: str  # for messages
    files: tuple[str, ...]  # on disk, with sidecars and a VRT's parts; or the unsigned address
    version: object  # changes whenever the file does
    grid: Grid
    bands: tuple[Band, ...]
    dtype: str
    tags: Mapping[str, str]
    south_up: bool
    has_mask: bool  # an alpha band or a mask stored beside the pixels

    def read(self, indexes: Sequence[int], window: Grid) -> tuple[Array, Mask | None]:
        """Read stored numbers at full resolution, and any gaps in the file's mask."""
        top, left, bottom, right = window.edges
        if self.south_up:
            top, bottom = self.grid.rows - bottom, self.grid.rows - top
        ranges = (top, bottom), (left, right)
        order = -1 if self.south_up else 1
        with (
            _explaining_read_errors(self.label),
            handles.borrow(self.address, self.version) as dataset,
        ):
            stored = dataset.read(list(indexes), window=ranges)[:, ::order]
            gaps = dataset.read_masks(1, window=ranges)[::order] == 0 if self.has_mask else None
        return stored, gaps


def read_header(origin: FileLocation | str, crs: str | None = None) -> Raster:
    """Read the header of a file or an address. `crs` is used if the file declares none."""
    address, label, file = _names(origin)
    with _explaining_read_errors(label), handles.gdal_options(), handles.reopen(address) as dataset:
        grid, south_up = _grid(dataset, label, crs)
        bands, flags = _bands(dataset), dataset.mask_flag_enums[0]
        false_alpha = MaskFlags.alpha in flags and len(bands) == dataset.count
        return Raster(
            address=address,
            label=label,
            files=(
                file,
                *(name for name in dataset.files if name != file and Path(name).is_file()),
            ),
            version=stamp(origin.file) if isinstance(origin, FileLocation) else (),
            grid=grid,
            bands=bands,
            dtype=dataset.dtypes[0],
            tags=dataset.tags(),
            south_up=south_up,
            has_mask=MaskFlags.per_dataset in flags and not false_alpha,
        )


def _names(origin: FileLocation | str) -> tuple[str, str, str]:
    """Return the address for GDAL, the label for messages, and the file on disk."""
    if isinstance(origin, str):
        return origin, origin, origin
    return origin.address, str(origin.path), str(origin.file)


def _bands(dataset: DatasetReader) -> tuple[Band, ...]:
    names = [(name or "").strip() for name in dataset.descriptions]
    columns = dataset.indexes, names, dataset.scales, dataset.offsets, dataset.nodatavals
    bands = [Band(*band) for band in zip(*columns, strict=True)]
    return tuple(bands[:-1] if _ends_in_alpha(dataset) else bands)


def _ends_in_alpha(dataset: DatasetReader) -> bool:
    """Tell whether the last band is truly an alpha band.

    GDAL labels the fourth of four byte bands as alpha even when it is near infrared.
    """
    if dataset.colorinterp[-1] != ColorInterp.alpha:
        return False
    opacity = dataset.read(dataset.count, out_shape=(32, 32))
    return bool(np.isin(opacity, (0, 255, 65535)).mean() > 0.9)


def _grid(dataset: DatasetReader, label: str, crs: str | None) -> tuple[Grid, bool]:
    """Return the file's grid, flipped if it is south-up, and whether it was flipped."""
    if not dataset.count:
        variables = listing(name.rpartition(":")[2] for name in dataset.subdatasets)
        raise InputError(f"{label} holds several variables ({variables}). Save each as a file.")
    if "complex" in dataset.dtypes[0]:
        raise InputError(f"{label} holds complex numbers. Use a calibrated, geocoded product.")
    transform = dataset.transform
    if transform.is_identity or transform.is_degenerate:
        raise InputError(
            f"{label} is not georeferenced. Georeference it, or restore its .aux.xml file."
        )
    south_up = transform.e > 0 and transform.b == transform.d == 0
    if south_up:
        width, _, west, _, height, south = transform[:6]
        transform = Affine(width, 0, west, 0, -height, south + height * dataset.height)
    system = dataset.crs.to_wkt() if dataset.crs else crs
    if system is None:
        raise InputError(f'{label} declares no coordinate system. Give one, as crs = "EPSG:32633".')
    return Grid.from_transform(map_crs(system, label), transform, dataset.shape), south_up


def map_crs(given: object, owner: str) -> str:
    """Return the horizontal part of a projected or geographic CRS, as WKT."""
    try:
        crs = CRS.from_user_input(given)
    except CRSError as error:
        raise InputError(f"{owner}: '{given}' is not a known CRS. Use an EPSG code.") from error
    if not (crs.is_projected or crs.is_geographic):
        raise InputError(
            f"{owner}: '{crs.name}' is neither projected nor geographic. Give an EPSG code."
        )
    return crs.to_2d().to_wkt()


@contextmanager
def _explaining_read_errors(label: str) -> Iterator[None]:
    try:
        yield
    except (RasterioError, OSError) as error:
        raise InputError(
            f"Cannot read {label}: {error.__cause__ or error}. It may be damaged, incomplete, "
            "unreachable or not a raster. Copy or download it again."
        ) from error
