"""Columns of `X` that are not predictors, but travel with them into every fold."""

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array

EAST = "@east"  # ground metres
NORTH = "@north"
GROUP = "@group"  # integer codes; rows with one code are never split across folds
FOLD = "@fold"  # integer codes of the plots' own folds
STRATUM = "@stratum"  # text labels, for separate models per stratum

LOCATION = [EAST, NORTH]
RESERVED = [EAST, NORTH, GROUP, FOLD, STRATUM]


def predictors(X: pd.DataFrame) -> pd.DataFrame:
    return X.drop(columns=RESERVED, errors="ignore")


def has_location(X: object) -> bool:
    return isinstance(X, pd.DataFrame) and EAST in X


def location_of(X: pd.DataFrame) -> Array | None:
    return np.asarray(X[LOCATION], dtype=np.float64) if has_location(X) else None
