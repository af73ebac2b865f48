"""The posterior mean of the Gaussian process, and its held-out predictions for each fold.

The feature kernel is approximated by inducing points, and the variance that they miss is treated as
noise (Snelson and Ghahramani 2006). The spatial kernel is exact up to `EXACT_PLOTS` plots, and is
approximated in the same way for more.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from phytomass.core.arrays import Array
from phytomass.geo.variogram import Variogram
from phytomass.models.gaussian_process.algebra import (
    inverse_and_half_log_det,
    inverse_root,
    matern,
)
from phytomass.models.gaussian_process.axes import principal_axes, project
from phytomass.models.gaussian_process.kernels import MaternSum
from phytomass.models.gaussian_process.likelihood import LEVEL_VARIANCE, Covariance
from phytomass.models.gaussian_process.scaled_plots import ScaledPlots
from phytomass.models.kriging.surface import KrigedSurface
from phytomass.models.predictor import check_array, check_numbers

EXACT_PLOTS = 3000
FEATURE_CENTRES = 512
SPATIAL_CENTRES = 1536
_MAX_AXES = 32
_KEPT_VARIANCE = 0.99
_JITTER = 1e-5
_STRIP = 64  # locations whose distances are computed at once, which keeps them in the cache
_CHUNK = 2048  # plots whose basis is held at once


@dataclass(frozen=True, eq=False)
class FeatureTrend:
    """The part of the posterior mean that depends on the scaled features."""

    level: float
    directions: Array  # the linear term's slopes, then the axes of the smooth term
    smooth: MaternSum

    def __post_init__(self) -> None:
        check_numbers(self.level)
        check_array("directions", self.directions, np.float64, None, None)

    def predict(self, X: Array) -> Array:
        projected = project(X, self.directions)
        return np.asarray(self.smooth.predict(projected[:, 1:]) + projected[:, 0] + self.level)


@dataclass(frozen=True)
class Posterior:
    trend: FeatureTrend
    surfaces: tuple[KrigedSurface, ...]  # the spatial term, which stores the plots' coordinates
    held_out: Array  # each plot's prediction from the other folds
    held_out_trend: Array  # the same without the spatial term


class _InducingBasis:
    """A kernel approximated by basis functions, whose coefficients have unit prior variance."""

    def __init__(self, kernel: Callable[[Array, Array], Array], centres: Array) -> None:
        self.kernel, self.centres = kernel, centres
        matrix = kernel(centres, centres)
        self.variance = matrix[0, 0]
        self.root = inverse_root(matrix + _JITTER * self.variance * np.eye(len(centres)))

    def basis(self, points: Array) -> tuple[Array, Array]:
        """Return the basis functions at `points`, and the variance that they miss."""
        values = self.kernel(points, self.centres) @ self.root.T
        return values, (self.variance - np.einsum("ij,ij->i", values, values)).clip(min=0)

    def weights(self, coefficients: Array) -> Array:
        return np.asarray(coefficients @ self.root)


class _Conditioning:
    def __init__(self, data: ScaledPlots, covariance: Covariance) -> None:
        self.data, self.covariance = data, covariance
        self.generator = np.random.default_rng(data.seed)
        self.axes = _leading_axes(data.features, covariance.smooth_map)
        self.points = data.features @ self.axes
        self.smooth = _InducingBasis(
            lambda a, b: covariance.smooth_variance * matern(a, b),
            self._centres(self.points, FEATURE_CENTRES),
        )
        self.linear = np.linalg.qr(covariance.linear_map.T).R.T  # half the columns
        self.width = 1 + len(self.linear) + len(self.smooth.centres)

    def _centres(self, points: Array, count: int) -> Array:
        return self.generator.permutation(np.unique(points, axis=0))[:count]

    def _spatial_term(self, location: Array, others: Array) -> Array:
        strips = np.array_split(location, -(-len(location) // _STRIP))
        return np.vstack([self.covariance.spatial_term(cdist(strip, others)) for strip in strips])

    def _feature_basis(self, rows: Array) -> tuple[Array, Array]:
        """Return the basis functions at the given plots, and the plots' noise variance."""
        smooth, missed = self.smooth.basis(self.points[rows])
        level = np.full(len(rows), np.sqrt(LEVEL_VARIANCE))
        basis = np.column_stack([level, self.data.features[rows] @ self.linear, smooth])
        return basis, self.covariance.noise[rows] + missed

    def by_plots(self, location: Array, folds: Sequence[Array]) -> Posterior:
        """Solve for a weight on each plot. Folds are left out in closed form."""
        target = self.data.target
        basis, noise = self._feature_basis(np.arange(len(target)))
        matrix = self._spatial_term(location, location)
        matrix += basis @ basis.T
        matrix.flat[:: len(target) + 1] += noise
        precision, _ = inverse_and_half_log_det(matrix)
        weights = precision @ target
        whole, trend = np.zeros((2, len(target)))
        for fold in folds:
            errors = np.linalg.solve(precision[np.ix_(fold, fold)], weights[fold])
            whole[fold] = target[fold] - errors
            trend[fold] = basis[fold] @ ((weights - errors @ precision[fold]) @ basis)
        return Posterior(
            self._trend(weights @ basis), self._surfaces(location, weights), whole, trend
        )

    def by_basis(self, location: Array | None, folds: Sequence[Array]) -> Posterior:
        """Solve for a coefficient on each basis function, in time linear in the plots."""
        spatial = None
        if location is not None:
            spatial = _InducingBasis(self._spatial_term, self._centres(location, SPATIAL_CENTRES))

        def chunks(rows: Array) -> Iterator[tuple[Array, Array, Array]]:
            for chunk in np.array_split(rows, -(-len(rows) // _CHUNK)):
                basis, noise = self._feature_basis(chunk)
                if spatial is not None and location is not None:
                    more, missed = spatial.basis(location[chunk])
                    basis, noise = np.hstack([basis, more]), noise + missed
                yield chunk, basis, noise

        target = self.data.target
        moments = [_moments(chunks(fold), target) for fold in folds]
        total = sum(moments[1:], moments[0])
        whole, trend = np.zeros((2, len(target)))
        for fold, own in zip(folds, moments, strict=True):
            coefficients = _ridge(total - own)
            for chunk, basis, _ in chunks(fold):
                whole[chunk] = basis @ coefficients
                trend[chunk] = basis[:, : self.width] @ coefficients[: self.width]
        of_features, of_location = np.split(_ridge(total), [self.width])
        surfaces = self._surfaces(spatial.centres, spatial.weights(of_location)) if spatial else ()
        return Posterior(self._trend(of_features), surfaces, whole, trend)

    def _trend(self, coefficients: Array) -> FeatureTrend:
        level, linear, smooth = np.split(coefficients, [1, 1 + len(self.linear)])
        weights = self.covariance.smooth_variance * self.smooth.weights(smooth)
        return FeatureTrend(
            level=float(level[0] * np.sqrt(LEVEL_VARIANCE)),
            directions=np.column_stack([self.linear @ linear, self.axes]),
            smooth=MaternSum(self.smooth.centres, weights),
        )

    def _surfaces(self, location: Array, weights: Array) -> tuple[KrigedSurface, ...]:
        knots, visits = np.unique(location, axis=0, return_inverse=True)
        weights = np.bincount(visits.ravel(), weights)
        nugget = float(self.covariance.noise.mean())
        terms = zip(self.covariance.sills.tolist(), self.covariance.ranges.tolist(), strict=True)
        variograms = (Variogram("exponential", nugget, sill, scale) for sill, scale in terms)
        return tuple(KrigedSurface(variogram, knots, weights, 0.0) for variogram in variograms)


def condition(data: ScaledPlots, covariance: Covariance, folds: Sequence[Array]) -> Posterior:
    """Condition the process on the plots. `folds` must hold out every plot exactly once."""
    conditioning = _Conditioning(data, covariance)
    location = data.location if len(covariance.ranges) else None
    if location is not None and len(location) <= EXACT_PLOTS:
        return conditioning.by_plots(location, folds)
    return conditioning.by_basis(location, folds)


def _leading_axes(features: Array, mapping: Array) -> Array:
    """Find the few directions that explain nearly all of the variance after `mapping`."""
    variances, axes = principal_axes(features @ mapping)
    needed = np.searchsorted(np.cumsum(variances), _KEPT_VARIANCE * variances.sum()) + 1
    return np.asarray(mapping @ axes[:, : min(needed, _MAX_AXES)])


def _moments(chunks: Iterator[tuple[Array, Array, Array]], target: Array) -> Array:
    """Sum the noise-weighted cross products of the basis and, in the last column, the target."""
    weighted = (
        np.column_stack([basis, target[rows]]) / np.sqrt(noise)[:, None]
        for rows, basis, noise in chunks
    )
    return np.asarray(sum(part.T @ part for part in weighted))


def _ridge(moments: Array) -> Array:
    return np.linalg.solve(moments[:-1, :-1] + np.eye(len(moments) - 1), moments[:-1, -1])
