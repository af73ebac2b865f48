"""What `Ensemble` and `GaussianProcess` have in common: splitters, groups and negative targets."""

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.model_selection import GroupKFold

from phytomass import Ensemble, GaussianProcess
from phytomass.core.columns import GROUP
from tests.models.gaussian_process.surface import simulated
from tests.models.simulated import rmse

MODELS = [Ensemble, GaussianProcess]
X, Y, _ = simulated(60)
GROUPS = np.arange(60) % 6


def folds_used(monkeypatch, splitter, **fit_options):
    """Return the held-out rows of the inner folds that the model is given."""
    monkeypatch.setattr(GaussianProcess, "_learn", lambda self, plots, data, folds: folds)
    folds = GaussianProcess(splitter=splitter).fit(X, Y, **fit_options).predictor_
    return sorted(fold.tolist() for fold in folds)


@pytest.mark.parametrize("model", MODELS)
def test_groups_can_be_a_column_or_an_argument(model):
    by_column = model(splitter=GroupKFold(3)).fit(X.assign(**{GROUP: GROUPS}), Y)
    by_argument = model(splitter=GroupKFold(3)).fit(X, Y, groups=np.array(list("abcdef"))[GROUPS])
    np.testing.assert_array_equal(by_column.predict(X), by_argument.predict(X))
    assert rmse(by_column.predict(X), Y) < 0.5 * Y.std()


@pytest.mark.parametrize(
    ("splitter", "groups"),
    [
        (GroupKFold(3), GROUPS),
        (GroupKFold(3), np.arange(60)),
        (model_selection.LeaveOneGroupOut(), GROUPS % 4),
        (model_selection.KFold(4, shuffle=True, random_state=0), None),
        (model_selection.PredefinedSplit(GROUPS % 2), None),
    ],
)
def test_the_inner_folds_are_the_splitters_own(monkeypatch, splitter, groups):
    expected = sorted(test.tolist() for _, test in splitter.split(X, Y, groups))
    assert folds_used(monkeypatch, splitter, groups=groups) == expected


@pytest.mark.parametrize(
    ("splitter", "groups"),
    [
        (model_selection.ShuffleSplit(5, test_size=0.2, random_state=0), None),  # 60 rows in all
        (model_selection.GroupShuffleSplit(3, test_size=2, random_state=0), GROUPS),
        (model_selection.RepeatedKFold(random_state=0), None),
        (model_selection.TimeSeriesSplit(), None),
    ],
)
def test_folds_that_repeat_or_miss_plots_give_way_to_the_default(monkeypatch, splitter, groups):
    expected = folds_used(monkeypatch, None, groups=groups)
    assert folds_used(monkeypatch, splitter, groups=groups) == expected


def test_groups_of_the_wrong_length_are_refused():
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        Ensemble().fit(X, Y, groups=GROUPS[1:])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("scale", [0.3, 2], ids=["only losses", "losses and gains"])
def test_a_change_with_a_negative_mean_is_predicted(model, scale):
    plots, observed, _ = simulated(200)
    fresh, _, truth = simulated(1000, seed=1)
    observed, truth = (scale * (values - truth.mean()) - 80 for values in (observed, truth))
    predicted = model().fit(plots, observed).predict(fresh)
    assert predicted.mean() == pytest.approx(-80, abs=1.5 * scale)
    assert rmse(predicted, truth) < 0.25 * truth.std()
