"""Match each tree to its plot, and to the visit on which it was measured."""

import re

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.field.trees import TreeList
from phytomass.io.text import folded


def list_visits(tree_list: TreeList) -> pd.DataFrame:
    """List the plots in a tree list or, if the trees have dates, the visits to plots."""
    trees, table = tree_list.trees, tree_list.table
    if "date" not in trees:
        return pd.DataFrame({"id": trees["plot"].cat.categories})
    table.refuse(trees["date"].isna().to_numpy(), "the date is blank. Fill it in.")
    visits = trees[["plot", "date"]].drop_duplicates().rename(columns={"plot": "id"})
    visits = visits.astype({"id": str}).reset_index(drop=True)
    close = visits.sort_values("date").groupby("id")["date"].diff() < pd.Timedelta(days=30)
    if close.any():
        raise InputError(
            f"{table.name}: plot {listing(visits['id'][close[close].index].unique())} has "
            "trees dated under 30 days apart, which would split one survey into two visits. "
            "Give each visit one date."
        )
    return visits


def with_tree_dates(plots: pd.DataFrame, tree_list: TreeList) -> pd.DataFrame:
    """Give each plot one row for each visit, if only the trees have dates."""
    if "date" not in tree_list.trees:
        return plots
    visits = list_visits(tree_list)  # this also checks the trees' dates
    if "date" in plots:
        return plots
    names, ids = pd.Index(visits["id"]), pd.Index(plots["id"].unique())
    found = _find_plots(names, ids)
    visits["id"] = names.where(found < 0, ids[found])
    return plots.merge(visits.drop_duplicates(), on="id", how="left")


def plot_rows(tree_list: TreeList, plots: pd.DataFrame) -> Array:
    """Return the position in `plots` of each tree's plot, or -1 if that plot is not listed."""
    trees, table = tree_list.trees, tree_list.table
    names, ids = trees["plot"].array, pd.Index(plots["id"].unique())
    codes = _find_plots(names.categories, ids)[names.codes]
    if "date" not in trees:
        if len(ids) < len(plots):
            raise InputError(
                f"Plots were visited more than once, but the trees in {table.name} have no "
                "dates. Name their date column under [trees]."
            )
        return np.asarray(codes)
    listed = pd.MultiIndex.from_arrays([ids.get_indexer(plots["id"]), plots["date"]])
    rows = listed.get_indexer(pd.MultiIndex.from_arrays([codes, trees["date"]]))
    without_trees = np.setdiff1d(np.arange(len(plots)), rows)
    table.refuse(
        (rows < 0) & np.isin(codes, ids.get_indexer(plots["id"].iloc[without_trees])),
        "this tree's date matches no visit to its plot, so a visit would have no trees. "
        "Use the same dates in both tables.",
    )
    return np.asarray(rows)


def _find_plots(names: pd.Index, ids: pd.Index) -> Array:
    """Return the position of each name among the ids, or -1.

    Spreadsheets turn 007 into 7. Such a name still matches, if only one plot can be meant.
    """
    by_key = pd.Series(ids, index=ids.map(_match_key))
    by_key = by_key[~by_key.index.duplicated(keep=False)]
    candidates = {name: by_key.get(_match_key(name)) for name in names.difference(ids, sort=False)}
    # If a plot has trees under its exact id, other names match it only by letter case.
    matches = {
        name: plot
        for name, plot in candidates.items()
        if plot is not None and (plot not in names or folded(plot) == folded(name))
    }
    if matches:
        pairs = listing(f"'{name}' as '{plot}'" for name, plot in matches.items())
        journal.decide(f"Plot names in the tree list were read as listed ones: {pairs}.")
    return np.asarray(ids.get_indexer(names.map(lambda name: matches.get(name, name))))


def _match_key(name: str) -> str:
    """Drop letter case, spaces, leading zeros and a final .0 from a plot's name."""
    return re.sub(r"(?<![\d.,])0+(?=\d)|[.,]0$| ", "", folded(name))
