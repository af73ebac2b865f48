"""The Gaussian process given the plots, and what it would have predicted without each fold.

The feature kernel is spanned by inducing points, and what they miss counts as noise (Snelson and
Ghahramani 2006). The distance kernel is exact up to `EXACT_PLOTS`, and then treated alike.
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
from phytomass.models.gaussian_process.inputs import Inputs
from phytomass.models.gaussian_process.kernels import MaternSum
from phytomass.models.gaussian_process.likelihood import LEVEL_VARIANCE, Covariance
from phytomass.models.kriging.surface import KrigedSurface
from phytomass.models.predictor import check_array, check_numbers

EXACT_PLOTS = 3000
FEATURE_CENTRES = 512
PLACE_CENTRES = 1536
_MAX_AXES = 32
_KEPT_VARIANCE = 0.99
_JITTER = 1e-5
_STRIP = 64  # places whose distances are worked on at once, which keeps them in the cache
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
    surfaces: tuple[KrigedSurface, ...]  # the distance term, which holds positions of plots
    held_out: Array  # of each plot, from the other folds
    held_out_trend: Array  # the same without the distance term


class _Inducing:
    """A kernel as a finite basis, whose coefficients have unit prior variance."""

    def __init__(self, between: Callable[[Array, Array], Array], centres: Array) -> None:
        self.between, self.centres = between, centres
        matrix = between(centres, centres)
        self.variance = matrix[0, 0]
        self.root = inverse_root(matrix + _JITTER * self.variance * np.eye(len(centres)))

    def basis(self, points: Array) -> tuple[Array, Array]:
        """The basis at `points`, and the variance that it misses."""
        values = self.between(points, self.centres) @ self.root.T
        return values, (self.variance - np.einsum("ij,ij->i", values, values)).clip(min=0)

    def weights(self, coefficients: Array) -> Array:
        return np.asarray(coefficients @ self.root)


class _Conditioning:
    def __init__(self, inputs: Inputs, covariance: Covariance) -> None:
        self.inputs, self.covariance = inputs, covariance
        self.generator = np.random.default_rng(inputs.seed)
        self.axes = _leading_axes(inputs.scores, covariance.smooth_map)
        self.points = inputs.scores @ self.axes
        self.smooth = _Inducing(
            lambda a, b: covariance.smooth_variance * matern(a, b),
            self._centres(self.points, FEATURE_CENTRES),
        )
        self.linear = np.linalg.qr(covariance.linear_map.T).R.T  # half the columns
        self.width = 1 + len(self.linear) + len(self.smooth.centres)

    def _centres(self, points: Array, count: int) -> Array:
        return self.generator.permutation(np.unique(points, axis=0))[:count]

    def _by_distance(self, places: Array, others: Array) -> Array:
        strips = np.array_split(places, -(-len(places) // _STRIP))
        return np.vstack([self.covariance.by_distance(cdist(strip, others)) for strip in strips])

    def _feature_basis(self, rows: Array) -> tuple[Array, Array]:
        """The basis at those plots, and their noise."""
        smooth, missed = self.smooth.basis(self.points[rows])
        level = np.full(len(rows), np.sqrt(LEVEL_VARIANCE))
        basis = np.column_stack([level, self.inputs.scores[rows] @ self.linear, smooth])
        return basis, self.covariance.noise[rows] + missed

    def by_plots(self, places: Array, folds: Sequence[Array]) -> Posterior:
        """Solve for a weight on each plot. Folds are left out in closed form."""
        target = self.inputs.target
        basis, noise = self._feature_basis(np.arange(len(target)))
        matrix = self._by_distance(places, places)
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
            self._trend(weights @ basis), self._surfaces(places, weights), whole, trend
        )

    def by_basis(self, places: Array | None, folds: Sequence[Array]) -> Posterior:
        """Solve for a coefficient on each basis function, in time linear in the plots."""
        spatial = None
        if places is not None:
            spatial = _Inducing(self._by_distance, self._centres(places, PLACE_CENTRES))

        def chunks(rows: Array) -> Iterator[tuple[Array, Array, Array]]:
            for chunk in np.array_split(rows, -(-len(rows) // _CHUNK)):
                basis, noise = self._feature_basis(chunk)
                if spatial is not None and places is not None:
                    more, missed = spatial.basis(places[chunk])
                    basis, noise = np.hstack([basis, more]), noise + missed
                yield chunk, basis, noise

        target = self.inputs.target
        moments = [_moments(chunks(fold), target) for fold in folds]
        total = sum(moments[1:], moments[0])
        whole, trend = np.zeros((2, len(target)))
        for fold, own in zip(folds, moments, strict=True):
            coefficients = _ridge(total - own)
            for chunk, basis, _ in chunks(fold):
                whole[chunk] = basis @ coefficients
                trend[chunk] = basis[:, : self.width] @ coefficients[: self.width]
        of_features, of_places = np.split(_ridge(total), [self.width])
        surfaces = self._surfaces(spatial.centres, spatial.weights(of_places)) if spatial else ()
        return Posterior(self._trend(of_features), surfaces, whole, trend)

    def _trend(self, coefficients: Array) -> FeatureTrend:
        level, linear, smooth = np.split(coefficients, [1, 1 + len(self.linear)])
        weights = self.covariance.smooth_variance * self.smooth.weights(smooth)
        return FeatureTrend(
            level=float(level[0] * np.sqrt(LEVEL_VARIANCE)),
            directions=np.column_stack([self.linear @ linear, self.axes]),
            smooth=MaternSum(self.smooth.centres, weights),
        )

    def _surfaces(self, places: Array, weights: Array) -> tuple[KrigedSurface, ...]:
        knots, visits = np.unique(places, axis=0, return_inverse=True)
        weights = np.bincount(visits.ravel(), weights)
        nugget = float(self.covariance.noise.mean())
        terms = zip(self.covariance.sills.tolist(), self.covariance.ranges.tolist(), strict=True)
        variograms = (Variogram("exponential", nugget, sill, reach) for sill, reach in terms)
        return tuple(KrigedSurface(variogram, knots, weights, 0.0) for variogram in variograms)


def condition(inputs: Inputs, covariance: Covariance, folds: Sequence[Array]) -> Posterior:
    """`folds` hold out every plot once."""
    conditioning = _Conditioning(inputs, covariance)
    places = inputs.location if len(covariance.ranges) else None
    if places is not None and len(places) <= EXACT_PLOTS:
        return conditioning.by_plots(places, folds)
    return conditioning.by_basis(places, folds)


def _leading_axes(scores: Array, mapping: Array) -> Array:
    """The few directions that make up nearly all of the distances after `mapping`."""
    variances, axes = principal_axes(scores @ mapping)
    needed = np.searchsorted(np.cumsum(variances), _KEPT_VARIANCE * variances.sum()) + 1
    return np.asarray(mapping @ axes[:, : min(needed, _MAX_AXES)])


def _moments(chunks: Iterator[tuple[Array, Array, Array]], target: Array) -> Array:
    """Noise-weighted cross products of the basis and, in the last column, the target."""
    weighted = (
        np.column_stack([basis, target[rows]]) / np.sqrt(noise)[:, None]
        for rows, basis, noise in chunks
    )
    return np.asarray(sum(part.T @ part for part in weighted))


def _ridge(moments: Array) -> Array:
    return np.linalg.solve(moments[:-1, :-1] + np.eye(len(moments) - 1), moments[:-1, -1])
