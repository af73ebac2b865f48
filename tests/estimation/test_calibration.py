"""A few draws of the calibration suite, on simulated landscapes.

Three draws cannot measure a coverage. They do find the errors of 15 to 60% that come from
ignoring the design.
"""

import numpy as np
import pytest

from benchmarks.calibration.trials import summarise, trial

SCENARIOS = (
    "simple-random",
    "unequal-rates",
    "unsampled-ground",
    "dropped-source",
    "plots-under-cloud",
    "season-subset",
)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_totals_and_errors_agree_with_the_truth(scenario):
    trials = [trial(scenario, "rf", seed) for seed in (500, 501, 502)]
    found = summarise(trials)
    assert found["total given"] == 1
    assert abs(found["bias"]) < found["half-width"] < 0.1
    assert 0.83 < found["pixels held"] < 0.97
    assert abs(np.log(found["RMSE ratio"])) < np.log(1.25)


def test_plots_from_long_before_the_image_give_no_total():
    assert "15.0 years" in trial("old-plots", "rf", 500)["refusal"]
