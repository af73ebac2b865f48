"""The unit-level EBLUP: empirical best linear unbiased prediction of the means of small areas.

The nested error model of Battese, Harter and Fuller (1988) is y = x'b + u + e, where the plots of
an area share u. Every quantity is a sum over plots or areas, so the time is linear in both.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar

from phytomass.core.arrays import Array

MAX_CORRELATION = 1 - 1e-9
_TINY = 1e-300  # keeps the logarithm finite when the predictors fit the plots exactly


@dataclass(frozen=True, eq=False)
class AreaMeans:
    """The weighted means of the plots in each area. They are 0 in an area without plots."""

    x: Array  # with shape (areas, predictors)
    y: Array
    size: Array  # Kish's effective number of plots

    @classmethod
    def of(cls, x: Array, y: Array, area: Array, weights: Array, count: int) -> "AreaMeans":
        """Average the plots by `area`, which numbers `count` areas from 0."""
        totals = np.bincount(area, weights, count)
        shares = weights / totals[area]
        means = np.column_stack([np.bincount(area, shares * each, count) for each in (*x.T, y)])
        squares = np.bincount(area, shares**2, count)
        return cls(means[:, :-1], means[:, -1], (totals > 0) / np.where(totals > 0, squares, 1))


@dataclass(frozen=True, eq=False)
class NestedErrorFit:
    area_variance: float
    plot_variance: float
    coefficients: Array
    covariance: Array  # of the coefficients
    counts: Array  # the number of plots in each area that was fitted

    def predict(self, population_x: Array, plots: AreaMeans) -> tuple[Array, Array]:
        """Return each area's mean, and its MSE if the two variances were known (g1 + g2)."""
        shrinkage = _shrinkage(self.area_variance / self.plot_variance, plots.size)
        residuals = plots.y - plots.x @ self.coefficients
        mean = population_x @ self.coefficients + shrinkage * residuals
        contrast = population_x - shrinkage[:, None] * plots.x
        g2 = np.einsum("ip,pq,iq->i", contrast, self.covariance, contrast)
        return mean, (1 - shrinkage) * self.area_variance + g2

    def g3(self, size: Array) -> Array:
        """Return the MSE that is due to estimating the two variances (Prasad and Rao 1990)."""
        ratio, counts = self.area_variance / self.plot_variance, self.counts
        inverse = 1 / (1 + counts * ratio) ** 2
        mixed = counts @ inverse
        information = np.array([[counts**2 @ inverse, mixed], [mixed, sum(counts - 1 + inverse)]])
        gradient = np.array([1, -ratio])
        variance_of_ratio = 2 * gradient @ np.linalg.solve(information, gradient)
        return np.asarray(self.plot_variance * variance_of_ratio * size / (1 + size * ratio) ** 3)


@dataclass(frozen=True, eq=False)
class NestedErrorModel:
    """The plots to which the model is fitted.

    `x` must have full rank and include the intercept. `area` numbers the areas from 0, with no
    gaps. With unequal `weights`, the predictions are the pseudo-EBLUP of You and Rao (2002).
    """

    x: Array
    y: Array
    area: Array
    weights: Array

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.area)

    def reml_correlation(self) -> float:
        """Estimate the areas' share of the variance by restricted maximum likelihood (REML)."""
        grid = np.linspace(0, 1, 41) ** 2 * MAX_CORRELATION  # the likelihood may have two peaks
        best = int(np.argmin([self.deviance(each) for each in grid]))
        bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        found = minimize_scalar(self.deviance, bounds=bounds, options={"xatol": 1e-10})
        return float(min(grid[best], found.x, key=self.deviance))

    def deviance(self, correlation: float) -> float:
        """Return -2 times the restricted log-likelihood, up to a constant."""
        ratio = correlation / (1 - correlation)
        variance, normal_matrix = self._least_squares(ratio)
        determinants = np.log1p(self.counts * ratio).sum() + np.linalg.slogdet(normal_matrix)[1]
        return float((len(self.y) - self.x.shape[1]) * np.log(variance) + determinants)

    def fit(self, correlation: float) -> NestedErrorFit:
        """Fit the model, given the areas' share of the variance (the intraclass correlation)."""
        ratio = correlation / (1 - correlation)
        variance, _ = self._least_squares(ratio)
        means = AreaMeans.of(self.x, self.y, self.area, self.weights, len(self.counts))
        shrunk = _shrinkage(ratio, means.size)[:, None] * means.x
        instruments = self.weights[:, None] * (self.x - shrunk[self.area])
        influence = np.linalg.solve(instruments.T @ self.x, instruments.T)
        by_area = np.array([np.bincount(self.area, each) for each in influence])
        covariance = variance * (influence @ influence.T + ratio * by_area @ by_area.T)
        coefficients = influence @ self.y
        return NestedErrorFit(ratio * variance, variance, coefficients, covariance, self.counts)

    def _least_squares(self, ratio: float) -> tuple[float, Array]:
        """Return the plot variance and the normal matrix of generalised least squares."""
        within, means = self._moments
        products = within + (means.T * (self.counts / (1 + self.counts * ratio))) @ means
        normal_matrix, cross = products[:-1, :-1], products[:-1, -1]
        squares = products[-1, -1] - cross @ np.linalg.solve(normal_matrix, cross)
        return max(squares / (len(self.y) - self.x.shape[1]), _TINY), normal_matrix

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """The cross products of x and y within the areas, and their means in each area."""
        means = AreaMeans.of(self.x, self.y, self.area, np.ones(len(self.y)), len(self.counts))
        both = np.column_stack([means.x, means.y])
        centred = np.column_stack([self.x, self.y]) - both[self.area]
        return centred.T @ centred, both


def independent_columns(x: Array) -> list[int]:
    """List the columns that are not linear combinations of the columns before them."""
    scaled = x / np.maximum(np.linalg.norm(x, axis=0), _TINY)
    kept: list[int] = []
    for column in range(x.shape[1]):
        if np.linalg.matrix_rank(scaled[:, [*kept, column]], tol=1e-6) > len(kept):
            kept.append(column)
    return kept


def _shrinkage(ratio: float, size: Array) -> Array:
    """Return the weight that an area's own plots get, usually written as gamma."""
    return np.asarray(size * ratio / (1 + size * ratio))
