"""Simulated plots with a known truth."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from phytomass.core.columns import EAST, GROUP, NORTH
from phytomass.models.training import TrainingSet


def smooth_field(points, scale, rng):
    """Unit variance, with correlation exp(−distance / scale)."""
    covariance = np.exp(-cdist(points, points) / scale) + 1e-9 * np.eye(len(points))
    return np.linalg.cholesky(covariance) @ rng.normal(size=len(points))


def plots(count=150, features=6, *, spatial=0.0, noise=5.0, seed=0):
    """The target rises with f0, f1 and f2; `spatial` is the size of an unseen smooth effect."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((count, features))).add_prefix("f")
    points = rng.uniform(0, 10_000, (count, 2))
    y = 100 + 60 * X.f0 + 50 * X.f1**2 + 40 * X.f2 + rng.normal(0, noise, count)
    if spatial:
        y += spatial * smooth_field(points, 2500, rng)
    X[[EAST, NORTH]] = points
    return X, y.to_numpy()


def noise_clusters(clusters, size, features, seed=0):
    """The plots of a cluster share a pixel and a random target: nothing can be learnt."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(clusters, features))).add_prefix("f")
    X[[EAST, NORTH]] = rng.uniform(0, 10_000, (clusters, 2))
    X[GROUP] = np.arange(clusters)
    rows = np.repeat(np.arange(clusters), size)
    return X.iloc[rows].reset_index(drop=True), rng.normal(150, 30, clusters)[rows]


def training(X, y, splitter=None):
    return TrainingSet(X.filter(regex="^f").to_numpy(), y, X.filter(like="@"), splitter, 0)


def rmse(predicted, observed):
    return float(np.sqrt(np.mean((predicted - observed) ** 2)))
