import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from phytomass.core.columns import EAST, FOLD, GROUP, LOCATION, NORTH
from phytomass.core.errors import InputError
from phytomass.splitters import KNNDM, GivenFolds, Holdout, LeaveOneOut, RandomFolds, SpatialFolds
from phytomass.splitters.groups import connected_groups

LATTICE = np.stack(np.meshgrid(*[np.linspace(0, 1e4, 32)] * 2), axis=-1).reshape(-1, 2)


def clustered(clusters=25, size=12, seed=0):
    rng = np.random.default_rng(seed)
    points = np.repeat(rng.uniform(0, 1e4, (clusters, 2)), size, axis=0)
    return pd.DataFrame(points + rng.normal(0, 60, points.shape), columns=LOCATION)


def held_out_distances(splitter, X):
    points = X[LOCATION].to_numpy()
    return np.concatenate([KDTree(points[a]).query(points[b])[0] for a, b in splitter.split(X)])


@pytest.mark.parametrize(
    "splitter", [RandomFolds(), SpatialFolds(), KNNDM(), LeaveOneOut(), Holdout(), GivenFolds()]
)
def test_groups_and_shared_locations_stay_whole(splitter):
    X = clustered()
    X[GROUP] = np.arange(len(X)) // 3
    X[FOLD] = X[GROUP] % 4
    X.loc[299, LOCATION] = X.loc[0, LOCATION]
    for train, test in splitter.split(X, np.arange(len(X))):
        assert sorted([*train, *test]) == list(range(len(X)))
        assert not set(X[GROUP][train]) & set(X[GROUP][test])
        assert (0 in test) == (299 in test)


@pytest.mark.parametrize("size", [12, 200])
def test_knndm_tests_clustered_plots_as_far_away_as_the_map_lies(size):
    X = clustered(size=size)
    wanted = np.median(KDTree(X).query(LATTICE)[0])
    matched = np.median(held_out_distances(KNNDM(prediction_points=LATTICE), X))
    assert 0.7 < matched / wanted < 1.3
    assert np.median(held_out_distances(RandomFolds(10), X)) < wanted / 10


def test_knndm_gives_random_folds_to_evenly_spread_plots():
    X = pd.DataFrame(LATTICE[::3], columns=LOCATION)
    assert np.array_equal(KNNDM().labels(X), RandomFolds(10).labels(X))


def test_knndm_takes_plots_on_one_transect():
    along = np.repeat(np.arange(20) * 500.0, 3) + np.tile([0, 5, 10], 20)
    X = pd.DataFrame({EAST: along, NORTH: 0.0})
    assert np.median(held_out_distances(KNNDM(), X)) > 0
    assert KNNDM().get_n_splits(X) == 10


def test_holdout_takes_one_plot_from_each_slice_of_the_target():
    y = np.random.default_rng(0).permutation(100)
    [(_, test)] = Holdout(0.2).split(np.zeros((100, 1)), y)
    assert sorted(y[test] // 5) == list(range(20))


def test_splitters_serve_scikit_learn():
    X = np.random.default_rng(0).normal(size=(40, 2))
    groups = np.arange(40) // 4
    predicted = cross_val_predict(Ridge(1e-9), X, X[:, 0], cv=RandomFolds(), groups=groups)
    assert predicted == pytest.approx(X[:, 0], abs=1e-6)


def test_links_are_transitive_and_missing_keys_link_nothing():
    codes = connected_groups(5, ["a", "a", None, None, "b"], [1, 2, 2, 3, 4])
    assert codes.tolist() == [0, 0, 0, 1, 2]


def test_one_group_is_refused():
    with pytest.raises(InputError, match="one group"):
        RandomFolds().labels(np.zeros((9, 1)), groups=np.zeros(9))


def test_the_number_of_splits_needs_no_data_where_it_is_known():
    known = [RandomFolds(3), SpatialFolds(4), KNNDM(5), GivenFolds(6), Holdout()]
    assert [splitter.get_n_splits() for splitter in known] == [3, 4, 5, 6, 1]
    for splitter in (LeaveOneOut(), GivenFolds()):
        with pytest.raises(ValueError, match="Pass X"):
            splitter.get_n_splits()


def test_impossible_arguments_are_refused():
    with pytest.raises(InputError, match="2 or more folds"):
        KNNDM(1)
    with pytest.raises(InputError, match="one for each row"):
        RandomFolds().labels(np.zeros((9, 1)), groups=[1, 2])
    with pytest.raises(InputError, match="@fold"):
        GivenFolds().labels(clustered())
