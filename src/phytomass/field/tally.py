"""From trees to plots: who belongs where, and the sums per hectare."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.core.status import USED
from phytomass.field.density import LEVELS
from phytomass.field.trees import INCOMPLETE, UNLISTED, TreeList
from phytomass.io.text import folded

UNITS = {"kg": ("Mg/ha", 10.0), "m3": ("m3/ha", 1e4), "m2": ("m2/ha", 1e4)}  # from amount per m2
_CENSUS_COLUMNS = ("year", "date", "census", "survey", "visit")


def visits(trees: TreeList) -> pd.DataFrame:
    """The plots, or visits to plots, that the tree list mentions."""
    if "date" not in trees.trees:
        return pd.DataFrame({"id": trees.trees["plot"].cat.categories})
    found = trees.trees[["plot", "date"]].drop_duplicates().rename(columns={"plot": "id"})
    found = found.astype({"id": str}).reset_index(drop=True)
    trees.table.refuse(trees.trees["date"].isna().to_numpy(), "the date is blank. Fill it in.")
    close = found.sort_values("date").groupby("id")["date"].diff() < pd.Timedelta(days=30)
    if close.any():
        raise InputError(
            f"{trees.table.name}: plot {listing(found['id'][close[close].index].unique())} has "
            "trees dated under 30 days apart, which would split one tally into two visits. "
            "Give each visit one date."
        )
    return found


def tally(trees: TreeList, plots: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The plots (id, area, status and perhaps date) with their target, and tables to report."""
    plots = _with_tree_dates(plots, trees)
    rows = _plot_rows(trees, plots)
    listed = rows >= 0
    report = trees.trees.assign(status=trees.trees["status"].mask(~listed, UNLISTED))
    used = (report["status"] == USED).to_numpy()
    if "area_m2" not in report:
        report["area_m2"] = np.where(listed, plots["area"].to_numpy()[rows], np.nan)
    trees.table.refuse(
        used & report["area_m2"].isna().to_numpy(),
        "the area on which this tree was tallied is unknown. Give [trees] area in m2, "
        "or give the plots a radius, a size or polygons.",
    )
    share = report["amount"].to_numpy() / report["area_m2"].to_numpy()
    share[~used] = 0
    share *= UNITS[trees.unit][1]
    plots = _flag_incomplete(plots.assign(target=_sums(rows, share, len(plots))), report, rows)
    _report_unmatched(trees, plots, rows)
    _warn_of_censuses(trees)
    reports = {"trees": report.rename(columns={"amount": trees.unit})}
    if "density_level" in report:
        reports["wood_density"] = _density_report(report, share)
    if trees.curves is not None:
        reports["height_curves"] = trees.curves
    return plots, reports


def _sums(groups: Array, values: Array | float, count: int) -> Array:
    """The sum in each of `count` groups. Group -1 is dropped."""
    sums = np.zeros(count + 1)
    np.add.at(sums, groups, values)
    return sums[:-1]


def _with_tree_dates(plots: pd.DataFrame, trees: TreeList) -> pd.DataFrame:
    """Where only the trees are dated, a plot gets a row for each visit."""
    if "date" not in trees.trees:
        return plots
    dated = visits(trees)
    if "date" in plots:
        return plots
    names, ids = pd.Index(dated["id"]), pd.Index(plots["id"].unique())
    found = _find_plots(names, ids)
    dated["id"] = names.where(found < 0, ids[found])
    return plots.merge(dated.drop_duplicates(), on="id", how="left")


def _plot_rows(trees: TreeList, plots: pd.DataFrame) -> Array:
    """For each tree, its row among the plots, or -1."""
    labels, ids = trees.trees["plot"].array, pd.Index(plots["id"].unique())
    codes = _find_plots(labels.categories, ids).take(labels.codes)
    if "date" not in trees.trees:
        if len(ids) < len(plots):
            raise InputError(
                f"Plots were visited more than once, but the trees in {trees.table.name} have no "
                "dates. Name their date column under [trees]."
            )
        return np.asarray(codes)
    listed = pd.MultiIndex.from_arrays([ids.get_indexer(plots["id"]), plots["date"]])
    rows = listed.get_indexer(pd.MultiIndex.from_arrays([codes, trees.trees["date"]]))
    treeless = np.setdiff1d(np.arange(len(plots)), rows)
    trees.table.refuse(
        (rows < 0) & np.isin(codes, ids.get_indexer(plots["id"].iloc[treeless])),
        "this tree's date is not one of its plot's, which would be left empty. Make them agree.",
    )
    return np.asarray(rows)


