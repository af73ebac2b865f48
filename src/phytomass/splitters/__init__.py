"""Scikit-learn splitters that keep together each group, and plots that share a location."""

from phytomass.splitters.basic import (
    Folds,
    GivenFolds,
    Holdout,
    LeaveOneOut,
    RandomFolds,
    SpatialFolds,
)
from phytomass.splitters.knndm import KNNDM

__all__ = ["KNNDM", "Folds", "GivenFolds", "Holdout", "LeaveOneOut", "RandomFolds", "SpatialFolds"]
