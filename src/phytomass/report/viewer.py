"""The page's zoomable map. Its coordinates are ground metres from the north-west corner."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator
from PIL import Image

from phytomass.core.columns import LOCATION
from phytomass.geo.grid import Grid
from phytomass.geo.projection import transformer
from phytomass.report.figures.common import sample_to_draw
from phytomass.report.figures.rendering import data_uri
from phytomass.report.findings import Findings
from phytomass.report.overview import MapLayer, MapOverview
from phytomass.report.wording import amount, distance, rounded

TRANSPARENT = 255  # the palette's index for unmapped pixels


@dataclass(frozen=True)
class ViewerLayer:
    """A map layer as a PNG image, with its legend."""

    name: str
    label: str
    uri: str
    colours: list[str]
    classes: tuple[str, ...]
    ticks: list[tuple[float, str]]  # per cent along the scale, and the value there


@dataclass(frozen=True)
class Viewer:
    width: float
    height: float
    layers: list[ViewerLayer]
    plots: list[tuple[float, float, str]]  # east, south and the tooltip
    note: str

    @classmethod
    def of(cls, overview: MapOverview, findings: Findings | None) -> "Viewer":
        """Show the map, and the plots of the `findings` if they are given."""
        grid = overview.grid
        across, down = grid.ground_pixel()
        note = f"Grid north is at the top. The map's pixels are {distance(across)} wide"
        if overview.step > 1:
            note += f", and are shown here at about {distance(across * overview.step)}"
        plots, sample_note = _plots(findings, grid) if findings else ([], "")
        layers = [_viewer_layer(layer) for layer in overview.layers]
        return cls(grid.columns * across, grid.rows * down, layers, plots, f"{note}.{sample_note}")


def _viewer_layer(layer: MapLayer) -> ViewerLayer:
    low, high = layer.limits
    steps = np.linspace(0, 1, len(layer.classes) or 11)
    ticks = [
        (round(100 * (tick - low) / (high - low), 1), rounded(tick, 6))
        for tick in MaxNLocator(5).tick_values(low, high)
        if low <= tick <= high
    ]
    colours = [to_hex(colour) for colour in layer.colours(steps)]
    return ViewerLayer(layer.name, layer.label, _image(layer), colours, layer.classes, ticks)


def _image(layer: MapLayer) -> str:
    low, high = layer.limits
    levels = (((layer.values - low) / (high - low)).clip(0, 1) * (TRANSPARENT - 1)).round()
    image, file = (
        Image.fromarray(np.nan_to_num(levels, nan=TRANSPARENT).astype(np.uint8)),
        BytesIO(),
    )
    image.putpalette(layer.colours(np.arange(256) / (TRANSPARENT - 1), bytes=True)[:, :3].tobytes())
    image.save(file, "PNG", transparency=TRANSPARENT, compress_level=3)
    return data_uri(file.getvalue(), "image/png")


def _plots(findings: Findings, grid: Grid) -> tuple[list[tuple[float, float, str]], str]:
    assessment = findings.assessment
    if assessment.projection is None or not findings.shows_positions:
        return [], ""
    chosen, sample_note = sample_to_draw(len(assessment.y))
    to_grid = transformer(assessment.projection.crs, grid.crs)
    rows, columns = grid.locate(*to_grid.transform(*assessment.X[LOCATION].to_numpy()[chosen].T))
    across, down = grid.ground_pixel()
    ids = findings.used["id"].iloc[chosen]
    return [
        (round(column * across, 2), round(row * down, 2), f"{id}: {amount(value, findings.unit)}")
        for row, column, id, value in zip(rows, columns, ids, assessment.y[chosen], strict=True)
    ], sample_note
