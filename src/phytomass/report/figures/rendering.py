"""Drawing each figure once, for the page and for `figures/` alike."""

import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import matplotlib.style

from phytomass.report.figures.chart import Chart

STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "axes.linewidth": 0.7,
    "axes.titley": 1.0,  # a fixed place spares measuring every tick again
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays editable, and shows in any script
    "svg.hashsalt": "phytomass",
}
NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
PIXELS_PER_INCH = 112  # on the page


@dataclass(frozen=True)
class Picture:
    file: str
    caption: str
    address: str
    width: int  # CSS pixels


@contextmanager
def house_style() -> Iterator[None]:
    """The same figures whatever the caller's own matplotlib settings."""
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def render(chart: Chart, folder: Path, simulated: bool) -> Picture:
    figure, file = chart.figure, folder / f"{chart.name}.svg"
    if simulated:
        figure.suptitle("Simulated data", x=0.995, ha="right", fontsize=8, color="#555555")
    # Left to `savefig`, the layout would cost a second drawing of everything.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(file, dpi=300, metadata=NO_METADATA)
    address = data_address(file.read_bytes(), "image/svg+xml")
    width = round(figure.get_figwidth() * PIXELS_PER_INCH)
    return Picture(f"{folder.name}/{file.name}", chart.caption, address, width)


def data_address(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
