"""Estimate a study's area totals from its map and its sample plots."""

import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.columns import GROUP, LOCATION
from phytomass.core.errors import listing
from phytomass.core.target import Target
from phytomass.estimation.replicates import Replicates
from phytomass.estimation.sample import ReferenceSample, Season
from phytomass.estimation.settings import TotalsSettings
from phytomass.estimation.totals import MODEL_BASED, totals_table
from phytomass.estimation.zonal import ZonalSums
from phytomass.field.settings import PlotSettings
from phytomass.geo.projection import LocalProjection
from phytomass.mapping.settings import MapSettings


def reference_sample(
    used: pd.DataFrame,
    X: pd.DataFrame,
    held_out: Array,
    projection: LocalProjection,
    plots: PlotSettings | None,
    season: Season,
) -> ReferenceSample:
    """Join the used plots to their rows of `X` and their held-out predictions."""
    design = plots.design if plots else None
    table = X[LOCATION].assign(sampling_unit=X[GROUP])
    return ReferenceSample.of(used, table, held_out, design, projection, season)


def study_totals(
    zonal: ZonalSums,
    sample: ReferenceSample,
    target: Target,
    replicates: Replicates,
    *,
    totals: TotalsSettings,
    plots: PlotSettings | None,
    population: str,
    level: float,
) -> pd.DataFrame:
    """Return the table of `totals.csv`."""
    journal.decide(f"Totals are of {population}.")
    table = totals_table(
        zonal, sample, target, replicates, level=level, carbon_fraction=totals.carbon_fraction
    )
    if sample.design and plots and plots.outliers and table["estimator"].iloc[0] != MODEL_BASED:
        journal.warn("Screening outliers from a probability sample biases its totals.")
    return table


def describe_population(settings: MapSettings) -> str:
    """Say in words which ground the totals cover."""
    ground = f"the area of {settings.area.name}" if settings.area else "the rasters' extent"
    if settings.mask is None:
        return ground
    return f"{ground}, within class {listing(settings.mask.keep)} of '{settings.mask.source}'"
