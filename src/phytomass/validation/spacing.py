"""Whether held-out plots lie as far from the training plots as the map does."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from phytomass.core.arrays import Array
from phytomass.core.columns import LOCATION
from phytomass.report.wording import distance
from phytomass.splitters import KNNDM

MAX_PROBES = 500  # held-out plots whose distances stand for all
MUCH = 2  # the ratio of median distances beyond which folds mislead


@dataclass(frozen=True, eq=False)
class Spacing:
    """Nearest-neighbour distances, in ground metres."""

    between_plots: Array
    held_out: Array  # to the nearest plot that trained the model
    from_map: Array
    ground: str  # what `from_map` is measured from

    @classmethod
    def measure(cls, X: pd.DataFrame, folds: Array, prediction_points: Array | None) -> "Spacing":
        """`folds` holds the fold that tests each row of `X`, or -1."""
        points = X[LOCATION].to_numpy()
        probes = np.random.default_rng(0).permutation(np.flatnonzero(folds >= 0))[:MAX_PROBES]
        nearest = np.empty((2, len(probes)))
        for position, probe in enumerate(probes):
            apart = cdist(points[[probe]], points)[0]
            nearest[:, position] = [
                apart.min(where=others, initial=apart.max())
                for others in (apart > 0, folds != folds[probe])
            ]
        from_map = KNNDM(prediction_points=prediction_points).map_distances(points)
        ground = "the ground between the plots" if prediction_points is None else "the map"
        return cls(nearest[0], nearest[1], from_map, ground)

    @property
    def summary(self) -> str:
        return (
            f"Held-out plots typically lie {distance(float(np.median(self.held_out)))} from a "
            f"training plot, and {self.ground} {distance(float(np.median(self.from_map)))}"
        )

    @property
    def caution(self) -> str | None:
        tested, wanted = np.median(self.held_out), np.median(self.from_map)
        if MUCH * tested < wanted:
            return f"{self.summary}: the folds test much nearer, so the error there may be larger."
        # No folds can test nearer than the plots lie to one another.
        if tested > MUCH * max(wanted, np.median(self.between_plots)):
            return (
                f"{self.summary}: the folds test much farther, so the error there may be smaller."
            )
        return None
