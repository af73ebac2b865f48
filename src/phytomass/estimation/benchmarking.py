"""Benchmarking: adjust the estimates of zones so that they add up to that of the whole area."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from phytomass.estimation.estimate import Estimate
from phytomass.estimation.reference import SelectedPlots
from phytomass.estimation.zonal import WHOLE, ZonalSums

TOLERANCE = 1e-3  # of the area; real layers have thin gaps and overlaps


def benchmark_zones(
    estimates: dict[int, Estimate],
    design_based: Collection[int],
    selected: SelectedPlots,
    lower_bound: float,
) -> dict[int, Estimate]:
    """Benchmark zones that partition the area. Declared strata keep their design-based estimate."""
    if not zones_partition_area(selected.zonal):
        return estimates
    zones = {zone: each for zone, each in estimates.items() if zone != WHOLE}
    sums = selected.zonal.sums.set_index("stratum").groupby("zone")["mapped"]
    strata = design_based if selected.design == "stratified" else ()
    fixed = {zone for zone in strata if selected.are_whole_strata(sums.get_group(zone))}
    whole = max(estimates[WHOLE].mean, lower_bound)
    return estimates | benchmarked(zones, sums.sum().to_dict(), whole, fixed, lower_bound)


def zones_partition_area(zonal: ZonalSums) -> bool:
    """Return whether the zones cover the mapped ground exactly once."""
    sums = zonal.sums.groupby("zone")[["mapped", "amount"]].sum()
    whole, zones = sums.loc[WHOLE], sums.drop(WHOLE).sum()
    # A gap and an overlap may have the same area, so the plots and the map's sum are checked too.
    in_zones = zonal.plots.dropna(subset="estimate").groupby("plot").size() - 1
    spread = np.sqrt(zonal.whole["squares"] * whole["mapped"])
    return bool(
        abs(zones["mapped"] - whole["mapped"]) <= TOLERANCE * whole["mapped"]
        and abs(zones["amount"] - whole["amount"]) <= 2 * TOLERANCE * spread
        and (in_zones != 1).sum() <= 1 + 10 * TOLERANCE * len(in_zones)
    )


def benchmarked(
    zones: Mapping[int, Estimate],
    hectares: Mapping[int, float],
    whole_mean: float,
    fixed: Collection[int],
    lower_bound: float,
) -> dict[int, Estimate]:
    """Shift the zones that are not `fixed`, until the mean of all zones is `whole_mean`.

    Each zone's total takes a part of the difference in proportion to its MSE (Wang, Fuller and Qu
    2008), and no mean goes below `lower_bound`. The square of each shift is added to the MSE.
    """
    area = np.array([hectares[zone] for zone in zones])
    start = np.maximum([each.mean for each in zones.values()], lower_bound)
    variances = np.array([each.variance for each in zones.values()])
    free = np.array([zone not in fixed for zone in zones]) & (start > lower_bound)
    steps = area * variances + 1e-30 if np.isfinite(variances).all() else np.ones(len(area))
    means = start
    while free.any():
        difference = whole_mean * area.sum() - means @ area
        means = means + free * difference * steps / (steps[free] @ area[free])
        if not (below := means < lower_bound).any():
            break
        means, free = np.maximum(means, lower_bound), free & ~below
    return {
        zone: replace(each, mean=mean, model_variance=each.model_variance + shift**2)
        for (zone, each), mean, shift in zip(zones.items(), means, means - start, strict=True)
    }
