import shutil

import dask.array as da
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import shapely
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from odc.geo.xr import wrap_xr

import phytomass
from phytomass import InputError, estimate_totals
from phytomass.core.bands import MAP_BANDS
from tests.workflow.site import CRS, TRANSFORM, Site, write_boxes, write_raster

HALVES = {"west": (0, 0, 60, 20), "east": (0, 20, 60, 60)}
NUMBERS = ["area_ha", "mean", "mean_lower", "mean_upper", "total", "unmapped_ha", "n_plots"]


@pytest.fixture
def site(tmp_path):
    return Site.make(tmp_path)


@pytest.fixture
def values(site):
    """Another maker's map of the simulated site. It reads about 20 Mg/ha too high."""
    return np.round(170 + 800 * (site.bands["nir"] - 0.3))


@pytest.fixture
def path(site, values):
    return write_raster(site.folder / "theirs.tif", {"agb": values})


def read_plots(site, **keys):
    columns = {"id": "plot", "x": "x", "y": "y", "crs": CRS, "target": "agb", "unit": "Mg/ha"}
    return phytomass.read_plots(site.plots, **columns | {"design": "random"} | keys)


def textbook(site, values, predicted=None, factor=1):
    """The difference estimator's mean and standard error."""
    at_plots = values[site.plots["row"], site.plots["column"]]
    residuals = site.plots["agb"] - (at_plots if predicted is None else predicted)
    mean = values.mean() + residuals.mean()
    return pytest.approx([mean, residuals.sem() * np.sqrt(factor)], rel=1e-5)


def means(table):
    return [table["mean"][0], np.hypot(table["se_sampling"][0], table["se_model"][0])]


def test_another_makers_map_is_corrected_by_plot_minus_map(site, values, path):
    table = estimate_totals(path, read_plots(site))
    assert means(table) == textbook(site, values)
    assert table["total"][0] == pytest.approx(table["mean"][0] * 324, rel=1e-4)
    assert table["inapplicable_share"].isna().all()
    points = gpd.points_from_xy(site.plots["x"], site.plots["y"], crs=CRS)
    plain = gpd.GeoDataFrame(site.plots[["agb"]], geometry=points).to_crs("EPSG:4326")
    keys = {"design": "random", "target": "agb", "unit": "Mg/ha", "carbon_fraction": 0.5}
    table = estimate_totals(path, plain, **keys)
    assert means(table) == textbook(site, values)
    assert table["carbon"][0] == table["total"][0] / 2


def test_the_map_is_averaged_over_each_plot(site, values, path):
    site.plots = site.plots.query("0 < row < 59 and 0 < column < 59")
    x, y = site.plots["x"], site.plots["y"]
    squares = shapely.box(x - 45, y - 45, x + 45, y + 45)
    plots = gpd.GeoDataFrame(site.plots[["agb"]], geometry=squares, crs=CRS)
    cells = site.plots[["row", "column"]].to_numpy()
    blocks = np.array([values[r - 1 : r + 2, c - 1 : c + 2].mean() for r, c in cells])
    table = estimate_totals(path, plots, design="random", target="agb", unit="Mg/ha")
    assert means(table) == textbook(site, values, blocks)


def test_every_form_of_a_map_gives_the_same_totals(site, values):
    values[:4] = np.nan
    plots = read_plots(site)
    expected = estimate_totals(write_raster(site.folder / "a.tif", {"": values}), plots)[NUMBERS]
    assert expected["unmapped_ha"][0] == pytest.approx(240 * 0.09, rel=1e-4)
    packed = site.folder / "packed.tif"
    layout = {"count": 1, "height": 60, "width": 60, "dtype": "int16", "nodata": -1}
    south_up = TRANSFORM @ Affine(1, 0, 0, 0, -1, 60)
    with rasterio.open(packed, "w", "GTiff", crs=CRS, transform=south_up, **layout) as file:
        file.write(np.nan_to_num((values[::-1] + 50) * 10, nan=-1).astype("int16"), 1)
        file.scales, file.offsets = [0.1], [-50]
    array = wrap_xr(values, GeoBox((60, 60), TRANSFORM, CRS))
    with rioxarray.open_rasterio(packed) as stored:
        forms = {
            "scaled and south-up": packed,
            "zipped": shutil.make_archive(site.folder / "a", "zip", site.folder, "a.tif"),
            "rioxarray": stored.load(),
            "odc-geo": array,
            "lazy": array.copy(data=da.from_array(values, 25)),
            "turned": array[::-1].T,
            "dataset": xr.Dataset({"error": array / 9, "estimate": array}),
            "undeclared nodata": {"path": array.fillna(999), "nodata": 999},
        }
    for name, form in forms.items():
        found = estimate_totals(form, plots)[NUMBERS]
        pd.testing.assert_frame_equal(found, expected, rtol=1e-5, obj=name)


