"""Estimate missing tree heights from a height-diameter curve fitted to the measured ones."""

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from phytomass.core.arrays import Array, Mask

BREAST_HEIGHT = 1.3  # m
MIN_HEIGHTS = 5
MIN_FOR_SPECIES = 20
PRIOR_TREE_COUNT = 3  # with this many heights, a plot's own ratio gets half of the weight
ALL_SPECIES = "all species"


def naslund(diameter: Array, a: float, b: float) -> Array:
    """Return the height in m for a diameter in cm, by Näslund's H = 1.3 + (D / (a + b D))^2."""
    return np.asarray(BREAST_HEIGHT + (diameter / (a + b * diameter)) ** 2)


def fill_heights(trees: pd.DataFrame, measured: Mask, gaps: Mask) -> tuple[Array, pd.DataFrame]:
    """Fill the gaps, and return the heights and the curves.

    A species with enough measured trees gets its own curve. The others share one.
    """
    diameter, height = trees["diameter_cm"].to_numpy(), trees["height_m"].to_numpy()
    species = trees["species"].array
    expected, curves, remaining = np.full(len(trees), np.nan), [], measured | gaps
    by_species = np.argsort(species.codes, kind="stable")
    members = np.split(by_species, np.bincount(species.codes).cumsum()[:-1])
    for name, rows in [*zip(species.categories, members, strict=False), (ALL_SPECIES, by_species)]:
        sample, to_predict = rows[measured[rows]], rows[remaining[rows]]
        if to_predict.size and (name == ALL_SPECIES or (name and sample.size >= MIN_FOR_SPECIES)):
            a, b = _fit(diameter[sample], height[sample])
            expected[to_predict], remaining[to_predict] = naslund(diameter[to_predict], a, b), False
            rmse = np.sqrt(np.mean((naslund(diameter[sample], a, b) - height[sample]) ** 2))
            curves.append((name, a, b, sample.size, rmse, gaps[to_predict].sum()))
    plots = trees["plot"].array.codes
    ratio = _plot_ratios(
        plots[measured], height[measured], expected[measured], int(plots.max()) + 1
    )
    report = pd.DataFrame(curves, columns=["species", "a", "b", "measured", "rmse_m", "filled"])
    return np.where(gaps, expected * ratio[plots], height), report


def _plot_ratios(plots: Array, height: Array, expected: Array, count: int) -> Array:
    """Return each plot's ratio of measured to predicted height, shrunk to 1 if it has few trees."""
    prior = PRIOR_TREE_COUNT * expected.mean()
    observed, predicted = (np.bincount(plots, sums, minlength=count) for sums in (height, expected))
    return np.asarray((observed + prior) / (predicted + prior))


def _fit(diameter: Array, height: Array) -> tuple[float, float]:
    """Fit a and b by weighted least squares, on the means of diameter classes that are 2% wide."""
    classes = (np.log(diameter / diameter.min()) / 0.02).astype(np.intp)
    counts = np.bincount(classes)
    occupied = counts > 0
    diameters, heights = (
        np.bincount(classes, v)[occupied] / counts[occupied] for v in (diameter, height)
    )
    weights = np.sqrt(counts[occupied])

    def jacobian(ab: Array) -> Array:
        by_a = -2 * weights * diameters**2 / (ab[0] + ab[1] * diameters) ** 3
        return np.column_stack([by_a, by_a * diameters])

    # The lower bound on b keeps the curve under 120 m, even if the data do not level off.
    found = least_squares(
        lambda ab: weights * (naslund(diameters, *ab) - heights),
        x0=[1.5, 0.18],
        jac=jacobian,
        bounds=([0, 0.092], [np.inf, np.inf]),
    )
    return float(found.x[0]), float(found.x[1])
