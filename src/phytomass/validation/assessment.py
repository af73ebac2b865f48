"""The results of cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.columns import has_location
from phytomass.geo.projection import LocalProjection
from phytomass.models.candidates import Candidate
from phytomass.validation.spacing import Spacing


@dataclass(frozen=True, eq=False)
class Assessment:
    """The models, and how they did on held-out plots."""

    X: pd.DataFrame  # a row for each plot used: its features and the reserved columns
    y: Array
    candidates: Sequence[Candidate]  # fitted on all plots; the delivered one is first
    metrics: pd.DataFrame  # as metrics.csv
    predictions: pd.DataFrame  # as predictions.csv
    held_out: pd.DataFrame  # as `scores.prediction_table`, for every protocol, headline first
    classes: pd.DataFrame  # the headline's error and coverage by class and by fold
    comparisons: pd.DataFrame | None  # paired tests
    frame: LocalProjection | None  # of the location columns
    prediction_points: Array | None  # in that frame, across the area to be mapped

    @property
    def headline(self) -> pd.Series:
        """The delivered model's row of the metrics."""
        return self.metrics.iloc[0]

    @property
    def contest(self) -> pd.DataFrame:
        """Every model's metrics under the headline's protocol, the delivered model first."""
        return self.metrics[self.metrics["validation"] == self.headline["validation"]]

    def rmse_of(self, model: str) -> float | None:
        """A baseline's, under the headline's protocol."""
        rivals = self.contest.iloc[1:]
        return next(iter(rivals.loc[rivals["model"] == model, "rmse"]), None)

    @cached_property
    def folds(self) -> dict[str, Array]:
        """For each protocol, headline first, the fold that tests each row of `X`, or -1."""
        delivered, folds = self.held_out[self.held_out["delivered"]], {}
        for name, tested in delivered.groupby("validation", sort=False):
            folds[name] = np.full(len(self.y), -1)
            folds[name][tested["row"]] = tested["fold"]
        return folds

    @cached_property
    def spacing(self) -> Spacing | None:
        if not has_location(self.X):
            return None
        folds = self.folds[self.headline["validation"]]
        return Spacing.measure(self.X, folds, self.prediction_points)
