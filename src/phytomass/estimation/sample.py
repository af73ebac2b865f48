"""The sample: every measured plot, with its weight, stratum, cluster and visits."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from pyproj import CRS

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import listing
from phytomass.estimation.zonal import WHOLE, ZonalSums
from phytomass.geo.grid import Grid
from phytomass.geo.projection import LocalProjection

Design = Literal["random", "systematic", "stratified"]
USUAL_NONRESPONSE = 0.05  # this share of the plots is taken to be missing at random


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
    plot_ha: float | None = None  # the median area of the plots; None if they are points
    nonresponse: float = 0.0  # the share of the design's plots that have no value or no position

    def weights(self, rows: pd.Index) -> Array:
        """Return the weight of some rows of the table of plots, such as those that train a model.

        A plot's visits among them share its weight. The weights above 0 have a mean of 1. A row
        that is not in the sample has a weight of 0.
        """
        weights = shared_weights(self.visits[self.visits.index.isin(rows)])
        return np.asarray((weights / weights[weights > 0].mean()).reindex(rows).fillna(0.0))

    def pixels(self, grid: Grid) -> Array:
        """Return the fractional row and column of each visit, for a `ZonalAccumulator`."""
        x, y = self.visits[["x", "y"]].to_numpy().T
        return grid.positions(x, y, self.crs)

    def weighted_by_strata(self, zonal: ZonalSums) -> "Sample":
        """Scale the weights so that those of each stratum's plots add up to its area."""
        visits = self.visits.reset_index(drop=True)
        located = zonal.plots.assign(stratum=plot_strata(visits, zonal))
        stratum = located[located["zone"] == WHOLE].set_index("plot")["stratum"]
        expansion = zonal.by_stratum["area"] / shared_weights(visits).groupby(stratum).sum()
        factor = stratum.map(expansion).reindex(visits.index)
        # A plot outside the population is weighted like the others that have its label.
        if "stratum_name" in visits:
            factor = factor.fillna(factor.groupby(visits["stratum_name"]).transform("median"))
        factor = factor.fillna(factor.median() if factor.notna().any() else 1.0)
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
