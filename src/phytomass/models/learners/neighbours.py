"""Nearest neighbours on scaled features."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.models.learners.base import Count, Learner, Scaling, centre_and_spread
from phytomass.models.predictor import check_array, feature_rows, in_blocks


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The mean target of the nearest points. Of points equally near, the earlier is taken."""

    spread: Array
    points: Array  # (features, points), in the features' own units
    targets: Array
    count: int
    manhattan: bool
    by_distance: bool  # whether to weight by inverse distance

    def __post_init__(self) -> None:
        check_array("points", self.points, np.float32, None, None)
        check_array("spread", self.spread, np.float64, len(self.points))
        check_array("targets", self.targets, np.float64, self.points.shape[1])
        counted = isinstance(self.count, int) and 1 <= self.count <= len(self.targets)
        if not counted or (self.spread <= 0).any():
            raise ValueError("The model's neighbours are damaged.")

    def predict(self, X: Array) -> Array:
        return in_blocks(self._average, X, rows=4096)

    def _average(self, X: Array) -> Array:
        columns, factors = feature_rows(X, len(self.points)), (1 / self.spread).astype(np.float32)
        manhattan = bool(self.manhattan)
        nearest, distances = _search(columns, self.points, factors, self.count, manhattan)
        weights = np.ones(nearest.shape)
        if self.by_distance:  # a point at no distance outweighs all others
            weights /= np.clip(distances if manhattan else np.sqrt(distances), 1e-100, 1e100)
        return np.asarray(np.average(self.targets[nearest], axis=1, weights=weights))


@kernel()
def _search(
    columns: Array, points: Array, factors: Array, count: int, manhattan: bool
) -> tuple[Array, Array]:
    """Each row's nearest points, and their distances: squared, if Euclidean."""
    nearest = np.zeros((columns.shape[1], count), np.intp)
    least, distances = np.full(nearest.shape, np.inf), np.empty(points.shape[1], np.float32)
    for row in range(len(nearest)):
        distances.fill(0)
        for feature in range(len(points)):
            value, factor = columns[feature, row], factors[feature]
            for point in range(len(distances)):
                gap = abs(points[feature, point] - value) * factor
                distances[point] += gap if manhattan else gap * gap
        bar = np.inf
        for point in range(len(distances)):
            if distances[point] < bar:
                place = count - 1
                while place > 0 and least[row, place - 1] > distances[point]:
                    least[row, place] = least[row, place - 1]
                    nearest[row, place] = nearest[row, place - 1]
                    place -= 1
                least[row, place], nearest[row, place] = distances[point], point
                bar = least[row, count - 1]
    return nearest, least


@dataclass(eq=False, repr=False)
class KNN(Learner):
    """k nearest neighbours, of which it takes at most half the plots. `p` = 1 is Manhattan."""

    n_neighbors: Count = 7
    weights: Literal["uniform", "distance"] = "distance"
    p: Literal[1, 2] = 2
    scaling: Scaling = "standard"

    def _learn(self, X: Array, y: Array) -> Neighbours:
        count = int(min(self.n_neighbors, max(1, len(y) // 2)))
        options = bool(self.p == 1), self.weights == "distance"
        _, spread = centre_and_spread(X, self.scaling)
        return Neighbours(spread, np.array(X.T, order="C"), y, count, *options)
