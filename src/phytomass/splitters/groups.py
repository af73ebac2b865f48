"""Groups: the sets of plots that must stay on the same side of every split."""

from typing import Any

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from phytomass.core.arrays import Array
from phytomass.core.columns import GROUP, location_of
from phytomass.core.errors import InputError
from phytomass.geo.centroids import centroids
from phytomass.splitters.locations import geometry_of, projected


def connected_groups(count: int, *keys: Any) -> Array:
    """Number `count` rows from 0, so that rows that share any key have the same number.

    Groups that have a row in common are merged. A missing key connects no rows.

    >>> connected_groups(4, ["a", "a", None, None], [1, 2, 2, 3]).tolist()
    [0, 0, 0, 1]
    """
    rows, partners = [np.arange(count)], [np.arange(count)]
    for key in keys:
        codes = pd.factorize(np.asarray(key))[0]
        known = np.flatnonzero(codes >= 0)
        first = known[np.unique(codes[known], return_index=True)[1]]
        rows.append(known)
        partners.append(first[codes[known]])
    ends = np.concatenate(rows), np.concatenate(partners)
    links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1])


def pair_key(pairs: Array) -> Array:
    """Return one hashable value for each row of an array of shape (n, 2)."""
    return np.asarray(pairs[:, 0] + 1j * pairs[:, 1])


def group_codes(X: Any, groups: Any = None) -> Array:
    """Number the group of each row of `X`, from 0.

    Rows are in one group if they share a value of `groups`, a value of the reserved group column,
    a value of the column `group` of a GeoDataFrame, or a location.
    """
    count = X.shape[0] if hasattr(X, "shape") else len(X)
    if groups is not None and len(groups) != count:
        raise InputError(
            f"X has {count} rows, but `groups` has {len(groups)} values. Give one for each row."
        )
    keys = [groups, _location_key(X)]
    if isinstance(X, pd.DataFrame):
        keys.append(X.get(GROUP))
    if isinstance(X, GeoDataFrame):
        keys.append(X.get("group"))
    return connected_groups(count, *(key for key in keys if key is not None))


def group_means(values: Array, groups: Array) -> Array:
    """Average the rows of `values` in each group, ignoring NaN."""
    return np.asarray(pd.DataFrame(values).groupby(groups).mean().to_numpy())


def _location_key(X: Any) -> Array | None:
    if (locations := location_of(X)) is not None:
        return pair_key(locations)
    if (geometry := geometry_of(X)) is None:
        return None
    if geometry.crs is None:
        return pair_key(centroids(geometry.to_numpy()))
    # The centroids of concentric footprints differ by rounding errors, so compare them to 0.1 m.
    return pair_key(centroids(projected(geometry)).round(1))
