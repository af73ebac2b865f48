"""Errors that plots share, as a few columns that can stay with the plots in any table.

Each column says how far every plot moves with one standard error of an independent cause.
"""

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.columns import SHARED_ERRORS


def leading_components(draws: Array) -> Array:
    """Reduce centred (plots, draws) errors to the columns of `SHARED_ERRORS`.

    The first column holds all the error of the mean of the plots. The others are the principal
    components of the rest, which matter for zones. What remains differs from plot to plot, so the
    sampling error already includes it.
    """
    scaled = draws / np.sqrt(draws.shape[1])
    mean = scaled.mean(axis=0)
    direction = mean / (np.linalg.norm(mean) or 1)
    first = scaled @ direction
    rest = scaled - np.outer(first, direction)
    patterns, sizes, _ = np.linalg.svd(rest, full_matrices=False)
    count = len(SHARED_ERRORS)
    return np.column_stack([first, patterns * sizes, np.zeros((len(first), count))])[:, :count]
