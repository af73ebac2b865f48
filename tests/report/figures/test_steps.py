from io import BytesIO

import pytest

from phytomass.core.columns import LOCATION
from phytomass.models.pipeline import ModelPipeline
from phytomass.models.settings import ModelSettings, SelectionSettings, TuningSettings
from phytomass.report.figures.steps import shap_figure, step_figures
from phytomass.validation.explanation import shap_table
from tests.models.simulated import plots

FEW_TREES = {"forest": {"n_estimators": 20}}


def figures_of(X, y, method="none", tuning="none", **model):
    vsurf = {"threshold_trees": 20, "threshold_forests": 3, "interpretation_forests": 2}
    pipeline = ModelPipeline(
        SelectionSettings(method=method, parameters=FEW_TREES, vsurf=vsurf),
        ModelSettings(parameters=FEW_TREES, **model),
        TuningSettings(method=tuning, trials=3),
    ).fit(X, y)
    figures = {drawn.name: drawn for drawn in step_figures(pipeline, "Mg/ha")}
    if "importance" in model:
        figures["shap"] = shap_figure(shap_table(pipeline, X), "Mg/ha")
    for drawn in figures.values():
        drawn.figure.savefig(BytesIO(), format="png", dpi=30)
    return pipeline.diagnostics_, figures


@pytest.mark.parametrize(
    ("method", "name", "panels"),
    [("vsurf", "vsurf", 4), ("top-k", "top-k", 1), ("pearson", "importance-and-correlation", 2)],
)
def test_each_selection_has_its_figure_whatever_the_columns_are_called(method, name, panels):
    X, y = plots(60)
    _, figures = figures_of(X.rename(columns={"f0": r"$\bad{$"}), y, method)
    assert {key: len(drawn.figure.axes) for key, drawn in figures.items()} == {name: panels}


def test_figures_draw_what_the_pipeline_found():
    model = {"learner": "blend", "members": ["forest", "knn"], "kriging": "simple"}
    found, figures = figures_of(*plots(80), "elimination", "random", importance="shap", **model)
    assert list(figures) == ["elimination", "tuning", "blend", "variogram", "shap"]
    panels = {name: drawn.figure.axes[0] for name, drawn in figures.items()}
    curve, trace = (panels[name].lines[0].get_ydata() for name in ("elimination", "tuning"))
    assert list(curve) == list(found["selection"].details["rmse"][0])
    assert list(trace) == list(found["tuning"]["forest"].rmse)
    assert all("Mg/ha" in panel.get_xlabel() + panel.get_ylabel() for panel in panels.values())


def test_steps_that_did_not_run_have_no_figure():
    X, y = plots(40)
    assert figures_of(X.drop(columns=LOCATION), y, kriging="simple")[1] == {}


def test_the_trials_of_a_grid_are_named_by_the_settings_that_vary():
    X, y = plots(40)
    grid = {"knn": {"n_neighbors": [3, 9], "p": [2]}}
    tuning = TuningSettings(method="grid", grid=grid)
    pipeline = ModelPipeline(model=ModelSettings(learner="knn"), tuning=tuning).fit(X, y)
    (panel,) = next(step_figures(pipeline, "")).figure.axes
    assert panel.get_xlabel() == "n_neighbors"
    assert [label.get_text() for label in panel.get_xticklabels()] == ["3", "9"]
