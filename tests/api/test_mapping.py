"""From plots to a map without a study file, held against the commands and against the truth."""

import gc
import pickle
import tempfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rioxarray
import shapely
import xarray as xr
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import phytomass
from phytomass import InputError
from tests.workflow.site import CRS, Site, read_map

SMALL = {"model": {"parameters": {"forest": {"n_estimators": 60}}}}
CONTEXT = {"context": {"bands": ["all"], "pixels": [2]}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Site.make(tmp_path_factory.mktemp("api"))


@pytest.fixture(scope="module")
def sources(site):
    return {"image": site.folder / "image.tif"}


@pytest.fixture(scope="module")
def plots(site):
    return phytomass.read_plots(**site.study({"radius": 25})["plots"])


@pytest.fixture(scope="module")
def features(plots, sources):
    return phytomass.extract_features(plots, sources, recipe="rf", features=CONTEXT)


@pytest.fixture(scope="module")
def result(features, plots):
    return phytomass.cross_validate("rf", features, plots, settings=SMALL)


@pytest.fixture(scope="module")
def command(site):
    return phytomass.run(site.study({"radius": 25}, features=CONTEXT), site.out)


def stacked(dataset):
    return dataset.to_dataarray().to_numpy()


def test_the_functions_give_the_tables_and_map_of_the_command(features, result, sources, command):
    assert np.array_equal(features, command.features.drop(columns="id"))
    pd.testing.assert_frame_equal(result.metrics, command.metrics)
    pd.testing.assert_frame_equal(result.predictions, command.predictions)
    pd.testing.assert_frame_equal(result.importances, command.importances)
    mapped = result.model.predict(sources, tile_size=32)
    assert mapped["estimate"].chunks == ((32, 28), (32, 28))
    np.testing.assert_allclose(stacked(mapped), read_map(command.folder), rtol=1e-6)


def test_results_hold_the_map_on_its_grid_and_the_model(site, sources, command):
    on_disk = rioxarray.open_rasterio(site.out / "map.tif")
    for mapped in (command.map, command.model.predict(sources)):
        assert list(mapped) == ["estimate", "lower", "upper", "applicable"]
        assert (mapped.rio.crs, mapped["upper"].attrs["units"]) == (on_disk.rio.crs, "Mg/ha")
        assert np.array_equal(mapped["x"], on_disk["x"]) and np.array_equal(
            mapped["y"], on_disk["y"]
        )
        np.testing.assert_allclose(stacked(mapped), on_disk, rtol=1e-6)


def test_the_map_of_an_overwritten_run_is_refused(tmp_path):
    site = Site.make(tmp_path, count=20, side=20)
    first = phytomass.run(site.study(), site.out)
    phytomass.run(site.study(seed=1), site.out)
    with pytest.raises(InputError, match="replaced"):
        first.map.compute()


def test_a_saved_model_predicts_a_table_as_it_maps(site, features, result, sources, tmp_path):
    result.model.save(tmp_path / "model")
    with pytest.raises(InputError, match="already holds files"):
        result.model.save(tmp_path / "model")
    rows = phytomass.load_model(tmp_path / "model").predict(features[::-1])
    assert rows.index.equals(features.index[::-1])
    mapped = result.model.predict(sources)["estimate"].to_numpy()
    at_plots = mapped[site.plots["row"], site.plots["column"]]
    assert np.median(np.abs(rows["predicted"].sort_index() - at_plots)) < 0.01


def packed(array):
    stored = (array * 1e5).round().astype("int32")
    return stored.assign_attrs(array.attrs | {"scale_factor": 1e-5, "_FillValue": -1})


FORMS = {
    "as opened": lambda array: array,
    "lazy": lambda array: array.chunk(16),
    "transposed": lambda array: array.transpose("x", "band", "y"),
    "south-up": lambda array: array.sortby("y"),
    "bands reversed": lambda array: array.isel(band=[1, 0]),
    "named bands": lambda array: array.assign_coords(band=["red", "nir"]),
    "dataset": lambda array: array.assign_coords(band=["red", "nir"]).to_dataset("band"),
    "packed": packed,
    "packed, as a dataset": lambda array: (
        packed(array).assign_coords(band=["red", "nir"]).to_dataset("band")
    ),
    "packed and masked": lambda array: packed(array).astype(float),
    "one date": lambda array: array.expand_dims(time=pd.to_datetime(["2021-06-01"])),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_xarray_gives_the_values_under_the_plots(site, sources, form):
    array = FORMS[form](rioxarray.open_rasterio(sources["image"]))
    points = gpd.GeoDataFrame(
        geometry=gpd.points_from_xy(site.plots["x"], site.plots["y"], crs=CRS)
    )
    found = phytomass.extract_features(points.to_crs(4326), {"s": array}, recipe="rf")
    np.testing.assert_allclose(found[["s_red", "s_nir"]], site.plots[["red", "nir"]], atol=1e-5)


REFUSED = {
    "already be scaled": lambda array: packed(array).copy(data=packed(array).data * 1e-5),
    "different scales": lambda array: array.assign_attrs(scales=(1, 0.1)),
    "not evenly spaced": lambda array: array.isel(x=np.r_[0:20, 30:60]),
    "no x coordinates": lambda array: array.drop_vars(["x", "y"])[:, 5:, 5:],
    "not a list": lambda array: [array[0], array[1]],
    "only one date": lambda array: {"bands": {"red": array.rename(band="time")}},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_an_array_that_would_be_misread_is_refused(plots, sources, cause):
    array = REFUSED[cause](rioxarray.open_rasterio(sources["image"]))
    with pytest.raises(InputError, match=cause):
        phytomass.extract_features(plots, {"s": array}, recipe="rf")


def test_float32_coordinates_do_not_shift_a_wide_image():
    step, columns = 0.00027, np.arange(3000)
    longitude, latitude = 20 + step * columns, 45 - step * np.arange(4)
    coordinates = {"latitude": latitude.astype("float32"), "longitude": longitude.astype("float32")}
    image = xr.DataArray(np.tile(columns + 1.0, (4, 1)), coordinates).rio.write_crs(4326)
    points = gpd.GeoDataFrame(
        geometry=gpd.points_from_xy(longitude[::299], latitude[[1] * 11], crs=4326)
    )
    found = phytomass.extract_features(points, {"s": image}, recipe="rf")
    np.testing.assert_allclose(found["s_1"], columns[::299] + 1, atol=0.1)


def test_stale_attributes_do_not_change_values(site, sources):
    red = rioxarray.open_rasterio(sources["image"]).sel(band=1, drop=True).drop_attrs(deep=False)
    points = gpd.GeoDataFrame(
        geometry=gpd.points_from_xy(site.plots["x"], site.plots["y"], crs=CRS)
    )
    limit = float(red.median())
    arrays = {
        "flag": (red > limit).assign_attrs(_FillValue=0, scale_factor=1e-4),
        "cast": (red > limit).astype("uint8").assign_attrs(nodata=-9999),
        "half": red.astype("float16"),
    }
    found = phytomass.extract_features(points, arrays, recipe="rf")
    for name in ("flag_1", "cast_1"):
        assert np.array_equal(found[name], site.plots["red"] > limit)
    np.testing.assert_allclose(found["half_1"], site.plots["red"], rtol=1e-3)
    gaps = red.where(red > limit, -7).assign_attrs(nodata=0).rio.write_nodata(-7)
    with pytest.warns(UserWarning, match="no data"):
        found = phytomass.extract_features(points, {"s": gaps}, recipe="rf")
    assert np.array_equal(found["s_1"].isna(), site.plots["red"] <= limit)


def test_files_that_change_between_the_steps_are_refused(plots, sources, result, tmp_path):
    image, copy = rioxarray.open_rasterio(sources["image"]), {"image": tmp_path / "image.tif"}
    image.rio.to_raster(copy["image"])
    features = phytomass.extract_features(plots, copy, recipe="rf")
    mapped = result.model.predict(copy)
    image.copy(data=image.data / 2).rio.to_raster(copy["image"])
    with pytest.raises(InputError, match="changed or deleted"):
        mapped.compute()
    with pytest.raises(InputError, match="changed or moved"):
        phytomass.cross_validate("rf", features, plots)


def test_imagery_on_another_scale_gives_a_warning(result, sources):
    image = rioxarray.open_rasterio(sources["image"])
    with pytest.warns(UserWarning, match="100% are outside"):
        result.model.predict({"image": image.copy(data=image.data * 1e4)})


def test_a_pickled_lazy_map_keeps_its_arrays(result, sources):
    stored = pickle.dumps(
        result.model.predict({"image": rioxarray.open_rasterio(sources["image"])})
    )
    gc.collect()
    assert np.array_equal(stacked(pickle.loads(stored)), stacked(result.model.predict(sources)))


@pytest.mark.parametrize("from_file", [False, True])
def test_a_pipeline_gets_classes_as_categories(plots, sources, from_file):
    nir = rioxarray.open_rasterio(sources["image"]).sel(band=2, drop=True)
    codes = np.array([10, 30, 20], "uint8")[np.digitize(nir, nir.quantile([0.33, 0.67]))]
    cover = {"path": nir.drop_attrs(deep=False).copy(data=codes), "sensor": "classes"}
    features = phytomass.extract_features(plots, sources | {"cover": cover}, recipe="rf")
    features = features[["cover_class"]]
    if from_file:
        features = pickle.loads(pickle.dumps(features))
    encoder = OneHotEncoder(), make_column_selector(dtype_include="category")
    pipeline = make_pipeline(
        make_column_transformer(encoder, remainder="passthrough"), LinearRegression()
    )
    result = phytomass.cross_validate(pipeline, features, plots, folds=3)
    class_means = plots["target"].groupby(features["cover_class"], observed=True).transform("mean")
    np.testing.assert_allclose(result.model.predict(features), class_means, rtol=1e-4)
    mixed = pd.DataFrame({0: features["cover_class"], 1: plots["x"] - plots["x"].mean()})
    result = phytomass.cross_validate(LinearRegression(), mixed, plots, cv=KFold(3))
    expected = cross_val_predict(LinearRegression(), mixed.astype(float), plots["target"], cv=3)
    np.testing.assert_allclose(result.predictions["predicted"], expected, rtol=1e-4)


def test_dates_are_composited_and_fill_is_a_gap(site, sources):
    red = rioxarray.open_rasterio(sources["image"]).sel(band=1, drop=True)
    steps = [red, 3 * red, xr.full_like(red, -7)]
    series = xr.concat(steps, pd.Index(pd.date_range("2021-06-01", periods=3), name="time"))
    series.attrs = {"nodata": -7}
    points = gpd.GeoDataFrame(
        geometry=gpd.points_from_xy(site.plots["x"], site.plots["y"], crs=CRS)
    )
    found = phytomass.extract_features(points, {"s": series}, recipe="rf")
    np.testing.assert_allclose(found.iloc[:, 0], 2 * site.plots["red"], rtol=1e-5)


def test_a_lazy_map_of_arrays_outlives_them_and_leaves_no_files(
    result, sources, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    mapped = result.model.predict({"image": rioxarray.open_rasterio(sources["image"])})
    gc.collect()
    assert np.array_equal(stacked(mapped), stacked(result.model.predict(sources)))
    del mapped
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_the_area_of_the_features_is_the_area_of_the_map(site, plots, sources):
    west, south, east, north = rioxarray.open_rasterio(sources["image"]).rio.bounds()
    half = gpd.GeoSeries([shapely.box(west, south, (west + east) / 2, north)], crs=CRS)
    features = phytomass.extract_features(plots, sources, recipe="rf", area=half)
    model = phytomass.cross_validate("rf", features, plots, settings=SMALL, folds=3).model
    model = pickle.loads(pickle.dumps(model))
    del features
    gc.collect()
    assert model.predict(sources)["estimate"].count() == site.truth.size / 2
    assert model.predict(sources, area=None)["estimate"].count() == site.truth.size


def test_any_regressor_gets_scikit_learns_own_held_out_predictions(features, plots):
    splitter = KFold(4, shuffle=True, random_state=3)
    expected = cross_val_predict(LinearRegression(), features, plots["target"], cv=splitter)
    for cv in (splitter, list(splitter.split(features))):
        result = phytomass.cross_validate(LinearRegression(), features, plots, cv=cv)
        np.testing.assert_allclose(result.predictions["predicted"], expected, rtol=1e-4)
    assert result.metrics["rmse"][0] == pytest.approx(np.std(expected - plots["target"]), rel=0.01)
    assert list(result.model.feature_names_in_) == list(features)
    with pytest.raises(InputError, match="exactly once"):
        phytomass.cross_validate(LinearRegression(), features, plots, cv=ShuffleSplit(3))


def test_features_are_matched_to_plots_by_index(features, plots):
    def predicted(features, plots):
        result = phytomass.cross_validate(
            LinearRegression(), features, plots, strategy="leave-one-out"
        )
        return result.predictions["predicted"].sort_index()

    expected = predicted(features, plots)
    np.testing.assert_allclose(predicted(features[::-1], plots), expected)
    np.testing.assert_allclose(predicted(features, plots[::-1]), expected, rtol=1e-4)
    with pytest.raises(InputError, match="same index"):
        predicted(features, plots[:50])
    with pytest.raises(InputError, match="belong to other plots"):
        predicted(features, plots[::-1].reset_index(drop=True))
    with pytest.raises(InputError, match="belong to other plots"):
        predicted(features[:50], plots[30:].reset_index(drop=True))


def test_changed_features_are_never_mapped_as_if_unchanged(site, plots, sources):
    features = phytomass.extract_features(plots, sources, recipe="rf")
    with pytest.warns(UserWarning, match="not as extract_features gave them: image_red"):
        result = phytomass.cross_validate(
            "rf",
            features.assign(image_red=features["image_red"] * 255),
            plots,
            settings=SMALL,
            folds=3,
        )
    with pytest.raises(InputError, match="does not agree"):
        result.model.predict(sources)


def test_features_can_be_saved_as_any_table(features, tmp_path):
    features.to_parquet(tmp_path / "features.parquet")
    assert pd.read_parquet(tmp_path / "features.parquet").equals(features)
    assert pickle.loads(pickle.dumps(features)).equals(features)


def test_a_plot_off_the_imagery_keeps_its_row_and_is_not_scored(site, sources):
    table = site.plots.assign(x=site.plots["x"].mask(site.plots.index == 3, 0.0))
    plots = phytomass.read_plots(table, x="x", y="y", crs=CRS, target="agb", unit="Mg/ha")
    with pytest.warns(UserWarning, match="off the rasters"):
        features = phytomass.extract_features(plots, sources, recipe="rf")
    assert features.isna().all(axis=1).tolist() == [row == 3 for row in range(80)]
    result = phytomass.cross_validate(LinearRegression(), features, plots)
    assert result.predictions["observed"].equals(plots["target"].drop(3).rename("observed"))


def test_a_change_is_predicted_below_zero(site, sources):
    table = site.plots.assign(change=site.plots["agb"] - 230)
    keys = {"x": "x", "y": "y", "crs": CRS, "target": "change", "unit": "Mg/ha"}
    plots = phytomass.read_plots(table, **keys, allow_negative=True)
    features = phytomass.extract_features(plots, sources, recipe="rf")
    result = phytomass.cross_validate("rf", features, plots, settings=SMALL, folds=3)
    mapped, truth = result.model.predict(sources).compute(), site.truth - 230
    assert float(mapped["estimate"].mean()) == pytest.approx(truth.mean(), abs=6)
    assert 0.8 < ((mapped["lower"] <= truth) & (truth <= mapped["upper"])).mean() < 0.99
