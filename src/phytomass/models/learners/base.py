"""What all learners have in common: checked hyperparameters, and an exported form."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache
from typing import Annotated, Any, Literal, Self, get_type_hints

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.models.predictor import Predictor
from phytomass.models.predictor_columns import PredictorColumnsMixin

Count = Annotated[int, Field(ge=1, le=100_000)]
Share = Annotated[float, Field(gt=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Scaling = Literal["standard", "min-max"]
Seed = Annotated[int, Field(ge=0, lt=2**32)] | np.random.RandomState | None


def check_parameters(estimator: Any, label: str | None = None) -> None:
    """Check the hyperparameters of a dataclass estimator against their type annotations."""
    for name, check in _checks(estimator.__class__).items():
        value = getattr(estimator, name)
        try:
            check(value.item() if isinstance(value, np.generic) else value)
        except ValidationError as error:
            reasons = dict.fromkeys(each["msg"].removeprefix("Input ") for each in error.errors())
            raise InputError(
                f"{label or type(estimator).__name__} cannot take {name} = {value!r}: "
                f"it {', or '.join(reasons)}."
            ) from None


@cache
def _checks(cls: Any) -> dict[str, Callable[[Any], Any]]:
    hints = get_type_hints(cls, include_extras=True)
    config = ConfigDict(strict=True, arbitrary_types_allowed=True)
    return {f.name: TypeAdapter(hints[f.name], config=config).validate_python for f in fields(cls)}


def library_seed(random_state: Seed) -> int:
    """Draw an integer seed that every library accepts."""
    return int(check_random_state(random_state).randint(2**31 - 1))


def centre_and_spread(values: Array, scaling: Scaling = "standard") -> tuple[Any, Any]:
    """Return what to subtract from each column and what to divide it by (1, if it is constant)."""
    values = np.asarray(values, np.float64)
    extent = np.ptp(values, axis=0)
    if scaling == "min-max":
        return values.min(axis=0), np.where(extent > 0, extent, 1.0)[()]
    return values.mean(axis=0), np.where(extent > 0, values.std(axis=0), 1.0)[()]


def scaled(values: Array, scaling: Scaling = "standard") -> Array:
    """Scale each column to a mean of 0 and a standard deviation of 1, or to the range 0 to 1."""
    centre, spread = centre_and_spread(values, scaling)
    return np.asarray((values - centre) / spread)


class Learner(PredictorColumnsMixin, RegressorMixin, BaseEstimator):
    """A regressor that predicts with its exported form, so a saved model gives the same values.

    A subclass is a dataclass of its hyperparameters. Features are rounded to float32, as in a map.
    Reserved columns, such as `@east` and `@group`, are never used as predictors.
    """

    def fit(self, X: Any, y: Any) -> Self:
        self.predictor_ = self._learn(*self._prepare_fit(X, y))
        return self

    def predict(self, X: Any) -> Array:
        return self.export().predict(self._validate_new_data(X))

    def export(self) -> Predictor:
        """Return the learner as plain numbers. It reads a matrix without reserved columns."""
        check_is_fitted(self)
        return self.predictor_

    def _prepare_fit(self, X: Any, y: Any) -> tuple[Array, Array]:
        check_parameters(self)
        X, y = self._validate_training_data(X, y, dtype=np.float32)
        return X, np.array(y, np.float64)

    def _learn(self, X: Array, y: Array) -> Predictor:
        raise NotImplementedError


class TreeLearner(Learner):
    """A learner that exports decision trees."""

    def export(self) -> Any:
        return super().export()

    @property
    def feature_importances_(self) -> Array:
        """The impurity (gain) importance of each column of `X`. It is 0 for a reserved column.

        This is the column's share of the decrease in squared error over all splits.
        """
        gains: Array = self.export().gains()
        return self._for_every_column(gains / (gains.sum() or 1.0))


class StagedLearner(TreeLearner):
    """A boosted learner, whose first members are the model that fewer rounds would give."""

    def predict_stages(self, X: Any, counts: Sequence[int]) -> Array:
        """Predict with each number of members in `counts`. The shape is (len(counts), rows)."""
        X = self._validate_new_data(X)
        return np.array([self.export().first(count).predict(X) for count in counts])
