"""A north-up grid of pixels, and windows of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, floor, prod, sqrt

import numpy as np
from affine import Affine
from pyproj import CRS

from phytomass.core.arrays import Array
from phytomass.geo.projection import transformer
from phytomass.geo.window import Bounds, PixelWindow, is_geographic, unit_metres


@dataclass(frozen=True)
class Grid:
    """A window keeps its parent's origin and counts pixels from it, so windows align exactly."""

    crs: str  # WKT
    origin: tuple[float, float]  # x and y of the north-west corner of pixel (0, 0)
    pixel: tuple[float, float]  # width and height in the units of the CRS, both positive
    rows: int
    columns: int
    first_row: int = 0
    first_column: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def transform(self) -> Affine:
        west, _, _, north = self.bounds
        return Affine(self.pixel[0], 0, west, 0, -self.pixel[1], north)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north."""
        (x, y), (width, height) = self.origin, self.pixel
        return (
            x + self.first_column * width,
            y - (self.first_row + self.rows) * height,
            x + (self.first_column + self.columns) * width,
            y - self.first_row * height,
        )

    @property
    def frame(self) -> PixelWindow:
        (x, y), (width, height) = self.origin, self.pixel
        whole = PixelWindow(
            self.crs, Affine(width, 0, x, 0, -height, y), 0, 0, self.rows, self.columns
        )
        return whole.moved(self.first_row, self.first_column)

    def ground_pixel(self) -> tuple[float, float]:
        """Width and height in ground metres of the pixel at the centre."""
        return self.frame.ground_pixel()

    def pixel_size(self) -> float:
        """The side in metres of a square with that pixel's ground area."""
        return sqrt(prod(self.ground_pixel()))

    def units_per_metre(self) -> float:
        """Return the projection's metres in one ground metre; 1 for a grid in degrees."""
        if is_geographic(self.crs):
            return 1.0
        nominal = np.prod(self.pixel) * unit_metres(self.crs) ** 2
        return float(np.sqrt(nominal / np.prod(self.ground_pixel())))

    def pixel_areas(self) -> Array:
        """The area of each pixel on the WGS 84 ellipsoid, in square metres."""
        frame = self.frame
        _, rows, columns = frame.nodes()
        steps = frame.ground_steps(rows, columns)
        return frame.between_nodes(np.abs(steps[0] * steps[3] - steps[1] * steps[2]))

    def covering(self, bounds: Bounds) -> "Grid":
        """The smallest grid of these pixels that holds `bounds`, with an origin of its own."""
        (x, y), (width, height) = self.origin, self.pixel
        west, south, east, north = bounds
        slack = 1e-3  # of a pixel, so that rounding adds no empty row or column
        top, left = floor((y - north) / height + slack), floor((west - x) / width + slack)
        bottom, right = ceil((y - south) / height - slack), ceil((east - x) / width - slack)
        origin = x + left * width, y - top * height
        return Grid(self.crs, origin, self.pixel, max(bottom - top, 1), max(right - left, 1))

    def window(self, row: int, column: int, rows: int, columns: int) -> "Grid":
        """Part of this grid, counted from its own corner. It may reach past the edges."""
        return replace(
            self,
            rows=rows,
            columns=columns,
            first_row=self.first_row + row,
            first_column=self.first_column + column,
        )

    def padded(self, margin: int) -> "Grid":
        return self.window(-margin, -margin, self.rows + 2 * margin, self.columns + 2 * margin)

    def tiles(self, size: int) -> Iterator["Grid"]:
        for row in range(0, self.rows, size):
            for column in range(0, self.columns, size):
                rows, columns = min(size, self.rows - row), min(size, self.columns - column)
                yield self.window(row, column, rows, columns)

    def centres(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The x and y of pixel centres."""
        x = self.origin[0] + (np.add(columns, self.first_column) + 0.5) * self.pixel[0]
        y = self.origin[1] - (np.add(rows, self.first_row) + 0.5) * self.pixel[1]
        return x, y

    def project(self, x: Array, y: Array, crs: object) -> tuple[Array, Array]:
        """From `crs` to this grid's system, and to its side of the antimeridian."""
        if len(x) and not CRS(self.crs).equals(crs, ignore_axis_order=True):
            x, y = transformer(crs, self.crs).transform(x, y)
        if is_geographic(self.crs):
            west, _, east, _ = self.bounds
            x = x + 360 * np.round(np.nan_to_num((west + east) / 2 - x, posinf=0, neginf=0) / 360)
        return x, y

    def pixels_under(self, x: Array, y: Array, crs: object) -> Array:
        """Return the row and column under each point, counted from the origin, as (n, 2)."""
        within = np.floor(np.column_stack(self.locate(*self.project(x, y, crs))))
        outside = np.nan_to_num(within, nan=-1, posinf=-1, neginf=-1)
        return np.asarray(outside.astype(int) + np.array([self.first_row, self.first_column]))

    def locate(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Fractional rows and columns; their floor is the pixel under each point."""
        rows = (self.origin[1] - y) / self.pixel[1] - self.first_row
        columns = (x - self.origin[0]) / self.pixel[0] - self.first_column
        return rows, columns
