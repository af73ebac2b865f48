"""The reference sample: its plots, its design, and the mean that the design gives."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from pyproj import CRS

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import listing
from phytomass.estimation.estimate import Estimate, weighted_sum
from phytomass.estimation.zonal import NO_STRATUM, WHOLE, ZonalSums
from phytomass.geo.grid import Grid
from phytomass.geo.projection import LocalProjection

Design = Literal["random", "systematic", "stratified"]

MIN_UNITS = 10
MIN_UNITS_IN_STRATUM = 2
MIN_SAMPLED_SHARE = 0.99  # of the area; thin gaps between zones and strata may have no plots


@dataclass(frozen=True, eq=False)
class Sample:
    """Every measured plot of the field data, with its place in the sampling design.

    `visits` has a row for each visit to a plot, with its index in the table of plots. Columns:

    - `id`, `x`, `y`, the reference value `observed` and, if they are known, `date` and `LOCATION`;
    - `plot`, a code that the visits to one plot share;
    - `sampling_unit`, a code that the plots of one cluster share;
    - `weight`, in proportion to the area that the plot stands for. Its visits share it;
    - `stratum_name`, for a stratified design.
    """

    visits: pd.DataFrame
    design: Design | None  # None unless the plots are a probability sample
    projection: LocalProjection | None  # of `LOCATION`
    crs: CRS | None  # of `x` and `y`

    def weights(self, rows: pd.Index) -> Array:
        """Return the weight of some rows of the table of plots, such as those that train a model.

        A plot's visits among them share its weight. The weights above 0 have a mean of 1. A row
        that is not in the sample has a weight of 0.
        """
        weights = shared_weights(self.visits[self.visits.index.isin(rows)])
        return np.asarray((weights / weights[weights > 0].mean()).reindex(rows).fillna(0.0))

    def pixels(self, grid: Grid) -> Array:
        """Return the row and column under each visit, for a `ZonalAccumulator`."""
        return grid.pixels_under(*self.visits[["x", "y"]].to_numpy().T, self.crs)

    def weighted_by_strata(self, zonal: ZonalSums) -> "Sample":
        """Scale the weights so that those of each stratum's plots add up to its area."""
        visits = self.visits.reset_index(drop=True)
        located = zonal.plots.assign(stratum=plot_strata(visits, zonal))
        stratum = located[located["zone"] == WHOLE].set_index("plot")["stratum"]
        hectares = zonal.sums[zonal.sums["zone"] == WHOLE].set_index("stratum")["area"]
        expansion = hectares / shared_weights(visits).groupby(stratum).sum()
        factor = stratum.map(expansion).reindex(visits.index)
        # A plot outside the population is weighted like the others that have its label.
        if "stratum_name" in visits:
            factor = factor.fillna(factor.groupby(visits["stratum_name"]).transform("median"))
        factor = factor.fillna(0.0 if factor.notna().any() else 1.0)
        return replace(self, visits=self.visits.assign(weight=(visits["weight"] * factor).array))


def shared_weights(visits: pd.DataFrame) -> pd.Series:
    """Divide the weight of each plot among its visits."""
    return visits["weight"] / visits.groupby("plot")["weight"].transform("size")


def plot_strata(visits: pd.DataFrame, zonal: ZonalSums) -> pd.Series:
    """Give each row of `zonal.plots` the stratum of its label, if the labels agree with the map."""
    located = zonal.plots["stratum"]
    if zonal.stratum_names is None or "stratum_name" not in visits:
        return located
    labels = zonal.plots["plot"].map(visits["stratum_name"])
    labelled = labels.map({name: code for code, name in zonal.stratum_names.items()})
    # Names can also agree by chance, for example when the polygons are only numbered.
    outside = (labelled != located)[zonal.plots["zone"] == WHOLE].groupby(labels).mean()
    if (outside > 0.5).any():
        journal.warn(
            f"Most plots labelled {listing(outside.index[outside > 0.5])} are outside the "
            "stratum of that name, so every plot is given the stratum that it lies in."
        )
        return located
    return labelled.fillna(located).astype(int)


@dataclass(frozen=True, eq=False)
class SampledStratum:
    share: float  # of the zone's mapped area
    plots: pd.DataFrame


