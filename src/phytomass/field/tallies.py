"""Divide a tree list into tallies. A tally holds the trees of one plot on one visit."""

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.core.status import USED
from phytomass.field.tree_status import INCOMPLETE
from phytomass.field.trees import TreeList

MAX_PAUSE = pd.Timedelta(days=30)  # between two working days of one tally
HALF_A_YEAR = pd.Timedelta(days=184)  # a bare year is dated 1 July, and must match 31 December


def find_tallies(tree_list: TreeList) -> tuple[Array, pd.DataFrame]:
    """Return the position of each tree's tally, and the tallies with their id, visit and date."""
    trees = tree_list.trees
    plot = trees["plot"].cat.codes
    visit = _filled(_visit_numbers(trees), tree_list)
    codes = (
        pd.DataFrame({"plot": plot, "visit": visit}).groupby(["plot", "visit"], sort=False).ngroup()
    )
    tallies = pd.DataFrame({"id": trees["plot"].groupby(codes).first().astype(str)})
    if "visit" in trees:
        labels = trees["visit"].where(trees["visit"] != "")
        tallies["visit"] = labels.groupby(codes).first().astype(str).fillna("")
    if "date" in trees:
        dates = trees["date"].groupby(codes)
        tallies["date"] = dates.median().dt.floor("D").astype(trees["date"].dtype)
        if (dates.nunique() > 1).any():
            journal.decide(
                f"Trees in {tree_list.table.name} that were measured over several days count as "
                "one visit to their plot."
            )
    return codes.to_numpy(), tallies.reset_index(drop=True)


def refuse_split_tallies(tallies: pd.DataFrame, split: pd.Series, name: str) -> None:
    """Refuse tallies that are too far apart to be surely one visit, and too close to be two."""
    if split.any():
        raise InputError(
            f"{name}: plot {listing(tallies['id'][split].unique())} has trees that were measured "
            f"over {MAX_PAUSE.days} days apart, and may belong to one survey or to two. Set the "
            "key visit to a column that names each survey. If every date is a survey of its own, "
            "that can be the date column."
        )


def _visit_numbers(trees: pd.DataFrame) -> pd.Series:
    """Number the visits, with NaN where the visit or date is blank."""
    if "visit" in trees:
        return trees["visit"].cat.codes.where(trees["visit"] != "")
    if "date" not in trees:
        return pd.Series(np.zeros(len(trees)))
    ordered = trees[["plot", "date"]].dropna().sort_values(["plot", "date"])
    return (ordered["date"].diff().abs() >= MAX_PAUSE).cumsum().reindex(trees.index)


def _filled(visit: pd.Series, tree_list: TreeList) -> pd.Series:
    """Fill in blank visits, where the plot has only one or the tree does not count."""
    trees = tree_list.trees
    if visit.notna().all():
        return visit
    by_plot = visit.groupby(trees["plot"].cat.codes)
    counted = trees["status"].isin([USED, *INCOMPLETE])
    tree_list.table.refuse(
        (visit.isna() & counted & (by_plot.transform("nunique") != 1)).to_numpy(),
        f"the {'visit' if 'visit' in trees else 'date'} is blank. Fill it in.",
    )
    return visit.fillna(by_plot.transform("first")).fillna(-1)
