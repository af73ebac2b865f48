"""A tree list, checked and turned into an amount for each tree."""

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
from phytomass.field.species import confirm_names, read_species
from phytomass.io.input_table import InputTable
from phytomass.io.table_files import read_table

CENTIMETRES = {"cm": 1.0, "mm": 0.1, "in": 2.54, "m": 100.0}
METRES = {"m": 1.0, "dm": 0.1, "ft": 0.3048}
WIDEST = 1200  # cm
TALLEST = 130  # m

INCOMPLETE = ["no diameter", "no live status"]  # these leave their plot's sum unknown
UNLISTED = "plot not listed"
STATUSES = [USED, *INCOMPLETE, "marks an empty plot", "not live", "below the minimum", UNLISTED]


@dataclass(frozen=True)
class TreeList:
    table: InputTable
    trees: pd.DataFrame  # a row for each of the table's, with `amount` in `unit`, and `status`
    unit: str
    curves: pd.DataFrame | None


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
    confirm_names(table, trees["species"].array, allometry.formulas)
    chosen = allometry.choose(trees["species"].array)
    chosen[~used] = -1
    complaint = 'has no equation. Add one to [trees.equation], or one called "default".'
    table.refuse(used & (chosen < 0), complaint, settings.species)
    curves = _complete_heights(trees, used, allometry.needs("H", chosen), table)
    _add_densities(trees, allometry.needs("WD", chosen), table, settings)
    trees["amount"] = pd.Series(_amounts(trees, allometry, chosen, table), copy=False)
    return TreeList(table, trees, allometry.unit, curves)


def _measurements(table: InputTable, settings: TreeSettings) -> pd.DataFrame:
    to_cm = CENTIMETRES[settings.diameter_unit] / (np.pi if settings.girth else 1)
    to_m = METRES[settings.height_unit]
    readers: dict[str, tuple[Any, Callable[[Any], Any]]] = {
        "plot": (settings.plot, table.names),
        "date": (settings.date, table.dates),
        "species": (settings.species, partial(read_species, table, settings.genus)),
        "diameter_cm": (
            settings.diameter,
            partial(_lengths, table, to_cm, WIDEST),
        ),
        "height_m": (settings.height, partial(_lengths, table, to_m, TALLEST)),
        "area_m2": (settings.area, table.areas),
    }
    trees = table.gather(readers)
    if "species" not in trees:
        trees["species"] = pd.Categorical.from_codes(np.zeros(len(table), np.int8), [""])
    # A height of 0 is how tally sheets say that none was taken.
    if settings.height is None:
        trees["height_m"] = np.nan
    elif (trees["height_m"] == 0).any():
        trees["height_m"] = trees["height_m"].replace(0, np.nan)
    trees.insert(0, "row", pd.Series(table.cells.index.to_numpy(), copy=False))
    return trees


def _lengths(table: InputTable, factor: float, most: float, column: str) -> Array:
    lengths = table.measurements(column, 0, most / factor)
    return lengths if factor == 1 else factor * lengths


def _statuses(trees: pd.DataFrame, table: InputTable, settings: TreeSettings) -> pd.Categorical:
    diameter = trees["diameter_cm"].to_numpy()
    live = table.among(settings.live)
    undecided = ~live & table.among({c: [*values, ""] for c, values in settings.live.items()})
    unmeasured = np.isnan(diameter)
    conditions = {
        "marks an empty plot": _placeholders(trees, unmeasured, settings),
        # With a hair of slack, so that 50 mm is not below 5 cm. A diameter of 0 never counts.
        "below the minimum": diameter < max((settings.min_diameter or 0) - 1e-9, 1e-9),
        "no live status": undecided,
        "not live": ~live,
        "no diameter": unmeasured,
    }
    for column in settings.live:
        values = listing(sorted(set(table.classes(column)[~live & ~undecided].unique()) - {""}))
        if values:
            journal.decide(f"Trees were left out as not live where '{column}' is: {values}.")
    choices = [np.int8(STATUSES.index(name)) for name in conditions]
    codes = np.select(list(conditions.values()), choices, np.int8(0))
    return pd.Categorical.from_codes(codes, STATUSES)


def _placeholders(trees: pd.DataFrame, unmeasured: Mask, settings: TreeSettings) -> Mask:
    """A plot's only row, with no species and no size, records that it has no trees."""
    if settings.species is None or not unmeasured.any():
        return np.zeros(len(trees), dtype=bool)
    alone = ~trees.duplicated([key for key in ("plot", "date") if key in trees], keep=False)
    return np.asarray(unmeasured & alone & (trees["species"] == "") & trees["height_m"].isna())


def _check_proportions(
    trees: pd.DataFrame, used: Mask, table: InputTable, settings: TreeSettings
) -> None:
    """A wrong unit, or girths taken for diameters, show in trees of impossible build."""
    step = len(used) // 10**4 + 1
    sample = trees[["diameter_cm", "height_m"]][::step][used[::step]]
    if sample.empty:
        return
    grown = sample[sample["height_m"] > 5]
    typical = sample["diameter_cm"].median()
    slenderness = (grown["height_m"] / grown["diameter_cm"]).median()  # about 0.5 to 1.5
    finding = f"As declared, a typical tree in {table.name} is {typical:.3g} cm across"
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
        density[~needed] = np.nan
        trees["wood_density"] = pd.Series(density, copy=False)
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
