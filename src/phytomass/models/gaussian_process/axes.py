"""Principal components of the scaled features, and projection onto directions."""

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.models.predictor import feature_rows

_WHITENING_FLOOR = 0.03  # of the mean variance; weaker directions are treated as noise


def principal_axes(values: Array) -> tuple[Array, Array]:
    """Return the principal components' variances, largest first, and their axes as columns."""
    centred = values - values.mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(values))
    return variances[::-1].clip(min=0), axes[:, ::-1]


def whitening(X: Array) -> Array:
    """Return the matrix that decorrelates the features and scales their total variance to 1.

    This gives more weight to small contrasts between similar bands.
    """
    variances, axes = principal_axes(X)
    gains = 1 / (variances + _WHITENING_FLOOR * variances.mean() + 1e-12)
    return np.asarray(axes * np.sqrt(gains / ((gains @ variances) or gains.max())) @ axes.T)


def project(X: Array, directions: Array) -> Array:
    """Compute `X @ directions`, column-major.

    Unlike BLAS, it gives exactly the same result for a row in any batch.
    """
    features = feature_rows(X, len(directions))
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
