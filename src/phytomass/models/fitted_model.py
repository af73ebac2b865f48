"""A fitted model as plain numbers that can be saved, and the parts that it is made of."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array, Mask
from phytomass.core.columns import STRATUM, location_of
from phytomass.core.errors import InputError
from phytomass.models.encoding import Encoding, class_labels
from phytomass.models.predictor import Predictor


class Regressor(Protocol):
    """A predictor that can be saved, and that may also use location (in ground metres)."""

    @property
    def uses_location(self) -> bool: ...

    def predict(self, X: Array, location: Array | None) -> Array: ...

    def without_location(self) -> "Regressor":
        """Return the regressor without its spatial term. It holds no plot coordinates."""


@dataclass(frozen=True)
class NonSpatialModel:
    """A regressor that uses only the features."""

    predictor: Predictor

    uses_location = False

    def predict(self, X: Array, location: Array | None) -> Array:
        return self.predictor.predict(X)

    def without_location(self) -> "NonSpatialModel":
        return self


@dataclass(frozen=True)
class Submodel:
    """A regressor, and the columns of the encoded matrix that it reads."""

    regressor: Regressor
    slots: tuple[int, ...]

    def inputs(self, matrix: Array) -> Array:
        return matrix if self.slots == tuple(range(matrix.shape[1])) else matrix[:, self.slots]

    def predict(self, matrix: Array, location: Array | None) -> Array:
        return self.regressor.predict(self.inputs(matrix), location)

    def without_location(self) -> "Submodel":
        return replace(self, regressor=self.regressor.without_location())


@dataclass(frozen=True)
class FittedModel:
    """A model that predicts from a table of predictors and reserved columns.

    No prediction is below `lower_bound`.
    """

    encoding: Encoding
    pooled: Submodel  # fitted on all plots, and used for each stratum that has no model
    strata: dict[str, Submodel]
    encoded_importances: Array  # one for each column of `encode`, never negative
    lower_bound: float = 0.0

    def __post_init__(self) -> None:
        slots = {
            slot for submodel in (self.pooled, *self.strata.values()) for slot in submodel.slots
        }
        if not slots <= set(range(len(self.encoding.terms))):
            raise ValueError("The model reads columns that are not in its encoding.")

    @property
    def columns(self) -> tuple[str, ...]:
        """The predictors that the model needs."""
        return self.encoding.columns

    @property
    def uses_location(self) -> bool:
        return any(
            submodel.regressor.uses_location for submodel in (self.pooled, *self.strata.values())
        )

    @property
    def uses_strata(self) -> bool:
        return bool(self.strata)

    def without_location(self) -> "FittedModel":
        """Return the model without its spatial term. It holds no plot coordinates."""
        strata = {label: submodel.without_location() for label, submodel in self.strata.items()}
        return replace(self, pooled=self.pooled.without_location(), strata=strata)

    def encode(self, X: pd.DataFrame) -> Array:
        """Convert the table to the matrix that the regressors read."""
        return self.encoding.encode(X)

    def unknown_class(self, X: pd.DataFrame) -> Mask:
        """Mark the rows that have a class which the training plots did not have."""
        return self.encoding.unknown_class(X)

    def predict(self, X: pd.DataFrame, encoded: Array | None = None) -> Array:
        """Predict each row. Pass `encoded` if `encode(X)` has already been computed."""
        if len(X) == 0:
            return np.empty(0)
        matrix = self.encode(X) if encoded is None else encoded
        location = self._location(X)
        if not self.strata:
            return np.maximum(
                self.pooled.predict(matrix, location), self.lower_bound, dtype=np.float64
            )
        estimates = np.empty(len(X))
        for submodel, rows in self._rows_by_submodel(X):
            if rows.any():
                places = None if location is None else location[rows]
                estimates[rows] = submodel.predict(matrix[rows], places)
        return np.maximum(estimates, self.lower_bound)

    def _location(self, X: pd.DataFrame) -> Array | None:
        if not self.uses_location:
            return None
        if (location := location_of(X)) is None:
            raise InputError("The model has a spatial term. Give coordinates, or drop the term.")
        return location

    def _rows_by_submodel(self, X: pd.DataFrame) -> list[tuple[Submodel, Mask]]:
        if STRATUM not in X:
            raise InputError("The model was fitted per stratum. Give the stratum of each row.")
        labels = class_labels(X[STRATUM])
        own = [(submodel, labels == label) for label, submodel in self.strata.items()]
        return [*own, (self.pooled, ~labels.isin(list(self.strata)))]
