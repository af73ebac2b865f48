"""A figure with its file name and caption."""

from dataclasses import dataclass

from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under the common forms of colour blindness.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#777777"


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    figure: Figure


def new_figure(width: float = 6.5, height: float = 4.0) -> Figure:
    """Sizes are in inches. It is made without pyplot, so it leaves no global state behind."""
    return Figure(figsize=(width, height), layout="constrained")
