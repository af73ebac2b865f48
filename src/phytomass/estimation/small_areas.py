"""Estimate the means of zones with few plots, by the EBLUP on the map's prediction."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from phytomass.core.arrays import Array
from phytomass.estimation.design import MIN_UNITS
from phytomass.estimation.eblup import (
    AreaMeans,
    NestedErrorFit,
    NestedErrorModel,
    independent_columns,
)
from phytomass.estimation.estimate import Estimate
from phytomass.estimation.zonal import WHOLE

MIN_ZONES_FOR_REML = 10  # with two sampling units or more
MIN_UNITS_FOR_STRATUM_EFFECT = 5
MIN_SCALE = 0.3  # of the mean absolute residual
SLOPE = 1  # the column of the map's prediction, after the intercept
CORRELATIONS = np.linspace(0, 1, 82)[1:-1:2] ** 2  # a grid that is finest near 0


def zone_eblups(
    sums: pd.DataFrame, plots: pd.DataFrame, plot_ha: float | None, dependence: float = 1.0
) -> dict[int, Estimate]:
    """Estimate the mean of every zone's mapped ground. The result is empty if plots are too few.

    `sums` are those of `ZonalSums`. `plots` has a row for each plot of a probability sample in
    each `zone`, including the whole area, with its `sampling_unit`, `weight`, `stratum`,
    `observed` value and held-out `predicted` value. `plot_ha` is the area of a plot;
    a plot without one is taken to be a pixel. `dependence` is the difference estimator's factor for
    held-out residuals, which also hide part of the variance between zones.
    """
    sums, plots = sums[sums["mapped"] > 0], plots[plots["weight"] > 0]
    whole, totals = plots[plots["zone"] == WHOLE], sums.groupby("zone").sum()
    hectares = totals["mapped"].drop(WHOLE)
    if hectares.empty or whole["sampling_unit"].nunique() < MIN_UNITS:
        return {}
    # Strata are predictors, so that a zone's estimate follows its own mixture of strata.
    units = whole.groupby("stratum")["sampling_unit"].nunique()
    strata = units.index[units >= MIN_UNITS_FOR_STRATUM_EFFECT]
    by_stratum = sums.pivot_table("mapped", "zone", "stratum", "sum", fill_value=0.0)
    shares = by_stratum.reindex(hectares.index, columns=strata, fill_value=0.0).div(
        hectares, axis=0
    )
    map_means = (totals["amount"].drop(WHOLE) / hectares).to_numpy()
    scale = _ResidualScale.fit(whole, strata, map_means)
    in_zones = plots[plots["zone"].isin(hectares.index)]
    fitted = _Units.of(_one_zone_each(whole, in_zones, hectares), strata, scale)
    columns = independent_columns(fitted.x)
    model = NestedErrorModel(
        fitted.x[:, columns], fitted.y, pd.factorize(fitted.zone)[0], fitted.weights
    )
    own = _Units.of(in_zones, strata, scale)
    positions = hectares.index.get_indexer(own.zone)
    means = AreaMeans.of(own.x[:, columns], own.y, positions, own.weights, len(hectares))
    pixel_ha = totals.loc[WHOLE, "mapped"] / totals.loc[WHOLE, "pixels"]
    sizes = np.maximum(hectares.to_numpy() / (plot_ha or pixel_ha), np.maximum(means.size, 1))
    scales = scale.at(map_means)
    x = np.column_stack([np.ones(len(hectares)), map_means, shares]) / scales[:, None]
    mean, mse = _predict(model, _Zones(x[:, columns], means, sizes, SLOPE in columns, dependence))
    freedom = len(model.y) - len(columns)
    return {
        zone: Estimate(value, degrees_of_freedom=freedom, model_variance=variance)
        for zone, value, variance in zip(
            hectares.index, mean * scales, mse * scales**2, strict=True
        )
    }


@dataclass(frozen=True)
class _ResidualScale:
    """The size of the errors, which usually grows with the prediction. Its mean is 1."""

    centre: float
    slope: float

    @classmethod
    def fit(cls, plots: pd.DataFrame, strata: Iterable[int], map_means: Array) -> "_ResidualScale":
        predicted, observed = plots[["predicted", "observed"]].to_numpy(float).T
        centre = float(predicted.mean())
        x = _predictors(plots.assign(predicted=predicted - centre), strata)
        errors = np.abs(observed - x @ np.linalg.lstsq(x, observed)[0])
        typical, slope = np.linalg.lstsq(x[:, :2], errors)[0]
        slope = slope / typical if typical > 0 else 0.0
        largest_fall = -np.min(slope * (np.r_[predicted, map_means] - centre))
        return cls(centre, slope * (1 - MIN_SCALE) / max(largest_fall, 1 - MIN_SCALE))

    def at(self, predicted: Array) -> Array:
        return 1 + self.slope * (predicted - self.centre)


@dataclass(frozen=True, eq=False)
class _Units:
    """The mean of each sampling unit's plots in each zone, divided by the scale of its errors."""

    zone: Array
    x: Array
    y: Array
    weights: Array

    @classmethod
    def of(cls, plots: pd.DataFrame, strata: Iterable[int], scale: _ResidualScale) -> "_Units":
        groups = plots.groupby(["zone", "sampling_unit"])
        unit, weights = groups.ngroup().to_numpy(), groups["weight"].sum()
        x = _predictors(plots, strata)
        y, plot_weights = plots[["observed", "weight"]].to_numpy(float).T
        means = AreaMeans.of(x, y, unit, plot_weights, len(weights))
        scales, zone = scale.at(means.x[:, 1]), weights.index.get_level_values("zone").to_numpy()
        return cls(zone, means.x / scales[:, None], means.y / scales, weights.to_numpy() * scales)


