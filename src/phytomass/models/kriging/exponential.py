"""A fast exponential for the inner loops of kriging and of the Gaussian process."""

import numpy as np

from phytomass.core.arrays import kernel


@kernel(inline="always")
def fast_decay(r: np.float32) -> np.float32:
    """Compute exp(−r) for r in [0, 60] to float32 precision, in arithmetic that vectorises."""
    halvings = np.int32(r * np.float32(1.442695041) + np.float32(0.5))
    x = np.float32(halvings) * np.float32(0.6931471806) - r
    series = np.float32(1 / 120) + x * np.float32(1 / 720)
    series = np.float32(1 / 6) + x * (np.float32(1 / 24) + x * series)
    series = np.float32(1) + x * (np.float32(1) + x * (np.float32(0.5) + x * series))
    return np.float32(series * np.int32((127 - halvings) << 23).view(np.float32))
