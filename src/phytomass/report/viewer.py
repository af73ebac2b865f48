"""What the page's zoomable map shows. Its plane is ground metres from the north-west corner."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator
from PIL import Image

from phytomass.core.columns import LOCATION
from phytomass.geo.grid import Grid
from phytomass.geo.projection import transformer
from phytomass.report.figures.chart import thinned
from phytomass.report.figures.rendering import data_address
from phytomass.report.findings import Findings
from phytomass.report.overview import Layer, Overview
from phytomass.report.wording import amount, distance, rounded

CLEAR = 255  # the palette's index for unmapped ground


@dataclass(frozen=True)
class Sheet:
    """A layer as an image, with its legend."""

    name: str
    label: str
    address: str
    colours: list[str]
    classes: tuple[str, ...]
    ticks: list[tuple[float, str]]  # per cent along the scale, and the value there


@dataclass(frozen=True)
class Viewer:
    width: float
    height: float
    sheets: list[Sheet]
    plots: list[tuple[float, float, str]]  # east, south, and what pointing at it tells
    note: str

    @classmethod
    def of(cls, overview: Overview, findings: Findings) -> "Viewer":
        grid = overview.grid
        across, down = grid.ground_pixel()
        note = f"Grid north is up. Pixels are {distance(across)} across"
        if overview.step > 1:
            note += f", and shown here at about {distance(across * overview.step)}"
        plots, thinning = _plots(findings, grid) if findings.shows_positions else ([], "")
        sheets = [_sheet(layer) for layer in overview.layers]
        return cls(grid.columns * across, grid.rows * down, sheets, plots, f"{note}.{thinning}")


def _sheet(layer: Layer) -> Sheet:
    low, high = layer.limits
    steps = np.linspace(0, 1, len(layer.classes) or 11)
    ticks = [
        (round(100 * (tick - low) / (high - low), 1), rounded(tick, 6))
        for tick in MaxNLocator(5).tick_values(low, high)
        if low <= tick <= high
    ]
    colours = [to_hex(colour) for colour in layer.colours(steps)]
    return Sheet(layer.name, layer.label, _image(layer), colours, layer.classes, ticks)


def _image(layer: Layer) -> str:
    low, high = layer.limits
    levels = (((layer.values - low) / (high - low)).clip(0, 1) * (CLEAR - 1)).round()
    image, file = Image.fromarray(np.nan_to_num(levels, nan=CLEAR).astype(np.uint8)), BytesIO()
    image.putpalette(layer.colours(np.arange(256) / (CLEAR - 1), bytes=True)[:, :3].tobytes())
    image.save(file, "PNG", transparency=CLEAR, compress_level=3)
    return data_address(file.getvalue(), "image/png")


def _plots(findings: Findings, grid: Grid) -> tuple[list[tuple[float, float, str]], str]:
    assessment = findings.assessment
    if assessment.frame is None:
        return [], ""
    chosen, thinning = thinned(len(assessment.y))
    to_grid = transformer(assessment.frame.crs, grid.crs)
    rows, columns = grid.locate(*to_grid.transform(*assessment.X[LOCATION].to_numpy()[chosen].T))
    across, down = grid.ground_pixel()
    ids = findings.used["id"].iloc[chosen]
    return [
        (round(column * across, 2), round(row * down, 2), f"{id}: {amount(value, findings.unit)}")
        for row, column, id, value in zip(rows, columns, ids, assessment.y[chosen], strict=True)
    ], thinning
