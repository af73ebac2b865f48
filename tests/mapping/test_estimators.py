import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter

from phytomass.mapping.estimators import ResidualField, refitting_error, sample_mean


def test_intervals_of_cluster_samples_hold_the_truth():
    rng, held = np.random.default_rng(0), []
    for _ in range(400):
        units = pd.Series(np.repeat(np.arange(15), rng.integers(3, 9, 15)))
        values = pd.Series(100 + rng.normal(0, 10, 15)[units] + rng.normal(0, 3, len(units)))
        _, lower, upper = sample_mean(values, units).bounds(0.9)
        held.append(lower <= 100 <= upper)
    assert 0.85 < np.mean(held) < 0.94


def test_the_jackknife_of_a_mean_is_its_usual_variance():
    values = np.random.default_rng(0).normal(size=10)
    refitted = np.tile((values.sum() - values)[:, None] / 9, 50)
    error = refitting_error(refitted, np.ones(50), np.full(10, 0.1), pixels=1e6)
    assert error.variance == pytest.approx(values.var(ddof=1) / 10)


def test_correlated_errors_do_not_average_away():
    rng = np.random.default_rng(0)
    field = gaussian_filter(rng.normal(size=(400, 400)), 5, mode="wrap")
    plots = rng.integers(0, 400, (700, 2))
    residuals = ResidualField.fit(10.0 * plots, field[tuple(plots.T)])
    block = 10.0 * np.argwhere(np.ones((20, 20)))
    true = field.reshape(20, 20, 20, 20).mean(axis=(1, 3)).var()
    assert residuals.error_of_mean(block, 4, 400).variance == pytest.approx(true, rel=0.3)
