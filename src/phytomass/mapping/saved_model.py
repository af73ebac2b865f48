"""All that prediction needs, and its folder of JSON and plain arrays."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.target import Target
from phytomass.features.state import StackState
from phytomass.geo.projection import LocalProjection
from phytomass.models.fitted import FittedModel
from phytomass.validation.applicability import Applicability
from phytomass.validation.intervals import Intervals


@dataclass(frozen=True)
class ImageryRecord:
    """How the features of a model were made from rasters."""

    stack: StackState
    composite: str
    terrain_correction: bool
    strata_source: str | None


@dataclass(frozen=True)
class ReferencePlots:
    """Some plots of a table, at which its columns can be held against an image's bands."""

    longitude: Array
    latitude: Array
    values: dict[str, Array]


@dataclass(frozen=True)
class SavedModel:
    target: Target
    recipe: str
    fitted: FittedModel
    intervals: Intervals
    non_spatial_intervals: Intervals  # calibrated without the distance term
    applicability: Applicability
    training_fingerprint: str  # a digest of the imagery or table on which the distance term holds
    imagery: ImageryRecord | None
    projection: LocalProjection | None
    reference_plots: ReferencePlots | None

    def without_location(self) -> "SavedModel":
        """With no distance term and no plot positions, and intervals to match."""
        fitted, intervals = self.fitted.without_location(), self.non_spatial_intervals
        return replace(
            self, fitted=fitted, intervals=intervals, projection=None, reference_plots=None
        )

    def predict(self, X: pd.DataFrame) -> Array:
        """The `BANDS`, as rows of a float32 array."""
        encoded = self.fitted.encode(X)
        estimate = self.fitted.predict(X, encoded)
        dissimilarity = self.applicability.dissimilarity_index(encoded)
        applicable = (dissimilarity <= 1) & ~self.fitted.unknown_class(X)
        bounds = self.intervals.around(estimate, dissimilarity)
        return np.array([estimate, *bounds, applicable], np.float32)
