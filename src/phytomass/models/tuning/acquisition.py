"""Where Bayesian search looks next (Jones, Schonlau and Welch, 1998)."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from phytomass.core.arrays import Array

LENGTH_SCALES = (0.15, 0.3, 0.6, 1.2, 2.4)  # sides of the unit cube
NOISES = (1e-4, 1e-2, 1e-1)  # shares of the losses' variance


def expected_improvement(tried: Array, losses: Array, candidates: Array) -> Array:
    """By how much each candidate should undercut the least loss, in the losses' deviations.

    The surrogate is a Matérn 5/2 Gaussian process, chosen by marginal likelihood.
    """
    scores = (losses - losses.mean()) / (losses.std() or 1)
    fits = [_surrogate(tried, scores, scale, noise) for scale in LENGTH_SCALES for noise in NOISES]
    _, scale, factor, whitened = min(fits, key=lambda fit: fit[0])
    reach = solve_triangular(factor, _matern(tried, candidates, scale), lower=True)
    spread = np.sqrt(np.maximum(1 - (reach**2).sum(axis=0), 1e-12))
    z = (scores.min() - whitened @ reach) / spread
    return np.asarray(spread * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi)))


def _surrogate(
    tried: Array, scores: Array, scale: float, noise: float
) -> tuple[float, float, Array, Array]:
    """Negative log likelihood, the scale, the covariance's factor, and the scores it whitens."""
    factor = cholesky(_matern(tried, tried, scale) + noise * np.eye(len(tried)), lower=True)
    whitened = solve_triangular(factor, scores, lower=True)
    return whitened @ whitened / 2 + np.log(factor.diagonal()).sum(), scale, factor, whitened


def _matern(first: Array, second: Array, scale: float) -> Array:
    r = np.sqrt(5) * cdist(first, second) / scale
    return np.asarray((1 + r + r * r / 3) * np.exp(-r))
