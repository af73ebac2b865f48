"""Prediction points: a sample of the locations at which a map will predict."""

import numpy as np
import shapely
from geopandas import GeoSeries

from phytomass.core.arrays import Array
from phytomass.geo.centroids import centroids

POINT_COUNT = 1000


def points_across_hull(points: Array) -> Array:
    """Spread points evenly over the convex hull of `points`."""
    hull = shapely.convex_hull(shapely.multipoints(points))
    steps = (np.arange(POINT_COUNT) + 0.5) / POINT_COUNT
    if hull.area == 0:  # the plots are on one transect
        line = shapely.linestrings(shapely.get_coordinates(hull)[[0, -1]])
        along = shapely.line_interpolate_point(line, steps, normalized=True)
        return np.asarray(shapely.get_coordinates(along))
    corner, right, _, left = shapely.get_coordinates(shapely.oriented_envelope(hull))[:4]
    golden = np.arange(POINT_COUNT) * (5**0.5 - 1) / 2 % 1
    lattice = corner + np.outer(steps, right - corner) + np.outer(golden, left - corner)
    return np.asarray(lattice[shapely.intersects_xy(hull, lattice)])


def points_in_shapes(shapes: Array) -> Array:
    """Draw a fixed random sample from the area of the polygons. If there are none, keep points."""
    has_area = shapely.area(shapes) > 0
    if not has_area.any():
        return centroids(shapely.get_parts(shapes[shapely.get_num_coordinates(shapes) > 0]))
    # Each part is sampled separately, because small parts may be very far apart.
    parts = shapely.get_parts(shapely.union_all(shapely.make_valid(shapes[has_area])))
    areas, generator = shapely.area(parts), np.random.default_rng(0)
    counts = generator.multinomial(POINT_COUNT, areas / areas.sum())
    sample = GeoSeries(parts[counts > 0]).sample_points(counts[counts > 0], rng=generator)
    return np.asarray(shapely.get_coordinates(sample.to_numpy()))