def test_one_of_several_bands_must_be_chosen(site, values):
    path = write_raster(site.folder / "two.tif", {"sd": values / 9, "agb": values})
    with pytest.raises(InputError, match="the bands sd, agb"):
        estimate_totals(path, read_plots(site))
    for band in ("agb", 2):
        assert means(estimate_totals(path, read_plots(site), band=band)) == textbook(site, values)


def test_the_maps_unit_is_converted_or_refused(site, values):
    path, plots = write_raster(site.folder / "kg.tif", {"agb": values / 10}), read_plots(site)
    with rasterio.open(path, "r+") as file:
        file.units = ["kg m-2"]
    assert means(estimate_totals(path, plots)) == textbook(site, values)
    array = wrap_xr(values / 10, GeoBox((60, 60), TRANSFORM, CRS)).assign_attrs(units="kg/m2")
    array.rio.to_raster(site.folder / "tagged.tif")
    for form in (array, site.folder / "tagged.tif"):
        assert means(estimate_totals(form, plots)) == textbook(site, values)
    assert estimate_totals(path, plots, map_unit="t/ha")["map_mean"][0] < 20
    for other in ("m3/ha", "Mg C/ha"):
        with pytest.raises(InputError, match="cannot be converted"):
            estimate_totals(path, plots, map_unit=other)


def test_zones_strata_and_area_may_be_files_or_tables(site, values, path):
    file = write_boxes(site.folder / "halves.gpkg", HALVES)
    halves = gpd.read_file(file).to_crs("EPSG:4326").rename(columns={"name": "half"})
    site.plots["half"] = np.where(site.plots["column"] < 20, "west", "east")
    plots = read_plots(site, design="stratified", stratum="half")
    table = estimate_totals(path, plots, strata=file, zones=halves.set_index("half"))
    assert table["zone"].tolist() == ["all", "west", "east"]
    residuals = site.plots["agb"] - values[site.plots["row"], site.plots["column"]]
    by_half = residuals.groupby(site.plots["half"]).mean()
    assert table["mean"][0] == pytest.approx(values.mean() + by_half @ [2 / 3, 1 / 3], rel=1e-5)
    west = estimate_totals(path, read_plots(site), area=halves[:1])
    assert west.loc[0, NUMBERS].tolist() == pytest.approx(table.loc[1, NUMBERS].tolist())
    wider = write_boxes(site.folder / "wider.gpkg", {"a": (0, 0, 60, 70)})
    beyond = estimate_totals(path, read_plots(site), area=wider)
    assert beyond["unmapped_ha"][0] == pytest.approx(600 * 0.09, rel=1e-4)


def test_a_map_of_phytomass_needs_held_out_predictions(site, values):
    bands = dict.fromkeys(MAP_BANDS, values) | {"applicable": np.ones_like(values)}
    path, plots = write_raster(site.folder / "map.tif", bands), read_plots(site)
    with pytest.raises(InputError, match="too narrow"):
        estimate_totals(path, plots)
    assert means(estimate_totals(path, plots, independent=True)) == textbook(site, values)
    held_out = site.plots["agb"] + np.random.default_rng(0).normal(5, 25, 80)
    table = pd.DataFrame({"id": plots["id"], "observed": plots["target"], "predicted": held_out})
    for given in (held_out[::-1], table[::-1], table[::-1].reset_index(drop=True)):
        found = estimate_totals(path, plots, predictions=given)
        assert means(found) == textbook(site, values, held_out, factor=2)
    wrong = {
        "do not belong": table.assign(observed=table["observed"] + 1),
        "no prediction": held_out[:40],
        "spatial folds": table.assign(
            fold=site.plots["row"] // 30 * 2 + site.plots["column"] // 30
        ),
    }
    for message, given in wrong.items():
        with pytest.raises(InputError, match=message):
            estimate_totals(path, plots, predictions=given)


