"""Find sites: compact clusters of plots that are far from one another."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, single

from phytomass.core.arrays import Array

MIN_GAP_RATIO = 3  # of the smallest gap between sites to the largest gap inside a site
MIN_TRAINING_SHARE, MIN_TRAINING_PLOTS = 0.15, 5  # when the largest site is held out


def few_sites(centres: Array, plots: Array, max_sites: int, map_distance: float) -> Array | None:
    """Return the site of each point, or None unless the points form 2 to `max_sites` sites.

    `centres` are in ground metres, and `plots` is the number of plots at each. `map_distance` is
    the typical distance from the map to the nearest plot. Plots count as one site only if they
    are much nearer to one another than that. The sites are clusters of single linkage, cut where
    the linkage distance jumps the most.
    """
    if len(centres) < 3:
        return None
    dendrogram = single(centres)
    gaps = dendrogram[::-1, 2][: max_sites + 1]
    between, inside = gaps[:-1], gaps[1:].clip(1e-3)
    for cut in np.argsort(-between / inside, kind="stable"):
        if cut + 2 > max_sites or between[cut] < MIN_GAP_RATIO * inside[cut]:
            continue
        sites = fcluster(dendrogram, cut + 2, "maxclust") - 1
        training = plots.sum() - np.bincount(sites, plots).max()
        if (
            2 * inside[cut] < map_distance
            and _median_width(centres, sites) < between[cut]  # two long roads are not two sites
            and training >= max(MIN_TRAINING_SHARE * plots.sum(), MIN_TRAINING_PLOTS)
        ):
            return np.asarray(sites)
    return None


def _median_width(centres: Array, sites: Array) -> float:
    by_site = pd.DataFrame(centres).groupby(sites)
    return float((by_site.max() - by_site.min()).max(axis=1).median())
