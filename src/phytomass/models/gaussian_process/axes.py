"""Directions among the scaled features, and projection onto them."""

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.models.predictor import feature_rows

_WHITENING_FLOOR = 0.03  # of the mean variance; weaker directions are taken for noise


def principal_axes(values: Array) -> tuple[Array, Array]:
    """Variances, largest first, and their directions as columns."""
    centred = values - values.mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(values))
    return variances[::-1].clip(min=0), axes[:, ::-1]


def whitening(scores: Array) -> Array:
    """The map to decorrelated features, of total variance 1, in which band contrasts stand out."""
    variances, axes = principal_axes(scores)
    gains = 1 / (variances + _WHITENING_FLOOR * variances.mean() + 1e-12)
    return np.asarray(axes * np.sqrt(gains / ((gains @ variances) or gains.max())) @ axes.T)


def project(scores: Array, directions: Array) -> Array:
    """`scores @ directions`, column-major. Unlike BLAS, it rounds a row the same in any batch."""
    features = feature_rows(scores, len(directions))
    return _project(features, np.array(directions.T, np.float32, order="C")).T


@kernel()
def _project(features: Array, directions: Array) -> Array:
    projected = np.zeros((len(directions), features.shape[1]), np.float32)
    for start in range(0, features.shape[1], 512):
        for k in range(len(directions)):
            total = projected[k, start : start + 512]
            for j in range(len(features)):
                weight, values = directions[k, j], features[j, start : start + 512]
                for i in range(len(total)):
                    total[i] += weight * values[i]
    return projected
