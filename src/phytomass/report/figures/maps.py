"""The map as figures for print."""

import math
from collections.abc import Sequence

import numpy as np
import rasterio
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from pyproj import CRS
from rasterio.io import MemoryFile

from phytomass.core.bands import BAND_NUMBERS
from phytomass.geo.grid import Grid
from phytomass.report.figures.common import TICKS, ReportFigure, axis_label
from phytomass.report.findings import MapFindings
from phytomass.report.overview import MapLayer, MapOverview, colour_limits

MAX_SIDE = 700  # pixels in one panel
# In inches. Automatic layout clips the labels of axes whose aspect is fixed.
WIDTH, LEFT, RIGHT, GAP, BELOW, ABOVE, TALLEST, SCALE = 8.5, 0.85, 0.25, 0.2, 0.5, 0.9, 4.5, 0.1


def map_figure(overview: MapOverview) -> ReportFigure:
    caption = (
        f"The three layers of the map, in {CRS(overview.grid.crs).name}. The colour scales run "
        "from the 1st to the 99th percentile. White areas are not mapped."
    )
    return ReportFigure("map", caption, _side_by_side(overview.layers, overview.grid))


def kriging_figure(mapped: MapFindings, overview: MapOverview) -> ReportFigure:
    """Draw the centre of the map without and with its kriged residuals."""
    with MemoryFile(mapped.without_kriging) as file, file.open() as raster:
        trend, bounds = raster.read(BAND_NUMBERS["estimate"]), raster.bounds
    row, column = np.round(overview.grid.locate(bounds.left, bounds.top)).astype(int).tolist()
    with rasterio.open(mapped.path) as raster:
        same_pixels = (row, row + len(trend)), (column, column + trend.shape[1])
        kriged = raster.read(BAND_NUMBERS["estimate"], window=same_pixels)
    window, estimate = overview.grid.window(row, column, *trend.shape), overview.layers[0]
    layers = [
        MapLayer(name, estimate.unit, values, estimate.colours, colour_limits(kriged))
        for name, values in (("Without kriging", trend), ("With kriging", kriged))
    ]
    part = "The estimate" if window.shape == overview.grid.shape else "The centre of the map"
    same = np.allclose(trend, kriged, rtol=1e-5, equal_nan=True)
    caption = f"{part} before and after kriging.{' Kriging changes nothing here.' if same else ''}"
    return ReportFigure("kriging", caption, _side_by_side(layers, window))


def _side_by_side(layers: Sequence[MapLayer], grid: Grid) -> Figure:
    across, down = grid.ground_pixel()
    width = (WIDTH - LEFT - RIGHT + GAP) / len(layers) - GAP
    height = float(np.clip(width * grid.rows * down / (grid.columns * across), 1, TALLEST))
    figure = Figure(figsize=(WIDTH, BELOW + height + ABOVE))

    def add_axes(*inches: float) -> Axes:
        left, bottom, wide, tall = np.divide(inches, np.tile(figure.get_size_inches(), 2))
        return figure.add_axes((left, bottom, wide, tall))

    for place, layer in enumerate(layers):
        left = LEFT + place * (width + GAP)
        panel = add_axes(left, BELOW, width, height)
        _draw(
            panel, add_axes(left + GAP, BELOW + height + SCALE, width - 2 * GAP, SCALE), layer, grid
        )
        panel.yaxis.set_visible(place == 0)
    return figure


def _draw(panel: Axes, beside: Axes, layer: MapLayer, grid: Grid) -> None:
    step = math.ceil(max(layer.values.shape) / MAX_SIDE)
    xlabel, ylabel, factor = _axes_of(grid)
    west, south, east, north = np.multiply(grid.bounds, factor)
    across, down = np.divide(grid.ground_pixel(), grid.pixel)
    values, extent = layer.values[::step, ::step], (west, east, south, north)
    image = panel.imshow(values, layer.colours, extent=extent, interpolation="none")
    image.set_clim(*layer.limits)
    panel.set(aspect=down / across, xlabel=xlabel, ylabel=ylabel)
    panel.locator_params(nbins=3)
    panel.ticklabel_format(useOffset=False, style="plain")
    label = axis_label(layer.name, layer.unit)
    scale = panel.figure.colorbar(image, beside, location="top", format=TICKS)
    scale.set_label(label, size=8)
    if layer.classes:
        scale.set_ticks([0.25, 0.75], labels=layer.classes, size=8)
    else:
        scale.set_ticks(MaxNLocator(3))


def _axes_of(grid: Grid) -> tuple[str, str, float]:
    """Return the axis labels, and the factor from the grid's unit to the unit of the axes."""
    crs = CRS(grid.crs)
    if crs.is_geographic:
        return "Longitude (°)", "Latitude (°)", 1.0
    return "Easting (km)", "Northing (km)", crs.axis_info[0].unit_conversion_factor / 1000
