"""Sample the stored numbers of files on one grid, edges and corners included."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from phytomass.core.arrays import Array, Mask
from phytomass.imagery.raster import Raster
from phytomass.imagery.scene_file import LARGEST_VALUE

_PATCH = 64  # pixels
_WHOLE = 512  # a shorter side is read whole
_MAX_CROSSINGS = 40


@dataclass(frozen=True, eq=False)
class FillSample:
    """A lattice of patches, joined into one small image. It is all of a small raster."""

    rasters: Sequence[Raster]
    rows: Array  # the raster's row for each row of the image
    columns: Array
    values: Array  # (bands, rows, columns), with NaN for declared gaps

    @classmethod
    def read(cls, rasters: Sequence[Raster], patches_per_side: int) -> Self:
        rows, columns = (_spans(side, patches_per_side) for side in rasters[0].grid.shape)
        values = np.block([[_read(rasters, down, across) for across in columns] for down in rows])
        return cls(rasters, np.concatenate(rows), np.concatenate(columns), values)

    def beside(self, region: Mask, bands: slice, fill: float) -> Array:
        """Return the pixels that touch a region of `fill`, as (bands, pixels).

        Where the region ends between two patches, its edge is found by bisection.
        """
        values = self.values[bands]
        outside = np.isfinite(values).all(axis=0) & (values != fill).any(axis=0)
        index = np.arange(region.size).reshape(region.shape)
        ahead, behind = (
            np.concatenate([index[part].ravel(), index[:, part].ravel()])
            for part in (slice(1, None), slice(None, -1))
        )
        pairs = np.column_stack([np.append(ahead, behind), np.append(behind, ahead)])
        pairs = pairs[region.ravel()[pairs[:, 0]] & outside.ravel()[pairs[:, 1]]]
        pairs = pairs[:: len(pairs) // _MAX_CROSSINGS + 1]
        found = []
        for rows, columns in zip(*np.divmod(pairs, region.shape[1]), strict=True):
            inner, outer = np.column_stack([self.rows[rows], self.columns[columns]])
            pixel = values[:, rows[1], columns[1]]
            while np.abs(outer - inner).max() > 1:
                row, column = middle = (inner + outer) // 2
                here = _read(self.rasters, range(row, row + 1), range(column, column + 1))
                if (here[bands] == fill).all():
                    inner = middle
                else:
                    outer, pixel = middle, here[bands, 0, 0]
            found.append(pixel)
        pixels = np.reshape(found, (-1, len(values))).T
        return pixels[:, np.isfinite(pixels).all(axis=0)]


def _spans(length: int, count: int) -> list[range]:
    if length <= _WHOLE:
        return [range(length)]
    starts = np.linspace(0, length - _PATCH, count).astype(int)
    return [range(start, start + _PATCH) for start in starts]


def _read(rasters: Sequence[Raster], rows: range, columns: range) -> Array:
    layers = []
    for raster in rasters:
        window = raster.grid.window(rows.start, columns.start, len(rows), len(columns))
        stored, masked = raster.read([band.index for band in raster.bands], window)
        for band, numbers in zip(raster.bands, stored, strict=True):
            with np.errstate(over="ignore"):
                layer = numbers.astype(np.float32)
                gaps = ~(np.abs(layer) < LARGEST_VALUE) | (layer == np.float32(band.nodata))
            layer[gaps if masked is None else gaps | masked] = np.nan
            layers.append(layer)
    return np.array(layers)
