"""Refuse trees and stands that cannot exist, because they show that a unit or a key is wrong."""

import pandas as pd

from phytomass.core import journal
from phytomass.core.errors import InputError, listing
from phytomass.field.tree_factors import basal_area
from phytomass.field.trees import TreeList

# The densest stands on record, of coast redwood, have about 400 m2/ha.
MAX_BASAL_AREA, UNUSUAL_BASAL_AREA, MIN_BASAL_AREA = 500, 200, 0.02
# Reineke's stand density index, in trees of 25 cm per hectare. This is twice redwood's maximum.
MAX_DENSITY_INDEX = 5000
# A typical tree has 0.1 D^2.4 kg of dry mass. These factors give the same tree in other units.
_TYPICAL = {"kg": 0.1, "kg C": 0.05, "m3": 0.1 / 600}
# Foliage alone is 1% of a tree or more. Tonnes or m3 that are read as kg are 0.3% or less.
MIN_SIZE_RATIO, MAX_SIZE_RATIO = 0.005, 100
_STAND_REMEDY = (
    "Check the units: diameter_unit, girth and area_unit (areas are in m2 by default). If a column "
    "holds trees per hectare, name it as per_hectare and not as area."
)


def check_tree_sizes(tree_list: TreeList, trees: pd.DataFrame) -> None:
    """Refuse amounts that are far too small or too large for the trees' diameters."""
    settings, unit = tree_list.settings, tree_list.unit
    trees = trees[(trees["diameter_cm"] >= 5) & (trees["amount"] > 0)]
    if unit not in _TYPICAL or trees.empty:
        return
    # Each species may have its own equation, with its own mistake.
    groups = trees["species"] if isinstance(settings.equation, dict) and settings.equation else None
    for _, group in [(None, trees)] if groups is None else trees.groupby(groups, observed=True):
        ratio = group["amount"].sum() / (_TYPICAL[unit] * group["diameter_cm"] ** 2.4).sum()
        if not MIN_SIZE_RATIO <= ratio <= MAX_SIZE_RATIO:
            tree = group.loc[group["diameter_cm"].idxmax()]
            raise InputError(
                f"{tree_list.table.name}, row {tree['row']}: a tree of {tree['diameter_cm']:.3g} "
                f"cm comes to {tree['amount']:,.4g} {unit}, which is impossible. "
                + (
                    "Check amount_unit and diameter_unit."
                    if settings.amount
                    else _remedy(unit, ratio)
                )
            )


def check_stands(tree_list: TreeList, trees: pd.DataFrame, plots: pd.DataFrame) -> None:
    """Refuse plots that hold more trees than any forest. `trees` has each tree's `plot_row`."""
    trees = trees.dropna(subset="diameter_cm")
    if trees.empty:
        return
    diameter, plot = trees["diameter_cm"].to_numpy(), trees["plot_row"]
    each = pd.DataFrame(
        {"basal_area": basal_area(diameter), "index": (diameter / 25) ** 1.6}, trees.index
    ).mul(trees["per_hectare"], axis="index")
    sums, limits = each.groupby(plot).sum(), [MAX_BASAL_AREA, MAX_DENSITY_INDEX]
    too_dense = (sums > limits).any(axis="columns")
    # One giant tree on a small plot can exceed any limit, but not on a tenth of all plots.
    if too_dense.mean() <= 0.1:
        too_dense = (sums - each.groupby(plot).max() > limits).any(axis="columns")
    area = sums["basal_area"]

    def finding(chosen: pd.Series) -> str:
        return (
            f"From {tree_list.table.name}, plot {listing(plots['id'].iloc[area.index[chosen]])} "
            f"has a basal area of up to {area[chosen].max():,.4g} m2/ha"
        )

    if too_dense.any():
        raise InputError(
            f"{finding(too_dense)}, which is impossible for its trees. {_STAND_REMEDY}"
        )
    if (unusual := area > UNUSUAL_BASAL_AREA).any():
        journal.warn(f"{finding(unusual)}, which is very rare. Check its diameters and its area.")
    if area.max() < MIN_BASAL_AREA:
        journal.warn(f"{finding(area >= 0)}, which is almost nothing. {_STAND_REMEDY}")


def _remedy(unit: str, ratio: float) -> str:
    if unit == "m3":
        return 'If the equation gives kg, set equation_unit = "kg". If dm3, divide it by 1000.'
    if ratio < 1:
        return 'If the equation gives m3, set equation_unit = "m3". If tonnes, multiply it by 1000.'
    return (
        "With this equation_unit, the equation must give kg for one tree, from D in cm. If it "
        "gives grams, divide it by 1000. Give the design with area or basal_area_factor."
    )
