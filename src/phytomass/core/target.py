"""The variable that is mapped."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from phytomass.core.arrays import Array
from phytomass.core.units import Unit

NO_LOWER_BOUND = -np.inf


@dataclass(frozen=True)
class Target:
    """A name, a unit and the lowest possible value.

    The lower bound is 0 for a stock, such as biomass. A change has `NO_LOWER_BOUND`.
    """

    name: str
    unit: Unit
    lower_bound: float = 0.0

    def clip(self, values: ArrayLike) -> Array:
        """Raise the values that are below the lower bound to that bound."""
        return np.asarray(np.maximum(values, self.lower_bound))
