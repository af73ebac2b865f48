import numpy as np
import pytest
from sklearn import metrics

from phytomass.validation.metrics import accuracy


def test_a_weight_counts_as_that_many_copies_of_a_plot():
    observed, predicted, copies = np.array([0, 90, 200.0]), np.array([20, 70, 260.0]), [1, 4, 2]
    weighted = accuracy(observed, predicted, np.array(copies))
    repeated = accuracy(observed.repeat(copies), predicted.repeat(copies))
    for name in repeated.keys() - {"n", "rpd"}:
        assert np.isclose(weighted[name], repeated[name])


def test_r2_is_not_a_squared_correlation():
    scores = accuracy([100, 200, 300], [50, 100, 150])
    assert scores["r2"] == pytest.approx(-0.75)
    assert scores["bias"] == -100
    assert scores["mape"] == pytest.approx(50)
    assert scores["lccc"] == pytest.approx(4 / 11)
    assert scores["rpd"] == pytest.approx(100 / np.sqrt(35000 / 3))


def test_measures_agree_with_scikit_learn():
    observed, predicted = np.random.default_rng(0).uniform(1, 300, (2, 50))
    scores = accuracy(observed, predicted)
    assert scores["r2"] == pytest.approx(metrics.r2_score(observed, predicted))
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(observed, predicted))
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(observed, predicted))


def test_undefined_measures_are_missing_not_infinite():
    scores = accuracy([0, 0], [1, 2])
    assert np.isnan([scores["r2"], scores["mape"], scores["rmse_percent"]]).all()
