"""Put all features on one scale, so that distances between plots are meaningful."""

from dataclasses import dataclass

import numpy as np

from phytomass.core.arrays import Array
from phytomass.models.learners.base import centre_and_spread
from phytomass.models.predictor import check_array

_LOG_OFFSET = 0.1  # of a feature's mean, so that values near zero are no outliers
_TAIL = 0.01  # the share at each end that is clipped before a feature's spread is computed
_MAX_DEVIATIONS = 10.0  # standard deviations
_MARGIN = 0.5  # standard deviations beyond the plots' range, at which features are clipped


@dataclass(frozen=True)
class FeatureScaling:
    """Takes logarithms, standardises, and compresses the tails.

    Only non-negative features are logged, so that their ratios become differences. Standardised
    values are clipped near the range of the plots, and then pass through an inverse hyperbolic
    sine.
    """

    columns: tuple[int, ...]
    units: Array  # the mean of a feature that is logged, and otherwise 0
    centre: Array
    spread: Array
    lowest: Array
    highest: Array

    def __post_init__(self) -> None:
        for name in ("units", "centre", "spread", "lowest", "highest"):
            check_array(name, getattr(self, name), np.float64, len(self.columns))

    @classmethod
    def fit(cls, X: Array, columns: Array) -> "FeatureScaling":
        chosen = X[:, columns]
        units = np.where(chosen.min(axis=0) >= 0, chosen.mean(axis=0, dtype=np.float64), 0)
        values = _logged(X, tuple(columns), units).T.astype(np.float64)
        winsorised = values.clip(*np.quantile(values, [_TAIL, 1 - _TAIL], axis=0))
        centre, spread = centre_and_spread(
            np.where(np.ptp(winsorised, axis=0) > 0, winsorised, values)
        )
        extremes = np.array([values.min(axis=0), values.max(axis=0)])
        lowest, highest = ((extremes - centre) / spread).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        kept = tuple(map(int, columns))
        return cls(kept, units, centre, spread, lowest - _MARGIN, highest + _MARGIN)

    def apply(self, X: Array) -> Array:
        """Scale the chosen columns, and return them as a column-major float32 matrix."""
        scaled = _logged(X, self.columns, self.units).T
        with np.errstate(over="ignore"):
            scaled -= self.centre.astype(np.float32)
            scaled /= self.spread.astype(np.float32)
        scaled.clip(self.lowest.astype(np.float32), self.highest.astype(np.float32), out=scaled)
        scaled /= 2
        return np.asarray(2 * np.arcsinh(scaled, out=scaled))


def _logged(X: Array, columns: tuple[int, ...], units: Array) -> Array:
    rows = np.empty((len(columns), len(X)), np.float32)
    with np.errstate(over="ignore"):
        for row, column, unit in zip(rows, columns, units.tolist(), strict=True):
            row[:] = X[:, column]
            if np.float32(unit) > 0:
                np.log(np.maximum(row, 0) / unit + _LOG_OFFSET, out=row)
    return rows
