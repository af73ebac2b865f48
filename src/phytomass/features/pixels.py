"""The features of scattered pixels, with the same values as in the map."""

import datetime as dt

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.parallel import thread_map
from phytomass.features.batches import batches
from phytomass.features.stack import FeatureStack

# This is lower than for plots, because every pixel of a window is averaged over the footprint.
_READ_COST = 64**2  # pixels


def features_at(
    stack: FeatureStack, pixels: Array, date: dt.date | None, workers: int
) -> pd.DataFrame:
    """Compute the features of `pixels`: (n, 2) rows and columns, counted from the grid's origin."""
    pixels = pixels - [stack.grid.first_row, stack.grid.first_column]
    values = np.empty((len(pixels), len(stack.features)), np.float32)

    def read(batch: Array) -> None:
        corner = pixels[batch].min(axis=0)
        within = pixels[batch] - corner
        window = stack.grid.window(*corner.tolist(), *(within.max(axis=0) + 1).tolist())
        values[batch] = stack.compute(window, date)[0][:, *within.T].T

    margin = stack.margin + stack.state.footprint_radius
    work = list(batches(np.c_[pixels, pixels + 1], margin, _READ_COST))
    thread_map(read, work, workers, "Sampling the map")
    return pd.DataFrame(values, columns=[feature.name for feature in stack.features])
