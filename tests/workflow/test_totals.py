import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from scipy import stats

import phytomass
from phytomass import InputError
from phytomass.geo.projection import LONLAT, transformer
from tests.workflow.site import PIXEL_HA, TRANSFORM, read_map, write_boxes, write_raster

HALVES = {"west": (0, 0, 60, 20), "east": (0, 20, 60, 60)}


def residuals(results):
    return results.predictions["observed"] - results.predictions["predicted"]


def test_a_random_sample_corrects_the_map_by_its_mean_residual(site):
    study = site.study({"design": "random", "unit": "g/m2"}, validation={"strategy": "random"})
    results = phytomass.run(study, site.out)
    whole, errors = results.totals.iloc[0], residuals(results)
    mean = read_map(site.out)[0].mean() + errors.mean()
    assert whole["mean"] == pytest.approx(mean, rel=1e-5)
    # Residuals depend on one another, which at most doubles the variance of their mean.
    assert 1 < np.hypot(whole["se_sampling"], whole["se_model"]) / errors.sem() < 2**0.5
    assert whole["area_ha"] == pytest.approx(3600 * PIXEL_HA, rel=1e-4)
    assert whole["total"] == pytest.approx(mean * 0.01 * 324, rel=1e-4)
    assert whole["co2"] == pytest.approx(whole["total"] * 0.47 * 44 / 12)
    plots_only = stats.t.interval(0.9, 79, site.plots["agb"].mean(), site.plots["agb"].sem())
    assert [whole["plots_mean_lower"], whole["plots_mean_upper"]] == pytest.approx(
        plots_only, rel=0.003
    )
    assert whole[["estimator", "n_plots", "total_unit"]].tolist() == ["model-assisted", 80, "Mg"]


def test_totals_do_not_depend_on_the_validation_strategy(site):
    tables = [
        phytomass.run(site.study({"design": "random"}, validation={"strategy": s}), site.out).totals
        for s in ("random", "spatial")
    ]
    pd.testing.assert_frame_equal(*(table.drop(columns="inapplicable_share") for table in tables))


def test_strata_are_weighted_by_their_areas(site):
    site.plots["half"] = np.where(site.plots["column"] < 20, "west", "east")
    plots = {"design": "stratified", "stratum": "half"}
    with pytest.raises(InputError, match=r"\[totals\] strata"):
        phytomass.run(site.study(plots), site.out)
    totals = {"strata": write_boxes(site.folder / "strata.gpkg", HALVES)}
    study = site.study(plots, totals=totals, validation={"strategy": "random"})
    results = phytomass.run(study, site.out)
    by_half, weights = residuals(results).groupby(site.plots["half"]), np.array([2 / 3, 1 / 3])
    whole = results.totals.iloc[0]
    assert whole["mean"] == pytest.approx(
        read_map(site.out)[0].mean() + weights @ by_half.mean(), 1e-5
    )
    error = np.sqrt(weights**2 @ site.plots["agb"].groupby(site.plots["half"]).sem() ** 2)
    half_width = whole["plots_mean_upper"] - whole["plots_mean"]
    assert half_width / error == pytest.approx(1.67, abs=0.02)


def test_zones_with_few_plots_get_the_eblup_and_odd_ones_are_named(site):
    boxes = HALVES | {"stand": (5, 5, 9, 9), "astride": (50, 50, 70, 70), "away": (90, 0, 99, 9)}
    totals = {"zones": write_boxes(site.folder / "zones.gpkg", boxes)}
    results = phytomass.run(site.study({"design": "random"}, totals=totals), site.out)
    table, estimate = results.totals.set_index("zone"), read_map(site.out)[0]
    assert table["area_ha"].tolist() == pytest.approx(
        np.multiply([3600, 1200, 2400, 16, 100, 0], PIXEL_HA), rel=1e-4
    )
    assert table["estimator"][:4].tolist() == ["model-assisted"] * 3 + ["eblup"]
    assert table["map_mean"]["stand"] == pytest.approx(estimate[5:9, 5:9].mean(), rel=1e-5)
    assert table["mean_lower"]["stand"] < site.truth[5:9, 5:9].mean() < table["mean_upper"]["stand"]
    # Errors are shared by neighbours, so 16 pixels are far from 16 independent draws.
    assert (
        table["mean_upper"]["stand"] - table["mean"]["stand"]
        > 1.5 * 1.645 * results.metrics["rmse"][0] / 4
    )
    assert "outside" in table["note"]["astride"]
    assert any("do not sum" in warning for warning in results.warnings)


def test_a_class_raster_gives_zones(site):
    classes = write_raster(site.folder / "zones.tif", {"z": np.tile([7] * 15 + [3] * 45, (60, 1))})
    totals = phytomass.run(site.study(totals={"zones": classes}), site.out).totals
    assert totals["zone"].tolist() == ["all", "3", "7"]
    assert totals["total"][1:].sum() == pytest.approx(totals["total"][0])
    assert totals["mean_lower"][0] < site.truth.mean() < totals["mean_upper"][0]


