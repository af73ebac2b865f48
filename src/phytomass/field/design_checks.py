"""Refuse a tree list whose columns show another sampling design than the study declares."""

import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from phytomass.core.errors import InputError
from phytomass.core.units import HECTARES
from phytomass.field.tree_factors import basal_area
from phytomass.field.trees import TreeList
from phytomass.io.input_table import InputTable
from phytomass.io.text import words

MAX_SAMPLE = 20_000  # rows
MAX_MEDIAN_BASAL_AREA = 150  # m2/ha; a column that would give more is not a factor
MIN_STEPS = 6  # with fewer trees, any column of codes may follow the diameter by chance
# The values decide. A name adds evidence only where they cannot, as in a constant column.
DESIGN_HEADERS = {
    "count": r"(stem |tree )?count|stems|(n|no|num|number) ?(of )?(stems|trees)"
    r"|freq(uency)?|anzahl|株数",
    "per_hectare": r"((n|trees|stems) ?(per )?|per )(ha|hectare)|[ts]ph|exp(ansion)? ?fact(or)?",
    "per_acre": r"((n|trees|stems) ?(per )?|per )(ac|acre)|tpa( unadj)?",
    "basal_area_factor": r"baf|basal area factor|prism( factor)?|zahlfaktor",
}
_MEANINGS = {
    "count": "the number of stems in each row",
    "per_hectare": "the trees per hectare that each row stands for",
    "per_acre": "the trees per acre that each row stands for",
    "basal_area_factor": "the basal area factor of an angle count",
    "area": "the area of each tree's subplot",
}


def refuse_unused_design(
    tree_list: TreeList, trees: pd.DataFrame, unused: Mapping[str, pd.Series]
) -> None:
    """Refuse an unused column of counts or expansion factors. `trees` holds the used trees."""
    settings, table = tree_list.settings, tree_list.table
    sample = trees.sort_values("plot_row", kind="stable")[:MAX_SAMPLE]
    if isinstance(settings.area, str) and _is_factor(sample["area_m2"], sample):
        raise InputError(
            f"{table.name}: '{settings.area}' is smaller for larger trees, so it holds trees per "
            f'hectare or acre and not areas. Replace area with per_hectare = "{settings.area}", '
            "or with per_acre."
        )
    by_area = not (settings.per_hectare or settings.per_acre or settings.basal_area_factor)
    if not (by_area or settings.basal_area_factor) and _varies_within_plots(sample):
        return  # such factors may already include the counts
    counts = [] if settings.count else _count_candidates(sample, unused)
    rows = table.subset(sample.index)
    for name in unused:
        values = _numbers(rows, name, sample.index)
        key = None if values is None else _role(name, values, sample, name in counts)
        if key and (by_area or key == "count"):
            raise InputError(_message(table.name, name, key))


def _varies_within_plots(trees: pd.DataFrame) -> bool:
    return bool((trees["per_hectare"].groupby(trees["plot_row"]).nunique() > 1).any())


def _role(
    column: str, values: pd.Series, trees: pd.DataFrame, rows_are_classes: bool
) -> str | None:
    """Return the key that should name this column, or None if it has no part in the design."""
    named = next(
        (k for k, form in DESIGN_HEADERS.items() if re.fullmatch(form, words(column))), None
    )
    if _agrees(values, trees):
        return None
    if named == "count":
        return "count" if "count" not in trees and _could_be_counts(values, trees) else None
    if named:
        return named if _could_be(named, values, trees) else None
    if _is_factor(values, trees):
        return "per_hectare"
    if rows_are_classes and _could_be_counts(values, trees) and not _could_be_codes(values):
        return "count"
    return "area" if "area_m2" in trees and _is_subplot_area(values, trees) else None


def _message(table: str, column: str, key: str) -> str:
    instead = {"count": "", "area": ", with its area_unit"}.get(key, " in place of area")
    per_acre = " (or per_acre)" if key == "per_hectare" else ""
    return (
        f"{table}: the column '{column}' seems to hold {_MEANINGS[key]}, but the study does not "
        f'use it. Under [trees], set {key} = "{column}"{per_acre}{instead}. If it holds something '
        f'else, set ignore_columns = ["{column}"].'
    )


def _numbers(table: InputTable, column: str, rows: pd.Index) -> pd.Series | None:
    """Read a column, if nearly all its rows have numbers and none is negative."""
    with suppress(InputError):
        values = pd.Series(table.numbers(column), rows)
        return values if values.notna().mean() > 0.9 and values.min() >= 0 else None
    return None


def _agrees(values: pd.Series, trees: pd.DataFrame) -> bool:
    """Tell whether the values are the factors in use, per hectare or acre, apart from slope."""
    ratio = values / trees["per_hectare"]
    return any(
        ratio.between(0.9 * unit, 1.25 * unit).mean() > 0.9 for unit in (1, HECTARES["acre"])
    )


def _could_be(key: str, values: pd.Series, trees: pd.DataFrame) -> bool:
    """Tell whether a column with the name of a factor would give a possible stand."""
    if key == "basal_area_factor":
        return bool(values.between(0.2, 100).all() and (trees["per_hectare"] != 1).any())
    plot = trees["plot_row"]
    # The plot's own stems per hectare are often repeated on its rows.
    stocking = trees["per_hectare"].groupby(plot).transform("sum")
    if _agrees(values, trees.assign(per_hectare=stocking)):
        return False
    return _median_basal_area(values, trees) < MAX_MEDIAN_BASAL_AREA


