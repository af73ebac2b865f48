"""The table of totals: a row for the whole mapped area, and one for each zone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.columns import LOCATION
from phytomass.core.errors import listing
from phytomass.core.target import Target
from phytomass.estimation import difference
from phytomass.estimation.estimate import Estimate, weighted_sum
from phytomass.estimation.model_based import ResidualVariogram, ZonePixels, model_based_estimate
from phytomass.estimation.replicates import Replicates
from phytomass.estimation.sample import (
    MIN_UNITS,
    MIN_UNITS_IN_STRATUM,
    ReferenceSample,
    design_mean,
)
from phytomass.estimation.zonal import PIXEL_COLUMNS, WHOLE, ZonalSums

CO2_PER_CARBON = 44 / 12
MAX_INAPPLICABLE_SHARE = 0.5
MODEL_ASSISTED, MODEL_BASED = "model-assisted", "model-based"
WITHHELD = "no total: most of the area is outside applicability"
NO_PIXELS = "no mapped pixel has its centre in this zone"
PARTLY_OUTSIDE = "part of this zone lies outside the map's area, and is not counted"
NO_INTERVAL = "no confidence interval: too few sampling units, so this is the uncorrected map"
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


def totals_table(
    zonal: ZonalSums,
    sample: ReferenceSample,
    target: Target,
    replicates: Replicates | None = None,
    *,
    level: float,
    carbon_fraction: float,
) -> pd.DataFrame:
    """Estimate the mean and total of a map in each zone, with confidence intervals.

    A zone gets the difference estimator if the design can be used in it. Otherwise it gets the
    model-based estimator, whose confidence interval needs `replicates`.
    """
    rows = _RowBuilder(_MapErrors(zonal, sample, replicates), target, level, carbon_fraction)
    zones = {WHOLE: "all"} | {
        code: "all (a zone)" if name == "all" else name
        for code, name in (zonal.zone_names or {}).items()
    }
    sums, plots = zonal.sums, sample.by_zone(zonal)
    sums_of, plots_of = sums.groupby("zone").indices, plots.groupby("zone").indices
    records = [
        {"zone": name, "unit": target.unit.label, "total_unit": target.unit.total_label}
        | rows.build(zone, sums.iloc[sums_of.get(zone, [])], plots.iloc[plots_of.get(zone, [])])
        for zone, name in zones.items()
    ]
    table = pd.DataFrame(records, index=list(zones), columns=COLUMNS).astype({"note": "str"})
    cut = zonal.zones_partly_outside
    table.loc[cut, "note"] = table.loc[cut, "note"].fillna(PARTLY_OUTSIDE)
    _note_sample(table.loc[WHOLE], zonal, sample)
    if zonal.zone_names is not None:
        _note_zones(table, cut)
    return table.reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class _MapErrors:
    """What all zones share of the map's errors. Each part is computed when it is first needed."""

    zonal: ZonalSums
    sample: ReferenceSample
    replicates: Replicates | None

    @cached_property
    def dependence(self) -> float:
        if self.sample.independent:
            return 1.0
        if self.replicates is None:
            return difference.MAX_DEPENDENCE_FACTOR
        residuals = self.sample.plots["residual"].to_numpy()
        return difference.dependence_factor(self._replicated[:, self._rows[WHOLE]], residuals)

    def model_based(self, zone: int, sums: dict[str, float]) -> Estimate:
        map_mean = sums["amount"] / sums["mapped"]
        if self.replicates is None:
            return Estimate(map_mean, np.nan)
        rows = self._rows[zone]
        weights = self.zonal.pixels["@weight"].to_numpy()[rows]
        pixels = ZonePixels(
            self._points[rows], weights, self._replicated[:, rows], sums["mapped"], sums["pixels"]
        )
        return model_based_estimate(map_mean, pixels, self.replicates.fold_shares, self._variogram)

    @cached_property
    def _rows(self) -> dict[int, Array]:
        return dict(self.zonal.pixels.groupby("@zone").indices)

    @property
    def _centres(self) -> tuple[Array, Array, str]:
        pixels = self.zonal.pixels
        return pixels["@x"].to_numpy(), pixels["@y"].to_numpy(), self.zonal.crs

    @cached_property
    def _points(self) -> Array:
        return self.sample.projection.project(*self._centres)

    @cached_property
    def _replicated(self) -> Array:
        extra = self.zonal.pixels.drop(columns=PIXEL_COLUMNS).reset_index(drop=True)
        return self.replicates.predict(*self._centres, extra)  # type: ignore[union-attr]

    @cached_property
    def _variogram(self) -> ResidualVariogram:
        plots = self.sample.plots
        return ResidualVariogram.fit(plots[LOCATION].to_numpy(), plots["residual"].to_numpy())


