"""A north-up grid of pixels, and windows of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from affine import Affine

from phytomass.core.arrays import Array
from phytomass.core.storage import storable


@storable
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

    def locate(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Fractional rows and columns; their floor is the pixel under each point."""
        rows = (self.origin[1] - y) / self.pixel[1] - self.first_row
        columns = (x - self.origin[0]) / self.pixel[0] - self.first_column
        return rows, columns
