"""Choose the grid that the sources are read on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import isfinite, prod

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS
from shapely.geometry.base import BaseGeometry

from phytomass.core import journal
from phytomass.core.errors import InputError, listing
from phytomass.geo.bounds import Bounds, bounds_area, outer_bounds, reproject_bounds, shared_bounds
from phytomass.geo.grid import Grid
from phytomass.geo.projection import LONLAT, is_geographic, same_crs, transformer
from phytomass.geo.regions import PolygonRegions, densified
from phytomass.geo.scale import nominal_unit_metres
from phytomass.imagery.raster import map_crs
from phytomass.imagery.source import Source

MAX_PIXELS = 2 * 10**10  # two million square kilometres at 10 m


def choose_grid(
    sources: Sequence[Source],
    *,
    crs: object = None,
    resolution: float | None = None,
    area: BaseGeometry | None = None,
) -> Grid:
    """Return a grid of the finest source's pixels, over the area that all sources share.

    `area`, in longitude and latitude, limits it further. `resolution` is in metres: those of the
    projection, or ground metres for a grid in degrees.
    """
    if not sources:
        raise InputError("There is no source to make a map from. Add a [sources.NAME] table.")
    finest = _finest(sources)
    system = finest.grid.crs if crs is None else map_crs(crs, "[map] crs")
    bounds = _common_bounds(sources, finest, system, area)
    grid = _pixel_layout(finest.grid, system, resolution, bounds).covering(bounds)
    if grid.rows * grid.columns > MAX_PIXELS:
        raise InputError(
            f"The grid would have {grid.rows:,} by {grid.columns:,} pixels; the limit is "
            f"{MAX_PIXELS:,}. Give a coarser [map] resolution or a smaller [map] area."
        )
    width, height = grid.ground_pixel()
    journal.decide(
        f"All sources are read on a grid of {grid.rows:,} by {grid.columns:,} pixels, each "
        f"{width:.4g} by {height:.4g} m on the ground, in {CRS(system).name}; "
        f"the finest source is '{finest.name}'."
    )
    return grid


def imagery_outline(sources: Sequence[Source], grid: Grid) -> PolygonRegions | None:
    """Return the area that the sources share, if a grid in another CRS reaches beyond it.

    A rectangle is rotated or sheared in another CRS, which leaves the grid's corners empty.
    """
    finest = _finest(sources)
    if same_crs(crs := finest.grid.crs, grid.crs):
        return None
    box = gpd.GeoSeries([shapely.box(*_common_bounds(sources, finest, crs, None))], crs=crs)
    x, y = shapely.get_coordinates(densified(box)).T
    if not np.isfinite(grid.project(x, y, crs)).all():  # the sources reach beyond the projection
        return None
    outline = PolygonRegions.on(grid, box)
    return outline if outline.shapes[0].area > grid.size / 100 else None


def _finest(sources: Sequence[Source]) -> Source:
    sizes = [prod(source.grid.ground_pixel()) for source in sources]
    return next(s for s, size in zip(sources, sizes, strict=True) if size <= 1.01 * min(sizes))


def native_grid(grids: Sequence[Grid], area: BaseGeometry | None) -> Grid:
    """Return a north-up grid over all of `grids`: their finest, in the CRS that covers most."""
    wanted = [] if area is None else [area.bounds]
    by_crs: dict[str, list[Grid]] = defaultdict(list)
    for grid in dict.fromkeys(grids):
        by_crs[next((crs for crs in by_crs if same_crs(crs, grid.crs)), grid.crs)].append(grid)

    def coverage(crs: str) -> tuple[float, float]:
        ground = shapely.union_all([shapely.box(*grid.bounds_in(LONLAT)) for grid in by_crs[crs]])
        return sum(ground.intersection(shapely.box(*box)).area for box in wanted), ground.area

    crs = max(by_crs, key=coverage) if len(by_crs) > 1 else next(iter(by_crs))
    finest = min(by_crs[crs], key=lambda grid: prod(grid.pixel_sides))
    west, _, _, north = finest.bounds_in(crs)
    corner = Grid(crs, (west, north), finest.pixel_sides, 1, 1)
    return corner.covering(outer_bounds([grid.bounds_in(crs) for grid in set(grids)]))


def _common_bounds(
    sources: Sequence[Source], finest: Source, crs: str, area: BaseGeometry | None
) -> Bounds:
    bounds = finest.grid.bounds_in(crs)
    if not all(map(isfinite, bounds)) or not bounds_area(bounds):
        raise InputError(
            f"Source '{finest.name}' lies outside [map] crs. Choose a CRS for its region."
        )
    for source in sources:
        if not (cropped := _crop(bounds, crs, source.grid)):
            places = listing(f"'{s.name}' {_describe_position(s.grid)}" for s in sources)
            raise InputError(f"The sources do not overlap: {places}. Check their files and CRS.")
        bounds = cropped
    if area is None:
        return bounds
    if not (
        cropped := shared_bounds([bounds, _shifted_toward(_area_bounds(area, crs), bounds, crs)])
    ):
        raise InputError(
            f"[map] area is outside the rasters, which are {_describe_position(finest.grid)}. "
            "Check the area's file and its CRS."
        )
    return cropped


def _crop(bounds: Bounds, crs: str, grid: Grid) -> Bounds | None:
    """Crop a box to a grid, in the grid's CRS: a global raster has no outline in a local CRS."""
    projected = _shifted_toward(reproject_bounds(bounds, crs, grid.crs), grid.bounds, grid.crs)
    if not (shared := shared_bounds([projected, grid.bounds])):
        return None
    whole_world = is_geographic(grid.crs) and grid.bounds[2] - grid.bounds[0] > 359.99
    if shared == projected or whole_world:
        return bounds
    return shared_bounds(
        [bounds, _shifted_toward(reproject_bounds(shared, grid.crs, crs), bounds, crs)]
    )


