"""The accuracy of a finished map at the plots, with confidence intervals."""

import numpy as np
import pandas as pd
from scipy import stats

from phytomass.core.arrays import Array
from phytomass.core.columns import LOCATION
from phytomass.estimation.design import count_units, plots_mean
from phytomass.estimation.estimate import Estimate
from phytomass.validation.metrics import accuracy, coverage

CLASSES, MIN_PLOTS_IN_CLASS = 5, 10
MIN_UNITS_TO_SCORE = 3
BLOCKS_PER_SIDE = 4


def spatial_blocks(plots: pd.DataFrame) -> pd.Series:
    """Group the sampling units into compact blocks that have about equal numbers of them."""
    east, north = plots.groupby("sampling_unit")[LOCATION].mean().T.to_numpy()
    units = pd.DataFrame({"east": east, "north": north}, np.unique(plots["sampling_unit"]))
    strip = np.ceil(units["east"].rank(method="first", pct=True) * BLOCKS_PER_SIDE)
    row = np.ceil(units["north"].groupby(strip).rank(method="first", pct=True) * BLOCKS_PER_SIDE)
    return plots["sampling_unit"].map(strip * BLOCKS_PER_SIDE + row)


def map_metrics(scored: pd.DataFrame, bias: Estimate | None, level: float) -> pd.DataFrame:
    """Score all plots, and then each class of map value. Classes have about equal areas.

    `bias` is the design-based estimate, or None if there is no design that can be used.
    """
    scored = scored.assign(inside=scored.eval("lower <= observed <= upper").astype(float))
    scored = scored.assign(is_design_based=bias is not None)
    rows = [{"class": "all", **_scores(scored, level, bias)}]
    weights = scored.groupby("predicted")["weight"].sum()
    below = (weights.cumsum() - weights) / weights.sum()
    count = min(CLASSES, len(scored) // MIN_PLOTS_IN_CLASS)
    for _, part in scored.groupby(scored["predicted"].map(np.floor(below * count + 1e-9))):
        label = f"{part['predicted'].min():.4g} to {part['predicted'].max():.4g}"
        rows.append({"class": label, **_scores(part, level)})
    return pd.DataFrame(rows if len(rows) > 2 else rows[:1])


def _scores(plots: pd.DataFrame, level: float, bias: Estimate | None = None) -> dict[str, float]:
    observed, predicted, weights = plots[["observed", "predicted", "weight"]].to_numpy(float).T
    row = {
        "observed_mean": np.average(observed, weights=weights),
        "map_mean": np.average(predicted, weights=weights),
    }
    bias = bias or _mean(plots, "error")
    row = accuracy(observed, predicted, weights) | row | {"bias_se": np.sqrt(bias.variance)}
    row |= dict(zip(("bias", "bias_lower", "bias_upper"), bias.interval(level), strict=True))
    stated = plots.dropna(subset=["lower", "upper"])
    names = ["coverage", "coverage_lower", "coverage_upper", "stated_se"]
    if stated.empty:
        return row | dict.fromkeys(names, np.nan)
    share = coverage(*stated[["observed", "lower", "upper", "weight"]].to_numpy(float).T)
    limits = _wilson_interval(share, _mean(stated, "inside"), count_units(stated), level)
    se = np.sqrt(np.average(stated["se"] ** 2, weights=stated["weight"]))
    return row | dict(zip(names, [share, *limits, se], strict=True))


def _mean(plots: pd.DataFrame, column: str) -> Estimate:
    """Estimate a mean. Without a design, nearby plots may share their errors."""
    by_unit = plots_mean(plots, column)
    if plots["is_design_based"].all() or plots["fold"].nunique() < MIN_UNITS_TO_SCORE:
        return by_unit
    by_block = plots_mean(plots.assign(sampling_unit=plots["fold"]), column)
    return max(by_unit, by_block, key=lambda each: each.variance)


def _wilson_interval(share: float, mean: Estimate, units: int, level: float) -> Array:
    """Return the interval of a proportion, with the sample size that its variance implies."""
    size = share * (1 - share) / mean.variance if mean.variance > 1e-12 else units
    spread = stats.norm.ppf((1 + level) / 2) ** 2 / size
    half_width = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return np.asarray((share + spread / 2 + np.array([-1, 1]) * half_width) / (1 + spread))