@dataclass(frozen=True, eq=False)
class ReferenceSample:
    """The plots that measure the errors of a map.

    `plots` has a row for each plot given to the `ZonalAccumulator`, numbered from 0 in the same
    order. Its columns are:

    - `observed`, and `residual`, which is observed minus predicted;
    - `sampling_unit`, a code that the plots of one cluster share;
    - `eligible`, whether the plot may correct a total;
    - the `LOCATION` columns, in `projection`;
    - `stratum_name`, for a stratified design.
    """

    plots: pd.DataFrame
    design: Design | None  # None unless the plots are a probability sample
    projection: LocalProjection
    independent: bool = False  # the map was made without these plots; else residuals are held-out

    @classmethod
    def of(
        cls,
        plots: pd.DataFrame,
        units: pd.DataFrame,
        predicted: Array,
        design: Design | None,
        projection: LocalProjection,
        season: "Season",
        *,
        independent: bool = False,
    ) -> "ReferenceSample":
        """Make a sample from rows of `plots.csv`. `units` has `sampling_unit` and `LOCATION`."""
        table = units.assign(
            observed=plots["target"],
            residual=plots["target"] - predicted,
            eligible=season.eligible(plots, design),
        )
        if "stratum" in plots:
            table["stratum_name"] = plots["stratum"]
        return cls(table, design, projection, independent)

    def by_zone(self, zonal: ZonalSums) -> pd.DataFrame:
        """Return a row for each eligible plot in each `zone`, with the code of its `stratum`."""
        plots = zonal.plots.assign(stratum=plot_strata(self.plots, zonal)).join(
            self.plots, on="plot"
        )
        return plots[plots["eligible"] & plots["estimate"].notna()]

    def sampled_strata(self, hectares: pd.Series, plots: pd.DataFrame) -> list[SampledStratum]:
        """Split a zone's plots by stratum. The list is empty if the design cannot be used there.

        `hectares` is the mapped area of the zone in each stratum, by code.
        """
        if self.design is None or plots["sampling_unit"].nunique() < MIN_UNITS:
            return []
        shares = hectares / hectares.sum()
        if self.design == "stratified":  # ground in no stratum has no known sampling rate
            shares = shares.drop(NO_STRATUM, errors="ignore")
        parts = [(share, plots[plots["stratum"] == code]) for code, share in shares.items()]
        sampled = [
            (share, part)
            for share, part in parts
            if part["sampling_unit"].nunique() >= MIN_UNITS_IN_STRATUM
        ]
        covered = sum(share for share, _ in sampled)
        if covered <= MIN_SAMPLED_SHARE:
            return []
        return [SampledStratum(share / covered, part) for share, part in sampled]


def design_mean(strata: Sequence[SampledStratum], column: str) -> Estimate:
    """Estimate the mean of a column of the plots, weighting each stratum by its area."""
    means = [sample_mean(each.plots[column], each.plots["sampling_unit"]) for each in strata]
    return weighted_sum(means, [each.share for each in strata])


def sample_mean(values: pd.Series, units: pd.Series) -> Estimate:
    """Estimate a mean from a simple random sample of units, each a plot or a cluster of plots."""
    sums = (values - values.mean()).groupby(units).sum()
    count = len(sums)
    variance = count / (count - 1) * (sums**2).sum() / len(values) ** 2
    return Estimate(values.mean(), variance, count - 1)


@dataclass(frozen=True)
class Season:
    """The period whose plots may correct the totals of a map."""

    days: int  # before and after the day of the map
    map_date: dt.date | None = None
    scene_dates: Sequence[dt.date] = ()

    def eligible(self, plots: pd.DataFrame, design: Design | None) -> pd.Series:
        """Say which rows of a table of plots were measured, and surveyed in this season.

        Every date is in season, unless the map is of one day or some plots were revisited.
        """
        measured = plots.get("measured", pd.Series(True, plots.index))
        day = self._day(plots, design) if "date" in plots else None
        if day is None:
            return measured
        near = (plots["date"] - pd.Timestamp(day)).abs() <= pd.Timedelta(days=self.days)
        if design and not near.all():
            journal.warn(
                f"Only the {near.sum()} of {len(near)} plots that were surveyed within "
                f"{self.days} days of {day} correct the totals. To change that, set season_days."
            )
        return near & measured

    def _day(self, plots: pd.DataFrame, design: Design | None) -> dt.date | None:
        revisited = (plots.duplicated("id") | plots.duplicated(["x", "y"])).any()
        if self.map_date or not revisited or plots["date"].nunique() <= 1:
            return self.map_date
        if self.scene_dates:
            return sorted(self.scene_dates)[len(self.scene_dates) // 2]
        if design:
            journal.warn(
                "Plots were revisited and the map has no date, so the totals are of the mean over "
                "all visits. For the totals of one season, set the map's date."
            )
        return None
