import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from phytomass.core.errors import InputError
from phytomass.models.explanation.importance import importance
from phytomass.models.explanation.shap import shap_values
from phytomass.models.learners.catalogue import make_learner, unavailable
from phytomass.models.learners.specs import NON_SPATIAL_LEARNERS
from tests.models.learners.oracles import as_shap_model, from_scikit_learn, planted


def test_impurity_is_scikit_learns():
    model = RandomForestRegressor(1, max_features=2, random_state=0).fit(*planted(200, 5))
    gains = from_scikit_learn(model.estimators_).gains()
    np.testing.assert_allclose(gains / gains.sum(), model.feature_importances_)


def test_gain_is_lightgbms():
    X, y = planted(200, 5)
    learner = make_learner("lightgbm", n_estimators=30).fit(X, y)
    gains = learner.model_.feature_importance("gain")
    np.testing.assert_allclose(importance(learner, X, y, "gain"), gains / gains.sum(), atol=1e-5)


@pytest.mark.parametrize(("plots", "features"), [(1, 3), (300, 3), (300, 40)])
def test_tree_shap_is_the_shap_librarys(plots, features):
    shap = pytest.importorskip("shap")
    X, y = planted(300, features)
    y = np.exp(y / 10)  # skewed, so that trees are deep enough for more than eight points
    table = (
        make_learner("forest", n_estimators=5, max_features=1).fit(X[:plots], y[:plots]).export()
    )
    expected = shap.TreeExplainer(as_shap_model(table)).shap_values(X, check_additivity=False)
    np.testing.assert_allclose(shap_values(table, X), expected, atol=1e-9 * y.max())


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost"])
def test_tree_shap_is_each_boosters_own(name):
    X, y = planted(80, 5)
    learner = make_learner(name, n_estimators=20, max_depth=6).fit(X, y)
    library, model = pytest.importorskip(name), learner.model_
    if name == "xgboost":
        expected = model.predict(library.DMatrix(X), pred_contribs=True)
    elif name == "lightgbm":
        expected = model.predict(X, pred_contrib=True)
    else:
        expected = model.get_feature_importance(library.Pool(X), type="ShapValues", thread_count=1)
    values = shap_values(learner.export(), X)
    np.testing.assert_allclose(values, expected[:, :-1] * y.std(), atol=1e-4)


def test_sampled_shap_shares_an_interaction_equally():
    class Known:
        def predict(self, X):
            return 3.0 * X[:, 0] + X[:, 1] * X[:, 2]

    X, _ = planted(16, 4)  # so few that every row is started from
    a, b, c, _ = X.T
    joint, crossed = b * c - np.mean(b * c), b * c.mean() - c * b.mean()
    expected = np.column_stack(
        [3 * (a - a.mean()), (joint + crossed) / 2, (joint - crossed) / 2, 0 * a]
    )
    values = shap_values(Known(), X)
    np.testing.assert_allclose(values, expected, atol=1e-5)


def test_sampled_shap_of_a_linear_model_is_measured_from_the_mean():
    X, y = planted(300, 6)
    predictor = make_learner("ridge").fit(X, y).export()
    expected = (X - X.mean(axis=0)) * predictor.weights[0].T
    np.testing.assert_allclose(shap_values(predictor, X), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:lbfgs")
@pytest.mark.parametrize("name", [name for name in NON_SPATIAL_LEARNERS if name != "mean"])
def test_every_learner_ranks_the_planted_features_first(name):
    if reason := unavailable(name):
        pytest.skip(reason)
    X, y = planted(150, 6)
    learner = make_learner(name).fit(X, y)
    kinds = ["permutation", "shap"] + ["gain"] * hasattr(learner, "feature_importances_")
    for kind in kinds:
        assert list(np.argsort(-importance(learner, X, y, kind))[:2]) == [0, 1]


def test_permutation_is_out_of_bag_only_on_the_training_rows():
    X, y = planted(400, 4)
    forest = make_learner("forest", n_estimators=50).fit(X[:200], y[:200])
    own = forest.permutation_importances_
    np.testing.assert_array_equal(importance(forest, X[:200], y[:200], "permutation"), own)
    assert (importance(forest, X[200:], y[200:], "permutation") != own).all()


def test_kinds_that_do_not_apply_are_refused():
    X, y = planted(30, 3)
    learner = make_learner("svr").fit(X, y)
    with pytest.raises(InputError, match="no trees"):
        importance(learner, X, y, "gain")
    with pytest.raises(InputError, match="Did you mean 'shap'"):
        importance(learner, X, y, "shapley")
