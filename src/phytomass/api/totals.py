"""Estimate area totals from any map and its sample plots."""

import datetime as dt
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import geopandas as gpd
import numpy as np
import pandas as pd
from pydantic import Field

from phytomass.api.held_out import match_predictions, refuse_spatial_folds
from phytomass.api.map_raster import MapLike, MapRaster
from phytomass.api.plots import as_plots
from phytomass.core import journal
from phytomass.core.arrays import Array, Mask
from phytomass.core.columns import LOCATION
from phytomass.core.errors import InputError, listing, suggestion
from phytomass.core.status import USED
from phytomass.estimation.replicates import Replicates
from phytomass.estimation.sample import Design, ReferenceSample, Season
from phytomass.estimation.settings import TotalsSettings
from phytomass.estimation.totals import totals_table
from phytomass.estimation.zonal import ZonalAccumulator, ZonalSums
from phytomass.estimation.zones import RegionsLike, polygons_of, read_regions
from phytomass.field.plots import Plots
from phytomass.geo.grid import Grid
from phytomass.geo.projection import LocalProjection
from phytomass.geo.regions import PolygonRegions
from phytomass.imagery.handles import reading_rasters
from phytomass.mapping.population import Population
from phytomass.mapping.study_area import grid_over, merged_boundary
from phytomass.splitters.groups import connected_groups, pair_key

TILE_SIZE = 1024  # pixels
MAX_SHARE_WITHOUT_PREDICTION = 0.1


class _Options(TotalsSettings):
    level: float = Field(gt=0, lt=1)
    date: dt.date | None


def estimate_totals(
    map: MapLike,
    plots: gpd.GeoDataFrame,
    *,
    design: Design | None = None,
    zones: RegionsLike | None = None,
    strata: RegionsLike | None = None,
    area: RegionsLike | None = None,
    predictions: pd.Series | pd.DataFrame | None = None,
    replicates: Replicates | None = None,
    independent: bool = False,
    target: str | None = None,
    unit: str | None = None,
    map_unit: str | None = None,
    band: str | int | None = None,
    date: dt.date | str | None = None,
    level: float = 0.9,
    **keys: Any,
) -> pd.DataFrame:
    """Estimate the mean and total of a map in each zone, and return the table of `totals.csv`.

    `map` is the path of a raster, or an xarray DataArray or Dataset. `band` chooses its band, by
    name or by number from 1. `map_unit` replaces the unit that it declares; without either, the
    map is taken to be in the plots' unit. `date` is the day that it shows.

    `plots` comes from `read_plots`, or is any GeoDataFrame with the column `target` in `unit`.
    `design` is "random", "systematic" or "stratified", and by default the one that `read_plots`
    recorded. With a design, the map is corrected by the difference estimator.

    If the map was fitted on these plots, give their held-out `predictions`, and if possible the
    `replicates` of `cross_validate`. Otherwise the residuals are plot minus map. A map made by
    phytomass is taken to be fitted on the plots, unless you say that it is `independent`.

    `area` limits the totals to some polygons. `zones` and `strata` are polygons or class rasters.
    `level` is that of the confidence intervals. `keys` are the other keys of a study's [totals]
    table, such as `zone_name` and `carbon_fraction`.
    """
    options = _Options.parse({"level": level, "date": date, **keys})
    field = _located(as_plots(plots, target=target, unit=unit))
    design = _checked_design(design or plots.attrs.get("design"), strata, replicates)
    with TemporaryDirectory(prefix="phytomass-") as folder, reading_rasters():
        raster = MapRaster.open(map, Path(folder), band, map_unit, field.target.unit)
        _check_origin(raster, predictions is not None, replicates is not None, independent)
        population = _population(raster.source.grid, area)
        accumulator = _accumulator(population.grid, field, zones, strata, options)
        zonal = _zonal_sums(raster, population, accumulator, field.target.lower_bound)
        if predictions is None:
            matched = pd.DataFrame({"predicted": raster.plot_means(field.footprints)})
        else:
            matched = match_predictions(predictions, field.table.set_axis(plots.index))
    usable = (field.table["status"] == USED).to_numpy()
    kept = usable & np.isfinite(matched["predicted"].to_numpy(float))
    _check_coverage(field.table["id"], usable, kept, zonal)
    if design and not usable.all():
        reasons = listing(field.table["status"][~usable].unique())
        journal.warn(
            f"{(~usable).sum()} of the {len(usable)} plots are not used ({reasons}). "
            "Leaving plots out of a probability sample can bias the totals."
        )
    season = Season(options.season_days, options.date or raster.date)
    pixels = None if predictions is None else accumulator.plots
    sample = _sample(field, matched, kept, pixels, design, season)
    return totals_table(
        zonal.of_plots(kept),
        sample,
        field.target,
        replicates,
        level=options.level,
        carbon_fraction=options.carbon_fraction,
    )


def _located(plots: Plots) -> Plots:
    if plots.footprints is None:
        raise InputError(
            "The plots have no positions, so they cannot be compared with the map. "
            "Give a GeoDataFrame with a CRS, or give read_plots x, y and crs."
        )
    return plots


