"""Missing tree heights, from a curve fitted to the measured ones."""

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from phytomass.core.arrays import Array, Mask

BREAST_HEIGHT = 1.3  # m
FEWEST_HEIGHTS = 5
FEWEST_FOR_SPECIES = 20
ALL_SPECIES = "all species"


def naslund(diameter: Array, a: float, b: float) -> Array:
    """Näslund's curve, H = 1.3 + (D / (a + b D))^2, in m from cm. It rises and levels off."""
    return np.asarray(BREAST_HEIGHT + (diameter / (a + b * diameter)) ** 2)


def fill_heights(
    diameter: Array, height: Array, species: pd.Categorical, measured: Mask, gaps: Mask
) -> tuple[Array, pd.DataFrame]:
    """Heights with the gaps filled, and the curves used: a species' own, if it has enough trees."""
    filled, curves, remaining = height.copy(), [], gaps.copy()
    members = pd.Series(species).groupby(species, observed=True).indices
    for name, trees in [*members.items(), (ALL_SPECIES, np.arange(len(height)))]:
        sample, wanted = trees[measured[trees]], trees[remaining[trees]]
        if wanted.size and (name == ALL_SPECIES or (name and sample.size >= FEWEST_FOR_SPECIES)):
            a, b = _fit(diameter[sample], height[sample])
            filled[wanted], remaining[wanted] = naslund(diameter[wanted], a, b), False
            rmse = np.sqrt(np.mean((naslund(diameter[sample], a, b) - height[sample]) ** 2))
            curves.append((name, a, b, sample.size, rmse, wanted.size))
    return filled, pd.DataFrame(
        curves, columns=["species", "a", "b", "measured", "rmse_m", "filled"]
    )


def _fit(diameter: Array, height: Array) -> tuple[float, float]:
    """Least squares on the means of 2% diameter classes, so that long lists cost no more."""
    classes = (np.log(diameter / diameter.min()) / 0.02).astype(np.intp)
    counts = np.bincount(classes)
    held = counts > 0
    diameters, heights = (np.bincount(classes, v)[held] / counts[held] for v in (diameter, height))
    weights = np.sqrt(counts[held])
    # The least b keeps the curve under 120 m, however straight the measured part is.
    found = least_squares(
        lambda ab: weights * (naslund(diameters, *ab) - heights),
        x0=[1.5, 0.18],
        bounds=([0, 0.092], [np.inf, np.inf]),
    )
    return float(found.x[0]), float(found.x[1])
