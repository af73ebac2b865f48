"""Sum the trees of each plot to an amount per hectare."""

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.core.status import USED
from phytomass.field.density import LEVELS
from phytomass.field.tree_factors import expansion_factors
from phytomass.field.tree_matching import plot_rows, with_tree_dates
from phytomass.field.tree_status import INCOMPLETE, UNLISTED
from phytomass.field.trees import TreeList

# For each unit of one tree: the unit of a plot, and the factor to it from a sum per hectare.
PLOT_UNITS = {
    "kg": ("Mg/ha", 1e-3),
    "kg C": ("Mg C/ha", 1e-3),
    "m3": ("m3/ha", 1.0),
    "m2": ("m2/ha", 1.0),
}
_VISIT_COLUMNS = ("year", "date", "census", "survey", "visit")


def sum_trees(
    tree_list: TreeList, plots: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Add the target to `plots` (id, area, status and perhaps date), and make the tree tables."""
    plots = with_tree_dates(plots, tree_list)
    rows = plot_rows(tree_list, plots)
    trees = _with_factors(tree_list, plots, rows)
    used = (trees["status"] == USED).to_numpy()
    # A plot's value is the sum of amount x per_hectare over its used trees, whatever the design.
    shares = np.where(used, trees["amount"] * trees["per_hectare"], 0)
    shares *= PLOT_UNITS[tree_list.unit][1]
    sums = np.bincount(rows[used], shares[used], minlength=len(plots))
    plots = _flag_incomplete(plots.assign(target=sums.astype(float)), trees, rows)
    _report_unmatched(tree_list, plots, rows)
    _warn_of_undeclared_visits(tree_list)
    reports = {"trees": trees.rename(columns={"amount": tree_list.unit})}
    if "density_level" in trees:
        reports["wood_density"] = _density_report(trees, shares)
    if tree_list.height_curves is not None:
        reports["height_curves"] = tree_list.height_curves
    return plots, reports


def _with_factors(tree_list: TreeList, plots: pd.DataFrame, rows: Array) -> pd.DataFrame:
    """Add `per_hectare`, the trees per hectare that each used tree stands for."""
    listed = rows >= 0
    trees = tree_list.trees.assign(status=tree_list.trees["status"].mask(~listed, UNLISTED))
    if not {"area_m2", "per_hectare", "basal_area_factor"} & set(trees):
        trees["area_m2"] = np.where(listed, plots["area"].to_numpy()[rows], np.nan)
    used = (trees["status"] == USED).to_numpy()
    trees["per_hectare"] = np.where(used, expansion_factors(trees), np.nan)
    tree_list.table.refuse(
        used & trees["per_hectare"].isna().to_numpy(),
        "the area on which this tree was measured is unknown. Give [trees] area, per_hectare or "
        "basal_area_factor, or give the plots an area, a radius, a size or polygons.",
    )
    return trees


def _flag_incomplete(plots: pd.DataFrame, trees: pd.DataFrame, rows: Array) -> pd.DataFrame:
    """Leave out each plot with a tree that cannot be counted, because its sum would be too low."""
    for reason in INCOMPLETE:
        unknown = (trees["status"] == reason).to_numpy()
        if unknown.any():
            affected = plots.index.isin(rows[unknown]) & (plots["status"] == USED)
            plots.loc[affected, ["target", "status"]] = np.nan, f"incomplete: a tree with {reason}"
            journal.warn(
                f"Plot {listing(plots['id'].iloc[np.unique(rows[unknown])])} was left out because "
                f"it has trees with {reason}, in row {listing(trees['row'][unknown])}. "
                "Fill in or delete those rows."
            )
    return plots


def _report_unmatched(tree_list: TreeList, plots: pd.DataFrame, rows: Array) -> None:
    """Report trees that have no plot, and plots that have no trees."""
    name, unmatched = tree_list.table.name, rows < 0
    unlisted = listing(tree_list.trees["plot"][unmatched].unique())
    if unmatched.all():
        raise InputError(
            f"No tree in {name} belongs to a listed plot: the trees have {unlisted}, "
            f"and the plots have {listing(plots['id'])}. Name matching columns as id and plot."
        )
    if unmatched.any():
        journal.warn(
            f"{unmatched.sum()} trees in {name} were left out, because their plots "
            f"are not listed: {unlisted}."
        )
    empty = ~np.isin(np.arange(len(plots)), rows) & (plots["status"] == USED)
    if empty.any():
        journal.warn(
            f"Plots with no trees in {name} count as 0: {listing(plots['id'][empty])}. "
            "If any was not surveyed, remove it from the plots or set the key keep."
        )


def _warn_of_undeclared_visits(tree_list: TreeList) -> None:
    trees, table = tree_list.trees, tree_list.table
    if "date" in trees:
        return
    for column in filter(table.has, _VISIT_COLUMNS):
        pairs = pd.DataFrame({"plot": trees["plot"], "when": table.classes(column)})
        if pairs.drop_duplicates()["plot"].duplicated().any():
            journal.warn(
                f"Trees of one plot differ in '{column}' in {table.name}, and were all added "
                "up. If these are separate surveys, name their date column under [trees]."
            )


def _density_report(trees: pd.DataFrame, per_hectare: Array) -> pd.DataFrame:
    """Tabulate the wood density and the share of all biomass, by species and source of density."""
    trees = trees.assign(level=trees["density_level"], amount=per_hectare)
    trees = trees[(trees["status"] == USED) & trees["level"].notna()]
    groups = trees.groupby(["species", "level"], observed=True)
    counts, group = groups.size(), groups.ngroup()
    report = counts.index.to_frame(index=False).astype(str)
    report["wood_density"] = np.bincount(group, trees["wood_density"]) / counts.to_numpy()
    report["trees"] = counts.to_numpy()
    report["biomass_share"] = np.bincount(group, trees["amount"]) / (per_hectare.sum() or 1)
    _report_density_sources(report)
    return report.sort_values("biomass_share", ascending=False, ignore_index=True)


def _report_density_sources(report: pd.DataFrame) -> None:
    shares = report.groupby("level")["biomass_share"].sum().reindex(LEVELS).dropna()
    if set(shares.index) - {"given"}:
        listed = listing(f"{level} {share:.1%}" for level, share in shares.items())
        journal.decide(f"Share of biomass by source of wood density: {listed}.")
    if "default" in shares:
        defaulted = report[report["level"] == "default"]
        journal.warn(
            f"{shares['default']:.1%} of the biomass was computed with a default wood density of "
            f"{defaulted['wood_density'].iloc[0]:.3g} g/cm3, for: "
            f"{listing(name or 'unnamed trees' for name in defaulted['species'])}. "
            "Give their densities under wood_density."
        )