@dataclass(frozen=True, eq=False)
class _Zones:
    x: Array  # the mean of each predictor
    plots: AreaMeans
    sizes: Array  # the number of plots that would fill each
    has_slope: bool  # False if the map has one value at all plots
    dependence: float

    def predict(self, fit: NestedErrorFit) -> tuple[Array, Array]:
        """Return each zone's mean and its MSE, which includes the zone's own mean residual.

        The variance between zones is that of zones of the typical size, and smaller ones vary
        more. Between one plot and that size, it follows the power law of Smith (1938).
        """
        mean, mse = (_shrink_slope(fit) if self.has_slope else fit).predict(self.x, self.plots)
        counts = self.plots.size
        typical = np.exp(np.average(np.log(self.sizes), weights=counts if counts.any() else None))
        at_one = fit.area_variance + fit.plot_variance
        at_typical = fit.area_variance + fit.plot_variance / typical
        exponent = np.log(at_typical / at_one) / max(np.log(typical), 1e-9)
        smaller = at_one * self.sizes**exponent - fit.area_variance
        return mean, self.dependence * mse + np.maximum(fit.plot_variance / self.sizes, smaller)


def _shrink_slope(fit: NestedErrorFit) -> NestedErrorFit:
    """Move the slope on the map towards 1, as far as chance can explain its difference from 1.

    This is the empirical Bayes estimate. A noisy slope would add error to every zone of a map that
    is already calibrated.
    """
    excess, covariances = fit.coefficients[SLOPE] - 1, fit.covariance[SLOPE]
    step = excess / max(excess**2, covariances[SLOPE], 1e-300)
    return replace(fit, coefficients=fit.coefficients - step * covariances)


def _predictors(plots: pd.DataFrame, strata: Iterable[int]) -> Array:
    indicators = [plots["stratum"] == code for code in strata]
    return np.column_stack([np.ones(len(plots)), plots["predicted"], *indicators])


def _one_zone_each(
    whole: pd.DataFrame, in_zones: pd.DataFrame, hectares: pd.Series
) -> pd.DataFrame:
    """Put each plot in the smallest of its zones, so that overlapping zones count it once.

    A sampling unit that is in no zone becomes a zone of its own.
    """
    order = np.argsort(in_zones["zone"].map(hectares).to_numpy(), kind="stable")
    placed = in_zones.iloc[order].drop_duplicates("visit")
    others = whole[~whole["visit"].isin(placed["visit"])]
    return pd.concat([placed, others.assign(zone=WHOLE - pd.factorize(others["sampling_unit"])[0])])


def _predict(model: NestedErrorModel, zones: _Zones) -> tuple[Array, Array]:
    """Return each zone's mean and MSE, allowing for the error of the variance between zones."""
    if (model.counts > 1).sum() >= MIN_ZONES_FOR_REML:
        fit = model.fit(model.reml_correlation())
        mean, mse = zones.predict(fit)
        # g3 is 0 without plots, although the MSE then depends most on the estimated variance.
        return mean, mse + 2 * fit.g3(np.maximum(zones.plots.size, model.counts.mean()))
    # So few zones say little about that variance. The predictions are averaged over its posterior
    # distribution, with a uniform prior on the intraclass correlation (hierarchical Bayes).
    deviances = np.array([model.deviance(each) for each in CORRELATIONS])
    posterior = softmax(np.log(np.gradient(CORRELATIONS)) - deviances / 2)
    means, mses = np.stack([zones.predict(model.fit(each)) for each in CORRELATIONS], axis=1)
    mean = posterior @ means
    return mean, posterior @ (mses + (means - mean) ** 2)
