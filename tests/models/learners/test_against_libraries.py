import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostRegressor, GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from phytomass.models.learners.adaboost import WeightedMedian
from phytomass.models.learners.catalogue import make_learner
from tests.models.learners.oracles import cubist_predictions, from_scikit_learn, planted

SCALERS = [("standard", StandardScaler), ("min-max", MinMaxScaler)]


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("xgboost", {"max_depth": 8, "gamma": 0.05}),
        ("xgboost", {"gamma": 1e9}),
        ("lightgbm", {"num_leaves": 40, "min_child_samples": 2}),
        ("lightgbm", {"reg_alpha": 1e9}),
        ("catboost", {"max_depth": 9}),
        ("catboost", {"max_depth": 1, "colsample_bylevel": 0.2}),
    ],
)
@pytest.mark.parametrize("plots", [60, 400])
def test_exported_boosters_agree_even_on_their_thresholds(name, params, plots):
    X, y = planted(plots, 4)
    X[:, 1] = X[:, 1].round()
    learner = make_learner(name, n_estimators=25, **params).fit(X, y)
    table, random = learner.export(), np.random.default_rng(0)
    cuts = [np.append(table.value[table.feature == feature], 0) for feature in range(4)]
    on = np.column_stack([random.choice(each, 800) for each in cuts]).astype(np.float32)
    rows = np.vstack([X, on, np.nextafter(on, np.inf), np.nextafter(on, -np.inf)])
    np.testing.assert_allclose(table.predict(rows), learner.predict(rows), atol=1e-3)


def test_gradient_boosting_is_scikit_learns():
    X, y = planted(200, 5)
    options = {"n_estimators": 30, "learning_rate": 0.1, "subsample": 1.0, "min_samples_leaf": 3}
    own = make_learner("gradient-boosting", **options).fit(X, y)
    oracle = GradientBoostingRegressor(**options).fit(X, y)
    np.testing.assert_allclose(own.predict(X), oracle.predict(X))


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize("rate", [0.06, 2.0])
def test_adaboost_weights_follow_scikit_learns_rule(loss, rate):
    """Scikit-learn boosts a stand-in that replays our members, and must weight them as we did."""
    X, y = planted(150, 4)
    own = make_learner("adaboost-forest", n_estimators=12, n_trees=3, loss=loss, learning_rate=rate)
    median = own.fit(X, y).export()
    members = iter(median.trees.predict_groups(X, len(median.weights)))

    class Replay(DecisionTreeRegressor):
        def fit(self, X, y):
            self.predictions_ = next(members)

        def predict(self, X):
            return self.predictions_

    options = {"n_estimators": len(median.weights), "loss": loss, "learning_rate": rate}
    oracle = AdaBoostRegressor(Replay(), **options).fit(X, y)
    np.testing.assert_allclose(median.weights, oracle.estimator_weights_, rtol=1e-6)
    np.testing.assert_allclose(own.predict(X), oracle.predict(X))


def test_adaboost_is_as_accurate_as_scikit_learns():
    X, y = planted(3000, 4)
    oracle = AdaBoostRegressor(DecisionTreeRegressor(max_depth=4), n_estimators=100, random_state=0)
    scores = [
        model.fit(X[:300], y[:300]).score(X[300:], y[300:])
        for model in (make_learner("adaboost", learning_rate=1.0), oracle)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)
    weights = np.ones(len(oracle.estimators_) // 2 * 2)  # even: half is reached exactly
    members = oracle.estimators_[: len(weights)]
    lower_median = np.sort([each.predict(X) for each in members], axis=0)[len(weights) // 2 - 1]
    predicted = WeightedMedian(from_scikit_learn(members), weights).predict(X)
    np.testing.assert_array_equal(predicted, lower_median)


@pytest.mark.parametrize(("committees", "extrapolation", "shift"), [(1, 0.05, 0), (6, 0.9, -110)])
def test_cubist_rules_predict_as_cubist_does(committees, extrapolation, shift):
    pytest.importorskip("cubist")
    X, y = planted(400, 4)
    X[:, 1], X[:, 2] = X[:, 1] / 1000, (2 * X[:, 2]).round()
    learner = make_learner("cubist", n_committees=committees, extrapolation=extrapolation)
    learner.fit(X, np.maximum(y, 1) + shift)
    rows = np.vstack([X, 5 * X[::-1]])
    assert len(learner.export().slopes) > committees
    expected = cubist_predictions(learner, rows)
    np.testing.assert_allclose(learner.predict(rows), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "params", "oracle"),
    [
        ("svr", {"C": 3.0, "gamma": 0.4}, SVR()),
        ("knn", {"n_neighbors": 4, "weights": "uniform", "p": 1}, KNeighborsRegressor()),
        ("knn", {"n_neighbors": 9, "weights": "distance"}, KNeighborsRegressor()),
    ],
)
@pytest.mark.parametrize(("scaling", "scaler"), SCALERS)
def test_smooth_learners_are_scikit_learns_on_scaled_data(name, params, oracle, scaling, scaler):
    X, y = planted(500, 4)
    X = (X * np.float32([1e-3, 1, 50, 1e4]) + np.float32([0, 0, 2000, 0])).astype(float)
    pipeline = make_pipeline(scaler(), oracle.set_params(**params))
    expected = TransformedTargetRegressor(pipeline, transformer=StandardScaler())
    own = make_learner(name, scaling=scaling, **params).fit(X[:150], y[:150])
    expected.fit(X[:150], y[:150])
    np.testing.assert_allclose(
        own.predict(X), expected.predict(X), atol=0.1 if name == "svr" else 1e-3
    )


def test_ridge_is_scikit_learns_on_standardised_features():
    X, y = planted(100, 4)
    oracle = make_pipeline(StandardScaler(), Ridge(30.0)).fit(X.astype(float), y)
    own = make_learner("ridge", alpha=30.0).fit(X, y)
    np.testing.assert_allclose(own.predict(X), oracle.predict(X.astype(float)))


@pytest.mark.parametrize("name", ["svr", "neural-network"])
@pytest.mark.filterwarnings("ignore:lbfgs")
def test_defaults_suit_features_scaled_to_a_range(name):
    X, y = planted(600, 6)
    assert make_learner(name, scaling="min-max").fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.6


@pytest.mark.filterwarnings("ignore:lbfgs")
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
def test_exported_layers_are_the_network(activation):
    X, y = planted(100, 4)
    own = make_learner(
        "neural-network", hidden_layer_sizes=[5, 3], activation=activation, alpha=0.1
    )
    standard = StandardScaler().fit_transform(X.astype(float))
    expected = own.fit(X, y).model_.predict(standard) * y.std() + y.mean()
    np.testing.assert_allclose(own.predict(X), expected)
