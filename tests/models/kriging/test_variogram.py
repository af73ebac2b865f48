import numpy as np
import pytest
from scipy.spatial.distance import pdist

from phytomass.geo.variogram import Variogram, empirical_lags, fit_lags
from tests.models.simulated import smooth_field


def test_sills_and_ranges_are_named_explicitly():
    variogram = Variogram("exponential", nugget=20, partial_sill=80, scale=1000)
    assert (variogram.sill, variogram.practical_range) == (100, 3000)
    assert variogram.semivariance(1000) == pytest.approx(70.57, abs=0.005)


@pytest.mark.parametrize("shape", ["exponential", "gaussian", "spherical"])
def test_correlation_has_faded_at_the_practical_range(shape):
    variogram = Variogram(shape, 1, 1, 500)
    expected = 0 if shape == "spherical" else 0.05
    assert variogram.covariance(variogram.practical_range) == pytest.approx(expected, abs=1e-3)


def test_lags_hold_every_pair_within_half_the_greatest_distance():
    rng = np.random.default_rng(0)
    points, values = rng.random((80, 2)), rng.normal(size=80)
    near = pdist(points) <= pdist(points).max() / 2
    lags = empirical_lags(points, values)
    assert lags.pairs.sum() == near.sum()
    expected = (pdist(values[:, None])[near] ** 2 / 2).mean()
    assert np.average(lags.semivariance, weights=lags.pairs) == pytest.approx(expected)


@pytest.mark.parametrize("count", [500, 1200])
def test_a_known_variogram_is_recovered(count):
    fits = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        points = rng.uniform(0, 10_000, (count, 2))
        values = 80**0.5 * smooth_field(points, 600, rng) + rng.normal(0, 20**0.5, count)
        fit = fit_lags(empirical_lags(points, values), values, "exponential")
        fits.append((fit.nugget, fit.partial_sill, fit.scale))
    assert np.median(fits, axis=0) == pytest.approx([20, 80, 600], rel=0.3)


@pytest.mark.parametrize(
    "points", [np.zeros((50, 2)), np.eye(2), np.ones((1, 2)), np.ones((900, 2))]
)
def test_too_few_distinct_points_give_a_pure_nugget(points):
    values = np.arange(len(points), dtype=float)
    fit = fit_lags(empirical_lags(points, values), values)
    assert (fit.partial_sill, fit.nugget) == (0, values.var())