def _median_basal_area(per_hectare: pd.Series, trees: pd.DataFrame) -> float:
    each = per_hectare * basal_area(trees["diameter_cm"].to_numpy())
    return float(each.groupby(trees["plot_row"]).sum().median())


def _is_factor(values: pd.Series, trees: pd.DataFrame) -> bool:
    """Tell whether the values fall with diameter, as on concentric plots or in an angle count."""
    if values.max() < 10 or not _could_be("per_hectare", values, trees):
        return False
    products = (values * trees["diameter_cm"] ** 2).groupby(trees["plot_row"])
    varied = trees["diameter_cm"].groupby(trees["plot_row"]).nunique() > 2
    if varied.any() and (products.std() < 0.03 * products.mean())[varied].mean() > 0.9:
        return True
    return _is_step_function(values, -trees["diameter_cm"], trees["plot_row"])


def _is_subplot_area(values: pd.Series, trees: pd.DataFrame) -> bool:
    """Tell whether the values rise in steps with diameter, up to the area that all trees got."""
    ratio = (values.groupby(trees["plot_row"]).transform("max") / trees["area_m2"]).max()
    return (
        bool(np.isclose(ratio, [1, 1e-4], rtol=0.02, atol=0).any())
        and (trees["area_m2"].groupby(trees["plot_row"]).nunique() == 1).all()
        and _is_step_function(values, trees["diameter_cm"], trees["plot_row"])
    )


def _is_step_function(values: pd.Series, size: pd.Series, plot: pd.Series) -> bool:
    """Tell whether the values of each plot rise with `size`, in a few large steps."""
    ordered = pd.DataFrame({"plot": plot, "size": size, "value": values}).dropna()
    ordered = ordered.sort_values(["plot", "size", "value"])
    by_plot = ordered.groupby("plot")["value"]
    steps = (ordered["value"] / by_plot.shift()).dropna()
    changes = steps[steps != 1]
    return bool(
        len(changes)
        and len(steps) >= MIN_STEPS
        and by_plot.nunique().max() <= 5
        and len(changes) <= 0.5 * len(steps)
        and changes.between(1.7, 1000).mean() > 0.9
        and changes.median() > 2
    )


def _count_candidates(trees: pd.DataFrame, unused: Mapping[str, pd.Series]) -> list[str]:
    """List the columns that may hold counts, if the rows are diameter classes and not trees.

    In such a list, each class has only one row in a plot, or one for each species.
    """
    diameter = trees["diameter_cm"].round(3)
    if diameter.nunique() < 3 or diameter.isna().any():
        return []
    steps = np.diff(np.unique(diameter))
    widths = steps / steps.min()
    wide_classes = steps.min() >= 2 and np.allclose(widths, np.rint(widths)) and widths.mean() < 1.6
    same_by_chance = (diameter.value_counts(normalize=True) ** 2).sum() - 1 / len(diameter)
    rows = pd.DataFrame({"plot": trees["plot_row"], "diameter": diameter})
    for kind, cells in [("", trees["species"]), *unused.items()]:
        rows["kind"] = pd.factorize(cells[trees.index])[0]
        sizes = rows.value_counts(["plot", "kind"])
        if sizes.mean() >= 1.5 and not rows.duplicated().any():
            expected_repeats = (sizes * (sizes - 1) / 2).sum() * same_by_chance
            # A short list of rounded diameters may have no repeats by chance, but is not in order.
            by_kind = rows.sort_index().groupby(["plot", "kind"])["diameter"]
            in_order = (by_kind.is_monotonic_increasing | by_kind.is_monotonic_decreasing).all()
            if (wide_classes and in_order) or expected_repeats >= 10:
                return [name for name in unused if name != kind]
    return []


def _could_be_counts(values: pd.Series, trees: pd.DataFrame) -> bool:
    """Tell whether the values are whole numbers that are not serial numbers, sizes or totals."""
    plot, known = trees["plot_row"], values.dropna()
    by_plot = values.groupby(plot)
    if (known % 1 != 0).any() or known.max() <= 1:
        return False
    stems = values * trees["per_hectare"]
    if (by_plot.nunique() <= 1).all() or _median_basal_area(stems, trees) > MAX_MEDIAN_BASAL_AREA:
        return False
    steps = values.sort_index().groupby(plot).diff().dropna()
    if steps.between(1, 2).mean() > 0.7:
        return False
    deviations = [
        each - each.groupby(plot).transform("mean") for each in (values, trees["diameter_cm"])
    ]
    return not (deviations[1].std() > 0 and deviations[0].corr(deviations[1]) > 0.6)


def _could_be_codes(values: pd.Series) -> bool:
    """Tell whether whole numbers may be crown classes, damage codes or percentages in steps."""
    known = values.dropna().astype(int)
    few = len(known) <= 30
    return bool(np.gcd.reduce(known) >= 5 or (few and (known.max() <= 5 or known.mode()[0] == 0)))
