import numpy as np
import pytest

from phytomass.models.explanation.summary import explain
from phytomass.models.pipeline import ModelPipeline
from phytomass.models.settings import ModelSettings, SelectionSettings
from tests.models.simulated import plots


@pytest.mark.parametrize("learner", ["xgboost", "blend", "gaussian-process"])
def test_shap_values_add_up_to_the_estimate_without_the_distance_term(learner):
    X, y = plots(80, spatial=25)
    settings = ModelSettings(learner=learner, members=["xgboost", "ridge"], kriging="simple")
    model = ModelPipeline(SelectionSettings(method="pearson"), settings).fit(X, y).export()
    explanation = explain(model, X)
    baseline = model.without_location().predict(X) - explanation.shap.sum(axis=1)
    assert explanation.names == model.columns
    assert np.ptp(baseline) < 1e-2
