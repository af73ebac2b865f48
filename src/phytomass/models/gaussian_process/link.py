"""A softplus link, by which effects multiply where biomass is low and add where it is high."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from phytomass.core.arrays import Array
from phytomass.models.gaussian_process.inputs import Inputs
from phytomass.models.predictor import check_numbers

_MIN_DEPTH = 1e-3
_MIN_LEVEL = 0.1  # of the mean; lower down, the link is too flat to be linearised
_PILOT_TRUST = 0.9


@dataclass(frozen=True)
class SoftplusLink:
    """From the process to the standardised target, which cannot fall below −`depth`.

    Its slope is 1 at the target's mean, so variances mean the same on both sides.
    """

    depth: float
    shift: float = 0.0

    def __post_init__(self) -> None:
        check_numbers(self.depth, self.shift)

    @classmethod
    def above(cls, floor: float) -> "SoftplusLink":
        return cls(max(-floor, _MIN_DEPTH))

    def __call__(self, latent: Array) -> Array:
        argument = latent / _slope(self.depth) + (_argument(self.depth) + self.shift)
        return np.asarray(np.logaddexp(0, argument) - self.depth)

    def linearised(self, inputs: Inputs) -> Inputs:
        """One Fisher scoring step from the pilot's estimates, as in a generalised linear model.

        The target itself is not transformed, so it is still its mean that is estimated.
        """
        height = np.maximum(_PILOT_TRUST * inputs.pilot + self.depth, _MIN_LEVEL * self.depth)
        stretch = _slope(self.depth) / _slope(height)
        start = _slope(self.depth) * (_argument(height) - _argument(self.depth))
        working = start + stretch * (inputs.target + self.depth - height)
        return replace(inputs, target=working, noise_scale=stretch)

    def unbiased(self, held_out: Array) -> "SoftplusLink":
        """The link under which held-out estimates have the plots' mean."""
        reach = np.abs(held_out).max() / _slope(self.depth) + self.depth + 50
        shift = brentq(
            lambda shift: SoftplusLink(self.depth, shift)(held_out).mean(), -reach, reach
        )
        return SoftplusLink(self.depth, float(shift))


def _slope(height: Array | float) -> Array:
    """Of the softplus, where it has this height."""
    return np.asarray(-np.expm1(-height))


def _argument(height: Array | float) -> Array:
    return np.asarray(height + np.log(_slope(height)))
