"""The time between the field surveys and the scenes of a source."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from phytomass.imagery.source import Source

DAYS_IN_YEAR = 365


@dataclass(frozen=True)
class DateGaps:
    median_days: float
    longest_days: int
    plots_over_a_year: int


def date_gaps(source: Source, surveyed: pd.Series) -> DateGaps:
    """Measure the days from each survey date to the scenes of a source.

    The gap is to the nearest scene if the source is read by date, and otherwise to its middle
    scene.
    """
    scenes = np.sort(np.array(source.dates, "datetime64[D]"))
    compared = scenes if source.varies_in_time else scenes[[len(scenes) // 2]]
    days, plots = np.unique(surveyed.to_numpy("datetime64[D]"), return_inverse=True)
    gaps = np.abs(days[:, None] - compared).min(axis=1).astype(int)[plots]
    return DateGaps(float(np.median(gaps)), int(gaps.max()), int((gaps > DAYS_IN_YEAR).sum()))
