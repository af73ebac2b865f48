"""The positions of pixels in ground metres, for a model's spatial term and for totals."""

import numpy as np

from phytomass.core.arrays import Array
from phytomass.geo.grid import Grid
from phytomass.geo.projection import LocalProjection

_NODE_METRES = 2000  # over this distance, a change of projection is linear to within centimetres


def pixel_positions(window: Grid, whole: Grid, projection: LocalProjection) -> Array:
    """Return the metres east and north of each pixel's centre, of shape (2, rows, columns).

    Every few pixels are projected, and the others are interpolated. The step depends on the
    `whole` grid, so all its windows agree.
    """
    step = int(np.clip(_NODE_METRES / max(whole.ground_pixel()), 1, 64))
    rows, down = _nodes_and_weights(window.first_row, window.rows, step)
    columns, across = _nodes_and_weights(window.first_column, window.columns, step)
    x, y = window.centres(*np.meshgrid(rows, columns, indexing="ij"))
    nodes = projection.project(x.ravel(), y.ravel(), window.crs).T.reshape(2, *x.shape)
    return np.asarray(down @ nodes @ across.T)


def _nodes_and_weights(first: int, count: int, step: int) -> tuple[Array, Array]:
    """Return the nodes along one axis of a window, and each pixel's linear weights on them."""
    nodes = np.arange(first // step * step, first + count - 1 + step, step) - first
    return nodes, np.maximum(1 - np.abs(np.arange(count)[:, None] - nodes) / step, 0)
