"""Which plots train a model, and which plots score it."""

from dataclasses import dataclass, field

import numpy as np

from phytomass.core.arrays import Array, Mask


@dataclass(frozen=True, eq=False)
class PlotRoles:
    """The part that each row of the design matrix has in cross-validation."""

    weights: Array  # in proportion to the area that a row stands for; 0 if it may only train
    outliers: float | None = None  # the limit of the outlier screen, in standard deviations
    # Pairs of rows, of shape (n, 2): a measured plot, and an unmeasured plot at the same place.
    overlaps: Array = field(default_factory=lambda: np.empty((0, 2), int))
    unmeasured: Mask | None = None  # these rows get no row in the tables of predictions
    fitting: Array | None = None  # the weights that set the model's level, if not `weights`

    @property
    def listed(self) -> Mask:
        """Whether each row's held-out prediction is reported, even if it is not scored."""
        return np.ones(len(self.weights), bool) if self.unmeasured is None else ~self.unmeasured

    @property
    def scored(self) -> Mask:
        """Whether each row scores the map and calibrates its prediction intervals."""
        return np.asarray(self.weights > 0)

    def training_rows(self, y: Array, train: Array, test: Array | None = None) -> Array:
        """Return the rows of `train` that a model may be fitted on, if it is to predict `test`."""
        if test is not None:
            train = train[~np.isin(train, self.overlaps[np.isin(self.overlaps[:, 0], test), 1])]
        return np.asarray(train[~is_outlier(y[train], self.outliers)])


def is_outlier(values: Array, deviations: float | None) -> Mask:
    """Flag the values that are more than `deviations` standard deviations from their mean."""
    if deviations is None or len(values) < 2:
        return np.zeros(len(values), bool)
    return np.asarray(np.abs(values - values.mean()) > deviations * values.std(ddof=1))
