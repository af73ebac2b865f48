"""Divide the mapped ground into cells, inside which a shared map does not place any plot."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import rasterio
from scipy import ndimage

from phytomass.core.arrays import Array, Mask
from phytomass.core.bands import BAND_NUMBERS
from phytomass.geo.grid import Grid

MAX_POINTS = 1_000_000  # a larger map is read at a regular sample of its pixels
MIN_POINTS_IN_CELL = 16
MIN_APPLICABLE_SHARE = 0.5  # of a cell; a smaller applicable part would show where its plots are
MAX_SHARE_IN_PATCHES = 0.8

_Box = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class Cells:
    """Rectangles that each hold at least a given area of mapped ground.

    They depend only on which pixels are mapped. The arrays are a coarse copy of the map.
    """

    grid: Grid
    mapped: Mask
    applicable: Mask
    min_points: int  # the number of mapped points that make up the area

    @classmethod
    def read(cls, path: Path, grid: Grid, min_share: float) -> Self:
        """Divide a map into cells that each hold at least `min_share` of its mapped ground."""
        step = math.ceil(math.sqrt(grid.size / MAX_POINTS))
        shape = math.ceil(grid.rows / step), math.ceil(grid.columns / step)
        with rasterio.open(path) as raster:
            band = raster.read(BAND_NUMBERS["applicable"], out_shape=shape)
        mapped = np.isfinite(band)
        points = max(math.ceil(min_share * mapped.sum()), MIN_POINTS_IN_CELL if step > 1 else 1)
        return cls(grid, mapped, band == 1, points)

    def centres(self, positions: Array) -> tuple[Array, Array]:
        """Return x and y of the centre of the cell at each fractional row and column."""
        cells = self._labels[self._points(*positions.T)]
        weights, counts = self.mapped.ravel(), np.maximum(self._sums(self.mapped), 1)
        rows, columns = (
            (np.bincount(self._labels.ravel(), weights * (index.ravel() + 0.5)) / counts * scale)
            for index, scale in zip(np.indices(self.mapped.shape), self._scale, strict=True)
        )
        return self.grid.coordinates(rows[cells], columns[cells])

    def mostly_applicable(self, window: Grid) -> Mask:
        """Mark the pixels whose cell is mostly inside the area of applicability."""
        top, left, bottom, right = window.edges
        rows, columns = np.arange(top, bottom)[:, None] + 0.5, np.arange(left, right) + 0.5
        return np.asarray(self._mostly_applicable[self._points(rows, columns)])

    def outline_shows_plots(self, positions: Array) -> bool:
        """Tell whether the map consists of small patches around the plots at these positions."""
        patches, _ = ndimage.label(self.mapped, np.ones((3, 3)))
        is_small = np.bincount(patches.ravel()) < self.min_points
        is_small[0] = False  # unmapped ground
        under = patches[self._points(*positions.T)]
        under = under[under > 0]
        return bool(
            is_small[under].sum() > MAX_SHARE_IN_PATCHES * len(under)
            and is_small[np.unique(under)].sum() > MAX_SHARE_IN_PATCHES * is_small.sum()
        )

    @cached_property
    def _scale(self) -> Array:
        """The number of pixels from one point to the next, down and across."""
        return np.asarray(np.divide(self.grid.shape, self.mapped.shape))

    def _points(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Convert rows and columns, counted from the grid's origin, to indices of the arrays."""
        (down, across), (height, width) = self._scale, self.mapped.shape
        return (
            ((rows - self.grid.first_row) // down).clip(0, height - 1).astype(int),
            ((columns - self.grid.first_column) // across).clip(0, width - 1).astype(int),
        )

    def _sums(self, values: Mask) -> Array:
        return np.bincount(self._labels.ravel(), values.ravel())

    @cached_property
    def _mostly_applicable(self) -> Mask:
        enough = self._sums(self.applicable) >= MIN_APPLICABLE_SHARE * self._sums(self.mapped)
        return np.asarray(enough[self._labels])

    @cached_property
    def _labels(self) -> Array:
        labels = np.empty(self.mapped.shape, np.int32)
        height, width = self.mapped.shape
        for number, box in enumerate(self._split((slice(0, height), slice(0, width)))):
            labels[box] = number
        return labels

    def _split(self, box: _Box) -> Iterator[_Box]:
        """Cut the longer side of a box, as in a k-d tree, while both parts are large enough."""
        counts = [self.mapped[box].sum(axis=1), self.mapped[box].sum(axis=0)]
        total, metres = counts[0].sum(), self._scale * self._ground_pixel[::-1]
        if (cells := total // self.min_points) < 2:
            yield box
            return
        axis = int(np.argmax([np.ptp(np.flatnonzero(each)) for each in counts] * metres))
        before = np.cumsum(counts[axis])
        allowed = np.flatnonzero(np.minimum(before, total - before) >= self.min_points)
        if not len(allowed):
            yield box
            return
        best = allowed[np.abs(before[allowed] - total * (cells // 2) / cells).argmin()]
        cut = box[axis].start + best + 1
        for part in (slice(box[axis].start, cut), slice(cut, box[axis].stop)):
            yield from self._split((box[0], part) if axis else (part, box[1]))

    @cached_property
    def _ground_pixel(self) -> tuple[float, float]:
        return self.grid.ground_pixel()
