"""Match each tree to its plot, and to the visit on which it was measured."""

import re

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.core.status import USED
from phytomass.field.tallies import HALF_A_YEAR, find_tallies, refuse_split_tallies
from phytomass.field.trees import TreeList
from phytomass.io.text import as_code, folded


def match_trees(tree_list: TreeList, plots: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """Return the plots, and the position among them of each tree's plot, or -1 if it is not listed.

    If only the trees have dates or visits, each plot gets one row for each of its visits.
    """
    name = tree_list.table.name
    tally_of_tree, tallies = find_tallies(tree_list)
    tallies["id"] = listed_names(tallies["id"], plots["id"])
    if not {"visit", "date"} & set(plots):
        plots = _with_visits(plots, tallies, name)
    rows = find_rows(tallies, plots, name)
    if "date" in tallies and "visit" in plots:
        dates = tallies["date"].groupby(rows).first().reindex(range(len(plots))).to_numpy()
        plots = plots if "date" in plots else plots.assign(date=dates)
    _check_unmatched(tree_list, tallies, plots, rows)
    rows = rows[tally_of_tree]
    _refuse_merged_visits(tree_list, plots, rows)
    return plots, rows


def find_rows(tallies: pd.DataFrame, plots: pd.DataFrame, name: str) -> Array:
    """Return the position in `plots` of each tally, by its id and its visit or date, or -1."""
    if "visit" in tallies and "visit" in plots:
        listed, wanted = (
            pd.MultiIndex.from_arrays([each["id"], each["visit"].map(_match_key)])
            for each in (plots, tallies)
        )
        positions = pd.Series(np.arange(len(plots)), listed)[~listed.duplicated()]
        return np.asarray(positions.reindex(wanted, fill_value=-1))
    if "date" in tallies and "date" in plots:
        return _nearest_visits(tallies, plots, name)
    if plots["id"].duplicated().any():
        raise InputError(
            f"Plots were visited more than once, but the rows of {name} have no dates or visits "
            "that match theirs. Name the same key, date or visit, in both tables."
        )
    if len(tallies.drop_duplicates()) > tallies["id"].nunique():
        raise InputError(
            f"{name} has several visits to one plot, but the table of plots cannot be matched to "
            "them. Name the same key, date or visit, in both tables, or neither under [plots]."
        )
    return np.asarray(pd.Index(plots["id"]).get_indexer(tallies["id"]))


def listed_names(names: pd.Series, ids: pd.Series) -> pd.Series:
    """Spell each name as the id of the plot that it means, if there is one.

    Spreadsheets turn 007 into 7. Such a name still matches, if only one plot can be meant.
    """
    given, listed = pd.Index(names.unique()), pd.Index(ids.unique())
    by_key = pd.Series(listed, index=listed.map(_match_key))
    by_key = by_key[~by_key.index.duplicated(keep=False)]
    candidates = {
        name: by_key.get(_match_key(name)) for name in given.difference(listed, sort=False)
    }
    # If a plot has trees under its exact id, other names match it only by letter case.
    matches = {
        name: plot
        for name, plot in candidates.items()
        if plot is not None and (plot not in given or folded(plot) == folded(name))
    }
    if matches:
        pairs = listing(f"'{name}' as '{plot}'" for name, plot in matches.items())
        journal.decide(f"Plot names in the tree list were read as listed ones: {pairs}.")
    return names.map(lambda name: matches.get(name, name))


def _match_key(name: str) -> str:
    """Drop letter case, spaces, leading zeros and a final .0 from each part of a name."""
    return re.sub(r"(?<![\d.,])0+(?=\d)|[.,]0(?=$|/)| ", "", as_code(name))


def _with_visits(plots: pd.DataFrame, tallies: pd.DataFrame, name: str) -> pd.DataFrame:
    visits = tallies.drop_duplicates(["id", "visit"] if "visit" in tallies else None)
    if "date" in visits and "visit" not in visits:
        ordered = visits[visits["id"].isin(plots["id"])].sort_values("date")
        refuse_split_tallies(ordered, ordered.groupby("id")["date"].diff() < HALF_A_YEAR, name)
    plots = plots.merge(visits, on="id", how="left")
    return plots.fillna({"visit": ""})


def _nearest_visits(tallies: pd.DataFrame, plots: pd.DataFrame, name: str) -> Array:
    """Match each tally to the visit to its plot that is nearest in time, within half a year."""
    wanted, listed = (
        each[["id", "date"]]
        .assign(**{label: np.arange(len(each))})
        .astype({"id": str, "date": "M8[s]"})
        .fillna({"date": pd.Timestamp("1800")})  # a blank date matches only a blank date
        .sort_values("date")
        for each, label in ((tallies, "tally"), (plots, "row"))
    )
    found = pd.merge_asof(
        wanted, listed, on="date", by="id", direction="nearest", tolerance=HALF_A_YEAR
    )
    matched = found.dropna(subset="row").drop_duplicates(["row", "date"])
    refuse_split_tallies(matched, matched["row"].duplicated(), name)
    return np.asarray(found.sort_values("tally")["row"].fillna(-1), dtype=int)


def _refuse_merged_visits(tree_list: TreeList, plots: pd.DataFrame, rows: Array) -> None:
    """Refuse listed visits that are so close in time that one of them got the trees of both."""
    trees = tree_list.trees
    if "date" not in trees or "date" not in plots or "visit" in trees:
        return
    empty = plots[~np.isin(np.arange(len(plots)), rows)]
    measured = pd.MultiIndex.from_arrays([plots["id"].to_numpy()[rows], trees["date"]])
    tree_list.table.refuse(
        (rows >= 0) & measured.isin(pd.MultiIndex.from_frame(empty[["id", "date"]].dropna())),
        "this tree's plot has visits only a few days apart. If they are one survey, keep one row "
        "for it among the plots. If not, set the key visit to the date column in both tables.",
    )


def _check_unmatched(
    tree_list: TreeList, tallies: pd.DataFrame, plots: pd.DataFrame, rows: Array
) -> None:
    """Refuse or report trees that have no plot, and plots that have no trees."""
    name, unlisted = tree_list.table.name, tallies[rows < 0]
    empty = plots[~np.isin(np.arange(len(plots)), rows) & (plots["status"] == USED).to_numpy()]
    missed = unlisted[unlisted["id"].isin(empty["id"])]
    if len(missed) and (not tree_list.settings.skip_unlisted or (rows < 0).all()):
        raise InputError(
            f"{name}: the survey {_names(missed)} matches no visit to its plot, while the visit "
            f"{_names(empty[empty['id'].isin(missed['id'])])} has no trees. Use the same date or "
            "visit in both tables. If both are right, set [trees] skip_unlisted = true."
        )
    if (rows < 0).all():
        raise InputError(
            f"No tree in {name} belongs to a listed plot: the trees have {_names(unlisted)}, "
            f"and the plots have {_names(plots)}. Name matching columns as id and plot."
        )
    unknown = unlisted[~unlisted["id"].isin(plots["id"])]
    if len(unknown) and len(empty) and not tree_list.settings.skip_unlisted:
        raise InputError(
            f"Trees in {name} belong to plot {_names(unknown)}, which is not listed, while the "
            f"listed plot {_names(empty)} has no trees and would count as 0. This looks like a "
            "typing mistake in [trees] plot or [plots] id, so correct the names. If the listed "
            "plots really have no trees, set [trees] skip_unlisted = true."
        )
    if len(unlisted):
        journal.warn(
            f"Trees in {name} were left out, as their plots are not listed: {_names(unlisted)}."
        )
    if len(empty):
        journal.warn(
            f"Plots with no trees in {name} count as 0: {_names(empty)}. "
            "If any was not surveyed, remove it from the plots or set the key keep."
        )


def _names(visits: pd.DataFrame) -> str:
    when = visits.filter(["visit", "date"]).astype(str).fillna("")
    if when.columns.empty:
        return listing(visits["id"].unique())
    return listing((visits["id"] + " (" + when.iloc[:, 0] + ")").str.removesuffix(" ()").unique())
