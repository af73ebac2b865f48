"""Growing 500-tree forests, against scikit-learn and ranger."""

from functools import partial

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.metrics import root_mean_squared_error as rmse

from benchmarks.speed.ranger import run_ranger
from benchmarks.speed.simulated_plots import PLOTS, simulated_plots
from benchmarks.speed.timing import Timing, best_of
from phytomass.models.learners.forest import RandomForest


def _against_scikit_learn(name, peer_class, features, goal, **options):
    (X, y), (new_X, new_y) = simulated_plots(PLOTS, features), simulated_plots(20_000, features, 1)
    peer = peer_class(500, max_features=features // 3, min_samples_split=6, random_state=0)
    own = RandomForest(random_state=0, **options)
    peer_seconds, _ = best_of(partial(peer.fit, X, y), 1)
    own_seconds, _ = best_of(partial(own.fit, X, y))
    np.testing.assert_allclose(*(rmse(new_y, each.predict(new_X)) for each in (own, peer)), 0.01)
    step = f"Growing {name}, {PLOTS:,} x {features}"
    return Timing(step, "scikit-learn", peer_seconds, own_seconds, goal)


def forests():
    for features in 15, 125:
        yield _against_scikit_learn("a forest", RandomForestRegressor, features, 8)


def extra_trees():
    options = {"extremely_randomized": True}
    return _against_scikit_learn("extra trees", ExtraTreesRegressor, 15, 2, **options)


def _fit_with_importance(X, y):
    forest = RandomForest(random_state=0).fit(X, y)
    return forest.permutation_importances_, forest.oob_prediction_


def forests_with_importance():
    for features in 15, 125:
        X, y = simulated_plots(PLOTS, features)
        [(peer_seconds, error, *expected)] = run_ranger(X, y, [range(features)], "permutation")
        own_seconds, (importances, predictions) = best_of(partial(_fit_with_importance, X, y))
        np.testing.assert_allclose(rmse(y, predictions), np.sqrt(error), rtol=0.01)
        np.testing.assert_allclose(importances, expected, atol=0.15 * max(expected))
        step = f"Growing a forest with permutation importance, {PLOTS:,} x {features}"
        yield Timing(step, "ranger", peer_seconds, own_seconds, 5)


STEPS = [forests, extra_trees, forests_with_importance]
