"""Figures of the models: held-out predictions, importance and the features' correlations."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from phytomass.core.arrays import Array
from phytomass.models.candidates import MEAN, Candidate
from phytomass.report.figures.chart import (
    BLUE,
    GREY,
    ORANGE,
    TICKS,
    Chart,
    axis_label,
    even_grid,
    marker_size,
    new_figure,
    plain,
    thinned,
)
from phytomass.report.findings import Findings
from phytomass.report.wording import joined, measure_name, on_scale_of, percent, two_decimals

MAX_MODELS, ACROSS = 24, 4  # small multiples, and how many stand in a row
MAX_FEATURES, FEW_FEATURES = 12, 6
FEW_POINTS = 500
PALE_BLUE, PALE_ORANGE = "#B5D6EA", "#F7DCA1"


def accuracy_chart(findings: Findings) -> Chart:
    predictions, unit = findings.assessment.predictions, findings.unit
    rows, thinning = thinned(len(predictions))
    observed, predicted, lower, upper = (
        predictions[["observed", "predicted", "lower", "upper"]].to_numpy()[rows].T
    )
    figure = new_figure(8.5, 3.9)
    agreement, errors = figure.subplots(1, 2)
    _draw_agreement(agreement, observed, predicted, _span(predictions), BLUE)
    agreement.set(xlabel=axis_label("Observed", unit), ylabel=axis_label("Predicted", unit))
    missed, error = (observed < lower) | (observed > upper), predicted - observed
    _dots(errors, predicted[~missed], error[~missed], BLUE, len(rows))
    errors.plot(predicted[missed], error[missed], "x", color=ORANGE, markersize=4)
    errors.axhline(0, color=GREY, linewidth=0.8)
    errors.set_xlabel(axis_label("Predicted", unit))
    errors.set_ylabel(axis_label("Predicted less observed", unit))
    _tick(errors, 5)
    caption = (
        "Each plot, predicted by a model that never saw it. On the grey lines a prediction is "
        f"exact. Crosses are plots outside their {findings.level} interval.{thinning}"
    )
    return Chart("accuracy", caption, figure)


def comparison_charts(findings: Findings) -> Iterator[Chart]:
    models = [c for c in findings.assessment.candidates if c.model != MEAN]
    if len(models) > 1:
        rest = len(models) - MAX_MODELS
        cut = f" {rest} more models are not drawn." if rest > 0 else ""
        yield _scatters(findings, models[:MAX_MODELS], cut)
        yield _importances(models[:MAX_MODELS], cut)


def importance_charts(findings: Findings) -> Iterator[Chart]:
    delivered = findings.assessment.candidates[0]
    shares = _leading(delivered, MAX_FEATURES)
    if shares.empty:
        return
    figure = new_figure(6, 0.9 + 0.22 * len(shares))
    panel = figure.subplots()
    panel.barh(range(len(shares)), 100 * shares, 0.7, color=BLUE)
    panel.set_yticks(range(len(shares)), [plain(name) for name in shares.index])
    panel.set(xlabel="Share of importance (%)", ylim=(len(shares) - 0.4, -0.6))
    panel.xaxis.set(major_locator=MaxNLocator(5), major_formatter=TICKS)
    caption = (
        f"The delivered model's leading features, by {_measures(delivered)}. Correlated features "
        "share their importance."
    )
    yield Chart("importance", caption, figure)
    classes = {feature.name for feature in findings.features if feature.categorical}
    if numeric := [name for name in shares.index if name not in classes]:
        yield _correlation_chart(findings, numeric)


def _correlation_chart(findings: Findings, features: list[str]) -> Chart:
    assessment, names = findings.assessment, [findings.target.name, *features]
    values = np.column_stack([assessment.y, assessment.X[features].to_numpy(float)])
    matrix = pd.DataFrame(values).corr().to_numpy()
    figure = new_figure(3.6 + 0.27 * len(names), 1.4 + 0.25 * len(names))
    panel, numbers = figure.subplots(), range(len(names))
    cells = panel.imshow(matrix, "RdBu", vmin=-1, vmax=1, interpolation="none")
    panel.set_yticks(numbers, [f"{plain(name, 30)} ({n})" for n, name in enumerate(names)])
    panel.set_xticks(numbers)
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    for row, r in enumerate(matrix[1:, 0], 1):
        colour = "white" if abs(r) > 0.6 else "black"
        panel.text(0, row, two_decimals(r), ha="center", va="center", size=6, color=colour)
    figure.colorbar(cells, label="Pearson's r", ticks=[-1, 0, 1], shrink=0.8)
    caption = "Correlations at the plots between the target (0) and the leading features."
    return Chart("correlations", caption, figure)


def _scatters(findings: Findings, models: Sequence[Candidate], cut: str) -> Chart:
    assessment, keys = findings.assessment, ["model", "features"]
    held_out = assessment.held_out
    held_out = held_out[held_out["validation"] == assessment.headline["validation"]]
    by_model, scores = held_out.groupby(keys), assessment.model_metrics.set_index(keys).sort_index()
    rows, thinning = thinned(len(assessment.predictions), FEW_POINTS)
    figure, panels = _small_multiples(models, 2.1)
    columns, write = even_grid(len(models), ACROSS)[1], on_scale_of(assessment.headline["rmse"])
    for place, (panel, model) in enumerate(zip(panels, models, strict=True)):
        key, colour = (model.model, model.features), ORANGE if model.delivered else BLUE
        observed, predicted = by_model.get_group(key)[["observed", "predicted"]].to_numpy()[rows].T
        _draw_agreement(panel, observed, predicted, _span(held_out), colour, ticks=2)
        note = f"RMSE {write(scores['rmse'][key])}\nR² {two_decimals(scores['r2'][key])}"
        panel.text(0.04, 0.98, note, transform=panel.transAxes, va="top", size=8)
        panel.xaxis.set_visible(place >= len(models) - columns)
        panel.yaxis.set_visible(place % columns == 0)
    figure.supxlabel(axis_label("Observed", findings.unit), size=9)
    figure.supylabel(axis_label("Predicted", findings.unit), size=9)
    caption = f"Held-out predictions of each model; the delivered one is first.{thinning}{cut}"
    return Chart("models", caption, figure)


def _importances(models: Sequence[Candidate], cut: str) -> Chart:
    figure, panels = _small_multiples(models, 1.6)
    for panel, model in zip(panels, models, strict=True):
        shares = _leading(model, FEW_FEATURES)
        colour = PALE_ORANGE if model.delivered else PALE_BLUE
        panel.barh(range(len(shares)), shares / shares.max(), 0.85, color=colour)
        for row, (name, share) in enumerate(shares.items()):
            label = f"{percent(share)}  {plain(str(name), 24)}"
            panel.text(0.02, row, label, va="center", size=7, in_layout=False)
        panel.set(xlim=(0, 1), ylim=(FEW_FEATURES - 0.5, -0.5))
        panel.set_axis_off()
    caption = f"Each model's leading features, with their shares of its importance.{cut}"
    return Chart("importance-by-model", caption, figure)


def _small_multiples(models: Sequence[Candidate], height: float) -> tuple[Figure, list[Axes]]:
    lines, columns = even_grid(len(models), ACROSS)
    figure = new_figure(0.3 + 1.975 * columns, 0.4 + height * lines)
    panels = [figure.add_subplot(lines, columns, place + 1) for place in range(len(models))]
    several_sets = len({model.features for model in models}) > 1
    for panel, model in zip(panels, models, strict=True):
        features = f"\nfeatures: {plain(model.features, 20)}" if several_sets else ""
        panel.set_title(plain(model.model, 30) + features, size=8)
    return figure, panels


def _measures(model: Candidate) -> str:
    chain = model.estimator.pooled_
    kinds = (fit.measure(chain.model.importance) for fit, _ in chain.members)
    return joined(
        measure_name(kind) if kind else "impurity in a pilot forest"
        for kind in dict.fromkeys(kinds)
    )


def _leading(model: Candidate, most: int) -> pd.Series:
    shares = model.estimator.importances_
    return shares[shares > 0].nlargest(most)


def _span(predictions: pd.DataFrame) -> tuple[float, float]:
    values = predictions[["observed", "predicted"]].to_numpy()
    margin = 0.04 * np.ptp(values) or 1
    return values.min() - margin, values.max() + margin


def _draw_agreement(
    panel: Axes,
    observed: Array,
    predicted: Array,
    span: tuple[float, float],
    colour: str,
    ticks: int = 5,
) -> None:
    panel.plot(span, span, color=GREY, linewidth=0.8)
    _dots(panel, observed, predicted, colour, len(observed) * 5 // ticks)
    panel.set(xlim=span, ylim=span)
    _tick(panel, ticks)


def _dots(panel: Axes, x: Array, y: Array, colour: str, crowd: int) -> None:
    panel.plot(
        x, y, "o", color=colour, alpha=0.55, markersize=marker_size(crowd), markeredgewidth=0
    )


def _tick(panel: Axes, ticks: int) -> None:
    for axis in (panel.xaxis, panel.yaxis):
        axis.set(major_locator=MaxNLocator(ticks, steps=[1, 2, 5, 10]), major_formatter=TICKS)
