"""The weights that average the features of a map pixel over the footprint of a typical plot."""

from functools import partial

import numpy as np
import shapely
from geopandas import GeoSeries

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.features.outlines import Outlines
from phytomass.geo.centroids import centroids
from phytomass.geo.grid import Grid

MAX_FOOTPRINT_SIDE = 501  # pixels
_SAMPLE_SIZE = 1000  # plots, which is enough to find their typical size
_MAX_SIZE_RATIO = 1.1  # the largest ratio of areas, heights or widths among plots of one design
# A wider moving window would usually mix several stands, but the mean of a stand never does.
_STAND_SQUARE_METRES, _STAND_PIXELS = 10_000.0, 100.0


def footprint_weights(footprints: GeoSeries | None, grid: Grid) -> Array:
    """Return the weights of the pixels under a typical plot that is centred on a pixel.

    The array is square, has an odd side, and sums to 1.
    """
    if footprints is None or footprints.empty:
        return np.ones((1, 1))
    sample = footprints.iloc[:: max(len(footprints) // _SAMPLE_SIZE, 1)]
    sample = sample[~(sample.is_empty | sample.isna())]
    shapes = _centred(sample, grid)
    if not len(shapes):
        return np.ones((1, 1))
    width, height = grid.ground_pixel()
    areas = shapely.area(shapes)
    typical = shapes[np.argsort(areas, kind="stable")[(len(shapes) - 1) // 2]]
    same_size = _have_one_size(shapes)
    weights = _rasterised(typical if same_size else _disc(typical.area, width, height))
    if weights.size > 1:
        _record_footprint(areas * width * height, width * height, same_size)
    return weights


def _centred(footprints: GeoSeries, grid: Grid) -> Array:
    """Convert the footprints to pixel units, and centre each of them on the origin."""
    to_grid = partial(grid.project, crs=footprints.crs)
    shapes = shapely.transform(footprints.to_numpy(), to_grid, interleaved=False)
    shapes = shapes[np.isfinite(shapely.bounds(shapes)).all(axis=1)]
    corners, owner = shapely.get_coordinates(shapes, return_index=True)
    relative = (corners - centroids(shapes)[owner]) / grid.pixel
    centred: Array = shapely.set_coordinates(np.array(shapes, dtype=object), relative)
    return centred


def _have_one_size(shapes: Array) -> bool:
    west, south, east, north = shapely.bounds(shapes).T
    sizes = [shapely.area(shapes), east - west, north - south]
    small, large = np.quantile(sizes, [0.05, 0.95], axis=1)
    return bool((large <= _MAX_SIZE_RATIO * small).all())


def _disc_area(plot_area: float, pixel_area: float) -> float:
    return min(plot_area, max(_STAND_SQUARE_METRES, _STAND_PIXELS * pixel_area))


def _disc(pixels: float, width: float, height: float) -> shapely.Geometry:
    area = width * height
    radius = np.sqrt(_disc_area(pixels * area, area) / np.pi)
    circle = shapely.Point(0, 0).buffer(radius, quad_segs=32)
    return shapely.transform(circle, lambda corners: corners / (width, height))


def _rasterised(shape: shapely.Geometry) -> Array:
    radius = int(np.ceil(np.abs(shape.bounds).max() - 0.5 - 1e-4)) if shape.area > 0 else 0
    side = 2 * radius + 1
    if radius <= 0:
        return np.ones((1, 1))
    if side > MAX_FOOTPRINT_SIDE:
        raise InputError(
            f"The plots are {side} pixels across, and the limit is {MAX_FOOTPRINT_SIDE}. "
            "Check their size, or set a coarser [map] resolution."
        )
    plane = Grid("EPSG:3857", (-side / 2, side / 2), (1.0, 1.0), side, side)
    outline = Outlines.on(plane, GeoSeries([shape], crs=plane.crs))
    areas = outline.cover(np.array([0]), np.array([[0, 0, side, side]])).reshape(side, side)
    weights: Array = areas / areas.sum()
    return weights


def _record_footprint(areas: Array, pixel_area: float, same_size: bool) -> None:
    typical = np.median(areas)
    if same_size:
        journal.decide(
            f"The plots ({typical:,.0f} m²) extend beyond one pixel, so the map's features are "
            "averaged over the same footprint around each pixel."
        )
        return
    disc = _disc_area(typical, pixel_area)
    journal.decide(
        f"The plots differ in size or shape ({areas.min():,.0f} to {areas.max():,.0f} m², median "
        f"{typical:,.0f}). Each plot's features are averaged over its own outline. The map's "
        f"features are averaged over a disc of {disc:,.0f} m² around each pixel."
    )
    if typical > 2 * disc:
        journal.warn(
            f"Accuracy and intervals describe means over plots of about {typical / 1e4:,.1f} ha. "
            "The error of a single pixel of the map is larger."
        )