def _shifted_toward(bounds: Bounds, toward: Bounds, crs: str) -> Bounds:
    """Add a multiple of 360 degrees to a box's longitudes, to bring it nearest another box."""
    west, south, east, north = bounds
    if not is_geographic(crs) or not isfinite(west + east):
        return bounds
    shift = 360 * round((toward[0] + toward[2] - west - east) / 720)
    return west + shift, south, east + shift, north


def _area_bounds(area: BaseGeometry, crs: str) -> Bounds:
    longitude, latitude = shapely.get_coordinates(shapely.segmentize(area, 0.05)).T
    x, y = transformer(LONLAT, crs).transform(longitude, latitude)
    return float(x.min()), float(y.min()), float(x.max()), float(y.max())


def _describe_position(grid: Grid) -> str:
    west, south, east, north = grid.bounds_in(LONLAT)
    return f"at longitude {west:.3f} to {east:.3f}, latitude {south:.3f} to {north:.3f}"


def _pixel_layout(finest: Grid, crs: str, resolution: float | None, bounds: Bounds) -> Grid:
    """Choose the size and origin of the pixels.

    In the source's own CRS they start at its corner, and in another CRS at round numbers.
    """
    own_system = same_crs(crs, finest.crs)
    if own_system and resolution is None:
        return finest
    metres = resolution or float(f"{finest.pixel_size():.2g}")
    size = metres / nominal_unit_metres(crs)
    pixel = size, size
    if is_geographic(crs) or resolution is None:
        centre = (bounds[0] + bounds[2]) / 2, (bounds[1] + bounds[3]) / 2
        stretch = np.array(Grid(crs, centre, pixel, 0, 0).ground_pixel()) / metres
        if is_geographic(crs) or abs(stretch.prod() - 1) > 0.05:
            pixel = float(size / stretch[0]), float(size / stretch[1])
    return replace(finest, pixel=pixel) if own_system else Grid(crs, (0.0, 0.0), pixel, 1, 1)
