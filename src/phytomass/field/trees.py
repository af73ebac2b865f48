"""Read and check a tree list, and compute the biomass, volume or basal area of each tree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, Problems, listing
from phytomass.core.status import USED
from phytomass.field.allometry import Allometry
from phytomass.field.density import wood_densities
from phytomass.field.heights import MIN_HEIGHTS, fill_heights
from phytomass.field.settings import TreeSettings
from phytomass.field.species import read_species, refuse_garbled_names
from phytomass.io.input_table import InputTable
from phytomass.io.table_files import read_table

CENTIMETRES = {"cm": 1.0, "mm": 0.1, "in": 2.54, "m": 100.0}
METRES = {"m": 1.0, "dm": 0.1, "ft": 0.3048}
MAX_DIAMETER = 1200  # cm
MAX_HEIGHT = 130  # m

INCOMPLETE = ["no diameter", "no live status"]  # with these, the sum of the tree's plot is unknown
UNLISTED = "plot not listed"
STATUSES = [USED, *INCOMPLETE, "marks an empty plot", "not live", "below the minimum", UNLISTED]


@dataclass(frozen=True)
class TreeList:
    table: InputTable
    trees: pd.DataFrame  # one row for each row of the table, with `amount` in `unit`, and `status`
    unit: str
    height_curves: pd.DataFrame | None


def read_trees(settings: TreeSettings) -> TreeList:
    problems = Problems()
    with problems.gather():
        allometry = Allometry.of(settings)
    with problems.gather():
        named = [settings.plot, settings.species, settings.diameter, settings.height, settings.date]
        others = [settings.genus, settings.wood_density, settings.area, *settings.live]
        table = read_table(settings, [*named, *others])
        trees = _measurements(table, settings)
    problems.raise_any()
    trees["status"] = _statuses(trees, table, settings)
    used = (trees["status"] == USED).to_numpy()
    _check_proportions(trees, used, table, settings)
    refuse_garbled_names(table, trees["species"].array, allometry.formulas)
    chosen = allometry.choose(trees["species"].array)
    chosen[~used] = -1
    complaint = 'has no equation. Add one to [trees.equation], or one called "default".'
    table.refuse(used & (chosen < 0), complaint, settings.species)
    curves = _complete_heights(trees, used, allometry.needs("H", chosen), table)
    _add_densities(trees, allometry.needs("WD", chosen), table, settings)
    trees["amount"] = _amounts(trees, allometry, chosen, table)
    return TreeList(table, trees, allometry.unit, curves)


def _measurements(table: InputTable, settings: TreeSettings) -> pd.DataFrame:
    to_cm = CENTIMETRES[settings.diameter_unit] / (np.pi if settings.girth else 1)
    to_m = METRES[settings.height_unit]
    readers: dict[str, tuple[Any, Callable[[Any], Any]]] = {
        "plot": (settings.plot, table.names),
        "date": (settings.date, table.dates),
        "species": (settings.species, partial(read_species, table, settings.genus)),
        "diameter_cm": (settings.diameter, partial(_lengths, table, to_cm, MAX_DIAMETER)),
        "height_m": (settings.height, partial(_lengths, table, to_m, MAX_HEIGHT)),
        "area_m2": (settings.area, table.areas),
    }
    trees = table.read_columns(readers)
    if "species" not in trees:
        trees["species"] = pd.Categorical([""] * len(table))
    # On a field form, a height of 0 means that none was measured.
    trees["height_m"] = trees["height_m"].replace(0, np.nan) if settings.height else np.nan
    trees.insert(0, "row", table.cells.index)
    return trees


def _lengths(table: InputTable, factor: float, most: float, column: str) -> Array:
    return factor * table.measurements(column, 0, most / factor)


def _statuses(trees: pd.DataFrame, table: InputTable, settings: TreeSettings) -> pd.Categorical:
    diameter = trees["diameter_cm"].to_numpy()
    live = table.rows_with(settings.live)
    live_unknown = ~live & table.rows_with(
        {c: [*values, ""] for c, values in settings.live.items()}
    )
    unmeasured = np.isnan(diameter)
    conditions = {
        "marks an empty plot": _marks_empty_plot(trees, unmeasured, settings),
        # 1e-9 allows for rounding, so that 50 mm is not below 5 cm. A diameter of 0 never counts.
        "below the minimum": diameter < max((settings.min_diameter or 0) - 1e-9, 1e-9),
        "no live status": live_unknown,
        "not live": ~live,
        "no diameter": unmeasured,
    }
    for column in settings.live:
        values = listing(sorted(set(table.classes(column)[~live & ~live_unknown].unique()) - {""}))
        if values:
            journal.decide(f"Trees were left out as not live where '{column}' is: {values}.")
    codes = np.select(list(conditions.values()), [STATUSES.index(name) for name in conditions])
    return pd.Categorical.from_codes(codes, STATUSES)


def _marks_empty_plot(trees: pd.DataFrame, unmeasured: Mask, settings: TreeSettings) -> Mask:
    """Flag a plot's only row if it has no species and no size. It means that there are no trees."""
    if settings.species is None:
        return np.zeros(len(trees), dtype=bool)
    alone = ~trees.duplicated([key for key in ("plot", "date") if key in trees], keep=False)
    return np.asarray(unmeasured & alone & (trees["species"] == "") & trees["height_m"].isna())