def test_cloud_and_ground_off_the_rasters_are_unmapped_not_forgotten(site):
    site.bands["red"][:6] = np.nan
    write_raster(site.folder / "image.tif", site.bands)
    area = write_boxes(site.folder / "area.gpkg", {"a": (0, 0, 60, 70)})
    whole = phytomass.run(site.study(map={"area": area}), site.out).totals.iloc[0]
    assert whole["unmapped_ha"] == pytest.approx((360 + 600) * PIXEL_HA, rel=1e-4)
    in_gaps = site.plots["agb"][site.plots["row"] < 6].mean() * whole["unmapped_ha"]
    assert whole["total_with_gaps"] == pytest.approx(whole["total"] + in_gaps, rel=1e-4)
    spread = whole["total_with_gaps_upper"] / whole["total_with_gaps"]
    assert spread > whole["total_upper"] / whole["total"]


def test_web_mercator_pixels_count_by_their_ground_area(site):
    at_45_north = Affine(30, 0, 0, 0, -30, 5_621_521 + 900)
    write_raster(site.folder / "image.tif", site.bands, "EPSG:3857", at_45_north)
    site.plots["x"], site.plots["y"] = at_45_north @ ~TRANSFORM @ (site.plots["x"], site.plots["y"])
    totals = phytomass.run(site.study({"crs": "EPSG:3857"}), site.out).totals
    assert totals["area_ha"][0] == pytest.approx(324 / 2, rel=0.002)


def test_only_plots_of_the_mapped_season_correct_the_total(site):
    site.plots["day"] = ["2022-04-01", "2022-08-01"] * 40
    study = site.study({"design": "random", "date": "day"}, map={"date": "2022-08-10"})
    whole = phytomass.run(study, site.out).totals.iloc[0]
    assert whole["n_plots"] == 40
    assert whole["plots_mean"] == pytest.approx(site.plots["agb"][1::2].mean())


def test_no_total_is_given_where_most_of_the_map_is_unfamiliar(site):
    site.bands["nir"][20:] += 5
    write_raster(site.folder / "image.tif", site.bands)
    site.plots = site.plots[site.plots["row"] < 20]
    results = phytomass.run(site.study(), site.out)
    assert results.totals[["total", "carbon"]].isna().all(axis=None)
    assert any("no total" in warning for warning in results.warnings)


def test_folds_that_keep_other_features_than_the_map_still_give_a_total(site):
    noise = np.random.default_rng(0).normal(size=(12, 60, 60))
    write_raster(site.folder / "image.tif", site.bands | {f"n{i}": b for i, b in enumerate(noise)})
    area = write_boxes(site.folder / "area.gpkg", {"a": (-5, -3, 60, 60)})
    selection = {"method": "pearson", "significance": 0.5, "most": 4}
    whole = phytomass.run(
        site.study(selection=selection, map={"area": area}), site.out
    ).totals.iloc[0]
    assert whole["mean_lower"] < site.truth.mean() < whole["mean_upper"]


def test_strata_whose_names_agree_only_by_chance_are_told_by_position(site):
    site.plots["half"] = np.where(site.plots["column"] < 20, 2, 1)
    strata = write_boxes(site.folder / "strata.gpkg", dict(zip("12", HALVES.values(), strict=True)))
    study = site.study({"design": "stratified", "stratum": "half"}, totals={"strata": strata})
    results = phytomass.run(study, site.out)
    means = site.plots.groupby("half")["agb"].mean()
    assert results.totals["plots_mean"][0] == pytest.approx(means @ np.array([2 / 3, 1 / 3]))
    assert any("stratum that it lies in" in warning for warning in results.warnings)


def test_visits_without_ids_are_not_pooled_over_seasons(site):
    spring = site.plots.assign(day="2022-04-01", agb=site.plots["agb"] / 2)
    summer = site.plots.assign(day="2022-08-01")
    site.plots = pd.concat([spring, summer])
    sources = {"image": {"path": write_raster(site.folder / "2022-08-03.tif", site.bands)}}
    study = site.study({"id": None, "design": "random", "date": "day"}, sources=sources)
    whole = phytomass.run(study, site.out).totals.iloc[0]
    assert whole["plots_mean"] == pytest.approx(summer["agb"].mean())
    assert whole["mean_lower"] < site.truth.mean() < whole["mean_upper"]


def test_a_mask_is_read_as_classes_without_being_called_so(site):
    fine = np.tile([[10, 10], [10, 30]], (60, 60))
    fine[:, 80:] = 30
    halved = TRANSFORM @ Affine.scale(0.5)
    study = site.study(map={"mask": {"source": "cover", "keep": [10]}})
    cover = {"path": write_raster(site.folder / "cover.tif", {"c": fine}, transform=halved)}
    study["sources"]["cover"] = cover
    area = phytomass.run(study, site.out).totals["area_ha"][0]
    assert area == pytest.approx(2400 * PIXEL_HA, rel=1e-4)
    cover["sensor"] = "dem"
    with pytest.raises(InputError, match="single map of classes"):
        phytomass.run(study, site.out)


