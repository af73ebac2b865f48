"""Estimate the mean of the ground that could not be mapped."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd
from scipy import stats

from phytomass.estimation.benchmarking import TOLERANCE, benchmarked, zones_partition_area
from phytomass.estimation.design import MIN_UNITS, count_units, plots_mean, unit_variance
from phytomass.estimation.estimate import Estimate, weighted_sum
from phytomass.estimation.reference import SelectedPlots
from phytomass.estimation.zonal import WHOLE

FROM_PLOTS, FROM_MAP = "plots", "mapped mean"
MIN_UNITS_FOR_VARIANCE = 5
SIGNIFICANCE = 1e-3  # of the test that the gaps have their share of the plots

ZoneParts = tuple[pd.DataFrame, pd.DataFrame]  # a zone's sums by stratum, and its plots


def means_with_gaps(
    mapped: Mapping[int, Estimate],
    parts: Mapping[int, ZoneParts],
    selected: SelectedPlots,
    lower_bound: float,
) -> dict[int, tuple[Estimate, str]]:
    """Estimate the mean of each zone that has gaps, and say where the gaps' mean came from.

    `mapped` has the estimates of the mapped ground. If the zones partition the area, those with
    gaps are benchmarked, so that the totals with gaps also add up.
    """
    if WHOLE not in mapped:
        return {}
    sums = selected.zonal.sums.groupby("zone")[["area", "mapped"]].sum()
    has_gaps = sums["area"] - sums["mapped"] > 1e-9 * sums["mapped"].clip(lower=1)
    found = {
        zone: _mean_with_gaps(mapped.get(zone, mapped[WHOLE]), parts[zone], parts[WHOLE], selected)
        for zone in sums.index[has_gaps]
    }
    hectares = sums["area"].drop(WHOLE)
    has_all_gaps = abs(hectares.sum() / sums["area"][WHOLE] - 1) <= TOLERANCE
    if not (WHOLE in found and has_all_gaps and zones_partition_area(selected.zonal)):
        return found
    zones = {**mapped, **{zone: estimate for zone, (estimate, _) in found.items()}}
    whole = max(zones.pop(WHOLE).mean, lower_bound)
    zones = benchmarked(zones, hectares.to_dict(), whole, zones.keys() - found, lower_bound)
    return {zone: (zones.get(zone, own), source) for zone, (own, source) in found.items()}


def _mean_with_gaps(
    mapped: Estimate, zone: ZoneParts, whole: ZoneParts, selected: SelectedPlots
) -> tuple[Estimate, str]:
    """Combine the mapped ground of a zone with its gaps, in which a plot's `estimate` is NaN."""
    sums, plots = zone
    hectares = (sums["area"] - sums["mapped"]).clip(lower=0).set_axis(sums["stratum"])
    share, in_gaps = hectares.sum() / sums["area"].sum(), plots[plots["estimate"].isna()]
    units, similar = count_units(in_gaps), plots if count_units(plots) >= MIN_UNITS else whole[1]
    is_sample = selected.is_probability_sample and count_units(similar) > 1
    # Without a sample of them, the gaps may differ from their mean as much as one pixel does.
    variance = _pixel_variance(sums if sums["mapped"].any() else whole[0])
    unknown = Estimate(0.0, model_variance=variance)
    if units < (1 if is_sample else MIN_UNITS):
        if is_sample:  # a poor map has little variance of its own
            spread = unit_variance(similar, "observed").variance
            unknown = replace(unknown, model_variance=max(variance, spread))
        return weighted_sum([mapped, unknown], [1, share]), FROM_MAP
    hectares = hectares[hectares > 0]
    by_stratum = [_stratum_gaps(code, in_gaps, similar, whole[1]) for code in hectares.index]
    gaps = weighted_sum(by_stratum, hectares / hectares.sum())
    expected = min(share * plots["weight"].sum() / in_gaps["weight"].mean() / len(plots), 1)
    is_sampled = is_sample and stats.binom.cdf(units, count_units(plots), expected) > SIGNIFICANCE
    shares = [1 - share, share, 0 if is_sampled else share]
    return weighted_sum([mapped, gaps, unknown], shares), FROM_PLOTS


def _stratum_gaps(
    stratum: int, in_gaps: pd.DataFrame, similar: pd.DataFrame, everywhere: pd.DataFrame
) -> Estimate:
    """Estimate the mean of one stratum's gaps. If they have few plots, its other plots help."""
    own, *others = (each[each["stratum"] == stratum] for each in (in_gaps, similar, everywhere))
    if (units := count_units(own)) >= MIN_UNITS_FOR_VARIANCE:
        return plots_mean(own, "observed")
    peers = next((each for each in others if count_units(each) > 1), everywhere)
    pooled = unit_variance(peers, "observed")
    found = plots_mean(own if units else peers, "observed")
    variance = pooled.variance / max(units, 1)
    if found.variance > variance:
        return found
    return Estimate(found.mean, variance, pooled.degrees_of_freedom)


def _pixel_variance(sums: pd.DataFrame) -> float:
    area, amount, squares = sums[["mapped", "amount", "squares"]].sum()
    return float(max(squares / area - (amount / area) ** 2, 0))
