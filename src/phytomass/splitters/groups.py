"""Units: the sets of plots that must stay on one side of every split."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from phytomass.core.arrays import Array
from phytomass.core.columns import GROUP, LOCATION, location_of
from phytomass.core.errors import InputError


def linked(count: int, *keys: Any) -> Array:
    """Codes from 0, equal for rows joined by any chain of equal keys. A missing key joins none."""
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
    """One hashable value for each row of an (n, 2) array."""
    return np.asarray(pairs[:, 0] + 1j * pairs[:, 1])


def units_of(X: Any, groups: Any = None) -> Array:
    keys = [] if groups is None else [groups]
    if isinstance(X, pd.DataFrame) and GROUP in X:
        keys.append(X[GROUP])
    if (location := location_of(X)) is not None:
        keys.append(pair_key(location))
    return linked(len(X), *keys)


def locations_of(X: Any) -> Array:
    if (location := location_of(X)) is None:
        raise InputError(
            f"Spatial folds need coordinates in ground metres, in the columns {LOCATION} of X."
        )
    return location


def unit_means(values: Array, units: Array) -> Array:
    return np.asarray(pd.DataFrame(values).groupby(units).mean().to_numpy())
