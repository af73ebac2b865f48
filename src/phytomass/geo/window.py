"""Pixels at any angle in any coordinate system, and their size on the ground."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import hypot, log2, radians, sqrt

import numpy as np
from affine import Affine
from pyproj import CRS

from phytomass.core.arrays import Array
from phytomass.geo.projection import LONLAT, transformer

Bounds = tuple[float, float, float, float]  # west, south, east, north

_RADIUS = 6_378_137.0  # WGS 84
_ECCENTRICITY_SQUARED = 6.69437999014e-3
_ALIGNED = 1e-3  # pixels; lattices this close are the same lattice


@lru_cache(maxsize=256)
def is_geographic(crs: str) -> bool:
    return bool(CRS(crs).is_geographic)


@lru_cache(maxsize=256)
def same_crs(one: str, other: str) -> bool:
    return one == other or CRS(one).equals(other, ignore_axis_order=True)


@lru_cache(maxsize=256)
def unit_metres(crs: str) -> float:
    """The nominal length of one unit of the system; for degrees, at the equator."""
    factor = CRS(crs).axis_info[0].unit_conversion_factor
    return float(factor * _RADIUS if is_geographic(crs) else factor)


@dataclass(frozen=True)
class PixelWindow:
    """A block of a lattice of pixels. Rows and columns count from the lattice's own origin."""

    crs: str
    transform: Affine  # of pixel (0, 0), wherever the block lies
    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def pixel(self) -> tuple[float, float]:
        a, b, _, d, e, _ = self.transform[:6]
        return hypot(a, d), hypot(b, e)

    def block(self, top: int, left: int, bottom: int, right: int) -> "PixelWindow":
        return PixelWindow(self.crs, self.transform, top, left, bottom, right)

    def padded(self, by: int) -> "PixelWindow":
        return self.block(self.top - by, self.left - by, self.bottom + by, self.right + by)

    def moved(self, rows: int, columns: int) -> "PixelWindow":
        return self.block(
            self.top + rows, self.left + columns, self.bottom + rows, self.right + columns
        )

    def overlap(self, other: "PixelWindow") -> "PixelWindow | None":
        """The pixels shared with another block of the same lattice."""
        top, bottom = max(self.top, other.top), min(self.bottom, other.bottom)
        left, right = max(self.left, other.left), min(self.right, other.right)
        return self.block(top, left, bottom, right) if top < bottom and left < right else None

    def within(self, outer: "PixelWindow") -> tuple[slice, slice, slice]:
        """This block's index in a (bands, rows, columns) array of a larger block."""
        rows = slice(self.top - outer.top, self.bottom - outer.top)
        return slice(None), rows, slice(self.left - outer.left, self.right - outer.left)

    def halves(self) -> tuple["PixelWindow", "PixelWindow"]:
        top, left, bottom, right = self.top, self.left, self.bottom, self.right
        if bottom - top >= right - left:
            cut = (top + bottom) // 2
            return self.block(top, left, cut, right), self.block(cut, left, bottom, right)
        cut = (left + right) // 2
        return self.block(top, left, bottom, cut), self.block(top, cut, bottom, right)

    def gaps(self, bands: int) -> Array:
        return np.full((bands, *self.shape), np.nan, np.float32)

    def coordinates(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        a, b, c, d, e, f = self.transform[:6]
        return a * columns + b * rows + c, d * columns + e * rows + f

    def locate(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Fractional rows and columns."""
        a, b, c, d, e, f = self.transform[:6]
        x, y, area = x - c, y - f, a * e - b * d
        return (a * y - d * x) / area, (e * x - b * y) / area

    def bounds(self, crs: str) -> Bounds:
        return reproject_bounds(self._own_bounds, self.crs, crs)

    @cached_property
    def _own_bounds(self) -> Bounds:
        x, y = self.coordinates(*np.meshgrid([self.top, self.bottom], [self.left, self.right]))
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    def shift_onto(self, other: "PixelWindow") -> tuple[int, int] | None:
        """The rows and columns that turn our indices into `other`'s, if the lattices coincide."""
        return _shift(self, other.crs, other.transform)

    def nodes(self) -> tuple[int, Array, Array]:
        """A step, and the rows and columns at its multiples that enclose this block.

        Map projections are computed at these nodes and interpolated between them, which errs by
        about a thousandth of a pixel. The nodes belong to the lattice, so all blocks agree.
        """
        metres = max(self.pixel) * unit_metres(self.crs)
        step = 2 ** min(max(int(log2(sqrt(3e4 / metres))), 0), 6)
        rows = np.arange(self.top // step, (self.bottom - 1) // step + 2) * step
        columns = np.arange(self.left // step, (self.right - 1) // step + 2) * step
        return step, rows[:, None], columns[None, :]

    def ground_steps(self, rows: Array, columns: Array) -> Array:
        """Metres east and north of one column, then of one row, at the given pixel positions."""
        to_lonlat = transformer(self.crs, LONLAT).transform
        steps = []
        for down, across in ((0.0, 0.5), (0.5, 0.0)):
            lon0, lat0 = to_lonlat(*self.coordinates(rows - down, columns - across))
            lon1, lat1 = to_lonlat(*self.coordinates(rows + down, columns + across))
            with np.errstate(invalid="ignore"):  # infinite outside a projection's domain
                east, north = _degree_lengths((lat0 + lat1) / 2)
                steps += [((lon1 - lon0 + 180) % 360 - 180) * east, (lat1 - lat0) * north]
        return np.array(steps)

    def ground_pixel(self) -> tuple[float, float]:
        """Width and height in metres of the pixel at the centre."""
        centre = np.array([self.top + self.bottom]) / 2, np.array([self.left + self.right]) / 2
        steps = self.ground_steps(*centre)[:, 0]
        return hypot(*steps[:2]), hypot(*steps[2:])

    def between_nodes(self, values: Array) -> Array:
        """Interpolate values at `nodes`, of shape (..., rows, columns), to the pixel centres."""
        step = self.nodes()[0]
        rows, down = np.divmod(np.arange(self.shape[0]) + self.top % step, step)
        columns, across = np.divmod(np.arange(self.shape[1]) + self.left % step, step)
        across, down = (((part + 0.5) / step).astype(values.dtype) for part in (across, down))
        wide = values[..., columns] + np.diff(values)[..., columns] * across
        result: Array = wide[..., rows, :] + np.diff(wide, axis=-2)[..., rows, :] * down[:, None]
        return result


def _degree_lengths(latitude: Array) -> tuple[Array, Array]:
    """Metres in a degree of longitude and of latitude, on the WGS 84 ellipsoid."""
    angle = np.radians(latitude)
    flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(angle) ** 2
    across = radians(_RADIUS) / np.sqrt(flattening)
    return across * np.cos(angle), across * (1 - _ECCENTRICITY_SQUARED) / flattening


@lru_cache(maxsize=4096)
def _shift(frame: PixelWindow, crs: str, transform: Affine) -> tuple[int, int] | None:
    if not same_crs(frame.crs, crs):
        return None
    rows, columns = np.meshgrid([frame.top, frame.bottom], [frame.left, frame.right])
    down, across = PixelWindow(crs, transform, 0, 0, 0, 0).locate(*frame.coordinates(rows, columns))
    shifts = np.array([down - rows, across - columns]).reshape(2, 4)
    whole = shifts[:, :1].round()
    aligned = np.abs(shifts - whole).max() <= _ALIGNED
    return (int(whole[0, 0]), int(whole[1, 0])) if aligned else None


def reproject_bounds(bounds: Bounds, source: str, target: str) -> Bounds:
    """Across the antimeridian, east runs past 180 degrees."""
    if same_crs(source, target):
        return bounds
    west, south, east, north = transformer(source, target).transform_bounds(*bounds)
    return west, south, east + 360 if east < west else east, north


def shared_bounds(boxes: Sequence[Bounds]) -> Bounds | None:
    west, south, east, north = zip(*boxes, strict=True)
    shared = max(west), max(south), min(east), min(north)
    return shared if shared[0] < shared[2] and shared[1] < shared[3] else None


def outer_bounds(boxes: Sequence[Bounds]) -> Bounds:
    west, south, east, north = zip(*boxes, strict=True)
    return min(west), min(south), max(east), max(north)


def extent(bounds: Bounds | None) -> float:
    """The area of a box, in its own units."""
    return (bounds[2] - bounds[0]) * (bounds[3] - bounds[1]) if bounds else 0.0
