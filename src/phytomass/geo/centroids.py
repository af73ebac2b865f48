"""The centroids of shapes, as coordinates."""

import numpy as np
import shapely

from phytomass.core.arrays import Array


def centroids(shapes: Array) -> Array:
    """Return the x and y of each centroid, with shape (n, 2). They are NaN for a missing shape."""
    return np.asarray(shapely.bounds(shapely.centroid(shapes))[:, :2])
