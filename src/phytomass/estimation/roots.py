"""Add the mass of roots to totals, by root-to-shoot ratios."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from phytomass.core.errors import InputError, listing
from phytomass.core.target import Target
from phytomass.estimation.reference import SelectedPlots
from phytomass.estimation.zonal import NO_STRATUM

RootToShoot = float | Mapping[str, float]
_ENDS = ("", "_lower", "_upper")


def check_root_to_shoot(ratio: RootToShoot, target: Target, strata: Collection[str] | None) -> None:
    """`strata` are the names of the strata of the map, if it has any."""
    if target.unit.carbon_share(1.0) is None:
        raise InputError(
            "root_to_shoot needs a target that is a mass per area, such as Mg/ha, and "
            f"'{target.unit.label}' is not. Remove the key, or correct the unit."
        )
    if isinstance(ratio, Mapping) and strata is None:
        raise InputError("root_to_shoot by stratum needs [totals] strata. Or give one number.")
    if isinstance(ratio, Mapping) and (lacking := [s for s in strata or () if s not in ratio]):
        raise InputError(f"root_to_shoot has no ratio for the stratum {listing(lacking)}. Add it.")


def with_roots(table: pd.DataFrame, ratio: RootToShoot, selected: SelectedPlots) -> pd.DataFrame:
    """Add columns to a table of totals that is indexed by the codes of its zones."""
    ratios = _zone_ratios(ratio, selected) if isinstance(ratio, Mapping) else ratio
    table = table.assign(root_to_shoot=ratios)
    columns = {f"roots{end}": table[f"total{end}"] * table["root_to_shoot"] for end in _ENDS}
    for name in ("total", "carbon", "co2"):
        for end in _ENDS:
            columns[f"{name}_with_roots{end}"] = table[name + end] * (1 + table["root_to_shoot"])
    return table.assign(**columns)


def _zone_ratios(by_stratum: Mapping[str, float], selected: SelectedPlots) -> pd.Series:
    """Weight the ratio of each stratum by its estimated mass in the zone."""
    names = selected.zonal.stratum_names or {}
    sums = selected.zonal.sums[selected.zonal.sums["stratum"] != NO_STRATUM]
    plots = selected.mapped
    weighted = plots[["weight"]].assign(residual=plots["residual"] * plots["weight"])
    totals = weighted.groupby(plots["stratum"]).sum()
    correction = sums["stratum"].map(totals["residual"] / totals["weight"]).fillna(0)
    mass = np.maximum(sums["amount"] + sums["mapped"] * correction, 1e-9 * sums["mapped"])
    roots = mass * sums["stratum"].map(names).map(by_stratum)
    return roots.groupby(sums["zone"]).sum() / mass.groupby(sums["zone"]).sum()
