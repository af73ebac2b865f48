"""Cross-validate a scikit-learn regressor that is not one of our pipelines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from phytomass.core.arrays import Array
from phytomass.core.columns import predictors
from phytomass.core.parallel import thread_map
from phytomass.models.ensemble.regressor import Ensemble
from phytomass.models.gaussian_process.regressor import GaussianProcess
from phytomass.models.training import Split
from phytomass.validation.schemes import CVPlanner, CVScheme
from phytomass.validation.scores import with_intervals


def cross_validate_regressor(
    regressor: Any,
    features: pd.DataFrame,
    planner: CVPlanner,
    schemes: Sequence[CVScheme],
    *,
    lower_bound: float,
    workers: int,
) -> tuple[Any, list[pd.DataFrame]]:
    """Return a clone fitted on all plots, and the held-out predictions of each scheme.

    `features` has the rows of the planner, with the caller's own dtypes. The regressor gets those,
    so that its pipeline can tell classes from numbers, and can later predict the same table.
    """
    X, y, level, roles = planner.X, planner.y, planner.settings.level, planner.roles
    inputs = predictors(features.set_axis(X.index))
    # Other regressors would take the reserved columns for predictors.
    if isinstance(regressor, Ensemble | GaussianProcess):
        inputs = inputs.rename(columns=str).join(X.drop(columns=list(predictors(X))))

    def predict(split: Split) -> Array:
        train, test = split
        fitted = clone(regressor).fit(inputs.iloc[train], y[train])
        predicted = np.asarray(fitted.predict(inputs.iloc[test]), float)
        return np.asarray(np.maximum(predicted.ravel(), lower_bound))

    tables = []
    for scheme in schemes:
        predicted = scheme.pooled(thread_map(predict, scheme.splits, workers, "Cross-validating"))
        table = with_intervals(
            scheme, X, y, predicted, np.zeros(len(predicted)), roles, level, lower_bound
        )
        tables.append(table.assign(model=type(regressor).__name__, features="all", is_final=True))
    rows = planner.final_rows
    return clone(regressor).fit(inputs.iloc[rows], y[rows]), tables
