import numpy as np
import pandas as pd
import pytest

from phytomass.core.columns import LOCATION
from phytomass.splitters import KNNDM

CENTRES = np.array([[0, 0], [15, 0], [60, 70], [5, 130], [90, 250], [-40, 55]]) * 1000.0


def folds(points, n_splits=10, area=None):
    return KNNDM(n_splits, prediction_points=area).labels(pd.DataFrame(points, columns=LOCATION))


@pytest.mark.parametrize("sizes", [[60, 50, 50, 24, 28, 12], [70, 15, 15], [30, 20]])
@pytest.mark.parametrize("n_splits", [6, 10])
def test_few_sites_are_held_out_whole(sizes, n_splits):
    site = np.repeat(np.arange(len(sizes)), sizes)
    labels = folds(np.random.default_rng(0).normal(CENTRES[site], 200), n_splits)
    assert len(set(labels)) == len(set(zip(labels, site, strict=True))) == len(sizes)


def test_sites_are_split_if_only_the_sites_are_mapped():
    rng = np.random.default_rng(0)
    points, area = (rng.normal(CENTRES.repeat(count, axis=0), 200) for count in (20, 200))
    assert len(set(folds(points, area=area))) == 10


def test_an_even_sample_two_roads_and_a_stray_plot_are_not_sites():
    rng = np.random.default_rng(0)
    even = rng.uniform(0, 6000, (100, 2))
    roads = np.column_stack([even[:, 0], np.repeat([1500, 4500], 50)])
    for points in (even, roads, np.vstack([even, [90_000, 90_000]])):
        assert len(set(folds(points))) == 10
