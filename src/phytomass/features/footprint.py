"""The weights that average a map's features over the same ground as a plot's."""

from functools import partial

import numpy as np
import shapely
from geopandas import GeoSeries

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.features.outlines import Outlines, centres_of
from phytomass.geo.grid import Grid

WIDEST_FOOTPRINT = 501  # pixels
_SAMPLE = 1000  # plots, enough to tell their usual size
_ALIKE = 1.1  # the most that plots of one design differ by, in area, height or width
# A wider moving window would mostly straddle stands, which no stand's own mean does.
_STAND_SQUARE_METRES, _STAND_PIXELS = 10_000.0, 100.0


def footprint_weights(footprints: GeoSeries | None, grid: Grid) -> Array:
    """The shares of the pixels under a usual plot centred on a pixel: square, odd, summing to 1."""
    if footprints is None or footprints.empty:
        return np.ones((1, 1))
    sample = footprints.iloc[:: max(len(footprints) // _SAMPLE, 1)]
    sample = sample[~(sample.is_empty | sample.isna())]
    shapes = _centred(sample, grid)
    if not len(shapes):
        return np.ones((1, 1))
    width, height = grid.ground_pixel()
    areas = shapely.area(shapes)
    usual = shapes[np.argsort(areas, kind="stable")[(len(shapes) - 1) // 2]]
    alike = _alike(shapes)
    weights = _rasterised(usual if alike else _disc(usual.area, width, height))
    if weights.size > 1:
        journal.decide(_explanation(areas * width * height, width * height, alike))
    return weights


def _centred(footprints: GeoSeries, grid: Grid) -> Array:
    """Footprints in pixel units, round the origin. Points have no area."""
    to_grid = partial(grid.project, crs=footprints.crs)
    shapes = shapely.transform(footprints.to_numpy(), to_grid, interleaved=False)
    shapes = shapes[np.isfinite(shapely.bounds(shapes)).all(axis=1)]
    corners, owner = shapely.get_coordinates(shapes, return_index=True)
    relative = (corners - centres_of(shapes)[owner]) / grid.pixel
    centred: Array = shapely.set_coordinates(np.array(shapes, dtype=object), relative)
    return centred


def _alike(shapes: Array) -> bool:
    west, south, east, north = shapely.bounds(shapes).T
    sizes = [shapely.area(shapes), east - west, north - south]
    small, large = np.quantile(sizes, [0.05, 0.95], axis=1)
    return bool((large <= _ALIKE * small).all())


def _disc_area(plot_area: float, pixel_area: float) -> float:
    return min(plot_area, max(_STAND_SQUARE_METRES, _STAND_PIXELS * pixel_area))


def _disc(pixels: float, width: float, height: float) -> shapely.Geometry:
    area = width * height
    radius = np.sqrt(_disc_area(pixels * area, area) / np.pi)
    circle = shapely.Point(0, 0).buffer(radius, quad_segs=32)
    return shapely.transform(circle, lambda corners: corners / (width, height))


def _rasterised(shape: shapely.Geometry) -> Array:
    reach = int(np.ceil(np.abs(shape.bounds).max() - 0.5 - 1e-4)) if shape.area > 0 else 0
    side = 2 * reach + 1
    if reach <= 0:
        return np.ones((1, 1))
    if side > WIDEST_FOOTPRINT:
        raise InputError(
            f"The plots are {side} pixels across, and the limit is {WIDEST_FOOTPRINT}. "
            "Check their size, or set a coarser [map] resolution."
        )
    plane = Grid("EPSG:3857", (-side / 2, side / 2), (1.0, 1.0), side, side)
    outline = Outlines.on(plane, GeoSeries([shape], crs=plane.crs))
    areas = outline.cover(np.array([0]), np.array([[0, 0, side, side]])).reshape(side, side)
    weights: Array = areas / areas.sum()
    return weights


def _explanation(areas: Array, pixel_area: float, alike: bool) -> str:
    usual = np.median(areas)
    if alike:
        return (
            f"The plots ({usual:,.0f} m²) reach beyond one pixel, so the map's features are "
            "averaged over the same footprint round each pixel."
        )
    disc = _disc_area(usual, pixel_area)
    sentence = (
        f"The plots differ in size or shape ({areas.min():,.0f} to {areas.max():,.0f} m², median "
        f"{usual:,.0f}). Each one's features are averaged over its own outline, and the map's over "
        f"a disc of {disc:,.0f} m² round each pixel."
    )
    if usual > 2 * disc:
        journal.warn(
            f"Accuracy and intervals describe means over plots of about {usual / 1e4:,.1f} ha. "
            "Single pixels of the map are less certain than that."
        )
    return sentence
