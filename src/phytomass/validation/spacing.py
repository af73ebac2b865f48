"""Whether held-out plots are as far from the training plots as the map's pixels are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from phytomass.core.arrays import Array, Mask
from phytomass.core.columns import LOCATION
from phytomass.splitters import KNNDM

MAX_MEASURED_PLOTS = 500  # a random sample of the held-out plots
MAX_DISTANCE_RATIO = 2  # of the median distances; beyond it the cross-validated error misleads


@dataclass(frozen=True, eq=False)
class Spacing:
    """Nearest-neighbour distances, in ground metres."""

    between_plots: Array
    held_out: Array  # from a held-out plot to the nearest training plot
    from_map: Array  # without a map, from points in the convex hull of the plots

    @classmethod
    def measure(
        cls,
        X: pd.DataFrame,
        folds: Array,
        prediction_points: Array | None,
        scored: Mask | None = None,
    ) -> "Spacing":
        """Measure the distances. `folds` gives the fold that holds out each row of `X`, or -1."""
        points = X[LOCATION].to_numpy()
        shuffled = np.random.default_rng(0).permutation(
            np.flatnonzero(folds >= 0 if scored is None else scored)
        )
        sample = shuffled[:MAX_MEASURED_PLOTS]
        nearest = np.empty((2, len(sample)))
        for position, plot in enumerate(sample):
            distances = cdist(points[[plot]], points)[0]
            nearest[:, position] = [
                distances.min(where=others, initial=distances.max())
                for others in (distances > 0, folds != folds[plot])
            ]
        from_map = KNNDM(prediction_points=prediction_points).map_distances(points)
        return cls(nearest[0], nearest[1], from_map)

    @property
    def median_held_out(self) -> float:
        return float(np.median(self.held_out))

    @property
    def median_from_map(self) -> float:
        return float(np.median(self.from_map))

    @property
    def too_near(self) -> bool:
        """Whether held-out plots are so near that the map's error may be underestimated."""
        return MAX_DISTANCE_RATIO * self.median_held_out < self.median_from_map

    @property
    def too_far(self) -> bool:
        """Whether held-out plots are so far that the map's error may be overestimated."""
        # No folds can put held-out plots nearer than the plots are to one another.
        best = max(self.median_from_map, float(np.median(self.between_plots)))
        return self.median_held_out > MAX_DISTANCE_RATIO * best
