"""Blends: weighted means of learners, with weights that come from held-out errors."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.special import entr

from phytomass.core.arrays import Array
from phytomass.models.fitted_model import Regressor
from phytomass.models.settings import Weighting


@dataclass(frozen=True)
class WeightedMean:
    """A fitted blend. Its weights sum to 1."""

    members: tuple[Regressor, ...]
    weights: tuple[float, ...]

    @property
    def uses_location(self) -> bool:
        return any(member.uses_location for member in self.members)

    def predict(self, X: Array, location: Array | None) -> Array:
        total = np.zeros(len(X))
        for member, weight in zip(self.members, self.weights, strict=True):
            total += weight * member.predict(X, location)
        return total

    def without_location(self) -> "WeightedMean":
        return WeightedMean(tuple(part.without_location() for part in self.members), self.weights)


@dataclass(frozen=True)
class BlendSummary:
    """The weights that each weighting gives, for the report."""

    members: tuple[str, ...]
    rmse: Array  # of each member, on inner folds
    weights: dict[str, Array]  # for each weighting
    used: str  # the weighting of the fitted blend


def blend_weights(held_out: Array, observed: Array, weighting: Weighting) -> Array:
    """Return non-negative weights that sum to 1. `held_out` has shape (plots, members)."""
    errors = held_out - observed[:, None]
    members = errors.shape[1]
    if members == 1:
        return np.ones(1)
    if weighting == "stacking":
        return least_squares_weights(errors)
    printed = _shares(_unevenness(errors, observed))
    return printed if weighting == "entropy-printed" else (1 - printed) / (members - 1)


def least_squares_weights(errors: Array) -> Array:
    """Return the non-negative weights, summing to 1, that minimise the blend's squared error."""
    # Minimising |Ew|² + (1 − Σw)² and rescaling gives the exact optimum under Σw = 1.
    scaled = errors / (np.linalg.norm(errors) or 1)
    system = np.vstack([scaled, np.ones(errors.shape[1])])
    return _shares(nnls(system, np.append(np.zeros(len(errors)), 1))[0])


def _unevenness(errors: Array, observed: Array) -> Array:
    """Return 1 minus the normalised entropy of each member's relative errors (capped at 1)."""
    size = np.abs(errors)
    relative = size / np.maximum(size, np.maximum(np.abs(observed), 1e-300)[:, None])
    entropy = np.array([entr(_shares(member)).sum() for member in relative.T])
    return np.asarray(np.round(1 - entropy / np.log(len(observed)), 12).clip(min=0))


def _shares(values: Array) -> Array:
    """Scale the values to sum to 1. If all are zero, return equal shares."""
    total = values.sum()
    return np.asarray(values / total) if total > 0 else np.full(len(values), 1 / len(values))
