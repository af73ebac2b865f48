"""Figures of what each step of the delivered procedure found on all plots."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.stats import rankdata

from phytomass.models.blending import BlendSummary
from phytomass.models.explanation.summary import Explanation, explain
from phytomass.models.kriging.residuals import KrigingSummary
from phytomass.models.pipeline import ModelPipeline
from phytomass.models.tuning.search import TuningTrace
from phytomass.report.figures.chart import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    TICKS,
    Chart,
    axis_label,
    new_figure,
    plain,
    squared_label,
)
from phytomass.report.figures.selection import selection_charts
from phytomass.report.wording import rounded

MAX_NAMED = 15  # features in a panel
MAX_LABELLED = 16  # trials of a grid


def step_charts(procedure: ModelPipeline, X: pd.DataFrame, unit: str) -> Iterator[Chart]:
    """A chart for each step that the fitted `procedure` ran. None shows a plot's position."""
    found = procedure.diagnostics_
    names = [plain(name) for name in found["features"]]
    yield from selection_charts(found["selection"], names, unit)
    if "tuning" in found:
        yield _tuning_chart(found["tuning"], unit)
    if "blend" in found:
        yield _blend_chart(found["blend"], unit)
    if "kriging" in found and found["kriging"].lags.pairs.size:
        yield _variogram_chart(found["kriging"], unit)
    if procedure.pooled_.model.importance == "shap":
        yield _shap_chart(explain(procedure.export(), X), unit)


def _tuning_chart(traces: dict[str, TuningTrace], unit: str) -> Chart:
    figure = new_figure(max(6.5, 2.3 * len(traces)), 3.4)
    panels = figure.subplots(1, len(traces), sharey=True, squeeze=False)[0]
    for panel, (learner, trace) in zip(panels, traces.items(), strict=True):
        trials = np.arange(1, len(trace.rmse) + 1)
        panel.plot(trials, trace.rmse, "o", color=BLUE, markersize=4)
        panel.plot(trace.rmse.argmin() + 1, trace.rmse.min(), "D", color=ORANGE)
        panel.set_title(learner)
        if trace.method == "grid" and len(trials) <= MAX_LABELLED:
            _label_by_settings(panel, trace)
        else:
            panel.step(trials, np.minimum.accumulate(trace.rmse), where="post", color=ORANGE)
            panel.set_xlabel("Trial, and the best so far")
            panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    panels[0].set_ylabel(axis_label("RMSE on inner folds", unit))
    best = "; ".join(f"{learner} with {trace.best_in_words}" for learner, trace in traces.items())
    method = next(iter(traces.values())).method.capitalize()
    return Chart("tuning", f"{method} search. A diamond marks the best: {best}.", figure)


def _label_by_settings(panel: Axes, trace: TuningTrace) -> None:
    """A grid has no order worth showing, so each trial is named by the settings that vary."""
    varied = [key for key in trace.best if len({each[key] for each in trace.settings}) > 1]
    labels = [", ".join(str(each[key]) for key in varied) for each in trace.settings]
    upright = len(varied) > 1
    panel.set_xticks(range(1, len(labels) + 1), labels, rotation=90 * upright, size=8)
    panel.set_xlabel(",\n".join(varied), size=8)
    panel.set_xlim(0.5, len(labels) + 0.5)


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
    caption = (
        "The blend's weights under each rule. Entropy favours members whose relative errors are "
        "even, and its printed form the reverse; only stacking sees how large the errors are."
    )
    return Chart("blend", caption, figure)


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
    panel.set(xlabel="Distance (m)", ylabel=squared_label("Semivariance", unit))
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
    shown = np.argsort(np.abs(explanation.shap).mean(axis=0), kind="stable")[-MAX_NAMED:]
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
