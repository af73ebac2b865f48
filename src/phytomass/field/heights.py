"""Missing tree heights, from a curve fitted to the measured ones."""

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from phytomass.core.arrays import Array, Mask

BREAST_HEIGHT = 1.3  # m
MIN_HEIGHTS = 5
MIN_FOR_SPECIES = 20
PRIOR_TREE_COUNT = 3  # with this many measured, a plot's own level and the curve weigh the same
ALL_SPECIES = "all species"


def naslund(diameter: Array, a: float, b: float) -> Array:
    """Näslund's curve, H = 1.3 + (D / (a + b D))^2, in m from cm. It rises and levels off."""
    return np.asarray(BREAST_HEIGHT + (diameter / (a + b * diameter)) ** 2)


def fill_heights(trees: pd.DataFrame, measured: Mask, gaps: Mask) -> tuple[Array, pd.DataFrame]:
    """Heights with the gaps filled, and the curves used: a species' own, if it has enough trees."""
    diameter, height = trees["diameter_cm"].to_numpy(), trees["height_m"].to_numpy()
    species = trees["species"].array
    expected, curves, remaining = np.full(len(trees), np.nan), [], measured | gaps
    by_species = np.argsort(species.codes, kind="stable")
    members = np.split(by_species, np.bincount(species.codes).cumsum()[:-1])
    for name, rows in [*zip(species.categories, members, strict=False), (ALL_SPECIES, by_species)]:
        sample, served = rows[measured[rows]], rows[remaining[rows]]
        if served.size and (name == ALL_SPECIES or (name and sample.size >= MIN_FOR_SPECIES)):
            a, b = _fit(diameter[sample], height[sample])
            expected[served], remaining[served] = naslund(diameter[served], a, b), False
            rmse = np.sqrt(np.mean((naslund(diameter[sample], a, b) - height[sample]) ** 2))
            curves.append((name, a, b, sample.size, rmse, gaps[served].sum()))
    plots = trees["plot"].array.codes
    level = _site_level(plots[measured], height[measured], expected[measured], int(plots.max()) + 1)
    report = pd.DataFrame(curves, columns=["species", "a", "b", "measured", "rmse_m", "filled"])
    return np.where(gaps, expected * level[plots], height), report


def _site_level(plots: Array, height: Array, expected: Array, count: int) -> Array:
    """How much taller than the curves each plot's trees grow, drawn to 1 where few are measured."""
    prior = PRIOR_TREE_COUNT * expected.mean()
    found, foreseen = (np.bincount(plots, sums, minlength=count) for sums in (height, expected))
    return np.asarray((found + prior) / (foreseen + prior))


def _fit(diameter: Array, height: Array) -> tuple[float, float]:
    """Least squares on the means of 2% diameter classes, so that long lists cost no more."""
    classes = (np.log(diameter / diameter.min()) / 0.02).astype(np.intp)
    counts = np.bincount(classes)
    held = counts > 0
    diameters, heights = (np.bincount(classes, v)[held] / counts[held] for v in (diameter, height))
    weights = np.sqrt(counts[held])

    def slopes(ab: Array) -> Array:
        by_a = -2 * weights * diameters**2 / (ab[0] + ab[1] * diameters) ** 3
        return np.column_stack([by_a, by_a * diameters])

    # The least b keeps the curve under 120 m, however straight the measured part is.
    found = least_squares(
        lambda ab: weights * (naslund(diameters, *ab) - heights),
        x0=[1.5, 0.18],
        jac=slopes,
        bounds=([0, 0.092], [np.inf, np.inf]),
    )
    return float(found.x[0]), float(found.x[1])
