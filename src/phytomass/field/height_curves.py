"""Height-diameter curves, with their errors. Heights are in m, and diameters in cm."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import least_squares

from phytomass.core.arrays import Array

BREAST_HEIGHT = 1.3
REGIONAL_CURVE_ERROR = 0.1  # assumed: the share by which a region's curve misses one site


@dataclass(frozen=True)
class RegionalCurve:
    """H = a (1 - exp(-b D^c)), as published by Feldpausch et al. (2012)."""

    a: float
    b: float
    c: float
    residual_sd: float  # m

    def height(self, diameter: Array) -> Array:
        return np.asarray(self.a * -np.expm1(-self.b * diameter**self.c))

    def relative_sd(self, diameter: Array) -> Array:
        """Return the standard deviation of one tree's height, as a share of that height."""
        return np.asarray(np.minimum(self.residual_sd / self.height(diameter), 0.5))

    def curve_error(self, diameter: Array) -> Array:
        """Return the relative change in height for each of two standard normal errors."""
        return np.outer([REGIONAL_CURVE_ERROR, 0], np.ones(len(diameter)))


REGIONAL_CURVES = {
    "pantropical": RegionalCurve(50.874, 0.0420, 0.7840, 5.479),
    "africa": RegionalCurve(50.096, 0.03711, 0.8291, 5.739),
    "central-africa": RegionalCurve(50.453, 0.0471, 0.8120, 6.177),
    "east-africa": RegionalCurve(43.974, 0.0334, 0.8546, 5.466),
    "west-africa": RegionalCurve(53.133, 0.0331, 0.8329, 5.165),
    "south-america": RegionalCurve(42.574, 0.0482, 0.8307, 5.619),
    "brazilian-shield": RegionalCurve(227.35, 0.0139, 0.5550, 4.683),
    "east-central-amazonia": RegionalCurve(48.131, 0.0375, 0.8228, 4.918),
    "guiana-shield": RegionalCurve(42.845, 0.0433, 0.9372, 5.285),
    "west-amazonia": RegionalCurve(46.263, 0.0876, 0.6072, 5.277),
    "south-east-asia": RegionalCurve(57.122, 0.0332, 0.8468, 5.691),
    "north-australia": RegionalCurve(41.721, 0.0529, 0.7755, 4.042),
}


@dataclass(frozen=True, eq=False)
class NaslundCurve:
    """H = 1.3 + (D / (a + b D))^2, fitted to measured trees."""

    a: float
    b: float
    rmse: float  # m
    relative_rmse: float
    covariance_root: Array  # times two standard normal numbers, it gives errors of a and b

    @classmethod
    def fit(cls, diameter: Array, height: Array) -> Self:
        a, b = _least_squares(diameter, height)
        expected, slopes = _naslund(diameter, a, b), _slopes(diameter, a, b)
        residuals, correction = height - expected, len(height) / (len(height) - 2)
        # The sandwich estimator, because tall trees scatter more than short ones.
        influence = np.linalg.pinv(slopes) * residuals
        variances, axes = np.linalg.eigh(correction * influence @ influence.T)
        rmse, relative = (np.sqrt(np.mean(r**2)) for r in (residuals, residuals / expected))
        return cls(a, b, rmse, relative * correction**0.5, axes * np.sqrt(variances.clip(0)))

    def height(self, diameter: Array) -> Array:
        return _naslund(diameter, self.a, self.b)

    def relative_sd(self, diameter: Array) -> Array:
        return np.full(len(diameter), self.relative_rmse)

    def curve_error(self, diameter: Array) -> Array:
        changes = _slopes(diameter, self.a, self.b) @ self.covariance_root
        return np.asarray(changes.T / self.height(diameter))


HeightCurve = RegionalCurve | NaslundCurve


def _naslund(diameter: Array, a: float, b: float) -> Array:
    return np.asarray(BREAST_HEIGHT + (diameter / (a + b * diameter)) ** 2)


def _slopes(diameter: Array, a: float, b: float) -> Array:
    """Return the derivatives of height by a and by b, as two columns."""
    by_a = -2 * diameter**2 / (a + b * diameter) ** 3
    return np.column_stack([by_a, by_a * diameter])


def _least_squares(diameter: Array, height: Array) -> tuple[float, float]:
    """Fit a and b by weighted least squares, on the means of diameter classes that are 2% wide."""
    classes = (np.log(diameter / diameter.min()) / 0.02).astype(np.intp)
    counts = np.bincount(classes)
    occupied = counts > 0
    diameters, heights = (
        np.bincount(classes, v)[occupied] / counts[occupied] for v in (diameter, height)
    )
    weights = np.sqrt(counts[occupied])
    # The lower bound on b keeps the curve under 120 m, even if the data do not level off.
    found = least_squares(
        lambda ab: weights * (_naslund(diameters, *ab) - heights),
        x0=[1.5, 0.18],
        jac=lambda ab: weights[:, None] * _slopes(diameters, *ab),
        bounds=([0, 0.092], [np.inf, np.inf]),
    )
    return float(found.x[0]), float(found.x[1])
