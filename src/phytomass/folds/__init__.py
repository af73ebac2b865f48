"""Scikit-learn splitters that never part a group, or plots that share a location."""

from phytomass.folds.knndm import KNNDM
from phytomass.folds.splitters import (
    Folds,
    GivenFolds,
    Holdout,
    LeaveOneOut,
    RandomFolds,
    SpatialFolds,
)

__all__ = ["KNNDM", "Folds", "GivenFolds", "Holdout", "LeaveOneOut", "RandomFolds", "SpatialFolds"]
