"""A figure with its file name and caption, and what all figures share."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from phytomass.core.arrays import Array
from phytomass.report.wording import labelled, rounded

# Okabe and Ito's palette, which stays distinct under the common forms of colour blindness.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#777777"
COLOURS = (BLUE, ORANGE, GREEN, RED)
PALE_GREY = "#CCCCCC"
MAX_POINTS = 3000  # in one scatter
TICKS = FuncFormatter(lambda value, _: rounded(round(value, 12), 8).replace("-", "−"))


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    figure: Figure


def new_figure(width: float = 6.5, height: float = 4.0) -> Figure:
    """Sizes are in inches. It is made without pyplot, so it leaves no global state behind."""
    return Figure(figsize=(width, height), layout="constrained")


def even_grid(panels: int, most_across: int) -> tuple[int, int]:
    """The fewest lines that hold the panels, and the fewest columns that then do."""
    lines = -(-panels // most_across)
    return lines, -(-panels // lines)


def plain(text: str, most: int = 40) -> str:
    """Users' text as a label: shortened in the middle, and never read as a formula."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-(most // 2) :]}"
    return text.replace("$", r"\$")


def axis_label(label: str, unit: str) -> str:
    return labelled(plain(label), plain(unit))


def squared_label(label: str, unit: str) -> str:
    return f"{label}, ({plain(unit)})²" if unit else label


def marker_size(count: int) -> float:
    """In points: the more dots share a panel, the smaller."""
    return float(np.clip(90 / np.sqrt(count), 2.3, 5.5))


def thinned(count: int, most: int = MAX_POINTS) -> tuple[Array, str]:
    """The rows to draw, and a sentence for the caption if they are not all."""
    rows = np.sort(np.random.default_rng(0).permutation(count)[:most])
    return rows, f" A random {most:,} of the {count:,} plots are drawn." if count > most else ""
