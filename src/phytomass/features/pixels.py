"""The features of scattered pixels, exactly as the map has them."""

import datetime as dt

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.parallel import thread_map
from phytomass.features.stack import FeatureStack

BLOCK = 256  # pixels
WORTH_A_BLOCK = 12  # with fewer pixels than this in a block, each is read alone


def features_at(
    stack: FeatureStack, pixels: Array, date: dt.date | None, workers: int
) -> pd.DataFrame:
    """`pixels` are (n, 2) rows and columns, counted from the grid's origin."""
    pixels = pixels - [stack.grid.first_row, stack.grid.first_column]
    blocks = pd.DataFrame(pixels // BLOCK).groupby([0, 1]).indices.values()
    batches = [
        batch
        for block in blocks
        for batch in ([block] if len(block) >= WORTH_A_BLOCK else block[:, None])
    ]
    values = np.empty((len(pixels), len(stack.features)), np.float32)

    def read(batch: Array) -> None:
        corner = pixels[batch].min(axis=0)
        within = pixels[batch] - corner
        window = stack.grid.window(*corner.tolist(), *(within.max(axis=0) + 1).tolist())
        values[batch] = stack.compute(window, date)[0][:, *within.T].T

    thread_map(read, batches, workers, "Sampling the map")
    return pd.DataFrame(values, columns=[feature.name for feature in stack.features])
