import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from phytomass import VSURF, RandomForest
from phytomass.core.columns import EAST, FOLD, GROUP, NORTH, STRATUM, predictors
from phytomass.core.errors import InputError
from phytomass.models.learners.catalogue import make_learner, unavailable
from phytomass.models.learners.specs import NON_SPATIAL_LEARNERS
from phytomass.models.selection.selectors import ImportantAndCorrelated, RecursiveElimination, TopK
from phytomass.splitters import SpatialFolds
from tests.models.simulated import noise_clusters, plots

FOREST = RandomForest(n_estimators=30, random_state=0)
SELECTORS = [
    VSURF(threshold_trees=50, threshold_forests=3, interpretation_forests=2, random_state=0),
    RecursiveElimination(FOREST),
    TopK(FOREST),
    ImportantAndCorrelated(FOREST),
]


@pytest.fixture
def table():
    """Simulated plots whose reserved columns, mixed among the others, reveal the target."""
    X, y = plots(60, 5)
    reserved = {EAST: y, GROUP: y.argsort().argsort(), FOLD: y // 20, STRATUM: "oak"}
    order = [EAST, "f0", GROUP, "f3", STRATUM, "f1", NORTH, "f4", "f2", FOLD]
    return X.assign(**reserved)[order], y


@pytest.mark.parametrize("name", NON_SPATIAL_LEARNERS)
def test_a_learner_ignores_reserved_columns(name, table):
    if reason := unavailable(name):
        pytest.skip(reason)
    X, y = table
    plain, located = make_learner(name).fit(predictors(X), y), make_learner(name).fit(X, y)
    expected = plain.predict(predictors(X))
    for learner, rows in (located, X), (located, predictors(X)), (plain, X):
        np.testing.assert_allclose(learner.predict(rows), expected, rtol=1e-6)
    assert np.array_equal(X[EAST], y)


@pytest.mark.parametrize("measure", ["feature_importances_", "permutation_importances_"])
def test_importances_follow_the_columns_of_the_input(measure, table):
    X, y = table
    plain, located = clone(FOREST).fit(predictors(X), y), clone(FOREST).fit(X, y)
    expected = pd.Series(getattr(plain, measure), predictors(X).columns)
    assert located.feature_names_in_.tolist() == X.columns.tolist()
    assert getattr(located, measure).tolist() == expected.reindex(X.columns, fill_value=0).tolist()


@pytest.mark.parametrize("selector", SELECTORS, ids=lambda each: type(each).__name__)
def test_a_selector_never_selects_a_reserved_column(selector, table):
    X, y = table
    expected = clone(selector).fit(predictors(X), y).get_feature_names_out().tolist()
    located = clone(selector).fit(X, y)
    assert {"f0", "f1"} <= set(expected)
    assert X.columns[located.get_support()].tolist() == expected
    assert np.array_equal(located.transform(X), X[expected])
    assert located.set_output(transform="pandas").transform(predictors(X)).equals(X[expected])


def test_the_details_of_a_selection_follow_the_columns_of_the_input(table):
    X, y = table
    steps = clone(SELECTORS[0]).fit(X, y).steps_
    assert sorted(X.columns[steps.ranking]) == sorted(predictors(X))
    assert set(X.columns[steps.selected]) == {"f0", "f1", "f2"}
    pearson = ImportantAndCorrelated(FOREST).fit(X, y)
    expected = predictors(X).corrwith(pd.Series(y)).reindex(X.columns, fill_value=0)
    assert pearson.correlations_ == pytest.approx(expected.to_numpy())
    assert (pearson.scores_[0], pearson.pvalues_[0]) == (0, 1)


@pytest.mark.parametrize("cv", [3, SpatialFolds(3)], ids=str)
def test_the_folds_of_a_selector_keep_the_groups_in_the_table(cv):
    X, y = noise_clusters(30, 4, 6)
    assert TopK(FOREST, cv=cv).fit(X, y).rmse_.min() > 0.9 * y.std()


def test_missing_predictors_are_refused(table):
    X, y = table
    with pytest.raises(InputError, match="only reserved columns"):
        clone(FOREST).fit(X[[EAST, NORTH]], y)
    with pytest.raises(ValueError, match="f3"):
        clone(FOREST).fit(X, y).predict(X.drop(columns="f3"))