def moved_study(site, crs, transform, zones):
    """The site on another grid, with its plots in longitude and latitude."""
    write_raster(site.folder / "image.tif", site.bands, crs, transform)
    x, y = transform @ (site.plots["column"] + 0.5, site.plots["row"] + 0.5)
    longitude, site.plots["y"] = transformer(crs, LONLAT).transform(x, y)
    site.plots["x"] = (longitude + 180) % 360 - 180
    zones.to_file(site.folder / "zones.gpkg")
    return site.study({"crs": LONLAT, "radius": 5}, totals={"zones": site.folder / "zones.gpkg"})


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", Affine(3e-4, 0, 179.991, 0, -3e-4, -16.8)),
        ("EPSG:32760", Affine(30, 0, 818_900, 0, -30, 8_140_000)),
    ],
)
def test_plots_area_and_zones_may_span_the_antimeridian(site, crs, transform):
    parts = [shapely.box(*transform @ (a, 60), *transform @ (b, 0)) for a, b in [(0, 20), (20, 60)]]
    in_fiji_grid = gpd.GeoDataFrame(geometry=parts, crs=crs).to_crs("EPSG:3460")
    study = moved_study(site, crs, transform, in_fiji_grid)
    results = phytomass.run(study | {"map": {"area": study["totals"]["zones"]}}, site.out)
    assert site.plots["x"].min() < 0 < site.plots["x"].max()
    assert results.features["image_nir"].tolist() == pytest.approx(site.plots["nir"].tolist())
    assert results.totals["n_plots"][0] == 80
    hectares = in_fiji_grid.area / 1e4
    assert results.totals["area_ha"].tolist() == pytest.approx([hectares.sum(), *hectares], 1e-3)


def test_zones_across_the_world_hold_only_their_own_ground(site):
    boxes = [shapely.box(-175, -60, -150, 60), shapely.box(-180, -90, 180, 90)]
    zones = gpd.GeoDataFrame({"name": ["pacific", "world"]}, geometry=boxes, crs=LONLAT)
    study = moved_study(site, "EPSG:32633", Affine(30, 0, 5e5, 0, -30, 5e6), zones)
    areas = phytomass.run(study, site.out).totals["area_ha"]
    assert areas.tolist() == pytest.approx([324, 0, 324], rel=1e-3)


def test_ground_in_no_stratum_is_not_taken_for_a_random_sample(site):
    site.plots["half"] = np.where(site.plots["column"] < 20, "west", "east")
    strata = write_boxes(site.folder / "strata.gpkg", {"west": HALVES["west"]})
    study = site.study({"design": "stratified", "stratum": "half"}, totals={"strata": strata})
    results = phytomass.run(study, site.out)
    assert results.totals["estimator"][0] == "model-based"
    assert any("design cannot be used" in warning for warning in results.warnings)


def test_an_area_outside_its_own_crs_is_refused(site):
    area = gpd.GeoSeries([shapely.box(9e8, 3e8, 1e9, 4e8)], crs="EPSG:32633")
    area.to_file(site.folder / "area.gpkg")
    with pytest.raises(InputError, match="Assign its true CRS"):
        phytomass.run(site.study(map={"area": site.folder / "area.gpkg"}), site.out)


@pytest.mark.parametrize("kind", ["polygons", "raster"])
def test_strata_weight_the_accuracy_of_a_study_without_imagery(site, kind):
    site.plots["half"] = np.where(site.plots["column"] < 20, 1, 2)
    site.plots = site.plots[(site.plots["half"] == 1) | (site.plots.index % 3 == 0)]
    if kind == "raster":
        strata = write_raster(site.folder / "s.tif", {"s": np.tile([1] * 20 + [2] * 40, (60, 1))})
    else:
        strata = write_boxes(site.folder / "s.gpkg", dict(zip("12", HALVES.values(), strict=True)))
    plots = {"design": "stratified", "stratum": "half", "predictors": ["nir"]}
    results = phytomass.fit(site.study(plots, sources={}, totals={"strata": strata}), site.out)
    weights = results.predictions["weight"]
    share = weights[site.plots["half"].to_numpy() == 1].sum() / weights.sum()
    assert share == pytest.approx(1 / 3, rel=2e-3)


def test_a_target_in_co2_is_not_converted_again(site):
    whole = phytomass.run(site.study({"unit": "tCO2e/ha"}), site.out).totals.iloc[0]
    assert whole["total_unit"] == "Mg CO2e"
    assert whole["co2"] == pytest.approx(whole["mean"] * whole["area_ha"])
    assert whole["carbon"] == pytest.approx(whole["co2"] * 12 / 44)
