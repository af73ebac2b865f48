"""What all feature selectors have in common."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from phytomass.core.arrays import Array, Mask
from phytomass.models.predictor_columns import PredictorColumnsMixin


class Selector(PredictorColumnsMixin, SelectorMixin, BaseEstimator):
    """A scikit-learn selector that never ranks or selects a reserved column.

    `get_support()` has one value for each column that was given to `fit`. It is False for a
    reserved column, so `transform` drops that column.
    """

    support_: Mask

    def transform(self, X: Any) -> Any:
        """Return the selected columns of `X`."""
        return super().transform(self._with_fitted_columns(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def _keep(self, predictors: Array) -> Self:
        """Select these positions in the matrix of predictors."""
        self.support_ = np.isin(np.arange(self.n_features_in_), self.predictor_columns_[predictors])
        return self