def _checked_design(
    design: Design | None, strata: RegionsLike | None, replicates: Replicates | None
) -> Design | None:
    if design is not None and design not in get_args(Design):
        raise InputError(f"Unknown design '{design}'. {suggestion(str(design), get_args(Design))}")
    if design == "stratified" and strata is None:
        raise InputError(
            "A stratified design weights each stratum by its area. "
            "Give the polygons or the class raster of the strata as strata=."
        )
    if design != "stratified" and strata is not None:
        raise InputError('strata= needs design="stratified". Add that, or pass them as zones=.')
    if design is None and replicates is None:
        raise InputError(
            "Without a sampling design, the error of a total cannot be estimated from a finished "
            'map. If the plots are a probability sample, give design="random", "systematic" or '
            '"stratified". If not, give the predictions= and replicates= of cross_validate.'
        )
    return design


def _check_origin(raster: MapRaster, held_out: bool, replicated: bool, independent: bool) -> None:
    if held_out and independent:
        raise InputError(
            "predictions= is for a map that was fitted on these plots, and independent=True is "
            "for one that was not. Give only the one that is true."
        )
    if replicated and not held_out:
        raise InputError("replicates= needs the held-out predictions= of the same model.")
    if raster.is_from_phytomass and not (held_out or independent):
        raise InputError(
            "This map was made by phytomass. A map fits its own training plots too well, so they "
            "would give a confidence interval that is too narrow. Give their held-out "
            "predictions=. If the map was made without these plots, pass independent=True."
        )


def _population(grid: Grid, area: RegionsLike | None) -> Population:
    if area is None:
        return Population(grid)
    boundary = merged_boundary(polygons_of(area, "The area"), "the area")
    region = PolygonRegions.on(grid, boundary)
    return Population(grid_over(grid, region), region)


def _accumulator(
    grid: Grid,
    plots: Plots,
    zones: RegionsLike | None,
    strata: RegionsLike | None,
    options: TotalsSettings,
) -> ZonalAccumulator:
    zone_keys = "zone_name", options.zone_name, options.zone_layer, None
    stratum_keys = "stratum_name", options.stratum_name, options.stratum_layer, None
    x, y = plots.table[["x", "y"]].to_numpy().T
    return ZonalAccumulator(
        None if zones is None else read_regions(zones, grid, *zone_keys),
        None if strata is None else read_regions(strata, grid, *stratum_keys),
        grid.pixels_under(x, y, plots.crs),
    )


def _zonal_sums(
    raster: MapRaster, population: Population, accumulator: ZonalAccumulator, lower_bound: float
) -> ZonalSums:
    grid = population.grid
    tiles = (
        accumulator.sum_tile(window, inside, raster.read(window), lower_bound)
        for window in grid.tiles(TILE_SIZE)
        for inside in [population.pixels(window)[0]]
        if inside.any()
    )
    return accumulator.merge(tiles, grid.crs, population.outline)


def _check_coverage(ids: pd.Series, usable: Mask, kept: Mask, zonal: ZonalSums) -> None:
    """Check that the usable plots on the map have a prediction, since the others are left out."""
    on_map = usable & np.isin(np.arange(len(ids)), zonal.plots.dropna()["plot"])
    if not on_map.any():
        raise InputError(
            "No plot lies on a mapped pixel of the area. Check the coordinate systems of the "
            "plots, the map and the area."
        )
    lacking = ids[on_map & ~kept]
    count = f"{len(lacking)} of the {on_map.sum()} plots on the map have no prediction"
    if len(lacking) > MAX_SHARE_WITHOUT_PREDICTION * on_map.sum():
        raise InputError(
            f"{count}: {listing(lacking)}. The others may not represent the area. Give a held-out "
            "prediction for every plot, or a map that covers at least half of each."
        )
    if len(lacking):
        journal.warn(f"{count}, and are left out: {listing(lacking)}.")


def _sample(
    plots: Plots,
    matched: pd.DataFrame,
    kept: Mask,
    pixels: Array | None,
    design: Design | None,
    season: Season,
) -> ReferenceSample:
    """Make the sample of the `kept` plots. `pixels` is None if the map is independent of them."""
    used, matched = (table[kept].reset_index(drop=True) for table in (plots.table, matched))
    x, y = used[["x", "y"]].to_numpy().T
    projection = LocalProjection.around(x, y, plots.crs)
    points = projection.project(x, y, plots.crs)
    shared = [pair_key(points), *([used["group"]] if "group" in used else [])]
    if pixels is not None:  # plots in one pixel are held out together, so they count as one unit
        shared.append(pair_key(pixels[kept]))
    units = pd.DataFrame(points, columns=LOCATION)
    units["sampling_unit"] = connected_groups(len(used), *shared)
    if design and "fold" in matched:
        refuse_spatial_folds(matched["fold"], units["sampling_unit"], points)
    predicted = matched["predicted"].to_numpy(float)
    return ReferenceSample.of(
        used, units, predicted, design, projection, season, independent=pixels is None
    )
