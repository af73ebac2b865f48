import numpy as np
import pytest
from scipy.stats import norm

from phytomass.validation.intervals import Intervals, cross_calibrated


def simulated(count, seed):
    rng = np.random.default_rng(seed)
    predicted, dissimilarity = rng.uniform(10, 400, count), rng.uniform(0, 2, count)
    spread = 0.1 * (predicted + 50) * np.sqrt(1 + dissimilarity)
    return predicted + spread * (rng.gamma(4, 0.5, count) - 2), predicted, dissimilarity


def test_equal_weights_change_no_interval():
    known = simulated(77, 0)
    weighted = Intervals.calibrate(*known, 0.9, weights=np.full(77, 0.37))
    assert weighted == Intervals.calibrate(*known, 0.9)


def test_weighted_intervals_hold_over_the_area_and_not_over_the_plots():
    # A fifth of the area has small errors, and four fifths of the plots.
    rng, spread = np.random.default_rng(0), np.repeat([10, 50], [240, 60])
    weights, held = np.repeat([0.2 / 240, 0.8 / 60], [240, 60]), []
    for _ in range(100):
        observed = 500 + rng.normal(0, spread)
        found = Intervals.calibrate(observed, np.full(300, 500), np.zeros(300), 0.9, 0, weights)
        bounds = np.ravel(found.around(np.array([500.0]), np.zeros(1)))
        held.append(np.diff(norm.cdf(bounds, 500, [[10], [50]]))[:, 0] @ [0.2, 0.8])
    assert 0.89 < np.mean(held) < 0.94


def test_intervals_of_a_map_that_reads_low_keep_their_level():
    observed = np.random.default_rng(0).normal(200, 10, 1000)
    found = Intervals.calibrate(observed, np.full(1000, 150), np.zeros(1000), 0.9)
    bounds = np.ravel(found.around(np.array([150.0]), np.zeros(1)))
    assert bounds[0] == 150 and 0.88 < np.diff(norm.cdf(bounds, 200, 10))[0] < 0.92


def test_intervals_hold_at_low_and_high_biomass_and_on_unfamiliar_ground():
    observed, predicted, dissimilarity = simulated(40_000, 1)
    lower, upper = Intervals.calibrate(*simulated(2000, 0), 0.9).around(predicted, dissimilarity)
    held = (lower <= observed) & (observed <= upper)
    for part in (predicted < 100, predicted > 300, dissimilarity < 0.5, dissimilarity > 1.5):
        assert held[part].mean() == pytest.approx(0.9, abs=0.03)
    assert np.mean(observed > upper) == pytest.approx(0.05, abs=0.015)
    assert lower.min() >= 0


@pytest.mark.parametrize("count", [12, 30])
def test_intervals_hold_with_few_plots(count):
    held = []
    for seed in range(150):
        observed, *inputs = simulated(200, 1000 + seed)
        lower, upper = Intervals.calibrate(*simulated(count, seed), 0.9).around(*inputs)
        held.append(np.mean((lower <= observed) & (observed <= upper)))
    assert 0.85 < np.mean(held) < 0.96


def test_a_plots_interval_never_sees_its_own_fold():
    observed, predicted, dissimilarity = simulated(100, 0)
    folds = np.arange(100) % 5
    before = np.array(cross_calibrated(observed, predicted, dissimilarity, folds, 0.9))
    observed[folds == 2] *= 3
    after = np.array(cross_calibrated(observed, predicted, dissimilarity, folds, 0.9))
    assert ((before == after).all(axis=0) == (folds == 2)).all()


def test_a_plots_own_pixel_gets_no_narrower_an_interval_than_familiar_ground():
    intervals = Intervals.calibrate(*simulated(500, 0), 0.9)
    _, (at_plot, familiar, strange) = intervals.around(np.full(3, 200.0), np.array([0, 0.4, 3]))
    assert at_plot == familiar < strange


def test_intervals_of_a_negative_target_hold_and_have_no_floor():
    observed, predicted, dissimilarity = simulated(20_000, 1)
    known = simulated(2000, 0)
    intervals = Intervals.calibrate(-known[0], -known[1], known[2], 0.9, lower_bound=-np.inf)
    lower, upper = intervals.around(-predicted, dissimilarity)
    assert np.mean((lower <= -observed) & (-observed <= upper)) == pytest.approx(0.9, abs=0.02)