@dataclass(frozen=True, eq=False)
class _RowBuilder:
    errors: _MapErrors
    target: Target
    level: float
    carbon_fraction: float

    def build(self, zone: int, by_stratum: pd.DataFrame, plots: pd.DataFrame) -> dict[str, Any]:
        sums = dict(zip(by_stratum.columns, by_stratum.to_numpy(float).sum(axis=0), strict=True))
        mapped, gaps = sums["mapped"], max(sums["area"] - sums["mapped"], 0)
        row = {"area_ha": mapped, "n_plots": len(plots), "unmapped_ha": gaps}
        if mapped == 0:
            return row | {"note": NO_PIXELS}
        map_mean, inapplicable = sums["amount"] / mapped, sums["inapplicable"] / mapped
        hectares = by_stratum.set_index("stratum")["mapped"]
        if strata := self.errors.sample.sampled_strata(hectares, plots):
            estimate = difference.difference_estimate(map_mean, strata, self.errors.dependence)
            row |= _named("plots_mean", self._interval(design_mean(strata, "observed")))
        else:
            estimate = self.errors.model_based(zone, sums)
            row["plots_mean"] = plots["observed"].mean()
        row |= {"estimator": MODEL_ASSISTED if strata else MODEL_BASED, "map_mean": map_mean}
        row |= _named("mean", self._interval(estimate))
        if self.errors.zonal.has_applicability:
            row["inapplicable_share"] = inapplicable
        if inapplicable > MAX_INAPPLICABLE_SHARE and (zone == WHOLE or not strata):
            return row | {"note": WITHHELD}
        if np.isnan(estimate.variance):
            row["note"] = NO_INTERVAL
        pixel_variance = max(sums["squares"] / mapped - map_mean**2, 0)
        return row | self._totals(estimate, mapped, gaps, pixel_variance)

    def _totals(
        self, estimate: Estimate, mapped: float, gaps: float, pixel_variance: float
    ) -> dict[str, float]:
        unit = self.target.unit
        if unit.total_label is None:
            return {}
        total = self._interval(estimate) * (mapped * unit.to_total_per_ha)
        # The gaps are given the mapped mean, and may differ from it as much as one pixel does.
        area = mapped + gaps
        with_gaps = weighted_sum([estimate, Estimate(0.0, pixel_variance)], [1, gaps / area])
        row = _named("total", total)
        row |= _named("total_with_gaps", self._interval(with_gaps) * (area * unit.to_total_per_ha))
        if unit.is_mass:
            carbon = total * self.carbon_fraction
            row |= _named("carbon", carbon) | _named("co2", carbon * CO2_PER_CARBON)
        return row

    def _interval(self, estimate: Estimate) -> Array:
        return self.target.clip(estimate.interval(self.level))


def _named(name: str, interval: Array) -> dict[str, float]:
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), interval, strict=True))


def _note_sample(whole: pd.Series, zonal: ZonalSums, sample: ReferenceSample) -> None:
    count = len(sample.plots)
    if outside := count - (zonal.plots["zone"] == WHOLE).sum():
        trained = "" if sample.independent else "trained the model, but "
        journal.decide(
            f"{outside} of {count} plots lie outside the mapped ground. "
            f"They {trained}do not correct the totals."
        )
    if sample.design and whole["estimator"] == MODEL_BASED:
        journal.warn(
            f"The {sample.design} design cannot be used, so the total is model-based. A design "
            f"needs {MIN_UNITS} sampling units on the map. Its strata must cover the area, with "
            f"{MIN_UNITS_IN_STRATUM} sampling units in each."
        )
    if pd.notna(whole["note"]):
        journal.warn(f"There is {whole['note']}.")


def _note_zones(table: pd.DataFrame, partly_outside: list[int]) -> None:
    share = table["area_ha"].drop(WHOLE).sum() / table.loc[WHOLE, "area_ha"]
    if abs(share - 1) > 0.001:
        journal.warn(f"The zones do not sum to 'all': they cover {share:.1%} of its area.")
    else:
        journal.decide("Each zone is estimated on its own, so their totals need not sum to 'all'.")
    if partly_outside:
        journal.warn(
            "These zones extend beyond the map's area, and only the part inside it is counted: "
            f"{listing(table.loc[partly_outside, 'zone'])}."
        )
