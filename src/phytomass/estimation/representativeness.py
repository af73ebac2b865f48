"""Test whether plots could be a probability sample of some ground.

The limits are wide, so that only plots that plainly miss part of the ground fail.
"""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial import KDTree

from phytomass.core.arrays import Array
from phytomass.core.columns import LOCATION
from phytomass.estimation.design import count_units, plots_mean

MAX_UNITS, MIN_UNITS, RANDOM_SAMPLES = 500, 5, 30
MAX_STANDARD_SCORE = 5.0
MAX_DISTANCE_RATIO = 1.3  # to the mean distance from the ground to a random sample
MAX_DISTANCE_RATIO_OF_GRID = 2.0  # a grid's lines may be much further apart than the plots on them
MAX_SHIFT = 0.25  # standard deviations of the map


def share_far_from_plots(plots: pd.DataFrame, ground: Array, *, systematic: bool = False) -> float:
    """Return the share of the ground that the plots miss, or 0 if a random sample could do so too.

    `ground` has points that are spread evenly over it. Their mean distance to the nearest plot is
    compared with that of random samples, which have the lowest density that the weights imply.
    """
    rng, weights = np.random.default_rng(0), plots.groupby("sampling_unit")["weight"].mean()
    kept = rng.permutation(weights.index)[: min(MAX_UNITS, len(ground) // 4)]
    size = round(len(kept) * weights.mean() / weights.max())
    if size < MIN_UNITS:
        return 0.0
    points = plots.loc[plots["sampling_unit"].isin(kept), LOCATION]
    distances = KDTree(points).query(ground)[0]
    shuffles = (ground[rng.permutation(len(ground))] for _ in range(RANDOM_SAMPLES))
    random = np.array([KDTree(each[:size]).query(each[size:])[0] for each in shuffles])
    means, ratio = (
        random.mean(axis=1),
        MAX_DISTANCE_RATIO_OF_GRID if systematic else MAX_DISTANCE_RATIO,
    )
    limit = max(ratio * means.mean(), means.mean() + MAX_STANDARD_SCORE * means.std(ddof=1))
    if distances.mean() <= limit:
        return 0.0
    return float(max(np.mean(distances > np.quantile(random, 0.99)), 0.01))


def shift_in_map_values(plots: pd.DataFrame, map_mean: float, map_variance: float) -> float:
    """Return how far the map at the plots is from its mean, or 0 if chance can explain that.

    The result is in standard deviations of the map. The `estimate` at a plot has seen that plot,
    and its held-out `predicted` may be of another day, so both must show the shift.
    """
    shifts = []
    for column in ("estimate", "predicted"):
        found = plots_mean(plots, column)
        error = np.sqrt(max(found.variance, map_variance / count_units(plots)))
        quantile = stats.t.isf(stats.norm.sf(MAX_STANDARD_SCORE - 1), found.degrees_of_freedom)
        shift = found.mean - map_mean
        shifts.append(shift if abs(shift) > quantile * error else 0.0)
    if shifts[0] * shifts[1] <= 0 or map_variance <= 0:
        return 0.0
    least = float(np.abs(shifts).min() / np.sqrt(map_variance))
    return least if least > MAX_SHIFT else 0.0
