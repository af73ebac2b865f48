"""Decide which trees count towards their plot, and why the others do not."""

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Mask
from phytomass.core.errors import listing
from phytomass.core.status import USED
from phytomass.field.settings import TreeSettings
from phytomass.io.input_table import InputTable

# With any of these, the sum of the tree's plot is unknown.
INCOMPLETE = ["no diameter", "no live status", "no amount", "no count", "no expansion factor"]
UNLISTED = "plot not listed"
STATUSES = [USED, *INCOMPLETE, "marks an empty plot", "not live", "below the minimum", UNLISTED]


def tree_statuses(trees: pd.DataFrame, table: InputTable, settings: TreeSettings) -> pd.Categorical:
    """Give each tree the first status that applies to it."""
    diameter = trees["diameter_cm"].to_numpy()
    smallest_subplot = min((subplot.min_diameter for subplot in settings.subplots), default=0)
    minimum = max(settings.min_diameter or 0, smallest_subplot)
    live, live_unknown = _live(table, settings)
    conditions = {
        "marks an empty plot": _marks_empty_plot(trees, settings),
        # 1e-9 allows for rounding, so that 50 mm is not below 5 cm. A diameter of 0 never counts.
        "below the minimum": (diameter < max(minimum - 1e-9, 1e-9)) & settings.needs_diameter,
        "no live status": live_unknown,
        "not live": ~live,
        "no diameter": np.isnan(diameter) & settings.needs_diameter,
        "no amount": _blank(trees, "amount"),
        "no count": _blank(trees, "count"),
        "no expansion factor": _blank(trees, "per_hectare", "basal_area_factor"),
    }
    codes = np.select(list(conditions.values()), [STATUSES.index(name) for name in conditions])
    return pd.Categorical.from_codes(codes, STATUSES)


def _blank(trees: pd.DataFrame, *columns: str) -> Mask:
    return np.asarray(trees.filter(columns).isna().any(axis="columns"))


def _live(table: InputTable, settings: TreeSettings) -> tuple[Mask, Mask]:
    """Flag the live trees, and those whose status is blank."""
    live = table.rows_with(settings.live)
    unknown = ~live & table.rows_with({c: [*values, ""] for c, values in settings.live.items()})
    for column in settings.live:
        values = listing(sorted(set(table.classes(column)[~live & ~unknown].unique()) - {""}))
        if values:
            journal.decide(f"Trees were left out as not live where '{column}' is: {values}.")
    return live, unknown


def _marks_empty_plot(trees: pd.DataFrame, settings: TreeSettings) -> Mask:
    """Flag a plot's only row if it has no species and no size. It means that there are no trees."""
    if settings.species is None:
        return np.zeros(len(trees), dtype=bool)
    alone = ~trees.duplicated([key for key in ("plot", "date") if key in trees], keep=False)
    unmeasured = trees.filter(["diameter_cm", "height_m", "amount"]).isna().all(axis="columns")
    return np.asarray(unmeasured & alone & (trees["species"] == ""))
