"""The area of applicability (Meyer and Pebesma 2021): where features resemble the plots'."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist, pdist

from phytomass.core.arrays import Array
from phytomass.core.storage import storable

MOST_PLOTS = 4000  # beyond this, a sample stands for the plots, in the threshold as in the map
BLOCK_PAIRS = 2**17  # distances computed at once: few enough to stay in the processor's cache


@storable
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
        sample = np.random.default_rng(0).permutation(len(features))[:MOST_PLOTS]
        plots = (features[sample] - centre) * weights
        threshold = _threshold(plots, folds[sample])
        return cls(
            *(a.astype(np.float32) for a in (centre, weights / threshold, plots / threshold))
        )

    def unfamiliarity(self, features: Array) -> Array:
        """Dissimilarity over its threshold: applicable up to 1."""
        used = self.weights > 0
        centre, weights, plots = self.centre[used], self.weights[used], self.plots[:, used]
        points = np.ones((len(features), len(centre) + 1), np.float32)
        np.multiply(features[:, used] - centre, weights, out=points[:, :-1], casting="same_kind")
        # The product finds the nearest plot; its distance is then taken free of cancellation.
        step = max(BLOCK_PAIRS // len(plots), 1)
        nearest = np.empty(len(points), np.intp)
        for start in range(0, len(points), step):
            (points[start : start + step] @ self._search).argmin(1, nearest[start : start + step])
        offsets = points[:, :-1] - plots[nearest]
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", offsets, offsets)))

    @cached_property
    def _search(self) -> Array:
        """[x, 1] times this is |x - plot|² less |x|², for every plot."""
        plots = self.plots[:, self.weights > 0]
        return np.vstack([-2 * plots.T, (plots**2).sum(axis=1)])


def _threshold(plots: Array, folds: Array) -> float:
    nearest = cdist(plots, plots).min(axis=1, where=folds[:, None] != folds, initial=np.inf)
    nearest = nearest[np.isfinite(nearest)]
    # Where the plots repeat one another exactly, anything visibly different is unfamiliar.
    floor = 1e-3 * float(pdist(plots[:500]).mean()) or 1.0
    if not len(nearest):
        return floor
    low, high = np.percentile(nearest, [25, 75])
    return max(float(min(high + 1.5 * (high - low), nearest.max())), floor)
