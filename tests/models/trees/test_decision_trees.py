import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor

from phytomass.core.errors import InputError
from phytomass.models.learners.forest import RandomForest
from phytomass.models.trees.decision_trees import DecisionTrees
from phytomass.models.trees.predict_traverse import LEAF, Nodes
from tests.models.learners.oracles import from_scikit_learn, planted


@pytest.fixture(scope="module")
def table():
    return RandomForest(3, random_state=0).fit(*planted(30, 3)).export()


@pytest.mark.parametrize(
    ("plots", "trees", "depth"), [(1, 2, None), (40, 1, 1), (300, 13, 4), (900, 18, None)]
)
def test_every_batch_size_gives_scikit_learns_predictions(plots, trees, depth):
    X, y = planted(5003, 5)
    X[:, 1] = X[:, 1].round()
    model = ExtraTreesRegressor(trees, max_depth=depth, random_state=0).fit(X[:plots], y[:plots])
    table = from_scikit_learn(model.estimators_, 1 / trees)
    traversed = np.concatenate([table.predict(rows) for rows in np.array_split(X, 9)])
    assert "_bitsets" not in vars(table)
    np.testing.assert_allclose(traversed, model.predict(X), rtol=1e-12)
    for size in 5003, 513, 512, 64, 1, 0:
        np.testing.assert_array_equal(table.predict(X[:size]), traversed[:size])
    members = [member.predict(X) / trees for member in model.estimators_]
    np.testing.assert_allclose(table.predict_groups(X, trees), members, rtol=1e-12)


def test_a_value_on_the_threshold_goes_left():
    thresholds = [-1.5, -0.0, 0.0, 1e-50, 0.1, float(np.float32(0.1)), 1e30]
    stumps = [
        Nodes.tree([0, LEAF, LEAF], [t, 0, 2**i], [2, 1, 1]) for i, t in enumerate(thresholds)
    ]
    on = np.array(thresholds, np.float32)
    x = np.concatenate([on, np.nextafter(on, np.inf), np.nextafter(on, -np.inf), [np.inf, -np.inf]])
    x = np.tile(np.append(x, np.nan), 200)[:, None]
    expected = (x > np.array(thresholds)) @ 2 ** np.arange(len(thresholds))
    for size in 24, len(x):
        predicted = DecisionTrees(*Nodes.join(stumps), 1).predict(x[:size])
        np.testing.assert_array_equal(predicted, expected[:size])


def test_a_tree_too_large_for_bitsets_is_traversed():
    X, y = planted(20_000, 3)
    model = DecisionTreeRegressor().fit(X, y)
    np.testing.assert_allclose(from_scikit_learn([model]).predict(X), y)


def test_derived_arrays_are_not_sent_with_the_table(table):
    size = len(pickle.dumps(table))
    table.predict(np.zeros((5000, 3)))
    assert len(pickle.dumps(table)) == size


def test_a_matrix_of_the_wrong_width_is_refused(table):
    with pytest.raises(InputError, match="3 columns"):
        table.predict(np.zeros((5, 2)))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("starts", lambda starts: starts[:1]),
        ("starts", lambda starts: starts[::-1].copy()),
        ("starts", lambda starts: starts * 2),
        ("starts", lambda starts: starts.astype(float)),
        ("feature", lambda feature: np.abs(feature)),
        ("feature", lambda feature: feature[::-1].copy()),
        ("feature", lambda feature: feature * 2),
        ("value", lambda value: value[:-1]),
        ("value", lambda value: value * np.nan),
        ("cover", lambda cover: -cover),
        ("n_features", lambda _: 1),
        ("scale", lambda _: "1"),
    ],
)
def test_damage_is_refused(table, name, damage):
    with pytest.raises(ValueError, match="damaged"):
        replace(table, **{name: damage(getattr(table, name))})


@given(st.lists(st.sampled_from([LEAF, 0]), min_size=1, max_size=7))
def test_exactly_the_layouts_that_are_trees_are_accepted(feature):
    waiting = 1 + np.cumsum(np.where(np.array(feature) == LEAF, -1, 1))
    nodes = Nodes.tree(feature, np.ones(len(feature)), np.ones(len(feature)))
    if waiting[-1] == 0 and (waiting[:-1] > 0).all():
        assert DecisionTrees(*nodes, 1).predict(np.array([[0], [2]])).tolist() == [1, 1]
    else:
        with pytest.raises(ValueError, match="damaged"):
            DecisionTrees(*nodes, 1)
