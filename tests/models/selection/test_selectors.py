import numpy as np
import pytest
from scipy.stats import pearsonr
from sklearn.feature_selection import RFE
from sklearn.utils.estimator_checks import check_estimator

from phytomass.core import journal
from phytomass.models.learners.forest import RandomForest
from phytomass.models.selection.selectors import ImportantAndCorrelated, RecursiveElimination, TopK
from phytomass.models.selection.step import select
from phytomass.models.settings import SelectionSettings
from tests.models.simulated import noise_clusters, plots, training

QUICK = {
    "parameters": {"forest": {"n_estimators": 60}, "xgboost": {"n_estimators": 40}},
    "vsurf": {"threshold_trees": 100, "threshold_forests": 5, "interpretation_forests": 3},
}


@pytest.mark.parametrize(
    "choice",
    [
        {"method": "vsurf"},
        {"method": "elimination", "importance": "impurity"},
        {"method": "elimination", "importance": "permutation"},
        {"method": "top-k", "learner": "xgboost", "importance": ["gain", "shap"]},
        {"method": "pearson"},
    ],
    ids=str,
)
def test_planted_variables_are_recovered(choice):
    kept = select(training(*plots(200, 40)), SelectionSettings(**choice, **QUICK)).kept
    assert {0, 1, 2} <= set(kept)
    assert len(kept) <= 8


def test_elimination_drops_features_in_scikit_learns_order():
    data = training(*plots(100, 10, noise=25))
    forest = RandomForest(n_estimators=30, random_state=0)
    own = RecursiveElimination(forest, importance="impurity", step=0).fit(data.values, data.target)
    peer = RFE(forest, n_features_to_select=own.support_.sum()).fit(data.values, data.target)
    assert own.sizes_.tolist() == list(range(10, 0, -1))
    assert np.array_equal(own.support_, peer.support_)


@pytest.mark.parametrize("method", ["elimination", "top-k"])
def test_the_curve_is_not_flattered_by_groups_or_by_ranking(method):
    X, y = noise_clusters(40, 4, 100)
    selection = select(training(X, y), SelectionSettings(method=method, **QUICK))
    assert selection.details["rmse"].min() > 0.95 * y.std()


def test_pearson_keeps_only_significant_features_or_says_that_none_is():
    data = training(*plots(80, 20))
    selector = ImportantAndCorrelated(RandomForest(n_estimators=50)).fit(data.values, data.target)
    significant = [pearsonr(column, data.target).pvalue <= 0.05 for column in data.values.T]
    assert selector.get_support().tolist() == significant
    strict = SelectionSettings(method="pearson", significance=1e-300, most=3, **QUICK)
    with journal.recording() as notes:
        assert sorted(select(data, strict).kept) == [0, 1, 2]
    assert "No feature correlates" in notes.decisions[-1]


@pytest.mark.parametrize("selector", [RecursiveElimination, TopK, ImportantAndCorrelated])
def test_selectors_follow_scikit_learn(selector):
    check_estimator(selector(RandomForest(n_estimators=3, random_state=0)), on_skip=None)
