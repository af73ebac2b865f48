"""Support vector regression, exported as a sum of Gaussian kernels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from sklearn import svm

from phytomass.core.arrays import Array
from phytomass.models.learners.base import (
    Learner,
    NonNegative,
    Positive,
    Scaling,
    centre_and_spread,
    scaled,
)
from phytomass.models.predictor import (
    check_array,
    check_numbers,
    feature_rows,
    in_blocks,
    rows_in_cache,
)


@dataclass(frozen=True, eq=False)
class GaussianKernels:
    """`intercept` plus the sum of `weights * exp(-|(x - centre) / spread - point|^2)`."""

    centre: Array
    spread: Array
    points: Array
    weights: Array
    intercept: float

    def __post_init__(self) -> None:
        check_array("points", self.points, np.float64, None, None)
        check_array("weights", self.weights, np.float64, len(self.points))
        check_array("centre", self.centre, np.float64, self.points.shape[1])
        check_array("spread", self.spread, np.float64, self.points.shape[1])
        check_numbers(self.intercept)

    def predict(self, X: Array) -> Array:
        # With the squared lengths as extra columns, one matrix product gives all squared distances.
        points = np.vstack([2 * self.points.T, -np.sum(self.points**2, axis=1)])
        points = np.vstack([points, -np.ones(len(self.points))])

        def add_kernels(block: Array) -> Array:
            rows = (feature_rows(block, len(self.centre)).T - self.centre) / self.spread
            rows = np.column_stack([rows, np.ones(len(rows)), np.sum(rows**2, axis=1)])
            exponents = rows @ points
            return np.asarray(np.exp(exponents, out=exponents) @ self.weights + self.intercept)

        return in_blocks(add_kernels, X, rows_in_cache(len(self.points) + 1))


@dataclass(eq=False, repr=False)
class SVR(Learner):
    """Support vector regression with a Gaussian kernel.

    A `gamma` of "scale" means 1 divided by the sum of the variances of the scaled features.
    """

    C: Positive = 1.0
    epsilon: NonNegative = 0.1
    gamma: Positive | Literal["scale"] = "scale"
    scaling: Scaling = "standard"

    def _learn(self, X: Array, y: Array) -> GaussianKernels:
        centre, spread = centre_and_spread(X, self.scaling)
        y_centre, y_spread = centre_and_spread(y)
        variance = scaled(X, self.scaling).var(axis=0).sum() or 1.0
        spread = spread * np.sqrt(variance if self.gamma == "scale" else 1 / self.gamma)
        model = svm.SVR(C=self.C, epsilon=self.epsilon, gamma=1.0)
        model.fit((X - centre) / spread, scaled(y))
        weights, intercept = model.dual_coef_[0] * y_spread, model.intercept_[0] * y_spread
        return GaussianKernels(
            centre, spread, model.support_vectors_, weights, intercept + y_centre
        )
