import numpy as np
import pandas as pd
import pytest

from phytomass.core.columns import LOCATION
from phytomass.validation.spacing import Spacing

GROUND = np.random.default_rng(0).uniform(0, 10_000, (500, 2))


def measure(points, folds, ground=GROUND):
    return Spacing.measure(pd.DataFrame(points, columns=LOCATION), np.asarray(folds), ground)


def flags(spacing):
    return spacing.too_near, spacing.too_far


def test_distances_are_to_the_nearest_plot_that_trained():
    points = [[0, 0], [10, 0], [100, 0], [400, 0]]
    spacing = measure(points, [0, 0, -1, 1], np.array([[0, 50.0]]))
    assert sorted(spacing.held_out) == [90, 100, 300]
    assert sorted(spacing.between_plots) == [10, 10, 300]
    assert spacing.from_map == pytest.approx([50])


def test_random_folds_of_clustered_plots_test_too_near():
    points = np.repeat(GROUND[:20], 10, axis=0) + np.random.default_rng(1).normal(0, 30, (200, 2))
    assert flags(measure(points, np.arange(200) % 5)) == (True, False)
    assert flags(measure(points, np.arange(200) // 10 % 10)) == (False, False)


def test_blocks_of_evenly_spread_plots_test_too_far():
    points = np.mgrid[250:10_000:500, 250:10_000:500].reshape(2, -1).T
    assert flags(measure(points, points[:, 0] // 5000)) == (False, True)
    assert flags(measure(points, np.arange(len(points)))) == (False, False)
