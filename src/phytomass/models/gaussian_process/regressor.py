"""The Gaussian process as a scikit-learn regressor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.columns import RESERVED, location_of, predictors
from phytomass.models.gaussian_process.fitted import ProcessMean, ScaledBlend
from phytomass.models.gaussian_process.inputs import Inputs
from phytomass.models.gaussian_process.likelihood import fit_covariance
from phytomass.models.gaussian_process.link import SoftplusLink
from phytomass.models.gaussian_process.posterior import condition
from phytomass.models.learners.base import Seed, check_parameters, library_seed
from phytomass.models.training import TrainingSet

INNER_FOLDS = 5
_HEADROOM = 0.25  # of the plots' range, by which an estimate may lie outside it
_NO_FLOOR = 20.0  # standard deviations above its floor, the link is a straight line


def bounds(target: Array) -> tuple[float, float]:
    """The lowest and highest estimates allowed. A target that is never negative stays so."""
    room = _HEADROOM * np.ptp(target)
    lowest = target.min() - room
    return float(lowest if target.min() < 0 else max(lowest, 0)), float(target.max() + room)


def fit_process(inputs: Inputs, folds: Sequence[Array]) -> tuple[ProcessMean, Array, Array]:
    """The process, and its held-out estimates with and without the distance term."""
    zero = -inputs.target_centre / inputs.target_spread
    lowest = float(inputs.target.min())
    link = SoftplusLink.above(zero if lowest >= zero else lowest - _NO_FLOOR)
    working = link.linearised(inputs)
    fitted = condition(working, fit_covariance(working), folds)
    placed, non_spatial = link.unbiased(fitted.held_out), link.unbiased(fitted.held_out_trend)
    process = ProcessMean(fitted.trend, fitted.surfaces, placed, non_spatial)
    return process, placed(fitted.held_out), non_spatial(fitted.held_out_trend)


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
        plots = TrainingSet(values, np.array(target, np.float64), reserved, splitter, seed)
        inputs = Inputs.of(plots)
        journal.replay(_notes(plots, inputs), ())
        self.feature_importances_ = np.zeros(values.shape[1])
        self.feature_importances_[list(inputs.scaling.columns)] = inputs.importances
        self.predictor_ = self._learn(plots, inputs, [test for _, test in plots.folds(INNER_FOLDS)])
        return self

    def _learn(self, plots: TrainingSet, inputs: Inputs, folds: Sequence[Array]) -> ScaledBlend:
        process = fit_process(inputs, folds)[0]
        scale = inputs.target_centre, inputs.target_spread, *bounds(plots.target)
        return ScaledBlend(inputs.scaling, process, (), (1.0,), (1.0,), *scale)

    def predict(self, X: Any) -> Array:
        model = self.export()
        values = validate_data(self, _features(X), dtype=np.float32, reset=False)
        return model.predict(values, location_of(X))

    def export(self) -> ScaledBlend:
        check_is_fitted(self)
        return self.predictor_


def _features(X: Any) -> Any:
    return predictors(X) if isinstance(X, pd.DataFrame) else X


def _notes(plots: TrainingSet, inputs: Inputs) -> list[str]:
    notes = []
    kept, offered = len(inputs.scaling.columns), plots.values.shape[1]
    if kept < offered:
        notes.append(
            f"The model keeps {kept} of {offered} features; "
            "the rest were constant, copies, or of little importance to a forest."
        )
    if plots.location is not None and inputs.location is None:
        notes.append("The model has no distance term: coordinates are missing or all the same.")
    return notes
