"""Figures of the plots: their values, their folds and their spacing."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from phytomass.core.arrays import Array
from phytomass.core.columns import LOCATION
from phytomass.report.distances import prediction_area
from phytomass.report.figures.common import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    PALE_GREY,
    TICKS,
    ReportFigure,
    axis_label,
    marker_size,
    new_figure,
    panel_grid,
    sample_to_draw,
)
from phytomass.report.findings import Findings
from phytomass.report.wording import scheme_title
from phytomass.validation.spacing import Spacing

# Five colours and four shapes give 20 marks, and consecutive folds differ in both.
FOLD_MARKS = list(zip("o^sv" * 5, (*COLOURS, "#222222") * 4, strict=True))
EAST, NORTH = "East of centre (km)", "North of centre (km)"


def field_figure(findings: Findings) -> ReportFigure:
    y, label = findings.assessment.y, axis_label(findings.target.name, findings.unit)
    figure = new_figure(8.5 if findings.shows_positions else 5, 3.3)
    histogram, *beside = figure.subplots(1, 1 + findings.shows_positions, squeeze=False)[0]
    counts, edges = np.histogram(y, min(math.ceil(math.sqrt(len(y))) + 2, 40))
    histogram.stairs(counts, edges, fill=True, color=BLUE)
    histogram.set(xlabel=label, ylabel="Plots")
    histogram.xaxis.set(major_locator=MaxNLocator(5), major_formatter=TICKS)
    histogram.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    caption = "The observed values of the plots used."
    for panel in beside:
        rows, sample_note = sample_to_draw(len(y))
        east, north = _kilometres(findings)[rows].T
        dots = panel.scatter(east, north, marker_size(len(rows)) ** 2, y[rows], linewidths=0)
        _as_map(panel)
        figure.colorbar(dots, label=label, format=TICKS, ticks=MaxNLocator(5))
        caption = f"The observed values of the plots used, and their positions.{sample_note}"
    return ReportFigure("field-data", caption, figure)


def fold_figures(findings: Findings) -> Iterator[ReportFigure]:
    assessment = findings.assessment
    if assessment.spacing:
        yield _distance_figure(assessment.spacing, prediction_area(assessment))
    drawable = {name: f for name, f in assessment.folds.items() if f.max() < len(FOLD_MARKS)}
    if findings.shows_positions and drawable:
        yield _fold_maps(_kilometres(findings), drawable)


def _fold_maps(points: Array, schemes: dict[str, Array]) -> ReportFigure:
    panel_rows, columns = panel_grid(len(schemes), 3)
    figure = new_figure(min(4.25 * columns, 8.5), 3.2 * panel_rows)
    rows, sample_note = sample_to_draw(len(points))
    size = marker_size(len(rows) * columns)
    for place, (name, folds) in enumerate(schemes.items(), 1):
        panel = figure.add_subplot(panel_rows, columns, place)
        for fold in np.unique(folds[rows]):
            marker, colour = FOLD_MARKS[fold] if fold >= 0 else ("o", PALE_GREY)
            east, north = points[rows[folds[rows] == fold]].T
            panel.plot(east, north, marker, color=colour, markersize=size, markeredgewidth=0)
        panel.set_title(scheme_title(name))
        _as_map(panel)
    untested = any((folds < 0).any() for folds in schemes.values())
    caption = "Plots with the same colour and shape were held out together."
    caption += " Grey plots were used only for training." if untested else ""
    return ReportFigure("folds", caption + sample_note, figure)


def _distance_figure(spacing: Spacing, area: str) -> ReportFigure:
    figure = new_figure(4.25, 3.2)
    panel = figure.subplots()
    curves = (
        (spacing.between_plots, "Plot to plot", GREY, ":"),
        (spacing.held_out, "Held-out plot to training plot", BLUE, "-"),
        (spacing.from_map, "Map to plot", ORANGE, "--"),
    )
    low, high = np.percentile(np.concatenate([metres for metres, *_ in curves]), [5, 100])
    unit, factor = ("km", 1000) if high > 5000 else ("m", 1)
    for metres, label, colour, dashes in curves:
        panel.ecdf(metres / factor, label=label, color=colour, linestyle=dashes)
    if 0 < 100 * low < high:  # clustered plots
        panel.set(xscale="log", xlim=(low / 2 / factor, None))
    panel.set(xlabel=f"Distance to the nearest plot ({unit})", ylabel="Cumulative share")
    panel.xaxis.set(major_formatter=TICKS, minor_locator=NullLocator())
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=2, fontsize=8)
    caption = (
        f"The folds represent {area} well if the solid curve is close to the dashed curve. "
        "No choice of folds can move the solid curve to the left of the dotted curve."
    )
    return ReportFigure("distances", caption, figure)


def _kilometres(findings: Findings) -> Array:
    return np.asarray(findings.assessment.X[LOCATION].to_numpy() / 1000)


def _as_map(panel: Axes) -> None:
    panel.set_aspect("equal", adjustable="datalim")
    panel.set(xlabel=EAST, ylabel=NORTH)
    panel.locator_params(nbins=4)
