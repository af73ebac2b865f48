"""A softplus link, under which effects multiply at low biomass and add at high biomass."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from phytomass.core.arrays import Array
from phytomass.models.gaussian_process.scaled_plots import ScaledPlots
from phytomass.models.predictor import check_numbers

_MIN_DEPTH = 1e-3
_MIN_LEVEL = 0.1  # as a share of the mean; below it, the link is too flat to be linearised
_PILOT_SHRINKAGE = 0.9


@dataclass(frozen=True)
class SoftplusLink:
    """Maps the latent process to the standardised target, which cannot fall below −`depth`.

    Its slope is 1 at the mean of the target, so variances have the same scale on both sides.
    """

    depth: float
    shift: float = 0.0

    def __post_init__(self) -> None:
        check_numbers(self.depth, self.shift)

    @classmethod
    def above(cls, floor: float) -> "SoftplusLink":
        return cls(max(-floor, _MIN_DEPTH))

    def __call__(self, latent: Array) -> Array:
        argument = latent / _slope(self.depth) + (_inverse_softplus(self.depth) + self.shift)
        return np.asarray(np.logaddexp(0, argument) - self.depth)

    def linearised(self, data: ScaledPlots) -> ScaledPlots:
        """Take one Fisher scoring step from the pilot forest, as in a generalised linear model.

        The target itself is not transformed, so the model still estimates its mean.
        """
        height = np.maximum(_PILOT_SHRINKAGE * data.pilot + self.depth, _MIN_LEVEL * self.depth)
        stretch = _slope(self.depth) / _slope(height)
        start = _slope(self.depth) * (_inverse_softplus(height) - _inverse_softplus(self.depth))
        working = start + stretch * (data.target + self.depth - height)
        return replace(data, target=working, noise_scale=stretch)

    def unbiased(self, held_out: Array) -> "SoftplusLink":
        """Shift the link so that the held-out predictions have the same mean as the plots."""
        limit = np.abs(held_out).max() / _slope(self.depth) + self.depth + 50
        shift = brentq(
            lambda shift: SoftplusLink(self.depth, shift)(held_out).mean(), -limit, limit
        )
        return SoftplusLink(self.depth, float(shift))


def _slope(height: Array | float) -> Array:
    """Return the slope of the softplus where its value is `height`."""
    return np.asarray(-np.expm1(-height))


def _inverse_softplus(height: Array | float) -> Array:
    """Invert the softplus."""
    return np.asarray(height + np.log(_slope(height)))
