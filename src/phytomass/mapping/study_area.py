"""The rasters of a study, opened on one grid, and the ground to be mapped."""

import datetime as dt
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from phytomass.core import journal
from phytomass.core.errors import InputError
from phytomass.core.fingerprint import digest, stamp
from phytomass.field.plots import Plots
from phytomass.geo.grid import Grid
from phytomass.geo.projection import LONLAT, transformer
from phytomass.geo.regions import PolygonRegions, divided
from phytomass.imagery.alignment import choose_grid
from phytomass.imagery.source import Source
from phytomass.imagery.sources import open_sources
from phytomass.io.vectors import read_polygons
from phytomass.mapping.population import Population
from phytomass.mapping.saved_model import SavedModel
from phytomass.mapping.training_fingerprint import compositing_keys, imagery_fingerprint
from phytomass.workflow.study import Study

MAX_PIXELS_BEYOND = 2 * 10**9  # of the area's box, off the rasters


@dataclass(frozen=True, eq=False)
class StudyArea:
    study: Study
    sources: dict[str, Source]
    population: Population

    @classmethod
    def open(cls, study: Study, area: gpd.GeoSeries | None, plots: Plots | None) -> "StudyArea":
        return cls._over(study, _open_sources(study, area, plots), area, study.map.resolution)

    @classmethod
    def for_model(cls, study: Study, model: SavedModel) -> "StudyArea":
        """Unless the study says otherwise, on pixels of the size that the model learnt from."""
        area = read_area(study)
        sources = _open_sources(study, area, None)
        with journal.recording() as notes:
            site = cls._over(study, sources, area, study.map.resolution)
        if model.imagery and study.map.resolution is None:
            learnt, found = model.imagery.stack.pixel_size, site.grid.pixel_size()
            if abs(np.log(found / learnt)) > np.log(1.2):
                return cls._over(study, sources, area, learnt * site.grid.units_per_metre())
        journal.replay(notes.decisions, notes.warnings)
        return site

    @classmethod
    def _over(
        cls,
        study: Study,
        sources: dict[str, Source],
        area: gpd.GeoSeries | None,
        resolution: float | None,
    ) -> "StudyArea":
        mask = study.map.mask
        predictors = [source for name, source in sources.items() if not mask or name != mask.source]
        if not predictors:
            raise InputError("The only source is the mask, which is no predictor. Add imagery.")
        outline = _hull(area)
        grid = choose_grid(predictors, crs=study.map.crs, resolution=resolution, area=outline)
        region = None if area is None else PolygonRegions.on(grid, area)
        grid = grid if region is None else _covering(grid, region, study)
        masking = (sources[mask.source], mask.keep) if mask else (None, ())
        return cls(study, sources, Population(grid, region, *masking))

    @property
    def grid(self) -> Grid:
        return self.population.grid

    @property
    def predictors(self) -> dict[str, Source]:
        return {
            n: source for n, source in self.sources.items() if source is not self.population.mask
        }

    @property
    def files(self) -> list[str]:
        return [file for source in self.sources.values() for file in source.files]

    def key(self) -> str:
        """Changes with anything that could change a pixel that is read."""
        settings = self.study.model_dump_json(include={"sources", "features"})
        return digest(settings, self.grid, [stamp_of(file) for file in self.files])

    def scene_keys(self, name: str) -> dict[str, Any]:
        """The keys that would combine and correct other scenes as this source's are."""
        return compositing_keys(self.sources[name], self.study.sources[name])

    def identity(self, names: Collection[str], date: dt.date | None) -> str:
        """The same for the same imagery, wherever its files lie."""
        return imagery_fingerprint({n: self.sources[n] for n in names}, self.study.sources, date)

    def date(self, needed: bool, surveyed: pd.Series | None) -> dt.date | None:
        """The day to map, if some source varies in time."""
        if not needed:
            return None
        if self.study.map.date:
            return self.study.map.date
        if surveyed is None or surveyed.isna().all():
            raise InputError("A source varies in time, so the map needs a day. Set [map] date.")
        middle: dt.date = surveyed.quantile(0.5, interpolation="lower").date()
        journal.decide(f"The map is of {middle}, the middle survey date; [map] date changes that.")
        return middle


def read_area(study: Study) -> gpd.GeoSeries | None:
    if study.map.area is None:
        return None
    polygons = read_polygons(study.map.area, study.map.layer)
    if not np.isfinite(polygons.to_crs(LONLAT).total_bounds).all():
        raise InputError(
            f"[map] area {study.map.area} lies outside {polygons.crs.name}, which it declares. "
            "Assign its true CRS in a GIS."
        )
    return gpd.GeoSeries(divided(gpd.GeoSeries([polygons.union_all()])), crs=polygons.crs)


def _open_sources(
    study: Study, area: gpd.GeoSeries | None, plots: Plots | None
) -> dict[str, Source]:
    return open_sources(
        study.sources,
        area=_hull(area, plots.footprints if plots else None),
        composite=study.features.composite,
        terrain_correction=study.features.terrain_correction,
    )


def _hull(*places: gpd.GeoSeries | None) -> shapely.Geometry | None:
    """In longitude and latitude. Across the antimeridian, longitudes run past 180 degrees."""
    corners = [
        transformer(shapes.crs, LONLAT).transform(*shapely.get_coordinates(shapes.to_numpy()).T)
        for shapes in places
        if shapes is not None
    ]
    if not corners:
        return None
    longitude, latitude = np.hstack(corners)
    if np.ptp(longitude) > 180 > np.ptp(longitude % 360):
        longitude %= 360
    return shapely.linestrings(np.tile(longitude, 2), np.tile(latitude, 2)).convex_hull


def stamp_of(file: str | Path) -> object:
    return stamp(Path(file)) if Path(file).is_file() else str(file)


def _covering(grid: Grid, area: PolygonRegions, study: Study) -> Grid:
    """The grid over all of the area, so that ground off the rasters is counted as unmapped."""
    bounds = np.round(area.shapes[0].bounds, 3)
    (left, top), (right, bottom) = np.floor(bounds[:2]), np.ceil(bounds[2:])
    if not (right - left) * (bottom - top) - grid.rows * grid.columns <= MAX_PIXELS_BEYOND:
        raise InputError(
            f"[map] area {study.map.area} reaches far beyond the rasters. "
            "Clip it to the imagery, or check its coordinate system."
        )
    corner = int(top) - grid.first_row, int(left) - grid.first_column
    return grid.window(*corner, max(int(bottom - top), 1), max(int(right - left), 1))
