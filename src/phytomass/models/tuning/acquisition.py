"""The acquisition function of Bayesian search (Jones, Schonlau and Welch 1998)."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from phytomass.core.arrays import Array

LENGTH_SCALES = (0.15, 0.3, 0.6, 1.2, 2.4)  # the search space is scaled to the unit cube
NOISES = (1e-4, 1e-2, 1e-1)  # shares of the losses' variance


def expected_improvement(tried: Array, losses: Array, candidates: Array) -> Array:
    """Return each candidate's expected improvement on the lowest loss so far.

    The unit is the standard deviation of the losses. The surrogate model is a Matérn 5/2 Gaussian
    process, whose length scale and noise are chosen by marginal likelihood.
    """
    scores = (losses - losses.mean()) / (losses.std() or 1)
    fits = [_surrogate(tried, scores, scale, noise) for scale in LENGTH_SCALES for noise in NOISES]
    _, scale, factor, whitened = min(fits, key=lambda fit: fit[0])
    projections = solve_triangular(factor, _matern(tried, candidates, scale), lower=True)
    sd = np.sqrt(np.maximum(1 - (projections**2).sum(axis=0), 1e-12))
    z = (scores.min() - whitened @ projections) / sd
    return np.asarray(sd * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi)))


def _surrogate(
    tried: Array, scores: Array, scale: float, noise: float
) -> tuple[float, float, Array, Array]:
    """Return the negative log likelihood, scale, Cholesky factor and whitened scores."""
    factor = cholesky(_matern(tried, tried, scale) + noise * np.eye(len(tried)), lower=True)
    whitened = solve_triangular(factor, scores, lower=True)
    return whitened @ whitened / 2 + np.log(factor.diagonal()).sum(), scale, factor, whitened


def _matern(first: Array, second: Array, scale: float) -> Array:
    r = np.sqrt(5) * cdist(first, second) / scale
    return np.asarray((1 + r + r * r / 3) * np.exp(-r))
