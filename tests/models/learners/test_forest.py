import fnmatch
import pickle
import tomllib

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from phytomass.core.errors import InputError
from phytomass.models.learners.forest import RandomForest, count_candidates
from phytomass.models.trees.bins import bin_features
from phytomass.models.trees.decision_trees import DecisionTrees
from phytomass.models.trees.growth import TreeBuilder, TreeParameters
from phytomass.models.trees.predict_traverse import LEAF
from phytomass.models.trees.sampling import RowSampler
from tests.models.learners.oracles import planted


@pytest.mark.parametrize("extra", [False, True])
def test_passes_the_estimator_checks(extra):
    reason = "as in scikit-learn's forests, a random draw depends on the number of rows"
    check_estimator(
        RandomForest(10, extremely_randomized=extra),
        expected_failed_checks={"check_sample_weight_equivalence_on_dense_data": reason},
        on_skip=None,
    )


@pytest.mark.parametrize("features", [3, 16, 37])
@pytest.mark.parametrize(("min_leaf", "depth"), [(1, 3), (1, 40), (4, 40), (35, 40)])
def test_a_tree_on_all_features_is_scikit_learns(features, min_leaf, depth):
    X, y = planted(250, features)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    rules = TreeParameters(features, max(6, 2 * min_leaf), min_leaf, depth)
    nodes = TreeBuilder(bin_features(X), rules).grow(
        y, RowSampler.all_rows(counts), np.zeros(1, np.uint64)
    )
    oracle = DecisionTreeRegressor(min_samples_split=6, min_samples_leaf=min_leaf, max_depth=depth)
    oracle.fit(X, y, sample_weight=counts)
    bagged = X[counts > 0]
    np.testing.assert_allclose(
        DecisionTrees(*nodes, features).predict(bagged), oracle.predict(bagged)
    )


@pytest.mark.parametrize("extra", [False, True])
@pytest.mark.parametrize("min_leaf", [1, 5])
def test_as_accurate_as_scikit_learn_on_skewed_features(extra, min_leaf):
    X, y = planted(4000, 6)
    X = np.exp(X)
    options = {"max_features": 2, "min_samples_split": 6, "min_samples_leaf": min_leaf}
    own = RandomForest(100, extremely_randomized=extra, random_state=0, **options)
    peer = (ExtraTreesRegressor if extra else RandomForestRegressor)(100, random_state=0, **options)
    errors = [rmse(y[600:], model.fit(X[:600], y[:600]).predict(X[600:])) for model in (own, peer)]
    assert errors[0] < 1.04 * errors[1]
    gains = sum(tree.tree_.compute_feature_importances(normalize=False) for tree in peer)
    np.testing.assert_allclose(own.feature_importances_, gains / gains.sum(), atol=0.04)


@pytest.mark.parametrize(
    ("name", "baseline"),
    [
        ("bartlett", 72.96),
        ("sweden", 71.74),
        ("orivesi", 89.53),
        ("portugal", 782.3),
        ("colorado", 374.1),
        ("germany", 86.71),
    ],
)
def test_within_two_percent_of_the_baseline_on_real_plots(data, name, baseline):
    stem = data.parent / "benchmarks" / name
    table = pd.read_csv(stem.with_suffix(".csv"))
    patterns = tomllib.loads(stem.with_suffix(".toml").read_text("utf-8"))["plots"]["predictors"]
    X = table[[column for each in patterns for column in fnmatch.filter(table.columns, each)]]
    folds = PredefinedSplit(table.fold)
    predicted = cross_val_predict(RandomForest(random_state=0), X, table.target, cv=folds)
    assert rmse(table.target, predicted) < 1.02 * baseline


def test_results_do_not_depend_on_the_number_of_jobs():
    X, y = planted(200, 8)
    one, three = (RandomForest(170, random_state=1, n_jobs=jobs).fit(X, y) for jobs in (1, 3))
    for name in "oob_prediction_", "feature_importances_", "permutation_importances_":
        np.testing.assert_array_equal(getattr(one, name), getattr(three, name))
    many = np.tile(X, (400, 1))
    np.testing.assert_array_equal(one.predict(many), three.predict(many))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(one)).predict(X), one.predict(X))


def test_out_of_bag_predictions_never_see_their_own_row():
    X, y = planted(100, 3)
    y[0] = 1e9
    forest = RandomForest(100, random_state=0).fit(X, y)
    assert forest.oob_prediction_[0] < y[1:].max() < forest.predict(X[:1])[0]
    assert 50 < np.isnan(RandomForest(1, random_state=0).fit(X, y).oob_prediction_).sum() < 75
    assert not hasattr(RandomForest(5, extremely_randomized=True).fit(X, y), "oob_prediction_")