def _check_proportions(
    trees: pd.DataFrame, used: Mask, table: InputTable, settings: TreeSettings
) -> None:
    """Check typical size and slenderness, which reveal a wrong unit or girths read as diameters."""
    sample = trees.loc[used, ["diameter_cm", "height_m"]]
    if sample.empty:
        return
    grown = sample[sample["height_m"] > 5]
    typical = sample["diameter_cm"].median()
    slenderness = (grown["height_m"] / grown["diameter_cm"]).median()  # about 0.5 to 1.5
    finding = f"As declared, a typical tree in {table.name} is {typical:.3g} cm in diameter"
    if not np.isnan(slenderness):
        finding += f" and {100 * slenderness:.0f} times as tall as it is wide"
    remedy = "Check diameter_unit and height_unit, and set girth = true for circumferences."
    if typical > 250 or slenderness < 0.12 or slenderness > 5:
        raise InputError(f"{finding}, which is not credible. {remedy}")
    if typical > 100 or typical < 1 or slenderness < 0.33 or slenderness > 2:
        journal.warn(f"{finding}, which is unusual. {remedy}")


def _complete_heights(
    trees: pd.DataFrame, used: Mask, needed: Mask, table: InputTable
) -> pd.DataFrame | None:
    unknown = trees["height_m"].isna().to_numpy()
    gaps, measured = needed & unknown, used & ~unknown
    if not gaps.any():
        return None
    if measured.sum() < MIN_HEIGHTS:
        table.refuse(
            gaps,
            f"the equation needs a height, and fitting a curve takes {MIN_HEIGHTS} measured "
            f"ones, not {measured.sum()}. Name the height column, or use an equation without H.",
        )
    trees["height_m"], curves = fill_heights(trees, measured, gaps)
    trees["height_fitted"] = gaps
    journal.decide(
        f"The heights of {gaps.sum()} trees come from height-diameter curves (Näslund) "
        f"fitted to the {measured.sum()} measured ones, and scaled to those of each plot."
    )
    return curves


def _add_densities(
    trees: pd.DataFrame, needed: Mask, table: InputTable, settings: TreeSettings
) -> None:
    if needed.any():
        density, level = wood_densities(table, trees["species"].array, settings)
        trees["wood_density"] = np.where(needed, density, np.nan)
        trees["density_level"] = pd.Series(level).where(needed)


def _amounts(trees: pd.DataFrame, allometry: Allometry, chosen: Array, table: InputTable) -> Array:
    columns = {"D": "diameter_cm", "H": "height_m", "WD": "wood_density"}
    values = {name: trees[column].to_numpy() for name, column in columns.items() if column in trees}
    amounts = allometry.evaluate(chosen, values)
    table.refuse(
        (chosen >= 0) & ~(amounts >= 0),
        "the equation gives this tree a negative or undefined amount. "
        "Set min_diameter to where it holds, or write it as max(0, ...).",
    )
    return amounts
