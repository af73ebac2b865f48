import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter

from phytomass.estimation.design import sample_mean
from phytomass.estimation.difference import dependence_factor
from phytomass.estimation.estimate import Estimate
from phytomass.estimation.model_based import ResidualVariogram, jackknife_error


def test_intervals_of_cluster_samples_hold_the_truth():
    rng, held = np.random.default_rng(0), []
    for _ in range(400):
        units = pd.Series(np.repeat(np.arange(15), rng.integers(3, 9, 15)))
        values = pd.Series(100 + rng.normal(0, 10, 15)[units] + rng.normal(0, 3, len(units)))
        _, lower, upper = sample_mean(values, units).interval(0.9)
        held.append(lower <= 100 <= upper)
    assert 0.85 < np.mean(held) < 0.94


def test_the_variance_of_a_flexible_models_total_is_not_understated():
    rng, folds, pixels = np.random.default_rng(0), np.arange(100) % 10, np.linspace(0, 1, 200)
    squared_errors, plain, widened = [], [], []

    def nearest(x, y, asked):
        return y[np.abs(asked[:, None] - x).argmin(axis=1)]

    for _ in range(500):  # nearest-neighbour maps of noise, whose true mean is 0
        x, y = rng.random(100), rng.normal(size=100)
        refitted = np.array(
            [nearest(x[folds != k], y[folds != k], np.r_[x, pixels]) for k in range(10)]
        )
        residuals = y - refitted[folds, np.arange(100)]
        squared_errors.append((nearest(x, y, pixels).mean() + residuals.mean()) ** 2)
        plain.append(residuals.var(ddof=1) / 100)
        widened.append(plain[-1] * dependence_factor(refitted[:, 100:], residuals))
    true = np.mean(squared_errors)
    assert 1.2 * np.mean(plain) < true < np.mean(widened) < 1.5 * true


def test_the_jackknife_of_a_mean_is_its_usual_variance():
    values = np.random.default_rng(0).normal(size=10)
    refitted = np.tile((values.sum() - values)[:, None] / 9, 50)
    error = jackknife_error(refitted, np.ones(50), np.full(10, 0.1), pixel_count=1e6)
    assert error.variance == pytest.approx(values.var(ddof=1) / 10)


def test_correlated_errors_do_not_average_away():
    rng = np.random.default_rng(0)
    field = gaussian_filter(rng.normal(size=(400, 400)), 5, mode="wrap")
    plots = rng.integers(0, 400, (700, 2))
    residuals = ResidualVariogram.fit(10.0 * plots, field[tuple(plots.T)])
    block = 10.0 * np.argwhere(np.ones((20, 20)))
    true = field.reshape(20, 20, 20, 20).mean(axis=(1, 3)).var()
    assert residuals.error_of_mean(block, 4, 400).variance == pytest.approx(true, rel=0.3)


def test_the_correction_for_skewness_at_most_doubles_a_limit():
    _, lower, upper = Estimate(100.0, 1.0, skewness=0.9).interval(0.9)
    assert (lower, upper) == pytest.approx((100 - 1.645, 100 + 2 * 1.645), abs=1e-3)
