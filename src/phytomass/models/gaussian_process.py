"""Gaussian process regression on features and position."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from phytomass.core.arrays import Array
from phytomass.core.columns import RESERVED, predictors
from phytomass.core.storage import storable
from phytomass.errors import InputError
from phytomass.models.gaussian_process_inputs import Inputs, Scaling
from phytomass.models.gaussian_process_likelihood import fit_covariance
from phytomass.models.gaussian_process_posterior import DistanceTerm, condition
from phytomass.models.learners.base import Seed, check_parameters, library_seed
from phytomass.models.predictor import Predictor
from phytomass.models.training import Training, location_of

_HEADROOM = 0.25  # of the plots' range, by which an estimate may lie outside it
_ROWS = 16_384  # predicted at once, which bounds memory


@storable
@dataclass(frozen=True)
class ScaledBlend:
    """A weighted sum of predictors that share their scaled features and standardised target."""

    scaling: Scaling
    members: tuple[Predictor, ...]
    weights: tuple[float, ...]
    distance: DistanceTerm | None  # belongs to the first member, and takes its weight
    weights_without_location: tuple[float, ...]
    centre: float
    spread: float
    lowest: float
    highest: float

    @property
    def uses_location(self) -> bool:
        return self.distance is not None

    @property
    def used_columns(self) -> tuple[int, ...]:
        return self.scaling.columns

    def without_location(self) -> "ScaledBlend":
        return replace(self, distance=None, weights=self.weights_without_location)

    def predict(self, X: Array, location: Array | None) -> Array:
        total = np.zeros(len(X))
        for start in range(0, len(X), _ROWS):
            scores = self.scaling.apply(X[start : start + _ROWS])
            for member, weight in zip(self.members, self.weights, strict=True):
                if weight:
                    total[start : start + _ROWS] += weight * member.predict(scores)
        if self.distance is not None:
            if location is None or not np.isfinite(location).all():
                raise InputError("The model has a distance term. Give coordinates for every row.")
            total += self.weights[0] * self.distance.at(location)
        return np.asarray((self.centre + self.spread * total).clip(self.lowest, self.highest))


def bounds(target: Array) -> tuple[float, float]:
    """The lowest and highest estimates allowed. A target that is never negative stays so."""
    room = _HEADROOM * np.ptp(target)
    lowest = target.min() - room
    return float(lowest if target.min() < 0 else max(lowest, 0)), float(target.max() + room)


@dataclass(eq=False, repr=False)
class GaussianProcess(RegressorMixin, BaseEstimator):
    """A smooth and a linear function of the features, plus residuals kriged at two ranges.

    `X` is a finite matrix, or a DataFrame that may also hold the reserved columns of position
    and group. Everything is fitted by marginal likelihood, so there is nothing to tune.

    Examples
    --------
    >>> X = np.linspace(-3, 3, 60).reshape(-1, 1)
    >>> process = GaussianProcess().fit(X, 10 + X[:, 0] ** 2)
    >>> process.predict([[0.0], [2.0]]).round()
    array([10., 14.])
    """

    random_state: Seed = 0

    def fit(self, X: Any, y: Any) -> Self:
        check_parameters(self)
        values, target = validate_data(
            self, _features(X), y, dtype=np.float32, y_numeric=True, ensure_min_samples=2
        )
        reserved = pd.DataFrame(index=range(len(target)))
        if isinstance(X, pd.DataFrame):
            reserved = X.filter(RESERVED).reset_index(drop=True)
        splitter, seed = getattr(self, "splitter", None), library_seed(self.random_state)
        plots = Training(values, np.array(target, np.float64), reserved, splitter, seed)
        inputs = Inputs.of(plots)
        self.notes_ = _notes(plots, inputs)
        self.feature_importances_ = np.zeros(values.shape[1])
        self.feature_importances_[list(inputs.scaling.columns)] = inputs.importances
        self.predictor_ = self._learn(plots, inputs)
        return self

    def _learn(self, plots: Training, inputs: Inputs) -> ScaledBlend:
        posterior = condition(inputs, fit_covariance(inputs))
        return ScaledBlend(
            inputs.scaling,
            (posterior.trend,),
            (1.0,),
            posterior.distance,
            (1.0,),
            inputs.target_centre,
            inputs.target_spread,
            *bounds(plots.target),
        )

    def predict(self, X: Any) -> Array:
        model = self.export()
        values = validate_data(self, _features(X), dtype=np.float32, reset=False)
        return model.predict(values, location_of(X))

    def export(self) -> ScaledBlend:
        check_is_fitted(self)
        return self.predictor_


def _features(X: Any) -> Any:
    return predictors(X) if isinstance(X, pd.DataFrame) else X


def _notes(plots: Training, inputs: Inputs) -> list[str]:
    notes = []
    kept, offered = len(inputs.scaling.columns), plots.values.shape[1]
    if kept < offered:
        notes.append(
            f"The model keeps {kept} of {offered} features; "
            "the rest were constant, copies, or the least important to a forest."
        )
    if plots.location is not None and inputs.location is None:
        notes.append("The model has no distance term: coordinates are missing or all the same.")
    return notes
