import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from phytomass.models.selection.pruning import pruned_fit
from phytomass.models.selection.vsurf import VSURF
from tests.models.learners.oracles import planted


def three_alike(rows, features, seed=0):
    """Simulated plots whose target follows the first three features, about equally."""
    X, _ = planted(rows, features, seed)
    noise = np.random.default_rng(seed + 1).normal(0, 0.5, rows)
    return X, X[:, 0] + 1.3 * np.tanh(2 * X[:, 1]) + 2 * (X[:, 2] > 0) + noise


def small(**options):
    trees = {"threshold_trees": 100, "interpretation_trees": 50, "prediction_trees": 50}
    forests = {"threshold_forests": 6, "interpretation_forests": 4, "prediction_forests": 4}
    return VSURF(**trees | forests | {"random_state": 0} | options)


@pytest.mark.parametrize("seed", range(3))
def test_recovers_planted_features(seed):
    X, y = three_alike(300, 40, seed)
    order = np.random.default_rng(seed).permutation(40)
    selector = small().fit(X[:, order], y)
    assert sorted(order[selector.get_support()]) == [0, 1, 2]


def test_each_step_follows_its_rule():
    X, y = three_alike(300, 80)
    X[:, 3] = X[:, 0] + 0.05 * X[:, 3]  # either twin will do, but not both
    steps = small().fit(X, y).steps_
    kept, errors = steps.n_thresholded, steps.interpretation_errors
    assert steps.threshold == steps.fitted_sd.min()
    assert steps.importance_mean[kept - 1] >= steps.threshold > steps.importance_mean[kept]
    bar = errors.min() + steps.interpretation_sd[errors.argmin()]
    assert errors[steps.n_interpreted - 1] <= bar < errors[: steps.n_interpreted - 1].min()
    assert steps.mean_jump == np.abs(np.diff(errors[steps.n_interpreted - 1 :])).mean()
    assert (-np.diff(steps.prediction_errors) > steps.mean_jump).all()
    assert sorted(steps.selected) in ([0, 1, 2], [1, 2, 3])
    for step, count in ("threshold", kept), ("interpretation", steps.n_interpreted):
        stopped = small(step=step).fit(X, y)
        assert set(stopped.get_support(indices=True)) == set(steps.ranking[:count])


def test_falls_back_to_interpretation_when_it_rejects_nothing():
    selector = small().fit(*three_alike(200, 3))
    assert selector.steps_.mean_jump is None
    assert selector.get_support().all()


def test_results_do_not_depend_on_the_number_of_jobs():
    X, y = planted(80, 10)
    one, two = (small(n_jobs=jobs).fit(X, y).steps_ for jobs in (1, 2))
    np.testing.assert_equal(vars(one), vars(two))


def test_groups_stop_a_site_label_from_looking_useful():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 6)
    X = np.column_stack([random.normal(size=(240, 3)), groups])
    y = X[:, 0] + 2 * random.normal(size=40)[groups]
    assert small().fit(X, y).steps_.ranking[0] == 3
    assert small().fit(X, y, groups).steps_.ranking[0] == 0


def test_passes_the_estimator_checks():
    trees = {"threshold_trees": 5, "interpretation_trees": 5, "prediction_trees": 5}
    check_estimator(small(threshold_forests=2, interpretation_forests=2, **trees), on_skip=None)


@pytest.mark.parametrize("seed", range(3))
def test_pruning_matches_cross_validating_scikit_learns_trees(seed):
    ranks = np.arange(30)[:, None]
    values = 5 / (1 + ranks[:, 0]) + np.random.default_rng(seed).normal(0, 0.2, 30)
    steps = DecisionTreeRegressor().cost_complexity_pruning_path(ranks, values).ccp_alphas
    penalties = np.append(np.sqrt(steps[:-1] * steps[1:]), 1e6)[::-1]
    folds = np.random.RandomState(seed).permutation(np.arange(30) % 10)

    def predict(penalty, known):
        tree = DecisionTreeRegressor(ccp_alpha=penalty).fit(ranks[known], values[known])
        return tree.predict(ranks + 0.01)  # a rank on a cut goes right

    errors = [
        sum(np.sum((predict(penalty, folds != k) - values)[folds == k] ** 2) for k in range(10))
        for penalty in penalties
    ]
    expected = predict(penalties[np.argmin(np.round(errors, 9))], folds >= 0)
    np.testing.assert_allclose(pruned_fit(values, np.random.RandomState(seed)), expected)