def _find_plots(names: pd.Index, ids: pd.Index) -> Array:
    """Each name's place among the ids, or -1.

    Spreadsheets turn 007 into 7. Such a name finds its plot, if only one can be meant.
    """
    exact = pc.index_in(pa.array(names), pa.array(ids)).fill_null(-1).to_numpy().astype(np.intp)
    strangers = names[exact < 0].unique()
    if strangers.empty:
        return np.asarray(exact)
    by_key = pd.Series(ids, index=ids.map(_loose))
    by_key = by_key[~by_key.index.duplicated(keep=False)]
    # A plot that has trees under its exact name takes no others, but for letter case.
    tallied = set(names)
    found = {name: by_key.get(_loose(name)) for name in strangers}
    found = {
        name: plot
        for name, plot in found.items()
        if plot is not None and (plot not in tallied or folded(plot) == folded(name))
    }
    if found:
        pairs = listing(f"'{name}' as '{plot}'" for name, plot in found.items())
        journal.decide(f"Plot names in the tree list were read as listed ones: {pairs}.")
    return np.asarray(ids.get_indexer(names.map(lambda name: found.get(name, name))))


def _loose(name: str) -> str:
    return re.sub(r"(?<![\d.,])0+(?=\d)|[.,]0$| ", "", folded(name))


def _flag_incomplete(plots: pd.DataFrame, trees: pd.DataFrame, rows: Array) -> pd.DataFrame:
    """A sum that misses a stem is too low, so its plot is set aside."""
    for reason in INCOMPLETE:
        flawed = (trees["status"] == reason).to_numpy()
        if flawed.any():
            affected = plots.index.isin(rows[flawed]) & (plots["status"] == USED)
            plots.loc[affected, ["target", "status"]] = np.nan, f"incomplete: a tree with {reason}"
            journal.warn(
                f"Plot {listing(plots['id'].iloc[np.unique(rows[flawed])])} was left out for trees "
                f"with {reason}, in row {listing(trees['row'][flawed])}. "
                "Fill in or delete those rows."
            )
    return plots


def _report_unmatched(trees: TreeList, plots: pd.DataFrame, rows: Array) -> None:
    strays = np.flatnonzero(rows < 0)
    unlisted = listing(trees.trees["plot"].array[strays].unique()) if strays.size else ""
    if strays.size == rows.size:
        raise InputError(
            f"No tree in {trees.table.name} belongs to a listed plot: the trees have {unlisted}, "
            f"and the plots {listing(plots['id'])}. Name matching columns as id and plot."
        )
    if unlisted:
        journal.warn(
            f"{strays.size} trees in {trees.table.name} were left out, because their plots "
            f"are not listed: {unlisted}."
        )
    stocked = np.zeros(len(plots) + 1, dtype=bool)  # the last place takes the unlisted
    stocked[rows] = True
    empty = ~stocked[:-1] & (plots["status"] == USED)
    if empty.any():
        journal.warn(
            f"Plots with no trees in {trees.table.name} count as 0: {listing(plots['id'][empty])}. "
            "If any was not surveyed, remove it from the plots or set the key keep."
        )


def _warn_of_censuses(trees: TreeList) -> None:
    for column in filter(trees.table.has, () if "date" in trees.trees else _CENSUS_COLUMNS):
        pairs = pd.DataFrame({"plot": trees.trees["plot"], "when": trees.table.classes(column)})
        if pairs.drop_duplicates()["plot"].duplicated().any():
            journal.warn(
                f"Trees of one plot differ in '{column}' in {trees.table.name}, and were all added "
                "up. If these are separate surveys, name their date column under [trees]."
            )


def _density_report(trees: pd.DataFrame, share: Array) -> pd.DataFrame:
    """By species and level: the density, and the share of all biomass that rests on it."""
    report = _by_species_and_level(trees, share)
    levels, parts = report["level"].to_numpy(), report["biomass_share"].to_numpy()
    shares = {level: parts[levels == level].sum() for level in LEVELS if level in levels}
    if set(shares) - {"given"}:
        listed = listing(f"{level} {part:.1%}" for level, part in shares.items())
        journal.decide(f"Share of biomass by source of wood density: {listed}.")
    if "default" in shares:
        guessed = report[levels == "default"]
        journal.warn(
            f"{shares['default']:.1%} of the biomass rests on a default wood density of "
            f"{guessed['wood_density'].iloc[0]:.3g} g/cm3, for: "
            f"{listing(name or 'unnamed trees' for name in guessed['species'])}. "
            "Give their densities under wood_density."
        )
    return report.sort_values("biomass_share", ascending=False, ignore_index=True)


def _by_species_and_level(trees: pd.DataFrame, share: Array) -> pd.DataFrame:
    species, level = trees["species"].array, trees["density_level"].array
    pairs = species.codes * np.int32(len(LEVELS)) + level.codes
    pairs[(level.codes < 0) | (trees["status"].array != USED)] = -1
    count, density, shares = (
        _sums(pairs, values, len(species.categories) * len(LEVELS))
        for values in (1.0, trees["wood_density"].to_numpy(), share)
    )
    found = np.flatnonzero(count)
    return pd.DataFrame(
        {
            "species": species.categories[found // len(LEVELS)],
            "level": np.take(LEVELS, found % len(LEVELS)),
            "wood_density": density[found] / count[found],
            "trees": count[found].astype(int),
            "biomass_share": shares[found] / (share.sum() or 1),
        }
    )
