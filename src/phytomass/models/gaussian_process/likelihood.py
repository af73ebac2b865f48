"""The covariance of the Gaussian process, and its fit by penalised marginal likelihood.

See Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, section 5.4.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from phytomass.core.arrays import Array
from phytomass.models.gaussian_process.algebra import decay, distances, inverse_and_half_log_det
from phytomass.models.gaussian_process.axes import whitening
from phytomass.models.gaussian_process.inputs import Inputs
from phytomass.models.learners.base import centre_and_spread

LEVEL_VARIANCE = 1.0  # of the unknown mean; like all variances here, in that of the target
_MIN_NOISE = 1e-3
_BLOCK_PLOTS = 500
_MAX_BLOCKS = 4
_EVALUATIONS = 30

# Log-normal priors, as a median and the standard deviation of the logarithm. Pairs are for the
# importance-weighted and the whitened view of the features, or for short and long distances.
_PRIORS = np.array(
    [
        (0.4, 1.5),  # smooth variance
        (0.3, 1.5),  # noise variance
        (1.0, 0.5),  # the factor by which noise grows per standard deviation of the estimate
        *[(0.5, 1.5), (0.2, 1.5)],  # inverse squared length scales
        *[(0.1, 2.0), (0.05, 2.0)],  # linear variances
        *[(0.07, 1.5)] * 2,  # sills
        *[(1.0, 1.0)] * 2,  # ranges, as multiples of those that the plots' spacing suggests
    ]
)
_SHARED = len(_PRIORS)
_SHARED_STEP = 0.3  # the data pin these down more tightly than the rest; this evens the curvature
_FEATURE_SPREAD = 0.5  # of each feature's log length scale about that of its view


@dataclass(frozen=True)
class Covariance:
    """Matérn 3/2 and linear in the features, plus exponentials in distance, plus noise."""

    smooth_variance: float
    smooth_map: Array  # from scores to the space in which the Matérn kernel has unit scale
    linear_map: Array  # from scores to terms whose coefficients have unit variance
    sills: Array
    ranges: Array  # metres
    noise: Array  # for each plot

    def by_distance(self, metres: Array) -> Array:
        terms = zip(self.sills, self.ranges, strict=True)
        return sum((sill * decay(metres / reach) for sill, reach in terms), np.zeros_like(metres))


class Likelihood:
    """The negative log posterior of the parameters, summed over independent blocks of plots."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.views = np.hstack([np.diag(np.sqrt(inputs.relevance)), whitening(inputs.scores)])
        self.view_of = np.repeat([0, 1], len(self.views))
        centre, spread = centre_and_spread(inputs.pilot)
        self.level = ((inputs.pilot - centre) / spread).clip(-2, 2)
        self.blocks = _blocks(inputs)
        places = inputs.location
        self.metres = [None if places is None else cdist(places[b], places[b]) for b in self.blocks]
        self.spacings = _spacings([metres for metres in self.metres if metres is not None])
        self.size = _SHARED + self.views.shape[1]

    def covariance(self, free: Array) -> Covariance:
        shared = _PRIORS[:, 0] * np.exp(_SHARED_STEP * free[:_SHARED])
        smooth, noise, growth = shared[:3]
        precisions, slopes, sills, ranges = shared[3:].reshape(4, 2)
        own = np.exp(_FEATURE_SPREAD * free[_SHARED:])
        return Covariance(
            smooth_variance=float(smooth),
            smooth_map=self.views * np.sqrt(precisions[self.view_of] * own),
            linear_map=self.views * np.sqrt(slopes[self.view_of]),
            sills=sills[: len(self.spacings)],
            ranges=ranges[: len(self.spacings)] * self.spacings,
            noise=noise * self.inputs.noise_scale * growth**self.level + _MIN_NOISE,
        )

    def __call__(self, free: Array) -> tuple[float, Array]:
        covariance = self.covariance(free)
        widths = np.append(_PRIORS[:, 1] / _SHARED_STEP, np.ones(self.size - _SHARED))
        loss, gradient = np.sum((free / widths) ** 2) / 2, free / widths**2
        for rows, metres in zip(self.blocks, self.metres, strict=True):
            block_loss, shared, own = self._block(covariance, rows, metres)
            loss += block_loss
            gradient += np.append(_SHARED_STEP * shared, _FEATURE_SPREAD * own)
        return float(loss), gradient

    def _block(
        self, given: Covariance, rows: Array, metres: Array | None
    ) -> tuple[float, Array, Array]:
        """The loss, and its slopes in the logarithms of the shared and the features' parameters."""
        scores, target = self.inputs.scores[rows], self.inputs.target[rows]
        points, terms = scores @ given.smooth_map, scores @ given.linear_map
        apart = distances(points, points)
        fading = given.smooth_variance * decay(apart)
        smooth = (1 + apart) * fading
        reaches = [] if metres is None else [metres / reach for reach in given.ranges]
        spatial = [sill * decay(r) for sill, r in zip(given.sills, reaches, strict=True)]
        matrix = terms @ terms.T
        for part in (smooth, LEVEL_VARIANCE, *spatial):
            matrix += part
        matrix.flat[:: len(rows) + 1] += given.noise[rows]

        # The slope of the loss in a parameter is half the sum of `pull` times that of `matrix`.
        pull, half_log_det = inverse_and_half_log_det(matrix)
        weights = pull @ target
        pull -= np.outer(weights, weights)
        fading *= pull
        by_scale = (points * (fading @ points)).sum(axis=0) - fading.sum(axis=0) @ points**2
        by_noise = np.diag(pull) * (given.noise[rows] - _MIN_NOISE)
        shared = np.zeros(_SHARED)
        shared[:3] = np.vdot(pull, smooth), by_noise.sum(), by_noise @ self.level[rows]
        shared[3:5] = np.bincount(self.view_of, by_scale)
        shared[5:7] = np.bincount(self.view_of, (terms * (pull @ terms)).sum(axis=0))
        for index, (part, r) in enumerate(zip(spatial, reaches, strict=True)):
            part *= pull
            shared[[7 + index, 9 + index]] = part.sum(), np.vdot(part, r)
        return half_log_det + weights @ target / 2, shared / 2, by_scale / 2


