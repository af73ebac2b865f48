"""Read a finished map.tif as an xarray Dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import rasterio
from rasterio.windows import Window

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.core.fingerprint import stamp
from phytomass.geo.grid import Grid

if TYPE_CHECKING:
    import xarray as xr

TILE_SIZE = 2048


@dataclass(frozen=True)
class MapFile:
    """A map as a run left it. The file is open only while it is being read."""

    path: Path
    stamp: object

    @classmethod
    def at(cls, path: Path) -> Self:
        return cls(path, stamp(path))

    def dataset(self) -> "xr.Dataset":
        """Return a lazy Dataset with a variable for each band."""
        from phytomass.io.xarray_rasters import lazy_dataset  # xarray is slow to import

        with self._open() as file:
            origin = file.transform.c, file.transform.f
            grid = Grid(file.crs.to_wkt(), origin, file.res, file.height, file.width)
            units = {
                band: unit or "" for band, unit in zip(file.descriptions, file.units, strict=True)
            }
            return lazy_dataset(grid, self._read, units, TILE_SIZE, file.tags())

    def _read(self, window: Grid) -> Array:
        block = Window(window.first_column, window.first_row, window.columns, window.rows)
        with self._open() as file:
            return np.asarray(file.read(window=block))

    def _open(self) -> Any:
        if stamp(self.path) != self.stamp:
            raise InputError(
                f"{self.path} has been replaced or changed since this run. Run the study again, "
                "and give each run its own folder with out=."
            )
        return rasterio.open(self.path)