def test_a_plot_that_is_not_used_does_not_shift_the_others(site, values, path):
    site.plots.loc[3, "agb"] = np.nan
    site.plots.loc[5, "x"] += 1e4
    with pytest.warns(UserWarning, match="no target"):
        table = estimate_totals(path, read_plots(site))
    assert table["nonresponse_share"][0] == pytest.approx(1 / 79)
    site.plots = site.plots.drop([3, 5])
    assert means(table) == textbook(site, values)


def test_the_totals_of_a_run_can_be_estimated_again_from_its_outputs(site):
    study = site.study({"design": "random"}, validation={"strategy": "random"})
    results = phytomass.run(study, site.out, workers=1)
    table = estimate_totals(site.out / "map.tif", read_plots(site), predictions=results.predictions)
    assert list(table) == list(results.totals)
    same = ["area_ha", "mean", "total", "map_mean", "plots_mean_upper", "inapplicable_share"]
    assert table.loc[0, same].tolist() == pytest.approx(results.totals.loc[0, same].tolist(), 1e-5)
    with pytest.raises(InputError, match="too narrow"):
        estimate_totals(results.map["estimate"], read_plots(site))
    widths = [means(each)[1] for each in (table, results.totals)]
    assert 1 < widths[0] / widths[1] < np.sqrt(2)


@pytest.mark.parametrize("design", ["random", None])
def test_replicates_give_the_totals_of_a_run_without_a_study(site, design):
    zones = write_boxes(site.folder / "zones.gpkg", HALVES | {"stand": (5, 5, 9, 9)})
    study = site.study({"design": design}, totals={"zones": zones})
    expected = phytomass.run(study, site.out, workers=1).totals
    plots, sources = read_plots(site, design=design), {"image": site.folder / "image.tif"}
    features = phytomass.extract_features(plots, sources, recipe="rf", workers=1)
    settings = {"model": study["model"]}
    headline = "spatial" if design else "auto"  # under a design, totals never use spatial folds
    found = phytomass.cross_validate("rf", features, plots, settings=settings, strategy=headline)
    keys = {"replicates": found.replicates, "zones": zones}
    with pytest.warns(UserWarning, match="do not sum"):
        table = estimate_totals(found.model.predict(sources), plots, **keys)
    assert table["estimator"].tolist() == expected["estimator"].tolist()
    pd.testing.assert_frame_equal(table[NUMBERS], expected[NUMBERS], rtol=1e-4)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "Without a sampling design"),
        ({"design": "randm"}, "Did you mean 'random'"),
        ({"design": "stratified"}, "strata="),
        ({"design": "random", "level": 90}, "level"),
        ({"design": "random", "zone_nam": "a"}, "zone_name"),
        ({"design": "random", "area": gpd.GeoSeries([shapely.box(0, 0, 1, 1)])}, "CRS"),
        ({"design": "random", "area": gpd.GeoSeries([shapely.box(0, 0, 90, 90)], crs=CRS)}, "area"),
    ],
)
def test_bad_arguments_are_named(site, path, keys, message):
    with pytest.raises(InputError, match=message):
        estimate_totals(path, read_plots(site, design=None), **keys)


def test_globbiomass_in_washington_matches_the_r_package_survey(data):
    folder = data / "washington-counties"
    counties = gpd.read_file(folder / "counties.gpkg")
    rows = pd.read_csv(folder / "plots.csv").query("nonsamp_prop < 1")
    keys = {"x": "x", "y": "y", "crs": counties.crs, "target": "agb_live_mg_ha", "unit": "Mg/ha"}
    plots = phytomass.read_plots(rows, design="random", **keys)
    with rioxarray.open_rasterio(folder / "globbiomass_2010.tif", masked=True) as file:
        coarse = file.load().squeeze()
    whole = estimate_totals(coarse, plots).iloc[0]
    assert whole["n_plots"] == 6563
    assert whole["mean"] - whole["map_mean"] == pytest.approx(-13.101, abs=1e-3)
    assert whole["se_sampling"] == pytest.approx(1.533, abs=1e-3)
    state = estimate_totals(coarse, plots, area=counties).iloc[0]
    assert [state["map_mean"], state["mean"]] == pytest.approx([109.331, 96.231], abs=0.01)
