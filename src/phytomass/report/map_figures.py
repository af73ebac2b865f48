"""The map as figures for print."""

import math
from collections.abc import Sequence

import numpy as np
import rasterio
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from pyproj import CRS
from rasterio.io import MemoryFile

from phytomass.core.arrays import Array
from phytomass.imagery.grid import Grid
from phytomass.report.chart import TICKS, Chart, axis_label, new_figure
from phytomass.report.findings import Findings, MapFindings
from phytomass.report.overview import Layer, Overview, colour_limits

LONGEST_SIDE = 700  # pixels in one panel


def map_chart(overview: Overview) -> Chart:
    figure, panels = _panels(overview.grid, len(overview.layers))
    for panel, layer in zip(panels, overview.layers, strict=True):
        _add_scale(figure, [panel], _draw(panel, layer, layer.limits, overview.grid), layer)
    caption = (
        f"The map's three layers, in {CRS(overview.grid.crs).name}. Colours span the 1st to the "
        "99th percentile, and white is unmapped."
    )
    return Chart("map", caption, figure)


def kriging_chart(findings: Findings, mapped: MapFindings, overview: Overview) -> Chart:
    """The centre of the map, without its kriged residuals and with them."""
    with MemoryFile(mapped.without_kriging) as file, file.open() as raster:
        trend, bounds = raster.read(1), raster.bounds
    row, column = np.round(overview.grid.locate(bounds.left, bounds.top)).astype(int).tolist()
    with rasterio.open(mapped.path) as raster:
        kriged = raster.read(1, window=((row, row + len(trend)), (column, column + trend.shape[1])))
    window = overview.grid.window(row, column, *trend.shape)
    figure, panels = _panels(window, 2)
    limits, colours = colour_limits(kriged), overview.layers[0].colours
    for panel, title, values in zip(panels, ("Without", "With"), (trend, kriged), strict=True):
        layer = Layer("Estimate", findings.unit, values, colours)
        image = _draw(panel, layer, limits, window)
        panel.set_title(f"{title} kriged residuals")
    _add_scale(figure, panels, image, layer)
    part = "The map" if window.shape == overview.grid.shape else "The centre of the map"
    same = np.allclose(trend, kriged, rtol=1e-5, equal_nan=True)
    caption = f"{part} before and after kriging{', which changes nothing here' if same else ''}."
    return Chart("kriging", caption, figure)


def _panels(grid: Grid, count: int) -> tuple[Figure, list[Axes]]:
    across, down = grid.ground_pixel()
    tallness = np.clip(grid.rows * down / (grid.columns * across), 0.4, 1.8)
    figure = new_figure(8.5, 1.3 + 7.4 / count * tallness)
    panels = list(figure.subplots(1, count, sharex=True, sharey=True))
    east, north, _ = _axes_of(grid)
    panels[0].set_ylabel(north)
    for panel in panels:
        panel.set_xlabel(east)
        panel.locator_params(nbins=3)
        panel.ticklabel_format(useOffset=False, style="plain")
    return figure, panels


def _axes_of(grid: Grid) -> tuple[str, str, float]:
    """Their labels, and the factor from the grid's units to theirs."""
    crs = CRS(grid.crs)
    if crs.is_geographic:
        return "Longitude (°)", "Latitude (°)", 1.0
    return "Easting (km)", "Northing (km)", crs.axis_info[0].unit_conversion_factor / 1000


def _draw(panel: Axes, layer: Layer, limits: tuple[float, float], grid: Grid) -> AxesImage:
    step = math.ceil(max(layer.values.shape) / LONGEST_SIDE)
    values: Array = layer.values[::step, ::step]
    west, south, east, north = np.multiply(grid.bounds, _axes_of(grid)[2])
    across, down = np.divide(grid.ground_pixel(), grid.pixel)
    extent = west, east, south, north
    image = panel.imshow(values, layer.colours, extent=extent, interpolation="none")
    image.set_clim(*limits)
    panel.set_aspect(down / across)
    return image


def _add_scale(figure: Figure, panels: Sequence[Axes], image: AxesImage, layer: Layer) -> None:
    label = axis_label(layer.name, layer.unit)
    thinness = 18 * len(panels)
    scale = figure.colorbar(
        image, ax=panels, location="top", aspect=thinness, shrink=0.85, label=label
    )
    if layer.classes:
        scale.set_ticks([0.25, 0.75], labels=[name.split(" ")[0] for name in layer.classes])
        scale.set_label("Applicability: likeness to the plots")
    else:
        scale.set_ticks(MaxNLocator(3))
        scale.formatter = TICKS
