"""Estimate missing tree heights from height-diameter curves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import listing
from phytomass.field.height_curves import REGIONAL_CURVES, HeightCurve, NaslundCurve
from phytomass.io.input_table import InputTable

MIN_HEIGHTS = 5
MIN_FOR_SPECIES = 20
PRIOR_TREE_COUNT = 3  # with this many heights, a plot's own ratio gets half of the weight
ALL_SPECIES = "all species"


@dataclass(frozen=True, eq=False)
class FilledHeights:
    heights: Array  # of every tree, measured or not
    curves: list[tuple[HeightCurve, Array]]  # each with the trees whose height it gave
    report: pd.DataFrame | None  # the table of height_curves.csv, if curves were fitted


def fill_heights(
    trees: pd.DataFrame,
    measured: Mask,
    gaps: Mask,
    source: str | pd.DataFrame | None,
    table: InputTable,
) -> FilledHeights:
    """Fill the gaps from a regional curve, or from curves fitted to the measured trees.

    `source` is the name of a region, or a separate sample of measured trees.
    """
    diameter, height = trees["diameter_cm"].to_numpy(), trees["height_m"].to_numpy()
    curves: list[tuple[HeightCurve, Array]]
    if isinstance(source, str):
        curves, report = [(REGIONAL_CURVES[source], np.flatnonzero(measured | gaps))], None
        origin = f"the height-diameter curve of Feldpausch et al. (2012) for {source}"
    else:
        sample = pd.concat([trees.loc[measured, ["species", "diameter_cm", "height_m"]], source])
        if len(sample) < MIN_HEIGHTS:
            table.refuse(
                gaps,
                f"the equation needs a height, and fitting a curve takes {MIN_HEIGHTS} measured "
                f"ones, not {len(sample)}. Name the height column, or set heights to a file of "
                f"measured trees or to a tropical region: {listing(REGIONAL_CURVES, 20)}.",
            )
        curves, report = _fit_curves(sample, trees["species"][measured | gaps], gaps)
        origin = f"height-diameter curves (Näslund) fitted to {len(sample)} measured ones"
    expected = np.full(len(trees), np.nan)
    for curve, rows in curves:
        expected[rows] = curve.height(diameter[rows])
    if measured.any():
        expected *= _plot_ratios(trees["plot"].array.codes, measured, height, expected)
        origin += ", scaled to the measured trees of each plot"
    journal.decide(f"The heights of {gaps.sum()} trees come from {origin}.")
    used = [(curve, rows[gaps[rows]]) for curve, rows in curves]
    return FilledHeights(np.where(gaps, expected, height), used, report)


def _fit_curves(
    sample: pd.DataFrame, species: pd.Series, gaps: Mask
) -> tuple[list[tuple[HeightCurve, Array]], pd.DataFrame]:
    """Give each species with enough measured trees its own curve. The others share one."""
    by_name = sample.groupby(sample["species"].astype(str).to_numpy()).indices
    own = {name: rows for name, rows in by_name.items() if name and len(rows) >= MIN_FOR_SPECIES}
    curve_names = species.astype(str).where(species.isin(own), ALL_SPECIES)
    curves: list[tuple[HeightCurve, Array]] = []
    report = []
    for name, rows in curve_names.groupby(curve_names).groups.items():
        fitted_to = sample.iloc[own[name]] if name in own else sample
        curve = NaslundCurve.fit(*fitted_to[["diameter_cm", "height_m"]].to_numpy().T)
        curves.append((curve, rows.to_numpy()))
        report.append((name, curve.a, curve.b, len(fitted_to), curve.rmse, gaps[rows].sum()))
    report.sort(key=lambda row: row[0] == ALL_SPECIES)
    columns = ["species", "a", "b", "measured", "rmse_m", "filled"]
    return curves, pd.DataFrame(report, columns=columns)


def _plot_ratios(plots: Array, measured: Mask, height: Array, expected: Array) -> Array:
    """Return each tree's plot ratio of measured to expected height, shrunk to 1 for few trees."""
    prior = PRIOR_TREE_COUNT * expected[measured].mean()
    observed, predicted = (
        np.bincount(plots[measured], values[measured], minlength=int(plots.max()) + 1)
        for values in (height, expected)
    )
    return np.asarray(((observed + prior) / (predicted + prior))[plots])
