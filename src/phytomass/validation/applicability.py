"""The area of applicability (Meyer and Pebesma 2021): where features resemble the plots'."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist, pdist

from phytomass.core.arrays import Array
from phytomass.models.predictor import in_blocks
from phytomass.validation.nearest import NearestPlots

MAX_PLOTS = 4000  # beyond this, a sample stands for the plots, in the threshold as in the map
BLOCK = 2048  # rows at once: few enough to stay in the processor's cache
FARTHEST = 100.0  # thresholds; it keeps the bounds of an absurd pixel finite


@dataclass(frozen=True)
class Applicability:
    """Features are standardised, weighted by importance, and scaled to a threshold of 1."""

    centre: Array
    weights: Array
    plots: Array  # already centred and weighted

    def __post_init__(self) -> None:
        if not self.centre.shape == self.weights.shape == self.plots.shape[1:]:
            raise ValueError("The arrays of the area of applicability differ in size.")

    @classmethod
    def fit(cls, features: Array, importances: Array, folds: Array) -> "Applicability":
        """The threshold comes from each plot's distance to the nearest plot of another fold."""
        features = np.asarray(features, float)
        centre, deviation = features.mean(axis=0), features.std(axis=0)
        varies = np.ptp(features, axis=0) > 0
        importances = np.where(varies, importances, 0)
        weights = (importances if importances.any() else varies) / np.where(varies, deviation, 1)
        sample = np.random.default_rng(0).permutation(len(features))[:MAX_PLOTS]
        plots = (features[sample] - centre) * weights
        threshold = _threshold(plots, folds[sample])
        return cls(
            *(a.astype(np.float32) for a in (centre, weights / threshold, plots / threshold))
        )

    def dissimilarity_index(self, features: Array) -> Array:
        """Dissimilarity over its threshold: applicable up to 1."""

        def distances(block: Array) -> Array:
            centred = block.astype(np.float32, copy=False) - self.centre
            return self._nearest.distances(centred * self.weights)

        found = in_blocks(distances, features, BLOCK)
        return np.nan_to_num(found, nan=FARTHEST).clip(max=FARTHEST)

    @cached_property
    def _nearest(self) -> NearestPlots:
        return NearestPlots.among(self.plots)


def _threshold(plots: Array, folds: Array) -> float:
    nearest = cdist(plots, plots).min(axis=1, where=folds[:, None] != folds, initial=np.inf)
    nearest = nearest[np.isfinite(nearest)]
    # Where the plots repeat one another exactly, anything visibly different is unfamiliar.
    floor = 1e-3 * float(pdist(plots[:500]).mean()) or 1.0
    if not len(nearest):
        return floor
    low, high = np.percentile(nearest, [25, 75])
    return max(float(min(high + 1.5 * (high - low), nearest.max())), floor)
