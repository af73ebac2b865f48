"""Predicting pixels of 18 features with the same model, through its library and our kernels."""

from functools import partial

import numpy as np
from sklearn.ensemble import AdaBoostRegressor, ExtraTreesRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from benchmarks.speed.simulated_plots import PLOTS, simulated_plots
from benchmarks.speed.timing import PeerMissing, Timing, best_of
from phytomass.models.explanation.shap import shap_values
from phytomass.models.learners.adaboost import WeightedMedian
from phytomass.models.learners.catalogue import make_learner, unavailable
from phytomass.models.trees.decision_trees import DecisionTrees
from tests.models.learners.oracles import as_shap_model, cubist_predictions, from_scikit_learn

FEATURES = 18
X, Y = simulated_plots(PLOTS, FEATURES)
PIXELS, _ = simulated_plots(65_536, FEATURES, seed=1)
# No pixel lies exactly on a threshold, because daal4py sends those the other way.
X, PIXELS = np.round(X * 4096) / 4096, (np.round(PIXELS * 4096) + 0.25) / 4096


def _compare(step, peer_name, peer, own, goal, rows=None):
    """Time both sides, each with the memory layout that suits it best."""
    pixels = np.asfortranarray(PIXELS[:rows])
    given = pixels if peer_name == "CatBoost" else np.ascontiguousarray(pixels)
    peer_seconds, expected = best_of(partial(peer, given), 2)
    own_seconds, predicted = best_of(partial(own, pixels))
    np.testing.assert_allclose(predicted, np.reshape(expected, predicted.shape), 1e-4, 1e-3)
    return Timing(step, peer_name, peer_seconds, own_seconds, goal)


def _as_scikit_learn(trees, model):
    """Copy our trees into a scikit-learn forest."""
    model.set_params(n_estimators=trees.n_trees, max_depth=1).fit(X, Y)
    for member, tree in zip(model.estimators_, as_shap_model(trees)["trees"], strict=True):
        member.tree_ = type(member.tree_)(FEATURES, np.ones(1, np.intp), 1)
        state, count = member.tree_.__getstate__(), len(tree["features"])
        nodes = np.zeros(count, state["nodes"].dtype)
        nodes["left_child"], nodes["right_child"] = tree["children_left"], tree["children_right"]
        nodes["feature"], nodes["threshold"] = tree["features"], tree["thresholds"]
        nodes["n_node_samples"] = nodes["weighted_n_node_samples"] = tree["node_sample_weight"]
        values = tree["values"].reshape(-1, 1, 1) / trees.scale
        member.tree_.__setstate__(
            {"max_depth": count, "node_count": count, "nodes": nodes, "values": values}
        )
    return model


def _forests():
    for step, name, model in (
        ("Predicting a forest", "forest", RandomForestRegressor()),
        ("Predicting extra trees", "extra-trees", ExtraTreesRegressor()),
    ):
        trees = make_learner(name).fit(X, Y).export()
        yield step, trees, _as_scikit_learn(trees, model)


def _boosters():
    """Yield each library's own model, and our trees without the target's scaling."""
    for name, size, options in (
        ("XGBoost", "300 x depth 6", {"max_depth": 6}),
        ("LightGBM", "300 x 31 leaves", {"num_leaves": 31}),
        ("CatBoost", "500 x depth 6", {"n_estimators": 500, "max_depth": 6}),
    ):
        learner = make_learner(name.lower(), **options).fit(X, Y)
        trees = DecisionTrees(*learner.export().nodes, FEATURES)
        yield f"Predicting {name}, {size}", name, learner.model_, trees


def forests():
    for step, trees, model in _forests():
        yield _compare(step, "scikit-learn", model.predict, trees.predict, 5, rows=32_768)


def boosters():
    for step, name, model, trees in _boosters():
        one_thread = {"LightGBM": {"num_threads": 1}, "CatBoost": {"thread_count": 1}}.get(name)
        peer = partial(model.predict, **one_thread) if one_thread else model.inplace_predict
        yield _compare(step, name, peer, trees.predict, 0.5 if name == "CatBoost" else 1)


def against_daal4py():
    try:
        import daal4py
        import treelite
    except ImportError:
        raise PeerMissing("pip install scikit-learn-intelex treelite") from None
    daal4py.daalinit(1)
    for step, trees, model in _forests():
        peer = daal4py.mb.convert_model(treelite.sklearn.import_model(model))
        yield _compare(step, "daal4py", peer.predict, trees.predict, 2, rows=32_768)
    for step, _, model, trees in _boosters():
        yield _compare(step, "daal4py", daal4py.mb.convert_model(model).predict, trees.predict, 1)


def adaboost():
    tree = DecisionTreeRegressor(max_depth=6)
    model = AdaBoostRegressor(tree, n_estimators=100, learning_rate=0.06, random_state=0).fit(X, Y)
    weights = model.estimator_weights_[: len(model.estimators_)]
    own = WeightedMedian(from_scikit_learn(model.estimators_), weights)
    step = "Predicting AdaBoost, 100 x depth 6"
    return _compare(step, "scikit-learn", model.predict, own.predict, 1)


def cubist():
    if reason := unavailable("cubist"):
        raise PeerMissing(reason)
    learner = make_learner("cubist").fit(X, Y)
    step, peer = "Predicting Cubist, 5 committees", partial(cubist_predictions, learner)
    return _compare(step, "cubist", peer, learner.export().predict, 1, rows=8192)


def shap():
    try:
        from shap import TreeExplainer
    except ImportError:
        raise PeerMissing("pip install shap") from None
    trees = make_learner("forest").fit(X, Y).export()
    peer = partial(TreeExplainer(as_shap_model(trees)).shap_values, check_additivity=False)
    return _compare(
        "SHAP values of a forest", "shap", peer, partial(shap_values, trees), 2, rows=32
    )


STEPS = [forests, boosters, against_daal4py, adaboost, cubist, shap]
