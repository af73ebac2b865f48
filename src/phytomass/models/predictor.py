"""What remains of a learner once it is fitted: plain numbers that predict."""

from typing import Protocol

from phytomass.core.arrays import Array


class Predictor(Protocol):
    """A storable dataclass, as returned by the `export()` of every fitted learner."""

    def predict(self, X: Array) -> Array:
        """One value per row of the finite (rows, features) matrix; fastest if column-major."""
