"""Figures of what each step of the delivered procedure found on all plots."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter
from scipy.stats import rankdata

from phytomass.core.arrays import Array
from phytomass.models.blending import BlendSummary
from phytomass.models.explanation.summary import Explanation, explain
from phytomass.models.kriging.residuals import KrigingSummary
from phytomass.models.procedure import Procedure
from phytomass.models.selection.step import Selection
from phytomass.models.selection.vsurf import VSURFSteps
from phytomass.models.tuning.search import TuningTrace
from phytomass.report.chart import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    TICKS,
    Chart,
    axis_label,
    new_figure,
    plain,
)
from phytomass.report.wording import rounded

COLOURS = (BLUE, ORANGE, GREEN, RED)
MARKERS = "osD^"
MOST_NAMED = 15  # features in a panel


def method_charts(procedure: Procedure, X: pd.DataFrame, unit: str) -> Iterator[Chart]:
    """A chart for each step that the fitted `procedure` ran. None shows a plot's position."""
    found = procedure.diagnostics_
    names = [plain(name) for name in found["features"]]
    yield from _selection_charts(found["selection"], names, unit)
    if "tuning" in found:
        yield _tuning_chart(found["tuning"], unit)
    if "blend" in found:
        yield _blend_chart(found["blend"], unit)
    if "kriging" in found and found["kriging"].lags.pairs.size:
        yield _variogram_chart(found["kriging"], unit)
    if procedure.pooled_.model.importance == "shap":
        yield _shap_chart(explain(procedure.export(), X), unit)


def _squared_label(label: str, unit: str) -> str:
    return f"{label}, ({plain(unit)})²" if unit else label


def _selection_charts(selection: Selection, names: list[str], unit: str) -> Iterator[Chart]:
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
    mean.set(title="(a) Thresholding", ylabel=_squared_label("Mean importance", unit))
    spread.plot(ranks, steps.importance_sd, ".", color=BLUE, markersize=4)
    spread.step(ranks, steps.fitted_sd, where="mid", color=ORANGE, label="Pruned tree")
    spread.set(title="(b) The threshold", ylabel=_squared_label("SD of importance", unit))
    for panel in (mean, spread):
        panel.axhline(steps.threshold, color=RED, linestyle="--", label="Threshold")
        panel.set_xlabel("Rank of feature")
        panel.legend()
    error = _squared_label("Out-of-bag MSE", unit)
    nested.plot(ranks[: len(steps.interpretation_errors)], steps.interpretation_errors, color=BLUE)
    nested.axvline(steps.n_interpreted, color=RED, linestyle="--", label="Kept")
    nested.set(title="(c) Interpretation", xlabel="Number of top features", ylabel=error)
    nested.legend()
    for panel in figure.axes:
        panel.yaxis.set_major_formatter(TICKS)
    for panel in (mean, spread, nested):
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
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
        label = f"By {'SHAP' if measure == 'shap' else measure}"
        panel.plot(evidence["sizes"], rmse, color=colour, marker=marker, markersize=4, label=label)
    panel.axvline(len(selection.kept), color=GREY, linestyle="--", label="Kept")
    panel.set(xlabel="Number of features", ylabel=axis_label("RMSE on inner folds", unit))
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    if evidence["sizes"].max() > 60:
        panel.set_xscale("log")
        panel.xaxis.set(major_formatter=TICKS, minor_formatter=NullFormatter())
    panel.legend()
    method = "Recursive elimination" if selection.method == "elimination" else "The top-k search"
    caption = f"{method} kept {len(selection.kept)} features, where the inner error was least."
    return Chart(selection.method, caption, figure)


def _pearson_chart(selection: Selection, names: Sequence[str]) -> Chart:
    evidence = selection.evidence
    shown = np.argsort(-evidence["scores"], kind="stable")[: 2 * MOST_NAMED][::-1]
    figure = new_figure(7.5, 1.4 + 0.2 * len(shown))
    importance, correlation = figure.subplots(1, 2, sharey=True)
    colours = [BLUE if column in selection.kept else "#CCCCCC" for column in shown]
    shares = evidence["scores"] / (np.abs(evidence["scores"]).max() or 1)
    importance.barh(range(len(shown)), shares[shown], color=colours)
    importance.set_yticks(range(len(shown)), [names[column] for column in shown], fontsize=8)
    importance.set_xlabel("Importance, relative to the greatest")
    correlation.barh(range(len(shown)), evidence["correlations"][shown], color=colours)
    correlation.set(xlabel="Pearson's r with the target", xlim=(-1, 1))
    caption = "Importance and correlation of the leading features. Those in blue were kept."
    return Chart("importance-and-correlation", caption, figure)


