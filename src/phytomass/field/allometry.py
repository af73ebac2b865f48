"""Allometric equations in diameter D (cm), height H (m) and wood density WD (g/cm3)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, Problems, listing, suggestion
from phytomass.core.formulas import Formula
from phytomass.field.settings import TreeSettings
from phytomass.field.species import longest_match, species_key

VARIABLES = ("D", "H", "WD")
BUILT_IN = {
    "zeng": ("0.3 * WD * D^(7/3)", "kg"),  # Zeng 2018, doi 10.4172/2168-9776.1000217
    "chave": ("0.0673 * (WD * D^2 * H)^0.976", "kg"),  # Chave et al. 2014, pantropical
    "basal-area": ("pi * (D / 200)^2", "m2"),
}
DEFAULT = "default"


@dataclass(frozen=True)
class Allometry:
    formulas: dict[str, Formula]  # by species key
    unit: str  # the unit of the result for one tree

    @classmethod
    def of(cls, settings: TreeSettings) -> "Allometry":
        given = settings.equation
        texts = given if isinstance(given, dict) else {DEFAULT: given}
        problems, formulas, units = Problems(), {}, set()
        for name, text in texts.items():
            expression, unit = BUILT_IN.get(text.strip().casefold(), (text, settings.equation_unit))
            units.add(unit)
            with problems.gather():
                formulas[species_key(name)] = _formula(expression)
        if len(units) != 1:
            problems.add(
                "[trees] equation lists equations with different units. Use only one unit."
            )
        problems.raise_any()
        return cls(formulas, units.pop())

    def choose(self, species: pd.Categorical) -> Array:
        """Return the position of each tree's formula, or -1 if its species has none."""
        positions = {key: position for position, key in enumerate(self.formulas)}
        keys = [
            longest_match(species_key(name), positions) or DEFAULT for name in species.categories
        ]
        if DEFAULT in keys and (unused := [key for key in positions if key not in keys]):
            others = (
                name for name, key in zip(species.categories, keys, strict=True) if key == DEFAULT
            )
            finding = (
                f"No tree matches the equation for {listing(unused)}, and these have none of their "
                f"own: {listing(name or 'unnamed trees' for name in others)}. Check the spellings."
            )
            if set(keys) == {DEFAULT} and DEFAULT in positions:
                raise InputError(
                    f'{finding} If the names look garbled, set encoding, such as "gb18030" or '
                    '"cp1252". If every tree should have the default equation, give only that one.'
                )
            journal.warn(finding)
        by_species = np.array([positions.get(key, -1) for key in keys])
        return np.asarray(by_species[species.codes])

    def needs(self, variable: str, chosen: Array) -> Mask:
        """Flag the trees whose formula uses this variable."""
        positions = [
            at for at, formula in enumerate(self.formulas.values()) if variable in formula.names
        ]
        return np.isin(chosen, positions)

    def evaluate(self, chosen: Array, trees: Mapping[str, Array]) -> Array:
        """Compute each tree's amount, or NaN if it has no formula. Trees are on the last axis."""
        shape = np.broadcast_shapes(chosen.shape, *(values.shape for values in trees.values()))
        amounts = np.full(shape, np.nan, np.result_type(np.float32, *trees.values()))
        for position, formula in enumerate(self.formulas.values()):
            if (uses := chosen == position).any():
                rows = slice(None) if uses.all() else np.flatnonzero(uses)
                amounts[..., rows] = formula.evaluate(
                    {n: trees[n][..., rows] for n in formula.names}
                )
        return amounts


def _formula(expression: str) -> Formula:
    if expression.replace("-", "").isalpha() and not set(expression.split("-")) <= set(VARIABLES):
        raise InputError(
            f"[trees] equation '{expression}' is neither built in nor an expression in "
            f"D, H and WD. {suggestion(expression, BUILT_IN)}"
        )
    return Formula(expression, VARIABLES)
