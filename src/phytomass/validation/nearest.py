"""The exact distance from each pixel to its nearest plot, in the space of the features.

The features are correlated, so the first few principal components rule out most plots. As in a KD
tree, the plots are split into small leaves. A leaf is skipped if its bounding box is too far away,
and its search stops as soon as the partial distances of all its plots are too large.
"""

from dataclasses import dataclass

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.models.simd import aligned_zeros, as_word, filled, inner_kernel, load, store, where

LANES = 16
LEAF_SIZE = 2 * LANES  # plots
STRIDE = 6  # axes in a bounding box, and axes summed between two checks for an early stop


@dataclass(frozen=True, eq=False)
class NearestPlots:
    axes: Array  # (features, axes), padded with zeros to whole strides
    leaves: Array  # (leaves, axes, LEAF_SIZE)
    boxes: Array  # (low and high, STRIDE, leaves), padded to whole vectors

    @classmethod
    def among(cls, plots: Array) -> "NearestPlots":
        axes = np.linalg.eigh(plots.T @ plots.astype(float))[1][:, ::-1]
        axes = np.pad(axes, ((0, 0), (0, -len(axes) % STRIDE))).astype(np.float32)
        found = np.array(_split_into_leaves(plots @ axes)).transpose(0, 2, 1)
        leaves = aligned_zeros(found.size, np.float32).reshape(found.shape)
        leaves[:] = found
        boxes = np.array([found[:, :STRIDE].min(axis=2).T, found[:, :STRIDE].max(axis=2).T])
        padding = ((0, 0), (0, 0), (0, -len(found) % LANES))
        return cls(axes, leaves, np.ascontiguousarray(np.pad(boxes, padding)))

    def distances(self, points: Array) -> Array:
        return _distances(np.ascontiguousarray(points @ self.axes), self.leaves, self.boxes)


def _split_into_leaves(plots: Array) -> list[Array]:
    """Split the plots along the widest axis into leaves. A short leaf repeats its plots."""
    if len(plots) <= LEAF_SIZE:
        return [np.resize(plots, (LEAF_SIZE, plots.shape[1]))]
    ordered = plots[np.argsort(plots[:, plots[:, :STRIDE].var(axis=0).argmax()])]
    half = -(-len(plots) // LEAF_SIZE) // 2 * LEAF_SIZE
    return _split_into_leaves(ordered[:half]) + _split_into_leaves(ordered[half:])


@kernel()
def _distances(points: Array, leaves: Array, boxes: Array) -> Array:
    distances = np.empty(len(points), np.float32)
    bounds, lanes = np.empty(boxes.shape[2], np.float32), np.empty(LANES, np.float32)
    nearest_leaf = 0  # the previous pixel's nearest leaf is a good first guess
    for row in range(len(points)):
        _bound_boxes(points, row, boxes, bounds)
        best = _search_leaf(points, row, leaves, nearest_leaf, np.float32(np.inf), lanes)
        bounds[nearest_leaf] = np.inf
        for leaf in range(len(leaves)):
            if bounds[leaf] < best:
                found = _search_leaf(points, row, leaves, leaf, best, lanes)
                if found < best:
                    best, nearest_leaf = found, leaf
        distances[row] = np.sqrt(best)
    return distances


@inner_kernel
def _bound_boxes(points: Array, row: int, boxes: Array, bounds: Array) -> None:
    """Compute the squared distance from the point to each leaf's bounding box."""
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
def _search_leaf(
    points: Array, row: int, leaves: Array, leaf: int, best: np.float32, lanes: Array
) -> np.float32:
    """Return the squared distance to the leaf's nearest plot, or `best` if that is smaller."""
    axes = points.shape[1]
    first = second = filled(np.float32(0))
    for start in range(0, axes, STRIDE):
        for step in range(STRIDE):
            at, value = (
                (leaf * axes + start + step) * LEAF_SIZE,
                points[row, np.uintp(start + step)],
            )
            one, other = load(leaves, at) - value, load(leaves, at + LANES) - value
            first, second = first + one * one, second + other * other
        if as_word((first < best) | (second < best)) == 0:
            return best
    store(lanes, 0, where(first < second, first, second))
    for lane in range(LANES):
        best = min(best, lanes[lane])
    return best
