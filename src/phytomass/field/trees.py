"""Read and check a tree list, and compute the biomass, volume or basal area of each tree."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, Problems
from phytomass.core.status import USED
from phytomass.field.allometry import Allometry
from phytomass.field.density import wood_densities
from phytomass.field.height_sample import read_height_sample
from phytomass.field.heights import FilledHeights, fill_heights
from phytomass.field.settings import HeightSampleSettings, TreeSettings
from phytomass.field.tree_columns import amount_unit, named_columns, read_measurements
from phytomass.field.tree_status import tree_statuses
from phytomass.io.input_table import InputTable
from phytomass.io.settings import source_name
from phytomass.io.table_files import read_table


@dataclass(frozen=True)
class TreeList:
    table: InputTable
    trees: pd.DataFrame  # one row for each row of the table, with `amount` in `unit`, and `status`
    unit: str
    settings: TreeSettings
    allometry: Allometry | None  # None if the trees have amounts of their own
    equations: Array  # the position of each tree's formula in `allometry`
    filled_heights: FilledHeights | None = None


def read_trees(settings: TreeSettings) -> TreeList:
    problems = Problems()
    with problems.gather():
        allometry = Allometry.of(settings) if settings.equation else None
    with problems.gather():
        table = read_table(settings, named_columns(settings))
        trees = read_measurements(table, settings)
    problems.raise_any()
    trees["status"] = tree_statuses(trees, table, settings)
    used = (trees["status"] == USED).to_numpy()
    _check_proportions(trees[used], table.name)
    if allometry is None:
        return TreeList(
            table, trees, amount_unit(settings)[0], settings, None, np.zeros(len(trees), int)
        )
    chosen = allometry.choose(trees["species"].array)
    chosen[~used] = -1
    complaint = 'has no equation. Add one to [trees.equation], or one called "default".'
    table.refuse(used & (chosen < 0), complaint, settings.species)
    heights = _complete_heights(trees, used, allometry.needs("H", chosen), table, settings)
    _add_densities(trees, allometry.needs("WD", chosen), table, settings)
    trees["amount"] = _amounts(trees, allometry, chosen, table)
    return TreeList(table, trees, allometry.unit, settings, allometry, chosen, heights)


def _check_proportions(trees: pd.DataFrame, name: str) -> None:
    """Check typical size and slenderness, which reveal a wrong unit or girths read as diameters."""
    sample = trees[["diameter_cm", "height_m"]].dropna(subset="diameter_cm")
    if sample.empty:
        return
    grown = sample[sample["height_m"] > 5]
    typical = sample["diameter_cm"].median()
    slenderness = (grown["height_m"] / grown["diameter_cm"]).median()  # about 0.5 to 1.5
    finding = f"As declared, a typical tree in {name} is {typical:.3g} cm in diameter"
    if not np.isnan(slenderness):
        finding += f" and {100 * slenderness:.0f} times as tall as it is wide"
    remedy = "Check diameter_unit and height_unit, and set girth = true for circumferences."
    # Saplings can be very slender, but a stand of thicker trees cannot. Feet for metres do that.
    thick = grown[grown["diameter_cm"] >= 10]
    too_tall = len(thick) >= 10 and (thick["height_m"] / thick["diameter_cm"]).median() > 1.7
    if typical > 250 or slenderness < 0.12 or slenderness > 5 or too_tall:
        raise InputError(f"{finding}, which is not credible. {remedy}")
    if typical > 100 or typical < 1 or slenderness < 0.33 or slenderness > 2:
        journal.warn(f"{finding}, which is unusual. {remedy}")


def _complete_heights(
    trees: pd.DataFrame, used: Mask, needed: Mask, table: InputTable, settings: TreeSettings
) -> FilledHeights | None:
    unknown = trees["height_m"].isna().to_numpy()
    if not (gaps := needed & unknown).any():
        return None
    source: str | pd.DataFrame | None = (
        None if isinstance(settings.heights, HeightSampleSettings) else settings.heights
    )
    if isinstance(settings.heights, HeightSampleSettings):
        source = read_height_sample(settings.heights, settings)
        _check_proportions(source, source_name(settings.heights.path))
    filled = fill_heights(trees, used & ~unknown, gaps, source, table)
    trees["height_m"], trees["height_fitted"] = filled.heights, gaps
    return filled


def _add_densities(
    trees: pd.DataFrame, needed: Mask, table: InputTable, settings: TreeSettings
) -> None:
    if needed.any():
        density, level = wood_densities(table, trees, needed, settings)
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
