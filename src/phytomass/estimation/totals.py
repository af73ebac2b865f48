"""The table of totals: a row for the whole mapped area, and one for each zone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.columns import LOCATION
from phytomass.core.units import Unit
from phytomass.estimation.estimators import (
    Estimate,
    ResidualField,
    dependence_factor,
    jackknife_variance,
    sample_mean,
    weighted_sum,
)
from phytomass.estimation.zonal import WHOLE

MIN_UNITS = 10
CO2_PER_CARBON = 44 / 12
MODEL_ASSISTED, MODEL_BASED = "model-assisted", "model-based"
WITHHELD = "no total: most of the area is outside applicability"
COLUMNS = [
    *("zone", "area_ha", "mean", "mean_lower", "mean_upper", "total", "total_lower", "total_upper"),
    *("estimator", "n_plots", "unmapped_ha", "unit", "total_unit", "inapplicable_share"),
    "map_mean",
    *(
        name + end
        for name in ("plots_mean", "total_with_gaps", "carbon", "co2")
        for end in ("", "_lower", "_upper")
    ),
    "note",
]


@dataclass(frozen=True, eq=False)
class ReferenceSample:
    """What the plots say of the map's errors."""

    design: str | None
    plots: pd.DataFrame  # observed, residual, unit, in_season and the location columns
    refitted: Callable[[], Array]  # the sample, as predicted without each fold in turn
    held_out: Array  # the share of the plots in each of those folds


@dataclass(frozen=True, eq=False)
class Totals:
    """`sums`, `members` and `sample` are the merged tallies of a map."""

    sums: pd.DataFrame
    members: pd.DataFrame
    sample: pd.DataFrame
    evidence: ReferenceSample
    unit: Unit
    level: float
    carbon_fraction: float

    def table(self, names: dict[int, str]) -> pd.DataFrame:
        plots = self.members.join(self.evidence.plots, on="plot")
        plots = plots[plots["in_season"]]
        sums_of, plots_of = self.sums.groupby("zone").indices, plots.groupby("zone").indices
        rows = [
            {"zone": name}
            | self._row(
                zone, self.sums.iloc[sums_of.get(zone, [])], plots.iloc[plots_of.get(zone, [])]
            )
            for zone, name in {WHOLE: "all", **names}.items()
        ]
        table = pd.DataFrame(rows, columns=COLUMNS).astype({"note": "str"})
        return table.assign(unit=self.unit.label, total_unit=self.unit.total_label)

    def _row(self, zone: int, cells: pd.DataFrame, plots: pd.DataFrame) -> dict[str, Any]:
        sums = dict(zip(cells.columns, cells.to_numpy(float).sum(axis=0), strict=True))
        mapped, gaps = sums["mapped"], max(sums["area"] - sums["mapped"], 0)
        row = {"area_ha": mapped, "n_plots": len(plots), "unmapped_ha": gaps}
        if mapped == 0:
            return row | {"note": "no mapped pixel has its centre in this zone"}
        map_mean, inapplicable = sums["amount"] / mapped, sums["inapplicable"] / mapped
        if strata := self._sampled_strata(cells, plots):
            estimator, correction = MODEL_ASSISTED, _design_mean(strata, "residual")
            correction = replace(correction, variance=correction.variance * self._dependence)
            row |= _named("plots_mean", _design_mean(strata, "observed").bounds(self.level))
        else:
            estimator, correction = MODEL_BASED, self._model_error(zone, mapped, sums["pixels"])
            row["plots_mean"] = plots["observed"].mean()
        estimate = replace(correction, mean=map_mean + correction.mean)
        row |= {"estimator": estimator, "inapplicable_share": inapplicable, "map_mean": map_mean}
        row |= _named("mean", estimate.bounds(self.level))
        if inapplicable > 0.5 and (zone == WHOLE or estimator == MODEL_BASED):
            return row | {"note": WITHHELD}
        scatter = max(sums["squares"] / mapped - map_mean**2, 0)
        return row | self._totals(estimate, mapped, gaps, scatter)

    def _totals(
        self, estimate: Estimate, mapped: float, gaps: float, scatter: float
    ) -> dict[str, float]:
        if self.unit.total_label is None:
            return {}
        total = np.multiply(estimate.bounds(self.level), mapped * self.unit.to_total_per_ha)
        # The gaps are given the mapped mean, and may differ from it as any one pixel does.
        unlike = Estimate(0.0, scatter, np.inf)
        whole = weighted_sum([estimate, unlike], [mapped + gaps, gaps]).bounds(self.level)
        row = _named("total", total)
        row |= _named("total_with_gaps", np.multiply(whole, self.unit.to_total_per_ha))
        if self.unit.is_mass:
            carbon = total * self.carbon_fraction
            row |= _named("carbon", carbon) | _named("co2", carbon * CO2_PER_CARBON)
        return row

    def _sampled_strata(
        self, cells: pd.DataFrame, plots: pd.DataFrame
    ) -> list[tuple[float, pd.DataFrame]]:
        """Each stratum's share of the area, and its plots; none if the design cannot be used."""
        if self.evidence.design is None or plots["unit"].nunique() < MIN_UNITS:
            return []
        shares = cells.set_index("stratum")["mapped"] / cells["mapped"].sum()
        if self.evidence.design == "stratified":  # ground in no stratum was drawn at no known rate
            shares = shares.drop(WHOLE, errors="ignore")
        parts = [(share, plots[plots["stratum"] == code]) for code, share in shares.items()]
        sampled = [(share, part) for share, part in parts if part["unit"].nunique() >= 2]
        # Slivers, where the outlines of zones and strata nearly agree, may go unsampled.
        covered = sum(share for share, _ in sampled)
        return [(share / covered, part) for share, part in sampled] if covered > 0.99 else []

    def _model_error(self, zone: int, hectares: float, pixels: float) -> Estimate:
        rows = self._sample_rows[zone]
        weights, points = self._sampled[rows, 0], self._sampled[rows, 1:]
        parts = [
            jackknife_variance(self._refitted[:, rows], weights, self.evidence.held_out, pixels),
            self._residual_field.error_of_mean(points, hectares, pixels),
        ]
        return weighted_sum(parts, [1, 1])

    @cached_property
    def _sample_rows(self) -> dict[int, Array]:
        return dict(self.sample.groupby("@zone").indices)

    @cached_property
    def _sampled(self) -> Array:
        return np.asarray(self.sample[["@weight", *LOCATION]].to_numpy())

    @cached_property
    def _refitted(self) -> Array:
        return self.evidence.refitted()

    @cached_property
    def _dependence(self) -> float:
        residuals = self.evidence.plots["residual"].to_numpy()
        return dependence_factor(self._refitted[:, self._sample_rows[WHOLE]], residuals)

    @cached_property
    def _residual_field(self) -> ResidualField:
        plots = self.evidence.plots
        return ResidualField.fit(plots[LOCATION].to_numpy(), plots["residual"].to_numpy())


def _design_mean(strata: list[tuple[float, pd.DataFrame]], column: str) -> Estimate:
    means = [sample_mean(plots[column], plots["unit"]) for _, plots in strata]
    return weighted_sum(means, [share for share, _ in strata])


def _named(name: str, bounds: Sequence[float] | Array) -> dict[str, float]:
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), bounds, strict=True))
