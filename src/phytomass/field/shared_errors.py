"""Errors that plots share, as a few columns that can stay with the plots in any table.

Each column says how far every plot moves with one standard error of an independent cause.
"""

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.columns import SHARED_ERRORS

MIN_COLUMNS = 2  # a stated `shared_error` fills only one, so the second shows a tree list
NEGLIGIBLE_SHARE = 0.1  # of a plot's shared standard error, which is 1% of its variance


def leading_components(draws: Array) -> Array:
    """Reduce centred (plots, draws) errors to as many of the `SHARED_ERRORS` as they need.

    The first column holds all the error of the mean of the plots. The others are the principal
    components of the rest, which matter for zones, such as the stands of one species.
    """
    scaled = draws / np.sqrt(draws.shape[1])
    mean = scaled.mean(axis=0)
    direction = mean / (np.linalg.norm(mean) or 1)
    first = scaled @ direction
    rest = scaled - np.outer(first, direction)
    patterns, sizes, _ = np.linalg.svd(rest, full_matrices=False)
    columns = np.column_stack([first, patterns * sizes])[:, : len(SHARED_ERRORS)]
    negligible = NEGLIGIBLE_SHARE * np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-9
    matters = (np.abs(columns) > negligible).any(axis=0)
    matters[:MIN_COLUMNS] = True
    return np.asarray(columns[:, matters])