def test_permutation_importance_matches_permuting_each_tree_in_full():
    X, y = planted(150, 4)
    rises, own = [], []
    for seed in range(60):
        tree = RandomForest(1, random_state=seed).fit(X, y)
        out = ~np.isnan(tree.oob_prediction_)
        rows, targets = np.repeat(X[out], out.sum(), axis=0), np.repeat(y[out], out.sum())
        donors, predict = np.tile(X[out], (out.sum(), 1)), tree.export().predict
        swapped = (np.where(np.arange(4) == feature, donors, rows) for feature in range(4))
        errors = [np.mean((predict(table) - targets) ** 2) for table in (rows, *swapped)]
        rises.append(np.subtract(errors[1:], errors[0]))
        own.append(tree.permutation_importances_)
    gaps = np.subtract(own, rises)
    assert (np.abs(gaps.mean(axis=0)) < 3.5 * gaps.std(axis=0) / np.sqrt(len(gaps))).all()
    assert np.mean(own, axis=0)[0] == pytest.approx(np.mean(rises, axis=0)[0], rel=0.1)


def test_groups_keep_siblings_out_of_the_bag():
    random = np.random.default_rng(0)
    groups = random.permutation(np.repeat(np.arange(60), 5))
    X, y = random.normal(size=(60, 4))[groups], random.normal(size=60)[groups]
    forest = RandomForest(100, random_state=0)
    assert rmse(y, forest.fit(X, y).oob_prediction_) < 0.7 * y.std()
    assert rmse(y, forest.fit(X, y, groups=groups.astype(str)).oob_prediction_) > 0.95 * y.std()


@pytest.mark.parametrize("extra", [False, True])
def test_weights_set_the_mean_and_zero_drops_a_row(extra):
    forest = RandomForest(400, extremely_randomized=extra, random_state=0)
    y = np.tile([0.0, 1.0, 1e6], 50)
    forest.fit(np.zeros((150, 1)), y, sample_weight=np.tile([0.1, 0.3, 0], 50))
    assert forest.predict([[0.0]])[0] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-100, 0), (2.0**100, 0), (1, 1e9)])
def test_the_targets_unit_does_not_matter(scale, offset):
    X, y = planted(200, 4)
    plain, moved = (RandomForest(20, random_state=0).fit(X, t) for t in (y, y * scale + offset))
    assert rmse(plain.predict(X), (moved.predict(X) - offset) / scale) < 0.02 * y.std()


def test_constant_features_do_not_stop_a_tree():
    X = np.zeros((100, 40))
    X[:, 17] = np.arange(100)
    assert (
        RandomForest(20, max_features=1, random_state=0).fit(X, X[:, 17]).score(X, X[:, 17]) > 0.99
    )


def test_a_long_tail_is_resolved_in_a_large_table_and_the_model_stays_small():
    x = np.random.default_rng(0).lognormal(size=(100_000, 1))
    noisy = x[:, 0] + np.random.default_rng(1).normal(size=len(x))
    assert rmse(x, RandomForest(2, random_state=0).fit(x, noisy).predict(x)) < 0.08 * x.std()
    X, y = planted(100_000, 3)
    assert (RandomForest(1, random_state=0).fit(X, y).export().feature == LEAF).sum() < 10_000


@pytest.mark.parametrize(
    ("given", "count"), [(1 / 3, 5), (4, 4), (99, 15), (1, 1), (1.0, 15), ("sqrt", 3), (None, 15)]
)
def test_candidate_counts(given, count):
    assert count_candidates(given, 15) == count


@pytest.mark.parametrize(
    "options", [{"n_estimators": 0}, {"max_features": 1.5}, {"max_depth": 0}, {"max_depth": "3"}]
)
def test_bad_parameters_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        RandomForest(**options).fit(*planted(20, 3))


def test_the_geometry_of_a_geodataframe_is_not_a_predictor():
    x = np.linspace(0, 1, 30)
    table = gpd.GeoDataFrame({"x": x}, geometry=gpd.points_from_xy(x, x))
    with_geometry, without = (
        RandomForest(n_estimators=10, random_state=0).fit(X, x).predict(X)
        for X in (table, table[["x"]])
    )
    assert np.array_equal(with_geometry, without)
