"""Compute each tree's expansion factor: the number of trees per hectare that its row stands for."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.units import HECTARES, SQUARE_METRES, square_metres
from phytomass.field.settings import TreeSettings
from phytomass.io.input_table import InputTable

ROUNDING = 1e-9  # cm; so that 125 mm is not below a limit of 12.5 cm
_FACTOR_UNITS = {"m2/ha": 1.0, "ft2/acre": SQUARE_METRES["ft2"] / HECTARES["acre"]}


def basal_area(diameter: Array) -> Array:
    """Return the basal area in m2 of stems with these diameters in cm."""
    return np.asarray(np.pi * (diameter / 200) ** 2)


def design_readers(
    table: InputTable, settings: TreeSettings
) -> dict[str, tuple[Any, Callable[[Any], Any]]]:
    """Return the readers of the columns that say how trees were sampled, for `read_columns`."""
    to_hectare = 1 if settings.per_acre is None else 1 / HECTARES["acre"]
    to_metric = _FACTOR_UNITS[settings.basal_area_factor_unit]
    return {
        "area_m2": (
            settings.area,
            lambda area: table.areas(area) * square_metres(settings.area_unit),
        ),
        "count": (settings.count, partial(_scaled, table, 1)),
        "per_hectare": (
            settings.per_hectare or settings.per_acre,
            partial(_scaled, table, to_hectare),
        ),
        "basal_area_factor": (settings.basal_area_factor, partial(_scaled, table, to_metric)),
    }


def subplot_areas(diameter: Array, settings: TreeSettings) -> Array:
    """Return the m2 of the subplot for each diameter, or NaN if it is below every limit."""
    areas = np.full(len(diameter), np.nan)
    for subplot in sorted(settings.subplots, key=lambda subplot: subplot.min_diameter):
        areas[diameter >= subplot.min_diameter - ROUNDING] = (
            np.pi * subplot.radius**2
            if subplot.radius
            else (subplot.area or np.nan) * square_metres(settings.area_unit)
        )
    return areas


def expansion_factors(trees: pd.DataFrame) -> Array:
    """Return the trees per hectare that each row stands for, or NaN if that is unknown.

    In an angle count, every tree stands for the same basal area per hectare (Bitterlich).
    """
    if "per_hectare" in trees:
        factors = trees["per_hectare"]
    elif "basal_area_factor" in trees:
        factors = trees["basal_area_factor"] / basal_area(trees["diameter_cm"].to_numpy())
    else:
        factors = 1e4 / trees["area_m2"]
    return np.asarray(factors * trees.get("count", 1), dtype=float)


def _scaled(table: InputTable, factor: float, given: str | float) -> Array:
    if isinstance(given, str):
        return factor * table.measurements(given, least=0)
    return np.full(len(table), factor * given)
