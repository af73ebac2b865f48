"""Save each figure as one SVG, which is used both in the page and in `figures/`."""

import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import matplotlib.style

from phytomass.report.figures.common import ReportFigure

STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "axes.linewidth": 0.7,
    "axes.titley": 1.0,  # with a fixed position, matplotlib need not measure the ticks again
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays editable, and shows in any script
    "svg.hashsalt": "phytomass",
}
NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
PIXELS_PER_INCH = 112  # on the page


@dataclass(frozen=True)
class RenderedFigure:
    file: str
    caption: str
    uri: str
    width: int  # CSS pixels


@contextmanager
def figure_style() -> Iterator[None]:
    """Apply the report's style, so that the caller's matplotlib settings have no effect."""
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def render(drawn: ReportFigure, folder: Path, simulated: bool) -> RenderedFigure:
    """Save a figure in `folder`, and return what the page needs to show it."""
    figure, file = drawn.figure, folder / f"{drawn.name}.svg"
    if simulated:
        figure.suptitle("Simulated data", x=0.995, ha="right", fontsize=8, color="#555555")
    # If `savefig` did the layout, it would draw everything twice.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(file, dpi=300, metadata=NO_METADATA)
    uri = data_uri(file.read_bytes(), "image/svg+xml")
    width = round(figure.get_figwidth() * PIXELS_PER_INCH)
    return RenderedFigure(f"{folder.name}/{file.name}", drawn.caption, uri, width)


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
