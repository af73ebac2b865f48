"""Read the columns of a tree list, and convert them to metric units."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.core.units import Unit
from phytomass.field.settings import TreeSettings
from phytomass.field.species import read_species
from phytomass.field.tree_factors import design_readers, subplot_areas
from phytomass.io.input_table import InputTable

CENTIMETRES = {"cm": 1.0, "mm": 0.1, "in": 2.54, "m": 100.0}
METRES = {"m": 1.0, "dm": 0.1, "ft": 0.3048}
MAX_DIAMETER = 1200  # cm
MAX_HEIGHT = 130  # m
# For the unit of a total: the unit of one tree, and how many of those make one of the total.
_TREE_UNITS = {"Mg": ("kg", 1000), "Mg C": ("kg C", 1000), "m3": ("m3", 1)}


def named_columns(settings: TreeSettings) -> list[str]:
    """List the columns that the settings name."""
    labels: list[object] = [*settings.plot, *settings.id, settings.species, settings.genus]
    labels += [settings.family, settings.date, settings.visit, *settings.live, *settings.exclude]
    sizes = [*settings.diameter, settings.height, settings.wood_density, settings.amount]
    design = [settings.area, settings.count, settings.basal_area_factor]
    factors = [settings.per_hectare, settings.per_acre]
    errors = [settings.errors.diameter, settings.errors.height, settings.errors.wood_density]
    return [name for name in [*labels, *sizes, *design, *factors, *errors] if isinstance(name, str)]


def read_measurements(table: InputTable, settings: TreeSettings) -> pd.DataFrame:
    """Return one row for each row of the table, and report the problems of all columns together."""
    readers: dict[str, tuple[Any, Callable[[Any], Any]]] = {
        "plot": (settings.plot, partial(_plot_names, table)),
        "date": (settings.date, table.dates),
        "visit": (settings.visit, table.classes),
        "species": (settings.species, partial(read_species, table, settings.genus)),
        "diameter_cm": (settings.diameter, partial(_mean_diameters, table, settings)),
        "height_m": (settings.height, partial(read_heights, table, settings.height_unit)),
        **design_readers(table, settings),
        "amount": (settings.amount, partial(_own_amounts, table, settings)),
    }
    trees = table.read_columns(readers)
    if "species" not in trees:
        trees["species"] = pd.Categorical([""] * len(table))
    # On a field form, a height of 0 means that none was measured.
    trees["height_m"] = trees["height_m"].replace(0, np.nan) if settings.height else np.nan
    if settings.subplots:
        trees["area_m2"] = subplot_areas(trees["diameter_cm"].to_numpy(), settings)
    trees.insert(0, "row", table.cells.index)
    return trees


def read_diameters(table: InputTable, unit: str | None, girth: bool, column: str) -> Array:
    """Read a column of diameters or girths as diameters in cm."""
    to_cm = CENTIMETRES[unit or "cm"] / (np.pi if girth else 1)
    return to_cm * table.measurements(column, 0, MAX_DIAMETER / to_cm)


def read_heights(table: InputTable, unit: str, column: str) -> Array:
    """Read a column of heights in m."""
    return METRES[unit] * table.measurements(column, 0, MAX_HEIGHT / METRES[unit])


def amount_unit(settings: TreeSettings) -> tuple[str, float]:
    """Return the metric unit of the trees' own amounts, and the factor that converts them to it."""
    given = Unit.parse(f"{settings.amount_unit}/ha")
    if given.total_label not in _TREE_UNITS:
        raise InputError(
            f"[trees] amount_unit = '{settings.amount_unit}' is not a known mass or volume of one "
            'tree. Give "kg", "g", "t", "lb", "m3", "dm3" or "ft3", or "kg C" for carbon.'
        )
    unit, in_total = _TREE_UNITS[given.total_label]
    return unit, given.to_total_per_ha * in_total


def _plot_names(table: InputTable, columns: Sequence[str]) -> pd.Categorical:
    """Read the plots' names, and refuse long numbers that have lost their last digits."""
    for column in columns:
        labels = table.names(column)
        rounded = labels.categories.str.fullmatch(r"\d([.,]\d+)?[eE]\+[1-9]\d")
        if table.column(column).dtype.kind == "f":
            rounded |= np.abs(labels.categories.astype(float)) > 2**53
        table.refuse(
            rounded[labels.codes],
            "is a long id that was rounded, so different plots may now share it. Use the original "
            "file, or export it again with this column as text.",
            column,
        )
    return table.joined_names(columns)


def _own_amounts(table: InputTable, settings: TreeSettings, column: str) -> Array:
    return amount_unit(settings)[1] * table.measurements(column, least=0)


def _mean_diameters(table: InputTable, settings: TreeSettings, columns: Sequence[str]) -> Array:
    """Return the mean of each tree's diameters in cm. Beside another, 0 means not measured."""
    unit, girth = settings.diameter_unit, settings.girth
    each = pd.DataFrame({name: read_diameters(table, unit, girth, name) for name in columns})
    mean = each.where(each > 0).mean(axis="columns").fillna(each.max(axis="columns"))
    return np.asarray(mean.reindex(range(len(table))), dtype=float)
