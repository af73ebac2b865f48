import json
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_predict

from phytomass.core.columns import GROUP, LOCATION, STRATUM
from phytomass.core.errors import InputError
from phytomass.core.storage import pack, unpack
from phytomass.mapping.model_format import MODEL_TYPES
from phytomass.models.learners.catalogue import unavailable
from phytomass.models.pipeline import ModelPipeline
from phytomass.models.settings import Learner, ModelSettings, SelectionSettings, TuningSettings
from phytomass.splitters import RandomFolds
from tests.models.simulated import noise_clusters, plots, rmse

FEW_TREES = {"forest": {"n_estimators": 60}, "xgboost": {"n_estimators": 40, "learning_rate": 0.1}}


def procedure(**model):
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


@pytest.mark.parametrize("learner", [name for name in get_args(Learner) if name != "mean"])
def test_every_learner_learns_from_thirty_plots_with_awkward_names_and_reloads(learner):
    if reason := unavailable(learner):
        pytest.skip(reason)
    names = ["hv[dB]", "hv:dB", "sample_id", "outcome", "précip"]
    X = pd.DataFrame(np.random.default_rng(0).random((30, 5)), columns=names)
    X["case weight"] = pd.Categorical(["a,b", "c:d|e"] * 15)
    y = 300 * X["hv[dB]"]
    fitted = procedure(learner=learner).fit(X, y)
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
    assert procedure(learner="ridge").fit(X, X.band).predict(X - 100).tolist() == [0] * 30


def test_no_part_leaks_on_clusters_of_noise():
    X, y = noise_clusters(40, 4, 500)
    assert r2_score(y, cross_val_predict(every_part(), X, y, cv=RandomFolds(4))) < 0.05


def test_inner_errors_do_not_see_a_plots_group():
    X, y = noise_clusters(40, 4, 20)
    found = every_part().fit(X.drop(columns=GROUP), y).diagnostics_  # the shared location suffices
    assert found["kriging"].variogram.sill > 0.3 * y.var()
    plain = procedure(learner="blend", members=["forest", "knn"], kriging="simple").fit(X, y)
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
            procedure(learner=learner, kriging=kind).fit(X[:200], y[:200]).predict(X[200:]), y[200:]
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
    model = procedure(kriging="simple").fit(X, y).export()
    bare, table = model.without_location(), X.drop(columns=LOCATION)
    assert "knots" in str(pack(model, {}, MODEL_TYPES))
    assert "knots" not in str(pack(bare, {}, MODEL_TYPES))
    assert np.array_equal(bare.predict(table), procedure().fit(X, y).predict(X))
    with pytest.raises(InputError, match="Give coordinates"):
        model.predict(table)
    assert "no coordinates" in procedure(kriging="simple").fit(table, y).notes_[-1]


def test_strata_get_their_own_models_and_small_ones_are_pooled():
    X, y = plots(125)
    X[STRATUM] = ["1"] * 60 + ["2"] * 60 + ["3"] * 5
    y = np.where(X[STRATUM] == "2", 400 - y, y)
    fitted = procedure(strata=True).fit(X, y)
    tile = X.assign(**{STRATUM: np.float32([1] * 60 + [2] * 60 + [3, 3, 3, 9, np.nan])})
    estimates = reloaded(fitted.export()).predict(tile)
    assert estimates[60:120] == pytest.approx(
        procedure().fit(X[60:120], y[60:120]).predict(X[60:120])
    )
    assert estimates[120:] == pytest.approx(procedure().fit(X, y).predict(X[120:]))
    assert any("pooled: 3." in note for note in fitted.notes_)


def test_empty_and_constant_columns_are_harmless():
    X, y = plots(40)
    model = every_part().fit(X.assign(empty=np.nan, flat=1.0), y).export()
    assert not {"empty", "flat"} & set(model.columns)
    flat = X[LOCATION].assign(flat=1.0)
    assert every_part().fit(flat, y).predict(flat).mean() == pytest.approx(y.mean(), rel=0.1)
