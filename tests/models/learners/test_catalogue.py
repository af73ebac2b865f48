import json
import sys
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import r2_score

from phytomass.core.errors import InputError
from phytomass.core.parallel import thread_map
from phytomass.core.storage import pack, unpack
from phytomass.mapping.model_format import MODEL_TYPES
from phytomass.models.learners import catalogue
from phytomass.models.learners.catalogue import make_learner, unavailable
from phytomass.models.learners.specs import LEARNERS, NON_SPATIAL_LEARNERS
from tests.models.learners.oracles import planted

STAGED = ["xgboost", "lightgbm", "catboost", "gradient-boosting", "adaboost", "adaboost-forest"]


@pytest.fixture(params=NON_SPATIAL_LEARNERS)
def name(request):
    if reason := unavailable(request.param):
        pytest.skip(reason)
    return request.param


def reloaded(predictor):
    arrays = {}
    return unpack(json.loads(json.dumps(pack(predictor, arrays, MODEL_TYPES))), arrays, MODEL_TYPES)


def test_a_saved_learner_predicts_as_the_fitted_one_and_fitting_leaves_no_trace(
    name, tmp_path, monkeypatch, capfd, recwarn
):
    monkeypatch.chdir(tmp_path)
    X, y = planted(2500, 5)
    table = pd.DataFrame(X, columns=["hv[dB]", "hv:dB", "sample_id", "outcome", "précip"])
    learner = clone(make_learner(name)).fit(table[:320], y[:320])
    saved = reloaded(learner.export())
    predicted = saved.predict(np.asfortranarray(X))
    np.testing.assert_allclose(predicted, learner.predict(table), rtol=1e-5, atol=1e-3)
    np.testing.assert_allclose(saved.predict(X[7:10]), predicted[7:10], rtol=1e-12)
    assert saved.predict(X[:0]).shape == (0,)
    assert name == "mean" or r2_score(y[320:], predicted[320:]) > 0.6
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
    assert not [each for each in recwarn if "lbfgs" not in str(each.message)]


@pytest.mark.parametrize(("plots", "unit"), [(30, 1e4), (12, 1e-6)])
def test_few_plots_do_not_give_a_flat_map(name, plots, unit):
    X, _ = planted(plots, 3)
    y = unit * (5 + X[:, 0].astype(float))
    score = make_learner(name).fit(X, y).score(X, y)
    assert score == pytest.approx(0) if name == "mean" else score > 0.5


def test_nothing_to_learn_gives_the_mean(name):
    X, y = planted(12, 3)
    for rows, targets in (X, np.full(12, 7.5)), (X[:1], np.array([7.5])):
        saved = reloaded(make_learner(name).fit(rows, targets).export())
        np.testing.assert_allclose(saved.predict(X), 7.5, atol=0.01)
    flat = make_learner(name).fit(np.ones((12, 3)), y).export().predict(np.ones((1, 3)))
    assert abs(flat[0] - y.mean()) < y.std()


def test_the_seed_decides_the_result_even_on_threads(name, capfd):
    def predictions(seed):
        X, y = planted(40, 4, seed)
        return make_learner(name, seed).fit(X, y).export().predict(X)

    alone, together = (thread_map(predictions, range(3), workers) for workers in (1, 3))
    np.testing.assert_array_equal(alone, together)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("unit", [1e-7, 1e7])
def test_the_features_unit_does_not_matter(name, unit):
    X, y = planted(400, 3)
    plain, scaled = (
        make_learner(name).fit(rows[:60], y[:60]).score(rows[60:], y[60:]) for rows in (X, X * unit)
    )
    assert scaled == pytest.approx(plain, abs=0.03)


@pytest.mark.parametrize("plots", [2, 3, 5])
def test_a_handful_of_plots_with_many_features_still_fits(name, plots):
    X, y = planted(plots, 12)
    assert np.abs(make_learner(name).fit(X, y).export().predict(X) - y).max() <= 1.1 * np.ptp(y)


def test_shortened_arrays_are_refused(name):
    predictor = make_learner(name).fit(*planted(40, 4)).export()
    for field in fields(predictor):
        value = getattr(predictor, field.name)
        if isinstance(value, np.ndarray | tuple):
            with pytest.raises(ValueError):
                replace(predictor, **{field.name: value[:0]})


@pytest.mark.parametrize("staged", STAGED)
def test_stages_are_the_models_that_fewer_rounds_give(staged):
    X, y = planted(80, 4)
    stages = make_learner(staged, n_estimators=20).fit(X, y).predict_stages(X, [7, 20, 99])
    for count, stage in zip([7, 20, 20], stages, strict=True):
        shorter = make_learner(staged, n_estimators=count).fit(X, y)
        np.testing.assert_allclose(stage, shorter.predict(X), rtol=1e-6)


@pytest.mark.parametrize(
    ("learner", "params", "message"),
    [
        ("xgbost", {}, "Did you mean 'xgboost'"),
        ("catboost", {"depth": 3}, "Did you mean 'max_depth'"),
        ("mean", {"alpha": 1}, "takes none"),
        ("lightgbm", {"learning_rate": 0}, "learning_rate = 0: it should be greater than 0"),
        ("svr", {"C": float("nan")}, "C = nan"),
        ("knn", {"weights": "gaussian"}, "'uniform' or 'distance'"),
    ],
)
def test_bad_names_and_values_are_explained(learner, params, message):
    with pytest.raises(InputError, match=message):
        make_learner(learner, **params)


def test_missing_libraries_are_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "cubist", None)
    with pytest.raises(InputError, match=r'source code and run: pip install "\.\[cubist\]"'):
        make_learner("cubist")

    def without_openmp(_):
        raise OSError("libgomp.so.1: cannot open shared object file")

    monkeypatch.setattr(catalogue, "import_module", without_openmp)
    assert "libgomp1" in unavailable("lightgbm")
    assert unavailable("forest") is None


@pytest.mark.parametrize("spec", LEARNERS.values(), ids=LEARNERS)
def test_a_learner_takes_its_defaults_and_both_ends_of_its_ranges(spec):
    if reason := unavailable(spec.name):
        pytest.skip(reason)
    assert spec.defaults.items() <= make_learner(spec.name).get_params().items()
    for key, ends in spec.ranges.items():
        assert tuple(getattr(make_learner(spec.name, **{key: end}), key) for end in ends) == ends
