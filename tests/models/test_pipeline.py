import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_predict

from phytomass.core import journal
from phytomass.core.columns import GROUP, LOCATION, STRATUM
from phytomass.core.errors import InputError
from phytomass.core.storage import pack, unpack
from phytomass.core.target import NO_LOWER_BOUND
from phytomass.mapping.model_format import MODEL_TYPES
from phytomass.models.learners.catalogue import unavailable
from phytomass.models.learners.specs import LEARNERS
from phytomass.models.pipeline import ModelPipeline
from phytomass.models.settings import ModelSettings, SelectionSettings, TuningSettings
from phytomass.splitters import RandomFolds
from tests.models.simulated import noise_clusters, plots, rmse

FEW_TREES = {"forest": {"n_estimators": 60}, "xgboost": {"n_estimators": 40, "learning_rate": 0.1}}


def pipeline(**model):
    return ModelPipeline(model=ModelSettings(parameters=FEW_TREES, **model))


def every_part():
    return ModelPipeline(
        SelectionSettings(method="top-k", parameters=FEW_TREES, step=0.6),
        ModelSettings(
            learner="blend", members=["forest", "knn"], parameters=FEW_TREES, kriging="ordinary"
        ),
        TuningSettings(method="random", trials=2),
        splitter=RandomFolds(),
    )


def reloaded(value):
    arrays = {}
    return unpack(json.loads(json.dumps(pack(value, arrays, MODEL_TYPES))), arrays, MODEL_TYPES)


@pytest.mark.parametrize("learner", [name for name in LEARNERS if name != "mean"])
def test_every_learner_learns_from_thirty_plots_with_awkward_names_and_reloads(learner):
    if reason := unavailable(learner):
        pytest.skip(reason)
    names = ["hv[dB]", "hv:dB", "sample_id", "outcome", "précip"]
    X = pd.DataFrame(np.random.default_rng(0).random((30, 5)), columns=names)
    X["case weight"] = pd.Categorical(["a,b", "c:d|e"] * 15)
    y = 300 * X["hv[dB]"]
    fitted = pipeline(learner=learner).fit(X, y)
    assert r2_score(y, fitted.predict(X)) > 0.4
    assert fitted.importances_.index.tolist() == X.columns.tolist()
    assert fitted.importances_.idxmax() == "hv[dB]"
    assert np.array_equal(reloaded(fitted.export()).predict(X), fitted.predict(X))


def test_a_class_scores_alike_in_any_tile_and_an_unseen_one_is_flagged():
    X = pd.DataFrame({"cover": [10.0, 20, 30] * 20})
    model = ModelPipeline(categorical=["cover"]).fit(X, 5 * X.cover).export()
    alone = pd.DataFrame({"cover": np.float32([30, 30])})
    mixed = pd.DataFrame({"cover": np.float32([40, 30, 10])})
    assert model.predict(alone)[0] == model.predict(mixed)[1] == pytest.approx(150, rel=0.01)
    assert model.unknown_class(mixed).tolist() == [True, False, False]
    assert model.predict(mixed[:0]).shape == (0,)


def test_other_classes_are_flagged_when_all_plots_are_of_one():
    X, y = plots(40)
    model = ModelPipeline(categorical=["cover"]).fit(X.assign(cover=10.0), y).export()
    tile = X[:2].assign(cover=np.float32([10, 40]))[list(model.columns)]
    assert model.unknown_class(tile).tolist() == [False, True]


def test_estimates_are_floored_at_zero():
    X = pd.DataFrame({"band": np.arange(30.0)})
    assert pipeline(learner="ridge").fit(X, X.band).predict(X - 100).tolist() == [0] * 30


def test_no_part_leaks_on_clusters_of_noise():
    X, y = noise_clusters(40, 4, 500)
    assert r2_score(y, cross_val_predict(every_part(), X, y, cv=RandomFolds(4))) < 0.05


def test_inner_errors_do_not_see_a_plots_group():
    X, y = noise_clusters(40, 4, 20)
    found = every_part().fit(X.drop(columns=GROUP), y).diagnostics_  # the shared location suffices
    assert found["kriging"].variogram.sill > 0.3 * y.var()
    plain = pipeline(learner="blend", members=["forest", "knn"], kriging="simple").fit(X, y)
    assert plain.diagnostics_["blend"].rmse.min() > 0.9 * y.std()
    assert plain.diagnostics_["kriging"].variogram.sill > 0.7 * y.var()
    assert plain.diagnostics_["kriging"].gain < 0.1


def test_all_parts_combine_and_reload_with_only_the_columns_they_kept():
    X, y = plots(120, 20, spatial=30)
    fitted = every_part().fit(X, y)
    model = reloaded(fitted.export())
    assert set(fitted.diagnostics_) >= {"selection", "tuning", "blend", "kriging"}
    assert len(model.columns) == len(fitted.diagnostics_["selection"].kept)
    assert np.array_equal(model.predict(X[[*model.columns, *LOCATION]]), fitted.predict(X))
    assert model.encode(X).shape[1] == len(model.encoded_importances)


@pytest.mark.parametrize("learner", ["forest", "xgboost"])
@pytest.mark.parametrize(("spatial", "most"), [(25, 0.8), (0, 1.005)])
def test_kriging_gains_on_correlated_residuals_and_loses_nothing_otherwise(learner, spatial, most):
    X, y = plots(600, spatial=spatial, noise=8)
    errors = [
        rmse(
            pipeline(learner=learner, kriging=kind).fit(X[:200], y[:200]).predict(X[200:]), y[200:]
        )
        for kind in ("simple", "none")
    ]
    assert errors[0] <= most * errors[1]


