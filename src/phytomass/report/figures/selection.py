"""Figures of how the delivered model's features were selected."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter

from phytomass.core.arrays import Array
from phytomass.models.selection.step import Selection
from phytomass.models.selection.vsurf import VSURFSteps
from phytomass.report.figures.chart import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    PALE_GREY,
    RED,
    TICKS,
    Chart,
    axis_label,
    new_figure,
    squared_label,
)
from phytomass.report.wording import counted, measure_name

MARKERS = "osD^"
MAX_NAMED = 30  # features in a panel


def selection_charts(selection: Selection, names: list[str], unit: str) -> Iterator[Chart]:
    if selection.method == "vsurf":
        yield _vsurf_chart(selection.evidence["steps"], names, unit)
    elif selection.method == "pearson":
        yield _pearson_chart(selection, names)
    elif selection.method != "none":
        yield _subset_chart(selection, unit)


def _vsurf_chart(steps: VSURFSteps, names: Sequence[str], unit: str) -> Chart:
    figure = new_figure(8.5, 6.5)
    (mean, spread), (nested, stepwise) = figure.subplots(2, 2)
    ranks = np.arange(1, len(steps.ranking) + 1)
    mean.plot(ranks, steps.importance_mean, color=BLUE)
    mean.set(title="(a) Thresholding", ylabel=squared_label("Mean importance", unit))
    spread.plot(ranks, steps.importance_sd, ".", color=BLUE, markersize=4)
    spread.step(ranks, steps.fitted_sd, where="mid", color=ORANGE, label="Pruned tree")
    spread.set(title="(b) The threshold", ylabel=squared_label("SD of importance", unit))
    for panel in (mean, spread):
        panel.axhline(steps.threshold, color=RED, linestyle="--", label="Threshold")
        panel.set_xlabel("Rank of feature")
        panel.legend()
    error = squared_label("Out-of-bag MSE", unit)
    nested.plot(ranks[: len(steps.interpretation_errors)], steps.interpretation_errors, color=BLUE)
    nested.axvline(steps.n_interpreted, color=RED, linestyle="--", label="Kept")
    nested.set(title="(c) Interpretation", xlabel="Number of top features", ylabel=error)
    nested.legend()
    for panel in figure.axes:
        panel.yaxis.set_major_formatter(TICKS)
    for panel in (mean, spread, nested):
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    stepwise.set(title="(d) Prediction", ylabel=error)
    _draw_stepwise(stepwise, steps.prediction_errors, [names[i] for i in steps.selected])
    caption = (
        f"VSURF kept {steps.n_thresholded} of {len(ranks)} features at thresholding, "
        f"{steps.n_interpreted} at interpretation and {len(steps.selected)} for prediction."
    )
    return Chart("vsurf", caption, figure)


def _draw_stepwise(panel: Axes, errors: Array, added: Sequence[str]) -> None:
    if errors.size == 0:
        note = "Not run: interpretation\nrejected no feature"
        panel.text(0.5, 0.5, note, ha="center", va="center", color=GREY)
        panel.set(xticks=[], yticks=[])
        return
    panel.plot(errors, "o-", color=BLUE, markersize=4)
    panel.set_xticks(range(len(added)), added, rotation=45, ha="right", fontsize=7)
    panel.set_xlabel("Feature added")


def _subset_chart(selection: Selection, unit: str) -> Chart:
    figure = new_figure()
    panel, evidence = figure.subplots(), selection.evidence
    curves = zip(evidence["measures"], evidence["rmse"], COLOURS, MARKERS, strict=False)
    for measure, rmse, colour, marker in curves:
        label = f"By {measure_name(measure)}"
        panel.plot(evidence["sizes"], rmse, color=colour, marker=marker, markersize=4, label=label)
    panel.axvline(len(selection.kept), color=GREY, linestyle="--", label="Kept")
    panel.set(xlabel="Number of features", ylabel=axis_label("RMSE on inner folds", unit))
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    if evidence["sizes"].max() > 60:
        panel.set_xscale("log")
        panel.xaxis.set(major_formatter=TICKS, minor_formatter=NullFormatter())
    panel.legend()
    method = "Recursive elimination" if selection.method == "elimination" else "The top-k search"
    kept = counted(len(selection.kept), "feature")
    winner = measure_name(evidence["importance"])
    caption = f"{method} kept {kept}, ranked by {winner}, where the inner error was least."
    return Chart(selection.method, caption, figure)


def _pearson_chart(selection: Selection, names: Sequence[str]) -> Chart:
    evidence = selection.evidence
    shown = np.argsort(-evidence["scores"], kind="stable")[:MAX_NAMED][::-1]
    figure = new_figure(7.5, 1.4 + 0.2 * len(shown))
    importance, correlation = figure.subplots(1, 2, sharey=True)
    colours = [BLUE if column in selection.kept else PALE_GREY for column in shown]
    shares = evidence["scores"] / (np.abs(evidence["scores"]).max() or 1)
    importance.barh(range(len(shown)), shares[shown], color=colours)
    importance.set_yticks(range(len(shown)), [names[column] for column in shown], fontsize=8)
    importance.set_xlabel("Importance, relative to the greatest")
    correlation.barh(range(len(shown)), evidence["correlations"][shown], color=colours)
    correlation.set(xlabel="Pearson's r with the target", xlim=(-1, 1))
    caption = "Importance and correlation of the leading features. Those in blue were kept."
    return Chart("importance-and-correlation", caption, figure)
