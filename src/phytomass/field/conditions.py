"""Find the share of each plot that was sampled, from a table of the plots' conditions."""

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.core.status import USED
from phytomass.field.settings import ConditionSettings
from phytomass.field.tree_matching import find_rows, listed_names
from phytomass.io.table_files import read_table


def sampled_shares(settings: ConditionSettings, plots: pd.DataFrame) -> Array:
    """Return the share of each plot's area that the crew could measure, from 0 to 1."""
    table = read_table(
        settings, [*settings.plot, settings.visit, settings.share, *settings.sampled]
    )
    labels = table.read_columns(
        {"id": (settings.plot, table.joined_names), "visit": (settings.visit, table.names)}
    ).astype(str)
    labels["id"] = listed_names(labels["id"], plots["id"])
    rows = find_rows(labels, plots, table.name)
    share, listed = np.nan_to_num(table.measurements(settings.share, 0, 100)), rows >= 0
    whole, sampled = (
        np.bincount(rows[listed], part[listed], minlength=len(plots))
        for part in (share, share * table.rows_with(settings.sampled))
    )
    if (absent := (whole == 0) & (plots["status"] == USED)).any():
        raise InputError(
            f"{table.name} gives no share for plot {listing(plots['id'][absent])}. Check the keys "
            "plot, visit and share under [trees.conditions], or leave those plots out with keep."
        )
    shares = sampled / np.where(whole > 0, whole, 1)
    if partly := int(((shares > 0) & (shares < 1)).sum()):
        journal.decide(
            f"{partly} plots were sampled only in part. Their values are per hectare of that part."
        )
    return np.asarray(shares)
