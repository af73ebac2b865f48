"""Accuracy and dates under real sampling designs, on a simulated site."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from sklearn.dummy import DummyRegressor
from sklearn.neighbors import KNeighborsRegressor

import phytomass
from phytomass import InputError
from tests.workflow.site import PIXEL, Site, read_map, write_boxes, write_raster

QUICK = {"validation": {"folds": 3}}


def run(site, study, command=phytomass.run):
    return command(study, site.out, workers=1)


def test_accuracy_weights_each_stratum_by_its_area(site):
    site.plots["st"] = np.where(site.plots["row"] < 20, "north", "south")
    site.plots = site.plots[(site.plots["st"] == "north") | (site.plots.index % 3 == 0)]
    strata = write_boxes(
        site.folder / "s.gpkg", {"north": (0, 0, 20, 60), "south": (20, 0, 60, 60)}
    )
    keys = {"design": "stratified", "stratum": "st"}
    found = run(site, site.study(keys, totals={"strata": strata}, **QUICK), phytomass.fit)
    errors = (found.predictions["predicted"] - found.predictions["observed"]).to_numpy()
    by_stratum = pd.DataFrame({"bias": errors, "mse": errors**2}).groupby(site.plots["st"].array)
    bias, mse = np.average(by_stratum.mean(), axis=0, weights=[1, 2])
    assert found.metrics.loc[0, ["bias", "rmse"]].tolist() == pytest.approx([bias, mse**0.5], 1e-3)

    plots = phytomass.read_plots(**site.study(keys)["plots"])
    features = phytomass.extract_features(plots, {"image": site.folder / "image.tif"}, recipe="rf")
    scored = phytomass.cross_validate(DummyRegressor(), features, plots, strata=strata)
    assert np.allclose(scored.predictions["weight"], found.predictions["weight"])


@pytest.mark.parametrize("limit", ["area", "mask"])
def test_only_the_plots_on_the_mapped_ground_score_it(tmp_path, limit):
    site = Site.make(tmp_path, count=150)
    inside = site.plots["column"] < 24
    site.plots["agb"] *= inside  # the bare ground outside is easy to predict
    study = site.study(**QUICK)
    if limit == "area":
        study["map"] = {"area": write_boxes(tmp_path / "a.gpkg", {"west": (0, 0, 60, 24)})}
    else:
        cover = write_raster(tmp_path / "cover.tif", {"cover": np.indices((60, 60))[1] // 24 + 1})
        study["sources"]["cover"] = {"path": cover, "sensor": "classes"}
        study["map"] = {"mask": {"source": "cover", "keep": [1]}}
    found = run(site, study, phytomass.fit)
    errors = found.predictions.eval("predicted - observed")[inside]
    assert found.metrics["n"][0] == inside.sum()
    assert found.metrics["rmse"][0] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_plots_without_a_value_widen_the_total_only_if_they_are_in_the_area(site):
    west, plots = site.plots["column"] < 30, site.plots.copy()
    area = {"area": write_boxes(site.folder / "a.gpkg", {"west": (0, 0, 60, 30)})}
    site.plots = plots.assign(agb=plots["agb"].where(west))
    complete = run(site, site.study({"design": "random"}, map=area, **QUICK)).totals.iloc[0]
    found = run(site, site.study({"design": "random"}, **QUICK)).totals.iloc[0]
    assert complete["nonresponse_share"] == 0
    assert found["nonresponse_share"] == pytest.approx(1 - west.mean())
    assert found["se_model"] > (0.95 - west.mean()) * plots["agb"][west].std(ddof=0)


def test_overlapping_strata_are_refused_unless_the_later_is_cut_out(site):
    site.plots["st"] = np.where(site.plots["row"] < 20, "north", "rest")
    boxes = {"north": (0, 0, 20, 60), "rest": (0, 0, 60, 60)}

    def fit(boxes):
        strata = {"strata": write_boxes(site.folder / "s.gpkg", boxes)}
        study = site.study({"design": "stratified", "stratum": "st"}, totals=strata, **QUICK)
        return run(site, study, phytomass.fit)

    with pytest.raises(InputError, match="'north' and 'rest'"):
        fit(boxes)
    weights = fit(dict(reversed(boxes.items()))).predictions["weight"]
    assert weights[site.plots["st"] == "north"].sum() / weights.sum() == pytest.approx(1 / 3, 1e-3)


def test_unmeasured_plots_neither_score_the_map_nor_calibrate_it(tmp_path):
    site = Site.make(tmp_path, count=400)
    site.plots[50:].assign(agb=0.6 * site.plots["agb"]).to_csv(tmp_path / "lidar.csv")
    site.plots = site.plots[:50]
    lidar = site.study()["plots"] | {"path": str(tmp_path / "lidar.csv"), "measured": False}
    found = run(site, site.study({"join": [lidar]}, **QUICK))
    estimate, lower, upper, _ = read_map(site.out)
    assert found.metrics["n"][0] == len(found.predictions) == 50
    true_rmse = np.sqrt(np.mean((estimate - site.truth) ** 2))
    assert found.metrics["rmse"][0] == pytest.approx(true_rmse, rel=0.15)
    assert estimate.mean() == pytest.approx(site.truth.mean(), rel=0.05)
    assert np.mean((lower <= site.truth) & (site.truth <= upper)) > 0.8


def test_an_oversampled_kind_of_plot_does_not_set_the_level_of_the_map(tmp_path):
    site = Site.make(tmp_path, count=200)
    dense = site.plots.index >= 50  # three quarters of the plots stand for a tenth of the area
    site.plots = site.plots.assign(agb=site.plots["agb"] + 60 * dense, w=np.where(dense, 1, 27))
    run(site, site.study({"weight": "w"}, **QUICK))
    assert read_map(site.out)[0].mean() == pytest.approx(site.truth.mean() + 6, abs=8)


def test_an_unmeasured_plot_beside_a_held_out_plot_does_not_train_its_fold(site):
    site.plots["agb"] = np.random.default_rng(0).uniform(50, 250, len(site.plots))
    site.plots.assign(x=site.plots["x"] + 0.8 * PIXEL).to_csv(site.folder / "copies.csv")
    copies = site.study()["plots"] | {"path": str(site.folder / "copies.csv"), "measured": False}
    plots = phytomass.read_plots(**site.study({"join": [copies]})["plots"])
    features = pd.DataFrame({"east": plots["x"], "north": plots["y"]})
    found = phytomass.cross_validate(KNeighborsRegressor(1), features, plots, strategy="random")
    assert (found.predictions["predicted"] != found.predictions["observed"]).all()


@pytest.mark.filterwarnings("ignore:The outlier screen")
def test_outliers_are_screened_in_each_fold_and_are_still_scored():
    values = np.r_[900, 300, np.arange(100, 128.0)]
    table = pd.DataFrame({"agb": values})
    plots = phytomass.read_plots(table, target="agb", outliers=3)
    features = pd.DataFrame({"f": np.arange(30) % 7})
    found = phytomass.cross_validate(DummyRegressor(), features, plots, strategy="leave-one-out")
    # 300 is an outlier only among the plots that train the fold of 900.
    assert found.predictions["predicted"][0] == pytest.approx(values[2:].mean())
    assert found.predictions["predicted"][2] == pytest.approx(np.delete(values, [0, 2]).mean())
    assert found.model.constant_.item() == pytest.approx(values[1:].mean())
    assert found.metrics["n"][0] == 30


def test_an_outlier_is_marked_and_stays_in_the_sample(site):
    site.plots.loc[3, "agb"] = 1400
    found = run(site, site.study({"outliers": 3, "design": "random"}, **QUICK))
    assert found.plots.loc[found.plots["status"] != "used", "status"].to_dict() == {3: "outlier"}
    assert found.totals["plots_mean"][0] == pytest.approx(site.plots["agb"].mean())
    assert read_map(site.out)[0].max() < 300


def test_errors_are_said_to_be_of_an_area_the_size_of_a_plot(site):
    found = run(site, site.study({"size": [90, 90]}, **QUICK))
    assert "one plot (8,100 m²)" in found.summary[0] and "do not hold for it" in found.summary[0]
    with rasterio.open(site.out / "map.tif") as raster:
        assert "8,100 m²" in raster.tags()["interval_support"]


def dated_study(site, growth, surveys, **sections):
    """Write a scene for each day of `growth`, and survey the plots on the days of `surveys`."""
    for day, factor in growth.items():
        write_raster(site.folder / f"scene_{day}.tif", {"greenness": site.truth * factor / 500})
    days = np.resize(list(surveys), len(site.plots))
    site.plots = site.plots.assign(day=days, agb=site.plots["agb"] * [surveys[d] for d in days])
    sources = {"image": {"path": str(site.folder / "scene_*.tif")}}
    return site.study({"date": "day", "design": "random"}, sources=sources, **QUICK, **sections)


MONTHS = {"2023-05-10": 0.5, "2023-06-10": 1, "2023-07-10": 1.7, "2023-08-10": 1.2}
TWO_MONTHS = {"2023-06-10": 1, "2023-07-10": 1.7}


@pytest.mark.parametrize(
    ("growth", "surveys"),
    [
        (MONTHS, MONTHS),
        (TWO_MONTHS, TWO_MONTHS),
        ({"2019-07-01": 1.2, "2023-07-01": 1.7}, {"2019-10-01": 1.2, "2023-10-01": 1.7}),
    ],
)
def test_a_mapped_date_chooses_its_scenes(site, growth, surveys):
    study = dated_study(site, growth, surveys, map={"date": "2023-07-10"})
    found = run(site, study)
    scored = found.predictions.query("weight > 0")["date"] if surveys is growth else None
    assert scored is None or set(scored.astype(str)) == {"2023-07-10"}
    assert len(found.predictions) == len(site.plots)
    mapped = read_map(site.out)
    assert mapped[0].mean() == pytest.approx(1.7 * site.truth.mean(), rel=0.03)
    phytomass.predict(site.out / "model", study, site.folder / "again", workers=1)
    assert np.array_equal(read_map(site.folder / "again"), mapped)


@pytest.mark.parametrize("sections", [{}, {"map": {"date": "2023-07-15"}}])
def test_plots_that_are_years_older_than_the_map_are_refused(site, sections):
    study = dated_study(site, {"2023-07-15": 1.6}, {"2008-07-10": 1}, **sections)
    with pytest.raises(InputError, match=r"15.0 years.*\[map\] date = 2008-07-10"):
        run(site, study)


@pytest.mark.parametrize(
    ("day", "sections"), [("2021-06-01", {}), ("2008-07-10", {"map": {"date": "2008-07-10"}})]
)
def test_a_short_gap_and_a_map_of_the_survey_date_have_totals(site, day, sections):
    found = run(site, dated_study(site, {"2023-07-15": 1.6}, {day: 1}, **sections))
    assert found.totals["mean"][0] == pytest.approx(site.truth.mean(), rel=0.03)
