import json

import numpy as np
import pandas as pd
import pytest
import rasterio

import phytomass
from phytomass import InputError
from tests.workflow.site import read_map, write_boxes, write_raster

METRICS = (
    "model features validation headline n r2 rmse rmse_percent mae mape bias lccc rpd coverage"
)
TOTALS = "zone area_ha mean mean_lower mean_upper total total_lower total_upper estimator n_plots"


def test_a_run_writes_every_output_and_its_error_is_honest(site):
    results = phytomass.run(site.study(report=True), site.out)
    assert list(results.plots)[:5] == ["id", "x", "y", "target", "status"]
    assert list(results.features) == ["id", "image_red", "image_nir"]
    assert list(results.predictions) == ["id", "fold", "observed", "predicted", "lower", "upper"]
    assert list(results.metrics) == METRICS.split()
    assert list(results.totals)[:11] == [*TOTALS.split(), "unmapped_ha"]
    assert {"model", "report.html", "run.json"} < {file.name for file in site.out.iterdir()}
    pd.testing.assert_frame_equal(pd.read_csv(site.out / "metrics.csv"), results.metrics)
    with rasterio.open(site.out / "map.tif") as raster:
        assert raster.descriptions == ("estimate", "lower", "upper", "applicable")
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (raster.dtypes[0], raster.units[0]) == ("float32", "Mg/ha")
        estimate, lower, upper, applicable = raster.read()
    [headline] = results.metrics[results.metrics["headline"]].itertuples()
    errors = results.predictions["predicted"] - results.predictions["observed"]
    assert headline.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert headline.rmse == pytest.approx(np.sqrt(np.mean((estimate - site.truth) ** 2)), rel=0.25)
    assert 0.8 < np.mean((lower <= site.truth) & (site.truth <= upper)) < 0.98
    assert set(np.unique(applicable)) == {0, 1}
    assert "<iframe" in results._repr_html_()


@pytest.mark.parametrize("recipe", ["rf", "auto"])
def test_results_are_the_same_for_any_workers_and_tiles(site, recipe):
    zones = write_boxes(site.folder / "zones.gpkg", {"a": (0, 0, 60, 25), "b": (3, 30, 9, 41)})
    study = site.study({"radius": 25}, recipe=recipe, totals={"zones": zones})
    one = phytomass.run(study, site.folder / "one", workers=1)
    three = phytomass.run(study, site.folder / "three", workers=3)
    tiled = phytomass.run(study | {"map": {"tile_size": 17}}, site.folder / "tiled", workers=2)
    assert np.array_equal(read_map(one.folder), read_map(three.folder))
    for name in ("predictions", "metrics", "totals"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(three, name), check_exact=True)
    np.testing.assert_allclose(read_map(tiled.folder), read_map(one.folder), rtol=1e-5)
    pd.testing.assert_frame_equal(tiled.totals, one.totals, rtol=1e-5)


def test_plots_and_pixels_have_the_same_features(site):
    features = {"context": {"bands": ["all"], "pixels": [2]}, "texture": {"bands": ["nir"]}}
    study = site.study({"radius": 40}, features=features, map={"tile_size": 32})
    table = phytomass.prepare_features(study, site.out, raster=True).features.set_index("id")
    with rasterio.open(site.out / "features.tif") as raster:
        assert list(raster.descriptions) == list(table)
        at_plots = raster.read()[:, site.plots["row"], site.plots["column"]].T
    np.testing.assert_allclose(at_plots, table, rtol=2e-3, atol=1e-4)


def test_gaps_area_and_mask_limit_the_map(site):
    site.bands["nir"][:10] = np.nan
    write_raster(site.folder / "image.tif", site.bands)
    cover = write_raster(site.folder / "cover.tif", {"c": np.tile([10] * 40 + [30] * 20, (60, 1))})
    area = write_boxes(site.folder / "area.gpkg", {"a": (0, 0, 50, 60)}, crs="EPSG:4326")
    study = site.study(map={"area": area, "mask": {"source": "cover", "keep": [10]}})
    study["sources"]["cover"] = {"sensor": "classes", "path": cover}
    results = phytomass.run(study, site.out)
    expected = np.zeros((50, 60), bool)
    expected[10:, :40] = True
    assert (np.isfinite(read_map(site.out)) == expected).all()
    assert list(results.features) == ["id", "image_red", "image_nir"]
    assert (results.plots["status"] == "no data in image").sum() == (site.plots["row"] < 10).sum()


