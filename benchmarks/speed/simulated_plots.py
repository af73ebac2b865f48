"""A simulated table for timing learners: correlated bands that saturate, and a noisy target."""

import numpy as np

PLOTS = 1812


def simulated_plots(rows, features, seed=0):
    """Draw column-major float32 features and a target, from one population for every seed."""
    loadings = np.random.default_rng(features).normal(size=(6, features))
    loadings[:, 20:] = 0  # further features are noise
    random = np.random.default_rng(seed)
    stand = random.normal(size=(rows, 6))
    X = np.tanh(stand / 2) @ loadings + 0.3 * random.normal(size=(rows, features))
    signal = 40 * stand[:, 0] + 25 * np.sin(2 * stand[:, 1]) + 15 * stand[:, 0] * stand[:, 2]
    return np.asfortranarray(X, np.float32), 200 + signal + 25 * random.normal(size=rows)
