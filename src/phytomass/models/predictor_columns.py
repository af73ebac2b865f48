"""Keep the reserved columns, such as `@east` and `@group`, out of an estimator's predictors."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted, validate_data

from phytomass.core.arrays import Array
from phytomass.core.columns import RESERVED, predictors, without_geometry
from phytomass.core.errors import InputError


class PredictorColumnsMixin:
    """Input checks for an estimator that ignores the reserved columns of a DataFrame.

    `feature_names_in_` lists every column that was given to `fit`, including the reserved ones.
    Each result that has one value for each column follows that order. After fitting, reserved
    columns may be added or left out.
    """

    n_features_in_: int
    predictor_columns_: Array  # the positions of the columns that are not reserved

    def _validate_training_data(self, X: Any, y: Any, **options: Any) -> tuple[Array, Array]:
        """Return the matrix of predictors and the target. `options` are for `validate_data`."""
        X = without_geometry(X) if isinstance(X, pd.DataFrame) else X
        names = X.columns if isinstance(X, pd.DataFrame) else ()
        # Zeros pass the checks on numbers, which the text of a stratum would fail.
        zeros = {name: 0.0 for name in RESERVED if name in names}
        X = X.assign(**zeros) if zeros else X
        values, y = validate_data(self, X, y, y_numeric=True, **options)
        reserved = [position for position, name in enumerate(names) if name in zeros]
        self.predictor_columns_ = np.delete(np.arange(self.n_features_in_), reserved)
        if self.predictor_columns_.size == 0:
            raise InputError("X has only reserved columns. Add at least one predictor.")
        return self._predictors_of(values), y

    def _validate_new_data(self, X: Any) -> Array:
        """Return the float32 matrix of predictors."""
        values = validate_data(self, self._with_fitted_columns(X), dtype=np.float32, reset=False)
        return self._predictors_of(values)

    def _with_fitted_columns(self, X: Any) -> Any:
        """Replace the reserved columns of `X` by zeros, in the positions that `fit` saw."""
        check_is_fitted(self)
        if not isinstance(X, pd.DataFrame):
            return X
        X = predictors(X)
        for position, name in enumerate(getattr(self, "feature_names_in_", ())):
            if name in RESERVED:
                X.insert(min(position, X.shape[1]), name, 0.0)
        return X

    def _predictors_of(self, values: Array) -> Array:
        all_used = len(self.predictor_columns_) == values.shape[1]
        return values if all_used else values[:, self.predictor_columns_]

    def _for_every_column(self, per_predictor: Array, reserved: float = 0.0) -> Array:
        """Expand one value for each predictor to one value for each column of `X`."""
        values = np.full(self.n_features_in_, reserved)
        values[self.predictor_columns_] = per_predictor
        return values