def test_block_means_leave_out_gaps_and_keep_partial_blocks(site):
    site.bands["red"][:3, :5] = np.nan
    write_raster(site.folder / "image.tif", site.bands)
    phytomass.run(site.study(map={"aggregate": 210}), site.out)
    padded = np.pad(read_map(site.out)[0], (0, 3), constant_values=np.nan)
    expected = np.nanmean(padded.reshape(9, 7, 9, 7), axis=(1, 3))
    np.testing.assert_allclose(read_map(site.out, "map_aggregated.tif")[0], expected, rtol=1e-5)


def test_plots_off_the_rasters_get_a_status_and_a_warning(site):
    site.plots.loc[:1, "x"] += 9000
    results = phytomass.fit(site.study(), site.out)
    assert results.plots["status"].tolist() == ["off the rasters"] * 2 + ["used"] * 78
    assert any("p0, p1" in warning for warning in results.warnings)
    assert json.loads((site.out / "run.json").read_text())["warnings"] == list(results.warnings)


def test_a_table_alone_is_fitted_from_a_dataframe(site):
    site.plots.loc[0, ["red", "nir"]] = np.nan
    site.plots.loc[1, "red"] = np.nan
    plots = {"path": site.plots, "target": "agb", "predictors": ["red", "nir"]}
    results = phytomass.run({"recipe": "rf", "report": False, "plots": plots}, site.out)
    assert results.plots["status"][:2].tolist() == ["no predictor values", "used"]
    assert results.metrics.loc[0, ["validation", "n"]].tolist() == ["random", 79]
    assert results.totals is None


@pytest.mark.parametrize("strategy", ["knndm", "random", "spatial", "leave-one-out", "holdout"])
def test_plots_that_share_a_pixel_cannot_leak(site, strategy):
    site.plots = site.plots[:25].assign(agb=np.random.default_rng(1).uniform(0, 300, 25))
    site.plots = pd.concat([site.plots.assign(x=site.plots["x"] + shift) for shift in range(4)])
    site.plots["plot"] = range(100)
    results = phytomass.fit(site.study(validation={"strategy": strategy}), site.out)
    assert (results.predictions.groupby("observed")["fold"].nunique() == 1).all()
    assert results.metrics["r2"][0] < 0.4


def test_given_folds_are_kept_unless_they_split_a_group(site):
    site.plots["fold"], site.plots["stand"] = list("abcd") * 20, np.arange(80) // 2
    study = site.study(validation={"fold_column": "fold"})
    assert phytomass.fit(study, site.out).predictions["fold"].tolist() == list("abcd") * 20
    study["plots"]["group"] = "stand"
    with pytest.raises(InputError, match="split the plots of one group"):
        phytomass.fit(study, site.out)


def test_extra_schemes_are_extra_rows(site):
    site.plots["day"] = ["2021-07-01", "2022-07-01"] * 40
    also = ["random", "spatial", "leave-one-out", "holdout", "regions", "periods"]
    study = site.study({"date": "day"}, validation={"also": also, "paired_tests": True})
    metrics = phytomass.fit(study, site.out).metrics
    tested = metrics[metrics["model"] == "forest"].set_index("validation")["n"]
    assert tested.pop("holdout") == 16
    assert tested.tolist() == [80] * 6
    assert metrics["headline"].sum() == 1
    assert (
        pd.read_csv(site.out / "comparisons.csv").query("model == 'mean'")["wilcoxon_p"].iloc[0]
        < 0.001
    )


def test_bartlett(data, tmp_path):
    results = phytomass.run(data.parent / "studies/bartlett.toml", tmp_path)
    table = pd.read_csv(data / "bartlett/plots.csv").iloc[:, -11:]
    assert np.array_equal(results.features[[f"stack_{name}" for name in table]], table)
    assert results.totals["area_ha"][0] == pytest.approx(1133, rel=0.02)
    assert results.totals["estimator"][0] == "model-assisted"
    assert 0.15 < results.metrics["r2"][0] < 0.35


def test_a_predictor_cannot_take_a_reserved_name(site):
    site.plots["@east"] = site.plots["x"]
    with pytest.raises(InputError, match="@east are reserved"):
        phytomass.fit(site.study({"predictors": ["@east"]}, sources={}), site.out)


def test_blocks_that_fill_the_map_leave_no_sliver(site):
    phytomass.run(site.study(map={"aggregate": 100}), site.out)
    assert read_map(site.out, "map_aggregated.tif").shape == (1, 18, 18)


def test_ratios_of_roots_without_strata_are_refused_before_fitting(site):
    study = site.study(totals={"root_to_shoot": {"moist": 0.2}})
    with pytest.raises(phytomass.InputError, match="root_to_shoot by stratum needs"):
        phytomass.run(study, site.out)
    assert not site.out.exists()
