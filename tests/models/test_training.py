import numpy as np
import pytest

from phytomass.core.columns import FOLD, GROUP
from phytomass.models.memoization import memoized, shared_work
from phytomass.splitters import GivenFolds, Holdout, LeaveOneOut, RandomFolds, SpatialFolds
from tests.models.simulated import noise_clusters, plots, training

SPLITTERS = [None, RandomFolds(), SpatialFolds(), GivenFolds(), LeaveOneOut(), Holdout()]


@pytest.mark.parametrize("splitter", SPLITTERS, ids=repr)
@pytest.mark.parametrize("clusters", [2, 3, 20])
def test_inner_folds_hold_out_every_plot_once_and_keep_groups(splitter, clusters):
    X, y = noise_clusters(clusters, 6, 2)
    X[FOLD] = X[GROUP] % 5
    folds = training(X, y, splitter).folds(3)
    assert len(folds) == min(3, clusters)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(y)))
    assert all(set(X[GROUP][train]).isdisjoint(X[GROUP][test]) for train, test in folds)


def test_inner_folds_are_spaced_like_the_splitters():
    X, y = plots()
    expected = {tuple(test) for _, test in SpatialFolds(3).split(X)}
    assert {tuple(test) for _, test in training(X, y, SpatialFolds(10)).folds(3)} == expected


def test_a_single_group_is_split_by_plot():
    assert len(training(*noise_clusters(1, 12, 2), RandomFolds()).folds(3)) == 3


def test_work_is_shared_only_between_equal_training_sets_in_one_block():
    calls = []
    work = memoized(calls.append)
    X, y = plots(20)
    with shared_work():
        for same in (training(X, y), training(X.copy(), y.copy())):
            work(same)
        assert len(calls) == 1
        for other in (training(X, y + 1), training(X + 1, y), training(X, y, SpatialFolds())):
            work(other)
    work(training(X, y))
    assert len(calls) == 5
