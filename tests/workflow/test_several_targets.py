"""Several targets in one run, checked against runs of each target alone. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import phytomass
from phytomass import InputError
from phytomass.features.stack import FeatureStack
from phytomass.io.target_folders import folder_names
from tests.workflow.site import CRS, Site, read_map, write_raster

UNITS = {"agb": "Mg/ha", "volume": "m3/ha"}
BOTH = {"target": list(UNITS), "unit": list(UNITS.values())}
FEW_FOLDS = {"folds": 4, "also": []}


def with_volume(site):
    noise = np.random.default_rng(1).normal(0, 10, len(site.plots))
    site.plots["volume"] = 1.2 * site.plots["agb"] + 3000 * site.plots["red"] + noise
    site.plots["agb_se"] = np.linspace(2, 20, len(site.plots))
    return site


def table_study(site, plots, **sections):
    study = site.study({"predictors": ["red", "nir"], **plots}, validation=FEW_FOLDS) | sections
    return {key: value for key, value in study.items() if key != "sources"}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    site = with_volume(Site.make(tmp_path_factory.mktemp("targets")))
    keys = {"design": "random", "target_se": ["agb_se", ""], **BOTH}
    study = site.study(keys, validation=FEW_FOLDS, totals={"root_to_shoot": 0.25})
    windows, compute = [], FeatureStack.compute

    def counted(stack, window, date=None):
        windows.append(window.shape)
        return compute(stack, window, date)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FeatureStack, "compute", counted)
        return site, study, phytomass.run(study, site.out, workers=1), windows


@pytest.mark.parametrize("name", UNITS)
def test_each_target_has_the_results_of_a_run_of_its_own(both, name):
    site, _, results, _ = both
    keys = {"design": "random", "target": name, "unit": UNITS[name]}
    keys |= {"target_se": "agb_se"} if name == "agb" else {}
    totals = {"root_to_shoot": 0.25} if name == "agb" else {}
    study = site.study(keys, validation=FEW_FOLDS, totals=totals)
    alone = phytomass.run(study, site.folder / name, workers=1)
    for file in alone.tables.keys() - {"features.csv"}:
        assert (site.out / name / file).read_text() == (alone.folder / file).read_text(), file
    assert (site.out / "features.csv").read_text() == (alone.folder / "features.csv").read_text()
    np.testing.assert_array_equal(read_map(site.out / name), read_map(alone.folder))
    own = results.targets[name]
    np.testing.assert_array_equal(own.map["estimate"], alone.map["estimate"])
    assert own.summary == alone.summary and set(own.warnings) == set(alone.warnings)
    assert own.model.predict(results.features).equals(alone.model.predict(results.features))
    for file, column in (("totals.csv", "total"), ("metrics.csv", "rmse")):
        rows = pd.read_csv(site.out / file).set_index("target").loc[[name]]
        np.testing.assert_allclose(rows[column], alone.tables[file][column], rtol=1e-5)
    np.testing.assert_allclose(results.plots[name], site.plots[name])


def test_the_features_of_the_maps_are_computed_once(both):
    site, _, _, windows = both
    assert windows.count(site.truth.shape) == 1


def test_models_that_select_other_features_give_the_maps_that_they_give_alone(tmp_path):
    site = Site.make(tmp_path, side=70)
    site.plots["agb"] = 600 * site.plots["nir"]
    ratio = site.plots["nir"] / site.plots["red"]
    site.plots["cover"] = (ratio - 1) / (ratio + 1)
    site.plots["height"] = 1000 * site.plots["nir"] * site.plots["red"]
    red = site.bands["red"].copy()
    red[:5] = np.nan  # the model of agb reads no red, so its map has no gap
    write_raster(tmp_path / "image.tif", site.bands | {"red": red})
    sections = {"selection": {"method": "pearson", "most": 1}, "map": {"tile_size": 64}}
    keys = {"target": ["agb", "cover", "height"], "unit": ["Mg/ha", "", "m"]}
    formulas = {"formulas": {"product": "nir * red", "contrast": "(nir - red) / (nir + red)"}}
    study = site.study(keys, validation=FEW_FOLDS, features=formulas, **sections)
    results = phytomass.run(study, site.out, workers=1)
    for name, own in results.targets.items():
        alone = phytomass.predict(own.folder / "model", study, tmp_path / name, workers=1)
        np.testing.assert_array_equal(read_map(own.folder), read_map(alone.folder))
        assert np.isnan(read_map(own.folder)[0, :5]).all() == (name != "agb")
    chosen = [each.importances["feature"][0] for each in results.targets.values()]
    assert len(set(chosen)) == 3


def test_a_fold_keeps_its_number_where_a_target_has_no_plot_in_another(site):
    validation = {"strategy": "spatial", **FEW_FOLDS}
    alone = phytomass.fit(table_study(site, {}, validation=validation), site.out, workers=1)
    folds = alone.predictions["fold"]
    with_volume(site).plots.loc[folds == folds.min(), "volume"] = np.nan
    results = phytomass.fit(table_study(site, BOTH, validation=validation), site.out, workers=1)
    expected = folds[folds > folds.min()].tolist()
    assert results.targets["volume"].predictions["fold"].tolist() == expected


def test_results_ask_which_target_is_meant(both):
    with pytest.raises(InputError, match=r"targets\['agb'\].map"):
        _ = both[2].map


def test_predict_uses_the_plots_of_the_model_s_own_target(both):
    site, study, results, _ = both
    again = phytomass.predict(site.out / "volume/model", study, site.folder / "again", workers=1)
    own = results.targets["volume"]
    np.testing.assert_array_equal(read_map(again.folder), read_map(own.folder))
    assert again.totals["estimator"][0] == "model-assisted"
    assert again.totals["total"][0] == pytest.approx(own.totals["total"][0], rel=1e-4)


@pytest.mark.parametrize("strategy", ["auto", "holdout"])
def test_a_plot_that_lacks_one_target_serves_the_other_in_the_same_fold(site, strategy):
    with_volume(site).plots.loc[:19, "agb"] = np.nan
    site.plots.loc[70:, "volume"] = np.nan
    study = table_study(site, BOTH, validation={"strategy": strategy, **FEW_FOLDS})
    results = phytomass.fit(study, site.out, workers=1)
    assert (results.plots[["agb_status", "volume_status"]] == "used").sum().tolist() == [60, 70]
    agb, volume = (each.predictions.set_index("id")["fold"] for each in results.targets.values())
    common = site.plots["plot"][20:70]
    assert agb.reindex(common).count() >= 5 and agb.reindex(common).equals(volume.reindex(common))
    assert any(w.startswith("volume: Plots with no target") for w in results.warnings)


def test_a_target_that_is_in_one_shared_fold_is_refused(site):
    with_volume(site).plots["block"] = np.arange(80) // 20
    site.plots.loc[22:, "volume"] = np.nan
    study = table_study(site, BOTH, validation={"fold_column": "block"})
    with pytest.raises(InputError, match=r"^volume: .* study of its own"):
        phytomass.fit(study, site.out, workers=1)


def test_a_pattern_of_predictors_skips_every_target(site):
    table = with_volume(site).plots[["agb", "agb_se", "volume", "nir"]]
    plots = phytomass.read_plots(table, predictors="*", target_se=["agb_se", ""], **BOTH)
    assert plots.attrs["predictors"] == ["nir"]
    with pytest.raises(InputError, match="volume: 'volume' is the target"):
        phytomass.read_plots(table, predictors="volume", **BOTH)


def test_keys_and_joined_files_are_given_for_each_target():
    first = pd.DataFrame({"kg": [1000.0, 2000.0], "v": [150.0, np.nan]})
    other = {"path": pd.DataFrame({"b": [5000.0]}), "target": ["b", ""], "unit": ["g/m2", ""]}
    keys = {"target": ["kg", "v"], "unit": ["Mg/ha", "m3/ha"], "per_plot": ["kg", ""], "area": 500}
    with pytest.warns(UserWarning, match="^v: Plots with no target"):
        plots = phytomass.read_plots(first, **keys, shared_error=[0.1, 0], join=[other])
    np.testing.assert_allclose(plots["kg"], [20, 40, 50])
    np.testing.assert_allclose(plots["kg_se"], [2, 4, np.nan])
    assert plots["v_status"].tolist() == ["used", "no target", "no target"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"unit": "Mg/ha"}, "one value for each of agb, volume"),
        ({"target_se": "agb"}, "one value for each"),
        ({"allow_negative": True}, "Write false"),
        ({"target": ["agb", "AGB"]}, "same name"),
        ({"target": "agb"}, "the study has one target"),
        ({"expansion": {"forest_type": "oak"}}, "single target"),
    ],
)
def test_ambiguous_keys_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        phytomass.read_plots(pd.DataFrame({"agb": [1.0], "volume": [2.0]}), **BOTH | keys)


def test_a_list_of_one_target_keeps_the_layout_of_one(site):
    results = phytomass.prepare_plots(site.study({"target": ["agb"], "unit": ["Mg/ha"]}), site.out)
    assert list(results.plots) == ["id", "x", "y", "target", "status"] and not results.targets


def test_quadrats_that_lack_a_target_do_not_move_the_other_s_plot(site):
    with_volume(site).plots["plot"] = np.arange(80) // 2
    site.plots.loc[::4, "agb"] = np.nan
    both = site.study({"quadrats": True, **BOTH}, validation=FEW_FOLDS)
    alone = site.study({"quadrats": True, "target": "volume", "unit": "m3/ha"})
    together = phytomass.fit(both, site.out, workers=1).targets["volume"]
    apart = phytomass.fit(alone | {"validation": FEW_FOLDS}, site.folder / "alone", workers=1)
    pd.testing.assert_frame_equal(together.importances, apart.importances)


def tree_list():
    rng = np.random.default_rng(0)
    trees = pd.DataFrame({"plot": np.repeat(["a", "b", "c"], 8), "d": rng.uniform(8, 50, 24)})
    trees["vol"] = (2e-4 * trees["d"] ** 2.4).mask(trees.index == 23)
    return {"path": trees, "plot": "plot", "diameter": "d", "diameter_unit": "cm", "area": 400}


def test_a_tree_list_gives_each_target_as_it_would_alone(tmp_path):
    trees = tree_list()
    targets = {
        "AGB (t/ha)": {"equation": "0.1 * D^2.4", "errors": {"equation": 0.05}},
        "volume": {"amount": "vol", "amount_unit": "m3", "min_diameter": 10},
        "basal_area": "basal-area",
    }
    results = phytomass.prepare_plots({"trees": trees | {"targets": targets}}, tmp_path)
    for name, keys in targets.items():
        keys = {"equation": keys} if isinstance(keys, str) else keys
        alone = phytomass.prepare_plots({"trees": trees | keys}, tmp_path / "alone")
        pd.testing.assert_frame_equal(results.targets[name].plots, alone.plots)
    by_hand = (np.pi * (trees["path"]["d"] / 200) ** 2 * 25).groupby(trees["path"]["plot"]).sum()
    np.testing.assert_allclose(results.plots["basal_area"], by_hand)
    assert results.plots["volume"].isna().tolist() == [False, False, True]
    assert (tmp_path / "AGB_t_ha/trees.csv").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"equation": "zeng"}, "Move each of these keys"),
        ({"errors": {"equation": 0.2}}, "errors.equation"),
        ({"targets": {"a": {"Pinus": "zeng"}}}, "Unknown key 'Pinus'"),
        ({"targets": {"a": "zeng", "b": {"amount": "vol"}}}, r"trees.targets.b\]: Give amount and"),
    ],
)
def test_misplaced_keys_of_a_tree_list_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        phytomass.read_plots(trees=tree_list() | {"targets": {"a": "zeng", "b": "zeng"}} | keys)


@pytest.mark.filterwarnings("ignore:.*no target")
def test_the_python_functions_take_one_of_the_targets(site):
    with_volume(site).plots.loc[:9, "agb"] = np.nan
    keys = {"id": "plot", "x": "x", "y": "y", "crs": CRS}
    plots = phytomass.read_plots(site.plots, **keys, **BOTH, target_se=["agb_se", ""])
    sources = {"image": site.folder / "image.tif"}
    features = phytomass.extract_features(plots, sources, recipe="rf", workers=1)
    options = {"workers": 1, "strategy": "random", "also": []}
    with pytest.raises(InputError, match="several targets: agb, volume"):
        phytomass.cross_validate(LinearRegression(), features, plots, **options)
    for name, unit in UNITS.items():
        alone = phytomass.read_plots(site.plots, **keys, target=name, unit=unit)
        expected = phytomass.cross_validate(LinearRegression(), features, alone, **options)
        found = phytomass.cross_validate(
            LinearRegression(), features, plots, target=name, **options
        )
        pd.testing.assert_frame_equal(found.predictions, expected.predictions)


def test_the_weights_of_several_targets_survive_a_merge(site):
    table = with_volume(site).plots.assign(w=np.linspace(1, 5, 80))
    plots = phytomass.read_plots(table, id="plot", weight="w", **BOTH)
    merged = plots.merge(pd.DataFrame({"id": table["plot"], "note": 1}))
    found = phytomass.cross_validate(
        LinearRegression(), table[["nir"]], merged, target="volume", unit="m3/ha", workers=1
    )
    assert found.predictions["weight"].corr(table["w"]) == pytest.approx(1)


def test_folder_names_are_safe_and_distinct():
    names = ["CON", "figures", "Shared", "a/b", "a:b", "..", "map.tif", "生物量", "x" * 300]
    expected = [
        "target_CON",
        "figures_2",
        "Shared_2",
        "a_b",
        "a_b_2",
        "target",
        "map_tif",
        "生物量",
    ]
    assert list(folder_names(names).values()) == [*expected, "x" * 40]
