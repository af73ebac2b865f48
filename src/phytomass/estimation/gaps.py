"""Estimate the mean of the ground that could not be mapped."""

from dataclasses import replace

import pandas as pd
from scipy import stats

from phytomass.estimation.design import (
    MIN_UNITS,
    SampledStratum,
    count_units,
    design_mean,
    plots_mean,
    split_by_stratum,
    unit_variance,
)
from phytomass.estimation.estimate import Estimate, weighted_sum

FROM_PLOTS, FROM_MAP = "plots", "mapped mean"
MIN_UNITS_FOR_VARIANCE = 5
SIGNIFICANCE = 1e-3  # of the test that the gaps have their share of the plots


def mean_with_gaps(
    mapped: Estimate, sums: pd.DataFrame, plots: pd.DataFrame, *, is_probability_sample: bool
) -> tuple[Estimate, str]:
    """Estimate the mean of a zone with its gaps, and say where the gaps' mean came from.

    `sums` are the zone's sums by stratum. `plots` are all its plots; in a gap, `estimate` is NaN.
    """
    hectares = (sums["area"] - sums["mapped"]).clip(lower=0).set_axis(sums["stratum"])
    share, area = hectares.sum() / sums["area"].sum(), sums["mapped"].sum()
    in_gaps = plots[plots["estimate"].isna()]
    units, all_units = count_units(in_gaps), count_units(plots)
    # Without a sample of them, the gaps may differ from their mean as much as one pixel does.
    pixel_variance = max(sums["squares"].sum() / area - (sums["amount"].sum() / area) ** 2, 0)
    unknown = Estimate(0.0, model_variance=pixel_variance)
    if units < (1 if is_probability_sample and all_units > 1 else MIN_UNITS):
        if is_probability_sample and all_units > 1:  # a poor map has little variance of its own
            spread = unit_variance(plots, "observed").variance
            unknown = replace(unknown, model_variance=max(pixel_variance, spread))
        return weighted_sum([mapped, unknown], [1, share]), FROM_MAP
    strata = split_by_stratum(hectares, in_gaps) or [SampledStratum(1.0, in_gaps)]
    gaps = design_mean(strata, "observed") if units > 1 else plots_mean(in_gaps, "observed")
    if units < MIN_UNITS_FOR_VARIANCE:
        pooled = unit_variance(plots, "observed")
        if not gaps.variance > pooled.variance / units:
            gaps = Estimate(gaps.mean, pooled.variance / units, pooled.degrees_of_freedom)
    expected = min(share * plots["weight"].sum() / in_gaps["weight"].mean() / len(plots), 1)
    is_sampled = (
        is_probability_sample and stats.binom.cdf(units, all_units, expected) > SIGNIFICANCE
    )
    shares = [1 - share, share, 0 if is_sampled else share]
    return weighted_sum([mapped, gaps, unknown], shares), FROM_PLOTS
