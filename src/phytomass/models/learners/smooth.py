"""Learners without trees. Each standardises its features and target, and undoes that itself."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor

from phytomass.core.arrays import Array
from phytomass.core.storage import storable
from phytomass.models.learners.base import (
    Count,
    Learner,
    NonNegative,
    Positive,
    Seed,
    centre_and_spread,
)
from phytomass.models.predictor import check_array, check_numbers, feature_rows, in_blocks

# A network that reaches `max_iter` has been stopped early on purpose. The filter is set once
# because a temporary one is not safe on threads.
warnings.filterwarnings("ignore", category=ConvergenceWarning, module=r"sklearn\.neural_network")

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda values: np.maximum(values, 0),
    "tanh": np.tanh,
    "logistic": expit,
}


@storable
@dataclass(frozen=True, eq=False)
class Layers:
    """Affine maps with an activation between them. One alone is a linear model."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    activation: str = "relu"

    def __post_init__(self) -> None:
        width = None
        for weights, biases in zip(self.weights, self.biases, strict=True):
            check_array("weights", weights, np.float64, width, None)
            width = weights.shape[1]
            check_array("biases", biases, np.float64, width)
        if width != 1 or self.activation not in _ACTIVATIONS:
            raise ValueError("The model's layers are damaged.")

    def predict(self, X: Array) -> Array:
        return in_blocks(self._forward, X, rows=2048)

    def _forward(self, X: Array) -> Array:
        values = feature_rows(X, len(self.weights[0])).T @ self.weights[0] + self.biases[0]
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            values = _ACTIVATIONS[self.activation](values) @ weights + biases
        return np.ravel(values)


@storable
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
        # A squared distance is a dot product, once both sides carry their squared lengths.
        points = np.vstack([2 * self.points.T, -np.sum(self.points**2, axis=1)])
        points = np.vstack([points, -np.ones(len(self.points))])

        def add_kernels(block: Array) -> Array:
            rows = (feature_rows(block, len(self.centre)).T - self.centre) / self.spread
            exponents = (
                np.column_stack([rows, np.ones(len(rows)), np.sum(rows**2, axis=1)]) @ points
            )
            return np.asarray(np.exp(exponents, out=exponents) @ self.weights + self.intercept)

        return in_blocks(add_kernels, X, rows=max(64, 2**17 // (len(self.points) + 1)))


def mean_of(y: Array, n_features: int) -> Layers:
    return Layers((np.zeros((n_features, 1)),), (np.array([y.mean()]),))


def _standardised(values: Array) -> Array:
    centre, spread = centre_and_spread(values)
    return np.asarray((values - centre) / spread)


def _in_own_units(
    X: Array, y: Array, weights: list[Array], biases: list[Array], activation: str = "relu"
) -> Layers:
    """Layers that were fitted to standardised `X` and `y`, with the standardising folded in."""
    (centre, spread), (y_centre, y_spread) = centre_and_spread(X), centre_and_spread(y)
    weights[0] = weights[0] / spread[:, None]
    biases[0] = biases[0] - centre @ weights[0]
    weights[-1], biases[-1] = weights[-1] * y_spread, biases[-1] * y_spread + y_centre
    return Layers(tuple(weights), tuple(biases), activation)


@dataclass(eq=False, repr=False)
class Mean(Learner):
    """The training mean everywhere: what any model must beat."""

    def _learn(self, X: Array, y: Array) -> Layers:
        return mean_of(y, X.shape[1])


@dataclass(eq=False, repr=False)
class Ridge(Learner):
    """A linear model. Without `alpha`, its penalty is chosen by leave-one-out error."""

    alpha: Positive | None = None

    def _learn(self, X: Array, y: Array) -> Layers:
        if len(y) == 1:
            return mean_of(y, X.shape[1])
        penalties = np.logspace(-3, 5, 33) if self.alpha is None else [self.alpha]
        model = RidgeCV(penalties).fit(_standardised(X), _standardised(y))
        return _in_own_units(X, y, [model.coef_[:, None]], [np.array([model.intercept_])])


@dataclass(eq=False, repr=False)
class NeuralNetwork(Learner):
    """A multilayer perceptron, fitted by L-BFGS, which suits tables of plots.

    The penalty `alpha` is 10 by default, and less under 100 plots, which that would flatten.
    """

    hidden_layer_sizes: Count | list[Count] | tuple[Count, ...] = 16
    alpha: NonNegative | None = None
    max_iter: Count = 200
    activation: Literal["relu", "tanh", "logistic"] = "relu"
    random_state: Seed = None

    def _learn(self, X: Array, y: Array) -> Layers:
        alpha = min(10.0, len(y) / 10) if self.alpha is None else self.alpha
        self.model_ = MLPRegressor(solver="lbfgs", **self.get_params() | {"alpha": alpha})
        self.n_iter_ = self.model_.fit(_standardised(X), _standardised(y)).n_iter_
        weights, biases = list(self.model_.coefs_), list(self.model_.intercepts_)
        return _in_own_units(X, y, weights, biases, self.activation)


@dataclass(eq=False, repr=False)
class SVR(Learner):
    """Support vector regression with a Gaussian kernel. "scale" is one over the feature count."""

    C: Positive = 1.0
    epsilon: NonNegative = 0.1
    gamma: Positive | Literal["scale"] = "scale"

    def _learn(self, X: Array, y: Array) -> GaussianKernels:
        gamma = 1 / X.shape[1] if self.gamma == "scale" else self.gamma
        (centre, spread), (y_centre, y_spread) = centre_and_spread(X), centre_and_spread(y)
        spread = spread / np.sqrt(gamma)
        model = svm.SVR(C=self.C, epsilon=self.epsilon, gamma=1.0)
        model.fit((X - centre) / spread, _standardised(y))
        weights, intercept = model.dual_coef_[0] * y_spread, model.intercept_[0] * y_spread
        return GaussianKernels(
            centre, spread, model.support_vectors_, weights, intercept + y_centre
        )
