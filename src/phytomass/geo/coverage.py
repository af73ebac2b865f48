"""The exact fraction of each pixel that a polygon covers."""

import numpy as np
import shapely

from phytomass.core.arrays import Array, kernel


def polygon_rings(shapes: Array) -> tuple[Array, Array, Array]:
    """Return every vertex, whether it is joined to the next, and the shape it belongs to."""
    corners, shape = shapely.get_coordinates(shapes, return_index=True)
    ring = shape
    simple = shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON
    if not simple.all() or shapely.get_num_interior_rings(shapes).any():
        parts, owner = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
        rings, part = shapely.get_rings(parts, return_index=True)
        corners, ring = shapely.get_coordinates(rings, return_index=True)
        shape = owner[part[ring]]
    return corners, np.r_[ring[1:] == ring[:-1], False], shape


@kernel()
def covered_fractions(
    rows: Array, columns: Array, joined: Array, starts: Array, chosen: Array, boxes: Array
) -> Array:
    """Return the covered fraction of each pixel in the box of each shape, as one flat array.

    The vertices are those of `polygon_rings`, and `starts` has each shape's first vertex, then the
    number of vertices. `boxes` has the top, left, bottom and right of each of the `chosen` shapes.
    """
    total = 0
    for top, left, bottom, right in boxes:
        total += (bottom - top) * (right - left)
    areas, start = np.zeros(total), 0
    for k in range(chosen.size):
        top, left, bottom, right = boxes[k]
        height, width = bottom - top, right - left
        cells = areas[start : start + height * width].reshape(height, width)
        start += height * width
        for v in range(starts[chosen[k]], starts[chosen[k] + 1]):
            if joined[v]:
                y0, y1 = rows[v] - top, rows[v + 1] - top
                _add_edge(cells, y0, columns[v] - left, y1, columns[v + 1] - left)
        for row in range(height):
            running = 0.0
            for column in range(width):
                running += cells[row, column]
                cells[row, column] = abs(running) if abs(running) > 1e-10 else 0.0
    return areas


@kernel()
def _add_edge(cells: Array, y0: float, x0: float, y1: float, x1: float) -> None:
    """Add the signed area to the right of an edge, as differences along each row."""
    height, width = cells.shape
    low, high = max(min(y0, y1), 0.0), min(max(y0, y1), float(height))
    if not low < high:
        return
    slope, sign = (x1 - x0) / (y1 - y0), 1.0 if y1 > y0 else -1.0
    for row in range(int(low), int(np.ceil(high))):
        upper, lower = max(low, row), min(high, row + 1.0)
        xa, xb = x0 + (upper - y0) * slope, x0 + (lower - y0) * slope
        west, east = min(xa, xb), max(xa, xb)
        before = 0.0
        for column in range(int(max(west, 0.0)), min(int(max(east, 0.0)) + 2, width)):
            share = _fraction_east(west - column, east - column)
            cells[row, column] += sign * (lower - upper) * (share - before)
            before = share


@kernel()
def _fraction_east(west: float, east: float) -> float:
    """Return the mean fraction of a unit cell that is east of x, for x from `west` to `east`."""
    enters, leaves = min(max(west, 0.0), 1.0), min(max(east, 0.0), 1.0)
    inside = 1 - (enters + leaves) / 2
    if east - west < 1e-9:
        return inside
    return (min(east, 0.0) - min(west, 0.0) + (leaves - enters) * inside) / (east - west)
