"""The size of each error of each tree: as the study states it, as published, or as assumed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.field.allometry import BUILT_IN, Allometry
from phytomass.field.settings import TreeErrorSettings, TreeSettings
from phytomass.field.species import binomial
from phytomass.field.trees import TreeList

# g/cm3: the scatter of records in the Global Wood Density Database (Réjou-Méchain et al. 2017).
DENSITY_SD = {"given": 0.0708, "species": 0.0708, "genus": 0.0941, "family": 0.1234}
UNKNOWN_DENSITY_SD = 0.1759

# Chave et al. (2014) fit ln kg = a + b ln(WD D^2 H) + e. These are the SDs of a, b and e.
CHAVE_SD_A, CHAVE_SD_B, CHAVE_CORRELATION, CHAVE_RESIDUAL = 0.021475, 0.002747, -0.96455, 0.35744

# Assumed for an equation with no published errors, and for a measured height.
DEFAULT_RESIDUAL, DEFAULT_EQUATION_ERROR, DEFAULT_HEIGHT_ERROR = 0.3, 0.1, 0.05


@dataclass(frozen=True, eq=False)
class ErrorSources:
    """The trees that count, with their errors. A `log_sd` is the SD of a logarithm."""

    allometry: Allometry | None
    equation: Array  # the position of each tree's formula
    stems: Array  # how many trees each row holds
    is_angle_count: bool
    diameter: Array
    diameter_sd: Array
    has_gross_errors: bool
    height: Array
    height_log_sd: Array
    height_elasticity: Array  # how a filled height follows the diameter, on a log scale
    height_errors: csr_array  # (trees, shared errors): the effect of each on the log of height
    density: Array
    density_sd: Array
    density_group: Array  # trees with one code share their error; -1 if it is a tree's own
    residual_log_sd: Array
    equation_errors: csr_array  # (trees, shared errors): the effect of each on the log of amount

    @classmethod
    def of(cls, tree_list: TreeList, trees: pd.DataFrame) -> Self:
        """`trees` are some rows of the tree list, with their index in it."""
        stated, rows = tree_list.settings.errors, trees.index.to_numpy()

        def column(name: str) -> Array:
            values = trees[name].fillna(1) if name in trees else np.ones(len(trees))
            return np.asarray(values, np.float32)

        def stated_or(key: str, default: Array | float) -> Array:
            value = getattr(stated, key)
            if isinstance(value, str):
                value = tree_list.table.measurements(value, 0, _LARGEST_SD[key])[rows]
            given = np.full(len(rows), np.nan if value is None else value)
            return np.where(np.isnan(given), default, given).astype(np.float32)

        diameter, height = column("diameter_cm"), column("height_m")
        residual, elasticity, height_errors = _height_curve_errors(tree_list, rows)
        density_sd, density_group = _density_errors(trees, tree_list.settings)
        residual_log_sd, equation_errors = _equation_errors(tree_list, trees, stated)
        return cls(
            allometry=tree_list.allometry,
            equation=tree_list.equations[rows],
            stems=np.maximum(column("count"), 1),
            is_angle_count="basal_area_factor" in trees,
            diameter=diameter,
            diameter_sd=stated_or("diameter", 0.0062 * diameter + 0.0904),
            has_gross_errors=stated.diameter is None,
            height=height,
            height_log_sd=np.where(
                np.isnan(residual), stated_or("height", DEFAULT_HEIGHT_ERROR), residual
            ).astype(np.float32),
            height_elasticity=elasticity,
            height_errors=height_errors,
            density=column("wood_density"),
            density_sd=stated_or("wood_density", density_sd),
            density_group=density_group,
            residual_log_sd=residual_log_sd,
            equation_errors=equation_errors,
        )

    def heights_at(self, diameter: Array) -> Array:
        return np.asarray(self.height * (diameter / self.diameter) ** self.height_elasticity)

    def amount_ratios(self, diameter: Array, height: Array, density: Array) -> Array:
        """Return what the trees add to their plots with these values, relative to the estimate."""
        if self.allometry is None:
            return np.ones(height.shape, np.float32)
        amounts = self.allometry.evaluate(
            self.equation, {"D": diameter, "H": height, "WD": density}
        )
        with np.errstate(all="ignore"):
            ratios = np.nan_to_num(amounts / self._amounts, nan=1, posinf=1, neginf=1).clip(0)
        # In an angle count, a thicker tree stands for fewer trees.
        return np.asarray(
            ratios * (self.diameter / diameter) ** 2 if self.is_angle_count else ratios
        )

    @cached_property
    def _amounts(self) -> Array:
        assert self.allometry is not None
        values = {"D": self.diameter, "H": self.height, "WD": self.density}
        return self.allometry.evaluate(self.equation, values)


_LARGEST_SD = {"diameter": 50.0, "height": 1.0, "wood_density": 0.5}


def _height_curve_errors(tree_list: TreeList, rows: Array) -> tuple[Array, Array, csr_array]:
    """Return the residual log SD (NaN if measured), elasticity and shared errors of heights."""
    count = len(tree_list.trees)
    residual, elasticity = np.full(count, np.nan), np.zeros(count, np.float32)
    effects, curves = np.zeros((2, count)), np.zeros(count, int)
    heights = tree_list.filled_heights
    for number, (curve, filled) in enumerate(heights.curves if heights else ()):
        diameter = tree_list.trees["diameter_cm"].to_numpy()[filled]
        residual[filled] = np.sqrt(np.log1p(curve.relative_sd(diameter) ** 2))
        growth = curve.height(1.01 * diameter) / curve.height(diameter)
        elasticity[filled] = np.log(growth) / np.log(1.01)
        effects[:, filled], curves[filled] = curve.curve_error(diameter), number
    return residual[rows], elasticity[rows], _by_group(effects[:, rows], curves[rows])


def _density_errors(trees: pd.DataFrame, settings: TreeSettings) -> tuple[Array, Array]:
    """Return the SD of each tree's density, and the groups of trees that share that error."""
    if "density_level" not in trees:
        return np.zeros(len(trees)), np.full(len(trees), -1)
    level = trees["density_level"]
    sd = level.astype(object).map(DENSITY_SD).astype(float).fillna(UNKNOWN_DENSITY_SD)
    # One number for all species is wrong for all of them together.
    is_common = (level == "default") | isinstance(settings.wood_density, float)
    species = trees["species"].map(binomial).astype(str).mask(is_common, "")
    groups = trees.groupby([species, "wood_density"], dropna=False).ngroup()
    # Unidentified trees are of many species. A density that only one tree has is its own.
    is_own = (level == "stand") | ~(groups.duplicated(keep=False) | (trees.get("count", 1) > 1))
    return sd.to_numpy(), pd.factorize(groups.mask(is_own))[0]