def test_residuals_are_held_out_so_fully_grown_trees_leave_something_to_krige():
    X, y = plots(200, spatial=25)
    grown = ModelSettings(kriging="simple", parameters={"forest": {"min_samples_split": 2}})
    fitted = ModelPipeline(model=grown).fit(X, y)
    in_sample = y - fitted.export().without_location().predict(X)
    assert fitted.diagnostics_["kriging"].variogram.sill > 4 * in_sample.var()


def test_the_model_without_location_holds_no_positions():
    X, y = plots(spatial=25)
    model = pipeline(kriging="simple").fit(X, y).export()
    bare, table = model.without_location(), X.drop(columns=LOCATION)
    assert "knots" in str(pack(model, {}, MODEL_TYPES))
    assert "knots" not in str(pack(bare, {}, MODEL_TYPES))
    assert np.array_equal(bare.predict(table), pipeline().fit(X, y).predict(X))
    with pytest.raises(InputError, match="Give coordinates"):
        model.predict(table)
    with journal.recording() as notes:
        pipeline(kriging="simple").fit(table, y)
    assert "no coordinates" in notes.decisions[-1]


def test_strata_get_their_own_models_and_small_ones_are_pooled():
    X, y = plots(125)
    X[STRATUM] = ["1"] * 60 + ["2"] * 60 + ["3"] * 5
    y = np.where(X[STRATUM] == "2", 400 - y, y)
    with journal.recording() as notes:
        fitted = pipeline(strata=True).fit(X, y)
    tile = X.assign(**{STRATUM: np.float32([1] * 60 + [2] * 60 + [3, 3, 3, 9, np.nan])})
    estimates = reloaded(fitted.export()).predict(tile)
    assert estimates[60:120] == pytest.approx(
        pipeline().fit(X[60:120], y[60:120]).predict(X[60:120])
    )
    assert estimates[120:] == pytest.approx(pipeline().fit(X, y).predict(X[120:]))
    assert any("all plots: 3." in note for note in notes.decisions)


def test_empty_and_constant_columns_are_harmless():
    X, y = plots(40)
    model = every_part().fit(X.assign(empty=np.nan, flat=1.0), y).export()
    assert not {"empty", "flat"} & set(model.columns)
    flat = X[LOCATION].assign(flat=1.0)
    assert every_part().fit(flat, y).predict(flat).mean() == pytest.approx(y.mean(), rel=0.1)


def test_the_notes_of_a_stratum_carry_its_name():
    X, y = plots(80)
    X[STRATUM] = ["oak", "pine"] * 40
    with journal.recording() as notes:
        pipeline(learner="blend", members=["ridge", "knn"], strata=True).fit(X, y)
    starts = [note.partition("The blend")[0] for note in notes.decisions if "weights" in note]
    assert starts == ["", "Stratum oak: ", "Stratum pine: "]


def test_inner_folds_leave_no_notes():
    X, y = plots(60)
    with journal.recording() as notes:
        pipeline(learner="blend", members=["auto", "ridge"]).fit(X, y)
    assert sum("Gaussian process" in note for note in notes.decisions) == 1


EACH_STEP = {
    "forest": {},
    "auto": {"model": ModelSettings(learner="auto")},
    "gaussian-process": {"model": ModelSettings(learner="gaussian-process")},
    "selection": {"selection": SelectionSettings(method="top-k", parameters=FEW_TREES)},
    "tuning": {"model": ModelSettings(learner="ridge"), "tuning": TuningSettings(method="grid")},
    "blend": {"model": ModelSettings(learner="blend", members=["ridge", "knn"])},
    "kriging": {"model": ModelSettings(learner="ridge", kriging="ordinary")},
    "strata": {"model": ModelSettings(learner="ridge", strata=True)},
}


@pytest.mark.parametrize("step", EACH_STEP)
def test_a_change_is_predicted_as_negative_without_a_lower_bound(step):
    X, y = plots(80, 4, spatial=25 * (step == "kriging"))
    X[STRATUM] = ["oak", "pine"] * 40
    change = y - y.mean() - 80
    model = ModelPipeline(**EACH_STEP[step], lower_bound=NO_LOWER_BOUND).fit(X, change).export()
    assert model.lower_bound == NO_LOWER_BOUND
    assert model.predict(X).mean() == pytest.approx(-80, abs=3)
    assert r2_score(change, model.predict(X)) > 0.7


def test_tuning_and_blending_score_predictions_at_the_lower_bound_of_the_target():
    X, y = plots(80, 4)
    steps = {"model": EACH_STEP["blend"]["model"], "tuning": TuningSettings(method="grid")}
    stock = ModelPipeline(**steps).fit(X, y).diagnostics_
    change = ModelPipeline(**steps, lower_bound=NO_LOWER_BOUND).fit(X, y - 500).diagnostics_
    assert change["tuning"]["ridge"].rmse == pytest.approx(stock["tuning"]["ridge"].rmse)
    assert change["blend"].rmse == pytest.approx(stock["blend"].rmse)


@pytest.mark.parametrize(("options", "lowest"), [({}, 0), ({"lower_bound": -20}, -20)])
def test_no_prediction_is_below_the_lower_bound(options, lowest):
    X, y = plots(40)
    fitted = ModelPipeline(model=ModelSettings(learner="ridge"), **options).fit(X, y)
    assert fitted.predict(X.assign(f0=-50.0)).tolist() == [lowest] * 40
