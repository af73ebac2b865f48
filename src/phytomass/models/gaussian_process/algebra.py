"""Dense linear algebra with NumPy only, because it releases the GIL and SciPy's LAPACK does not."""

import numpy as np

from phytomass.core.arrays import Array

_SMALL = 48  # rows; below this, splitting a matrix costs more than it saves


def distances(points: Array, others: Array) -> Array:
    """Compute Euclidean distances by a matrix product, which is accurate for scaled points."""
    squares = points @ (-2 * others.T)
    squares += np.einsum("ij,ij->i", points, points)[:, None]
    squares += np.einsum("ij,ij->i", others, others)
    return np.asarray(np.sqrt(squares.clip(min=0, out=squares), out=squares))


def decay(r: Array) -> Array:
    """Compute exp(−r), avoiding subnormal numbers, which would slow down later arithmetic."""
    exponent = np.maximum(-r, -40)
    return np.asarray(np.exp(exponent, out=exponent))


def matern(points: Array, others: Array) -> Array:
    """Compute the Matérn 3/2 correlation, (1 + r) · exp(−r), between two sets of points."""
    apart = distances(points, others)
    return np.asarray((1 + apart) * decay(apart))


def inverse_root(matrix: Array) -> Array:
    """Return the inverse of the lower Cholesky factor."""
    factor = np.linalg.cholesky(matrix)
    _invert_triangle(factor)
    return factor


def _invert_triangle(lower: Array) -> None:
    if len(lower) <= _SMALL:
        lower[:] = np.tril(np.linalg.inv(lower))
        return
    half = len(lower) // 2
    _invert_triangle(lower[:half, :half])
    _invert_triangle(lower[half:, half:])
    lower[half:, :half] = -lower[half:, half:] @ lower[half:, :half] @ lower[:half, :half]


def inverse_and_half_log_det(matrix: Array) -> tuple[Array, float]:
    """Return the inverse of a positive definite matrix, and half its log determinant."""
    root = inverse_root(matrix)
    return root.T @ root, float(-np.log(np.diag(root)).sum())