def fit_covariance(inputs: Inputs) -> Covariance:
    likelihood = Likelihood(inputs)
    limits = np.append(4 * _PRIORS[:, 1] / _SHARED_STEP, np.full(likelihood.size - _SHARED, 6))
    best = minimize(
        likelihood,
        np.zeros(likelihood.size),
        jac=True,
        method="L-BFGS-B",
        bounds=np.column_stack([-limits, limits]),
        options={"maxfun": _EVALUATIONS, "ftol": 1e-4},
    )
    return likelihood.covariance(best.x)


def _blocks(inputs: Inputs) -> list[Array]:
    """A random sample of the plots, cut into blocks that mostly keep groups together."""
    generator = np.random.default_rng(inputs.seed)
    rows = generator.permutation(len(inputs.target))[: _MAX_BLOCKS * _BLOCK_PLOTS]
    if inputs.groups is not None:
        turns = generator.permutation(inputs.groups.max() + 1)
        rows = rows[np.argsort(turns[inputs.groups[rows]], kind="stable")]
    return np.array_split(rows, -(-len(rows) // _BLOCK_PLOTS))


def _spacings(blocks: list[Array]) -> Array:
    """Likely ranges: a little over the gap between neighbours, and a part of the plots' extent."""
    apart = [np.where(metres > 0, metres, np.nan) for metres in blocks if metres.any()]
    if not apart:
        return np.empty(0)
    near = np.median(np.concatenate([np.nanmin(metres, axis=1) for metres in apart]))
    far = np.nanmedian(apart[0]) / 2
    return np.array([near**0.75 * far**0.25, far])
