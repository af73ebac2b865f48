"""Weighted means over a neighbourhood, ignoring missing pixels.

Results cover only the pixels whose whole neighbourhood is inside the input.
"""

import math

import numpy as np

from phytomass.core.arrays import Array, kernel

TIE_TOLERANCE = 1e-5  # classes whose shares are this close are tied; the lower code wins
_MAX_TAPS = 1000  # with more weights than this, Fourier transforms are faster


def gaussian(sigma: float, radius: int) -> Array:
    """Return 1-D Gaussian weights, truncated at 3 standard deviations and padded to `radius`."""
    offsets = np.arange(-radius, radius + 1)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2) * (abs(offsets) <= math.ceil(3 * sigma))
    scaled: Array = weights / weights.sum()
    return scaled


class Smoother:
    """A sequence of 2-D filters. Layers with the same missing pixels share one sum of weights."""

    def __init__(self, *passes: Array) -> None:
        self._passes = passes
        self._totals: dict[tuple[tuple[int, ...], bytes], Array] = {}

    def mean(self, values: Array) -> Array:
        """Return the weighted mean, or NaN where the neighbourhood has no values."""
        missing = np.isnan(values)
        gaps = missing.shape, np.packbits(missing).tobytes()
        if gaps not in self._totals:
            total = self._sum(~missing)
            total[total < 1e-9] = np.nan
            self._totals[gaps] = total
        weighted = self._sum(np.where(missing, np.float32(0), values) if missing.any() else values)
        weighted /= self._totals[gaps]
        return weighted

    def majority_class(self, codes: Array) -> Array:
        """Return the class with the largest share of each neighbourhood."""
        largest = self._sum(np.zeros_like(codes))
        winner = np.full_like(largest, np.nan)
        for code in np.unique(codes[~np.isnan(codes)]):
            share = self._sum(codes == code)
            is_larger = share > largest + TIE_TOLERANCE
            winner[is_larger], largest[is_larger] = code, share[is_larger]
        return winner

    def _sum(self, values: Array) -> Array:
        for weights in self._passes:
            values = _correlate(np.ascontiguousarray(values, np.float32), weights)
        return values


def _correlate(values: Array, weights: Array) -> Array:
    rows, columns = np.nonzero(weights)
    if len(rows) > _MAX_TAPS and min(weights.shape) > 1:
        from scipy.signal import fftconvolve  # slow to import, and seldom needed

        summed: Array = fftconvolve(values.astype(np.float64), weights[::-1, ::-1], "valid")
        return summed.astype(np.float32)
    count = len(rows)
    offsets = np.zeros(count + -count % 4, np.int64)
    taps = np.zeros(len(offsets), np.float32)
    offsets[:count], taps[:count] = rows * values.shape[1] + columns, weights[rows, columns]
    shape = values.shape[0] - weights.shape[0] + 1, values.shape[1] - weights.shape[1] + 1
    summed = np.zeros(shape, np.float32)
    _add_taps(values.ravel(), values.shape[1], offsets, taps, summed)
    return summed


@kernel()
def _add_taps(line: Array, width: int, offsets: Array, taps: Array, summed: Array) -> None:
    """Add four weights per pass, in the same order for every pixel, so that tiles agree exactly."""
    for row in range(summed.shape[0]):
        total, start = summed[row], row * width
        for k in range(0, taps.size, 4):
            a, b = line[start + offsets[k] :], line[start + offsets[k + 1] :]
            c, d = line[start + offsets[k + 2] :], line[start + offsets[k + 3] :]
            wa, wb, wc, wd = taps[k], taps[k + 1], taps[k + 2], taps[k + 3]
            for x in range(total.size):
                total[x] += (wa * a[x] + wb * b[x]) + (wc * c[x] + wd * d[x])
