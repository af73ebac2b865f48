"""Moving pixels from one lattice to another, with the same result in any window.

Each target pixel takes the area-weighted mean (or commonest class) of a box of source pixels. The
box is the target pixel's own size, but at least one source pixel, which makes it bilinear
interpolation when the target is the finer.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil, floor

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.geo.projection import transformer
from phytomass.geo.window import PixelWindow, is_geographic, same_crs

_NUDGE = 1e-7  # pixels; a centre on an edge falls the same way whatever the rounding


@dataclass(frozen=True)
class Placement:
    """Where a target block lies among source pixels."""

    target: PixelWindow
    step: int
    nodes: Array  # (2, rows, columns): source row and column at the target's nodes
    boxes: Array  # (2, rows - 1, columns - 1): a target pixel's size in source pixels
    block: PixelWindow  # the source pixels that it draws on

    def resample(self, values: Array, categorical: bool) -> Array:
        """From the values of `block` to those of `target`."""
        out = self.target.gaps(len(values))
        phase = self.target.top % self.step, self.target.left % self.step
        corner = self.block.top, self.block.left
        values = np.ascontiguousarray(values)
        _resample(values, corner, self.nodes, self.boxes, self.step, phase, categorical, out)
        return out


@lru_cache(maxsize=256)
def place(target: PixelWindow, source: PixelWindow, turn: float) -> Placement | None:
    """None if they do not meet. `turn` is added to longitudes, for ground past the antimeridian."""
    step, rows, columns = target.nodes()
    x, y = _project(*target.coordinates(rows, columns), target.crs, source.crs)
    nodes = np.array(source.locate(x + turn, y))
    boxes, reach = _measure(nodes, step, (target.top % step, target.left % step), target.shape)
    if not np.isfinite(reach).all():
        return None
    top, left, bottom, right = reach
    block = source.block(floor(top), floor(left), ceil(bottom), ceil(right)).overlap(source)
    return Placement(target, step, nodes, boxes, block) if block else None


def _project(x: Array, y: Array, source: str, target: str) -> tuple[Array, Array]:
    if same_crs(source, target):
        return x, y
    x, y = transformer(source, target).transform(x, y)
    x[~np.isfinite(x)], y[~np.isfinite(y)] = np.nan, np.nan
    if is_geographic(target) and any((np.abs(np.diff(x, axis=a)) > 180).any() for a in (0, 1)):
        x[x < 0] += 360
    return x, y


@kernel(inline="always")
def _between(nodes: Array, axis: int, i: int, j: int, down: float, across: float) -> float:
    left = nodes[axis, i, j] + (nodes[axis, i + 1, j] - nodes[axis, i, j]) * down
    right = nodes[axis, i, j + 1] + (nodes[axis, i + 1, j + 1] - nodes[axis, i, j + 1]) * down
    position: float = left + (right - left) * across
    return position


@kernel()
def _measure(
    nodes: Array, step: int, phase: tuple[int, int], shape: tuple[int, int]
) -> tuple[Array, Array]:
    """The box size in each cell between nodes, and the source rows and columns reached."""
    boxes = np.empty((2, nodes.shape[1] - 1, nodes.shape[2] - 1))
    reach = np.array([np.inf, np.inf, -np.inf, -np.inf])
    for axis, i, j in np.ndindex(boxes.shape):
        corner = nodes[axis, i, j]
        size = np.hypot(nodes[axis, i + 1, j] - corner, nodes[axis, i, j + 1] - corner) / step
        boxes[axis, i, j] = size = max(size, 1.0)
        for row in (phase[0], phase[0] + shape[0]):
            for column in (phase[1], phase[1] + shape[1]):
                down = min(max(row / step - i, 0.0), 1.0)
                across = min(max(column / step - j, 0.0), 1.0)
                position = _between(nodes, axis, i, j, down, across)
                if not np.isnan(position):
                    reach[axis] = min(reach[axis], position - size / 2)
                    reach[axis + 2] = max(reach[axis + 2], position + size / 2)
    return boxes, reach


@kernel(inline="always")
def _share(index: int, centre: float, size: float) -> float:
    """How much of source pixel `index` a box covers, along one axis."""
    return min(index + 1.0, centre + size / 2) - max(float(index), centre - size / 2)


@kernel()
def _summarise(
    band: Array,
    corner: tuple[int, int],
    centre: tuple[float, float],
    box: tuple[float, float],
    classes: Array,
) -> tuple[float, float]:
    """The mean under a box, or the mode if `classes` has room to count, and the valid share."""
    (y, x), (height, width), (top, left) = centre, box, corner
    total = weight = 0.0
    seen = 0
    for row in range(max(floor(y - height / 2), top), min(ceil(y + height / 2), top + len(band))):
        tall = _share(row, y, height)
        last = min(ceil(x + width / 2), left + band.shape[1])
        for column in range(max(floor(x - width / 2), left), last):
            value = band[row - top, column - left]
            if np.isnan(value):
                continue
            area = tall * _share(column, x, width)
            total += area * value
            weight += area
            if len(classes):
                slot = 0
                while slot < seen and classes[slot, 0] != value:
                    slot += 1
                if slot == seen:
                    classes[slot, 0], classes[slot, 1] = value, 0.0
                    seen += 1
                classes[slot, 1] += area
    best = 0
    for slot in range(1, seen):
        if classes[slot, 1] > classes[best, 1] + _NUDGE:
            best = slot
    return classes[best, 0] if seen else total / weight, weight / (height * width)


@kernel(inline="always")
def _bilinear(values: Array, band: int, row: int, column: int, down: float, across: float) -> float:
    r, c, one = np.uint64(row), np.uint64(column), np.uint64(1)
    upper = values[band, r, c] * (1 - across) + values[band, r, c + one] * across
    lower = values[band, r + one, c] * (1 - across) + values[band, r + one, c + one] * across
    value: float = upper * (1 - down) + lower * down
    return value


@kernel()
def _resample(
    values: Array,
    corner: tuple[int, int],
    nodes: Array,
    boxes: Array,
    step: int,
    phase: tuple[int, int],
    categorical: bool,
    out: Array,
) -> None:
    """A pixel much larger than the source's needs half its ground valid; others, their centre."""
    bands, rows, columns = values.shape
    classes = np.empty((rows * columns if categorical else 0, 2))
    cells = (np.arange(out.shape[2]) + phase[1]) // step
    fractions = ((np.arange(out.shape[2]) + phase[1]) % step + 0.5) / step
    for r in range(out.shape[1]):
        i, down = (r + phase[0]) // step, ((r + phase[0]) % step + 0.5) / step
        for c in range(out.shape[2]):
            j = cells[c]
            y = _between(nodes, 0, i, j, down, fractions[c])
            x = _between(nodes, 1, i, j, down, fractions[c])
            if np.isnan(x + y):
                continue
            box = boxes[0, i, j], boxes[1, i, j]
            small = box[0] * box[1] < 1.9
            row, column = floor(y + _NUDGE) - corner[0], floor(x + _NUDGE) - corner[1]
            if small and not (0 <= row < rows and 0 <= column < columns):
                continue
            above, before = floor(y - 0.5), floor(x - 0.5)
            low, far = y - 0.5 - above, x - 0.5 - before
            above, before = above - corner[0], before - corner[1]
            four = box[0] + box[1] < 2.01 and 0 <= above < rows - 1 and 0 <= before < columns - 1
            for band in range(bands):
                if small and (categorical or np.isnan(values[band, row, column])):
                    out[band, r, c] = values[band, row, column]
                    continue
                value = _bilinear(values, band, above, before, low, far) if four else np.nan
                if np.isnan(value):
                    value, valid = _summarise(values[band], corner, (y, x), box, classes)
                    value = value if small or valid >= 0.5 - _NUDGE else np.nan
                out[band, r, c] = value