def _tuning_chart(traces: dict[str, TuningTrace], unit: str) -> Chart:
    figure = new_figure(max(6.5, 2.3 * len(traces)), 3.4)
    panels = figure.subplots(1, len(traces), sharey=True, squeeze=False)[0]
    for panel, (learner, trace) in zip(panels, traces.items(), strict=True):
        trials = np.arange(1, len(trace.rmse) + 1)
        panel.plot(trials, trace.rmse, "o", color=BLUE, markersize=4, label="Trial")
        least = np.minimum.accumulate(trace.rmse)
        panel.step(trials, least, where="post", color=ORANGE, label="Best so far")
        panel.set(title=learner, xlabel="Trial")
        panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    panels[0].set_ylabel(axis_label("RMSE on inner folds", unit))
    panels[0].legend()
    best = "; ".join(f"{learner}: {trace.best_in_words}" for learner, trace in traces.items())
    method = next(iter(traces.values())).method.capitalize()
    return Chart("tuning", f"{method} search. The best settings were, for {best}.", figure)


def _blend_chart(blend: BlendSummary, unit: str) -> Chart:
    figure = new_figure()
    panel, places = figure.subplots(), np.arange(len(blend.members))
    for offset, (form, weights) in enumerate(blend.weights.items()):
        label = f"{form} (delivered)" if form == blend.used else form
        panel.bar(places + 0.27 * (offset - 1), weights, 0.25, color=COLOURS[offset], label=label)
    members = zip(blend.members, blend.rmse, strict=True)
    panel.set_xticks(places, [f"{name}\n{rounded(rmse, 4)}" for name, rmse in members])
    panel.set(xlabel=axis_label("Member, and its RMSE on inner folds", unit), ylabel="Weight")
    panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return Chart("blend", "The blend's weights under each rule, from out-of-fold errors.", figure)


def _variogram_chart(summary: KrigingSummary, unit: str) -> Chart:
    figure = new_figure()
    panel, lags, fit = figure.subplots(), summary.lags, summary.variogram
    nearest, farthest = lags.distance[lags.distance > 0][[0, -1]]
    distances = np.append(0, np.geomspace(nearest / 10, 1.05 * farthest, 400))
    if farthest > 100 * nearest:  # clustered plots
        panel.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(nearest)))
    areas = 12 + 100 * np.sqrt(lags.pairs / lags.pairs.max())
    panel.scatter(lags.distance, lags.semivariance, areas, BLUE, label="Lags, sized by their pairs")
    panel.plot(distances, fit.semivariance(distances), color=ORANGE, label=f"Fit ({fit.shape})")
    panel.set(xlabel="Distance (m)", ylabel=_squared_label("Semivariance", unit))
    panel.set(xlim=(0, None), ylim=(0, None))
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_formatter(TICKS)
    panel.legend(loc="lower right")
    caption = (
        f"The variogram of held-out residuals: nugget {rounded(fit.nugget)}, partial sill "
        f"{rounded(fit.partial_sill)}. {summary.sentence}"
    )
    return Chart("variogram", caption, figure)


def _shap_chart(explanation: Explanation, unit: str) -> Chart:
    shown = np.argsort(np.abs(explanation.shap).mean(axis=0), kind="stable")[-MOST_NAMED:]
    figure = new_figure(7, max(3, 1.2 + 0.33 * len(shown)))
    panel, plots = figure.subplots(), len(explanation.shap)
    heights = np.arange(len(shown)) + np.random.default_rng(0).uniform(-0.3, 0.3, (plots, 1))
    ranks = (rankdata(explanation.values[:, shown], axis=0) - 0.5) / plots
    dots = panel.scatter(explanation.shap[:, shown], heights, 9, ranks.ravel(), cmap="viridis")
    dots.set_clim(0, 1)
    panel.axvline(0, color=GREY, linewidth=0.8)
    panel.set_yticks(range(len(shown)), [plain(explanation.names[column]) for column in shown])
    panel.set_xlabel(axis_label("SHAP value", unit))
    figure.colorbar(dots, label="Percentile of the feature's value", format=PercentFormatter(1))
    caption = (
        f"How each leading feature moved the estimate at {plots} plots, in the model of all plots "
        "without any distance term."
    )
    return Chart("shap", caption, figure)