def _equation_errors(
    tree_list: TreeList, trees: pd.DataFrame, stated: TreeErrorSettings
) -> tuple[Array, csr_array]:
    """Return each tree's scatter around its equation, and the errors of the equations."""
    formulas = tree_list.allometry.formulas.values() if tree_list.allometry else ()
    # Species that have the same equation share its error.
    codes, texts = pd.factorize(np.array([formula.text for formula in formulas] or [""]))
    equation = codes[tree_list.equations[trees.index]]
    is_chave, is_exact = (texts[equation] == BUILT_IN[name][0] for name in ("chave", "basal-area"))
    residual = np.where(is_chave, CHAVE_RESIDUAL, DEFAULT_RESIDUAL)
    effects = np.outer([DEFAULT_EQUATION_ERROR, 0], np.ones(len(trees)))
    if is_chave.any():
        size = np.log(trees["wood_density"] * trees["diameter_cm"] ** 2 * trees["height_m"])
        by_b = CHAVE_SD_B * size.to_numpy()[is_chave]
        independent_of_a = np.sqrt(1 - CHAVE_CORRELATION**2)
        effects[:, is_chave] = CHAVE_SD_A + CHAVE_CORRELATION * by_b, independent_of_a * by_b
    if stated.residual is not None:
        residual[:] = stated.residual
    if stated.equation is not None:
        effects[0], effects[1] = stated.equation, 0
    if not (is_chave | is_exact).all():
        _note_defaults(tree_list.settings)
    return (residual * ~is_exact).astype(np.float32), _by_group(effects * ~is_exact, equation)


def _note_defaults(settings: TreeSettings) -> None:
    stated = settings.errors
    if stated.equation is None:
        journal.decide(
            "The error of the allometric equation is not stated, so the confidence intervals of "
            f"totals assume a default of {DEFAULT_EQUATION_ERROR:.0%}, shared by all its trees. "
            f"If you know the error, give it as {settings.error_key('equation')}."
        )
    if stated.residual is None:
        journal.decide(
            f"Single trees are assumed to scatter around their equation by {DEFAULT_RESIDUAL:.0%}, "
            f"which is a default. {settings.error_key('residual')} changes that."
        )


def _by_group(effects: Array, groups: Array) -> csr_array:
    """Give each group its own two errors. `effects` has their effects on each tree, as two rows."""
    trees = np.tile(np.arange(len(groups)), 2)
    errors = np.concatenate([2 * groups, 2 * groups + 1])
    return csr_array((effects.ravel(), (trees, errors)), (len(groups), 2 * groups.max() + 2))
