"""The exact distance from each pixel to its nearest plot, in many correlated dimensions.

Along their principal axes most plots are ruled out by a few coordinates. So plots are kept in
small bunches: a bunch is skipped if its box is too far, and left as soon as all in it are.
"""

from dataclasses import dataclass

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.models.simd import aligned_zeros, as_word, filled, inner_kernel, load, store, where

LANES = 16
BUNCH = 2 * LANES  # plots
STRIDE = 6  # axes in a box, and between two looks at whether to go on


@dataclass(frozen=True, eq=False)
class NearestPlots:
    axes: Array  # (features, axes), padded with zeros to whole strides
    bunches: Array  # (bunches, axes, BUNCH)
    boxes: Array  # (low and high, STRIDE, bunches), padded to whole vectors

    @classmethod
    def among(cls, plots: Array) -> "NearestPlots":
        axes = np.linalg.eigh(plots.T @ plots.astype(float))[1][:, ::-1]
        axes = np.pad(axes, ((0, 0), (0, -len(axes) % STRIDE))).astype(np.float32)
        found = np.array(_bunched(plots @ axes)).transpose(0, 2, 1)
        bunches = aligned_zeros(found.size, np.float32).reshape(found.shape)
        bunches[:] = found
        boxes = np.array([found[:, :STRIDE].min(axis=2).T, found[:, :STRIDE].max(axis=2).T])
        padding = ((0, 0), (0, 0), (0, -len(found) % LANES))
        return cls(axes, bunches, np.ascontiguousarray(np.pad(boxes, padding)))

    def distances(self, points: Array) -> Array:
        return _distances(np.ascontiguousarray(points @ self.axes), self.bunches, self.boxes)


def _bunched(plots: Array) -> list[Array]:
    """Halved along the widest axis until each part is a bunch. A short one repeats its plots."""
    if len(plots) <= BUNCH:
        return [np.resize(plots, (BUNCH, plots.shape[1]))]
    ordered = plots[np.argsort(plots[:, plots[:, :STRIDE].var(axis=0).argmax()])]
    half = -(-len(plots) // BUNCH) // 2 * BUNCH
    return _bunched(ordered[:half]) + _bunched(ordered[half:])


@kernel()
def _distances(points: Array, bunches: Array, boxes: Array) -> Array:
    distances = np.empty(len(points), np.float32)
    bounds, lanes = np.empty(boxes.shape[2], np.float32), np.empty(LANES, np.float32)
    home = 0  # the previous pixel's nearest bunch is a good first guess
    for row in range(len(points)):
        _bound_boxes(points, row, boxes, bounds)
        best = _search(points, row, bunches, home, np.float32(np.inf), lanes)
        bounds[home] = np.inf
        for bunch in range(len(bunches)):
            if bounds[bunch] < best:
                found = _search(points, row, bunches, bunch, best, lanes)
                if found < best:
                    best, home = found, bunch
        distances[row] = np.sqrt(best)
    return distances


@inner_kernel
def _bound_boxes(points: Array, row: int, boxes: Array, bounds: Array) -> None:
    """The least squared distance that a plot in each box could have."""
    zero = filled(np.float32(0))
    for start in range(0, len(bounds), LANES):
        total = zero
        for axis in range(STRIDE):
            below = load(boxes, axis * len(bounds) + start) - points[row, axis]
            above = points[row, axis] - load(boxes, (STRIDE + axis) * len(bounds) + start)
            gap = where(zero < below, below, where(zero < above, above, zero))
            total = total + gap * gap
        store(bounds, start, total)


@inner_kernel
def _search(
    points: Array, row: int, bunches: Array, bunch: int, best: np.float32, lanes: Array
) -> np.float32:
    """The least squared distance to a plot of the bunch, or `best` if none is under it."""
    axes = points.shape[1]
    first = second = filled(np.float32(0))
    for start in range(0, axes, STRIDE):
        for step in range(STRIDE):
            at, value = (bunch * axes + start + step) * BUNCH, points[row, np.uintp(start + step)]
            one, other = load(bunches, at) - value, load(bunches, at + LANES) - value
            first, second = first + one * one, second + other * other
        if as_word((first < best) | (second < best)) == 0:
            return best
    store(lanes, 0, where(first < second, first, second))
    for lane in range(LANES):
        best = min(best, lanes[lane])
    return best
