import numpy as np
import pandas as pd
import pytest

from phytomass.models.candidates import Candidate
from phytomass.models.pipeline import ModelPipeline
from phytomass.models.settings import ModelSettings, SelectionSettings
from phytomass.validation.assessment import Assessment
from tests.models.simulated import plots

FEW_TREES = {"forest": {"n_estimators": 30}}


def assess(X, y, **selection):
    model = ModelPipeline(
        SelectionSettings(parameters=FEW_TREES, **selection), ModelSettings(parameters=FEW_TREES)
    ).fit(X, y)
    unused = pd.DataFrame()
    return Assessment(X, y, [Candidate("forest", "all", model, True)], *[unused] * 4, *[None] * 3)


def test_importances_list_every_feature_and_mark_the_selected_ones():
    importances = assess(*plots(noise=1), method="pearson", most=3).importances
    assert list(importances) == ["model", "feature", "importance", "selected"]
    assert set(importances["model"]) == {"forest"}
    assert set(importances["feature"][:3]) == {"f0", "f1", "f2"}
    assert importances["selected"].tolist() == [True] * 3 + [False] * 3
    assert importances["importance"][:3].sum() == pytest.approx(1)


def test_shap_values_add_up_to_the_prediction_and_rise_with_the_feature():
    X, y = plots(80)
    assessment = assess(X, y)
    shap = assessment.shap
    remainder = assessment.final_model.predict(X) - shap["shap"].to_numpy().reshape(-1, 80).sum(0)
    assert np.ptp(remainder) < 1e-3
    assert set(shap["feature"].unique()[:3]) == {"f0", "f1", "f2"}
    first = shap[shap["feature"] == "f0"]
    assert first["percentile"].to_numpy() == pytest.approx((X["f0"].rank().to_numpy() - 0.5) / 80)
    assert first["shap"].corr(first["value"]) > 0.9


def test_correlations_leave_out_classes():
    X, y = plots(80)
    correlations = assess(X.assign(kind=np.where(y > 160, "oak", "ash")), y).correlations
    assert "kind" not in correlations
    assert correlations.loc["target", "f0"] == pytest.approx(np.corrcoef(y, X["f0"])[0, 1])
