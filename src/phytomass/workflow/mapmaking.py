"""From a model and a site to rasters on disk."""

import datetime as dt
from dataclasses import replace

import pandas as pd

from phytomass.core import journal
from phytomass.core.errors import InputError
from phytomass.core.fingerprint import digest
from phytomass.core.target import Target
from phytomass.estimation.zonal import ZonalAccumulator, ZonalSums
from phytomass.features.stack import FeatureStack
from phytomass.io.geotiff import write_block_means, write_features, write_map
from phytomass.io.qgis_style import write_style
from phytomass.mapping.saved_model import SavedModel
from phytomass.mapping.scheduling import TileStore
from phytomass.mapping.study_area import StudyArea, stamp_of
from phytomass.mapping.tiles import FeatureTask, TileTask
from phytomass.workflow.job import Job

MAP_FILES = ("map.tif", "map.qml", "map_aggregated.tif", "totals.csv")
TILE_VALUES = 2**25  # the most feature values that one tile holds
PREVIEW = 512  # pixels
NO_STRATA_RASTER = (
    "Strata from a column of the plots cannot be mapped. "
    "Set [model] strata to the name of a source of classes."
)


def tile_task(
    model: SavedModel, site: StudyArea, surveyed: pd.Series | None, accumulator: ZonalAccumulator
) -> TileTask:
    """Bind a model that was fitted on rasters to the sources of a site."""
    if model.imagery is None:
        raise TypeError("The model was not fitted on rasters.")
    stack = FeatureStack(model.imagery.stack, site.predictors, site.grid)
    name = model.imagery.strata_source
    strata = site.sources.get(name) if name else None
    if model.fitted.uses_strata and (strata is None or strata.kind != "classes"):
        raise InputError(
            f'The model was fitted per stratum, and needs [sources.{name}] with sensor = "classes".'
            if name
            else NO_STRATA_RASTER
        )
    date = site.date(stack.varies_in_time, surveyed)
    return TileTask(
        model, stack, site.population, date, strata, accumulator=accumulator, frame=model.projection
    )


def make_map(job: Job, site: StudyArea, task: TileTask) -> ZonalSums:
    study, model, staging = job.study, task.model, job.folder.staging
    aggregate = check_aggregate(site)
    tiles = _tile_store(job, site, task.stack, _key(site, task))
    tiles.fill(task, "Mapping", job.workers, job.scheduler)
    if not (rasters := tiles.rasters()):
        raise InputError(
            "No pixel can be mapped: none inside [map] area and mask has data in every source. "
            "Check the area, the classes that the mask keeps, and the sources' dates and clouds."
        )
    tags = {"target": model.target.name, "interval_level": str(model.intervals.level)}
    tags |= {"date": str(task.date)} if task.date else {}
    tags |= {"data": "SIMULATED"} if study.simulated else {}
    write_map(staging / "map.tif", site.grid, rasters, model.target.unit.label, tags, job.workers)
    if aggregate:
        write_block_means(
            staging / "map_aggregated.tif", site.grid, rasters, model.target.unit.label, aggregate
        )
    accumulator = task.accumulator or ZonalAccumulator()
    zonal = accumulator.merge(tiles.sums(), site.grid.crs, site.population.outline)
    write_style(staging / "map.qml", zonal.sampled_estimates, model.target.unit.label)
    _note_weaknesses(zonal.whole, model.target, *tiles.flagged())
    return zonal


def make_feature_raster(
    job: Job, site: StudyArea, stack: FeatureStack, date: dt.date | None
) -> None:
    key = digest(site.key(), stack.state, str(date))
    tiles = _tile_store(job, site, stack, key)
    tiles.fill(FeatureTask(stack, date), "Computing features", job.workers, job.scheduler)
    names = [feature.name for feature in stack.features]
    write_features(
        job.folder.staging / "features.tif", site.grid, tiles.rasters(), names, job.workers
    )


def map_without_kriging(task: TileTask) -> bytes | None:
    """The centre of the map from the trend alone, to set beside the kriged one."""
    grid = task.population.grid
    rows, columns = (min(side, PREVIEW) for side in grid.shape)
    centre = grid.window((grid.rows - rows) // 2, (grid.columns - columns) // 2, rows, columns)
    return replace(task, model=task.model.without_location(), accumulator=None)(centre).geotiff


def check_aggregate(site: StudyArea) -> float | None:
    metres, pixel = site.study.map.aggregate, max(site.grid.ground_pixel())
    if metres is not None and metres < 0.98 * pixel:
        raise InputError(
            f"[map] aggregate is {metres:g} m, finer than the {pixel:.3g} m pixels. "
            "Give a larger block size, in metres."
        )
    return metres


def _tile_store(job: Job, site: StudyArea, stack: FeatureStack, key: str) -> TileStore:
    size = site.study.map.tile_size
    while size**2 * len(stack.features) > TILE_VALUES and size > 64:
        size //= 2
    return TileStore(job.folder.tile_folder(f"{key}-{size}"), list(site.grid.tiles(size)))


def _key(site: StudyArea, task: TileTask) -> str:
    study, accumulator = site.study, task.accumulator
    outlines = [stamp_of(f) for f in (study.map.area, study.totals.zones, study.totals.strata) if f]
    settings = study.model_dump_json(include={"map", "totals", "plots"})
    plots = (accumulator.plots, accumulator.zones is None) if accumulator else None
    made_by = task.model, task.stack.state, task.links, str(task.date)
    return digest(site.key(), settings, outlines, plots, made_by)


def _note_weaknesses(
    whole: pd.Series, target: Target, unclassified_ha: float, unseen: float
) -> None:
    gaps, unfamiliar = whole["area"] - whole["mapped"], whole["inapplicable"] / whole["mapped"]
    if gaps > 0.005 * whole["area"]:
        journal.warn(
            f"{gaps:,.1f} ha ({gaps / whole['area']:.0%} of the area) is unmapped: no imagery."
        )
    if unfamiliar > 0.2:
        journal.warn(
            f"{unfamiliar:.0%} of the map is unlike any plot, so its accuracy there is unknown: "
            "see the band 'applicable'."
        )
    if unclassified_ha > 0.005 * whole["area"]:
        journal.warn(
            f"The mask has no class for {unclassified_ha:,.1f} ha, which counts as outside it."
        )
    if hectares := whole["at_lower_bound"]:
        journal.decide(
            f"Estimates stop at {target.lower_bound:g}, which {hectares:,.1f} ha of the map reach."
        )
    if unseen:
        journal.warn(f"{unseen:,.0f} pixels are of a class that no plot had, and not applicable.")
