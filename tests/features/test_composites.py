"""Several composites of one source, and sources of very many bands, on simulated scenes."""

import datetime as dt

import geopandas as gpd
import numpy as np
import pytest

import phytomass
from phytomass.core.errors import InputError
from phytomass.imagery.alignment import choose_grid
from phytomass.imagery.median import nanpercentiles
from phytomass.imagery.scene import Scene
from tests.imagery.rasters import NORTH, WEST, source, write

SIDE = 24
ROWS, COLUMNS = np.arange(2, 22), np.arange(2, 22) * 7 % 20 + 2
PLOTS = gpd.GeoDataFrame(
    geometry=gpd.points_from_xy(WEST + 10 * COLUMNS + 5, NORTH - 10 * ROWS - 5), crs=32633
)
pytestmark = pytest.mark.filterwarnings("ignore:All-NaN")


def scenes(folder, days):
    """Return the keys of a source, and its clear reflectance by day, band, row and column."""
    random = np.random.default_rng(0)
    stored = random.integers([[[200]], [[2000]]], [[[600]], [[4000]]], (len(days), 2, SIDE, SIDE))
    cloud = random.random((len(days), 1, SIDE, SIDE)) < 0.15
    cloud[0] = False
    for day, bands, mask in zip(days, stored, cloud, strict=True):
        values = np.vstack([bands, np.where(mask, 9, 4)]).astype("uint16")
        write(folder / f"s2_{day}.tif", values, names=["B4", "B8", "SCL"])
    return {"sensor": "sentinel-2", "path": folder}, np.where(cloud, np.nan, stored / 1e4)


def months(*numbers):
    return [f"2023{month:02}15" for month in numbers]


def test_percentiles_equal_numpys():
    random, percents = np.random.default_rng(0), [0, 10, 33, 90, 100]
    for count in (1, 2, 7, 30):
        stack = random.normal(size=(count, 300)).astype("float32")
        stack[random.random(stack.shape) < 0.4] = np.nan
        expected = np.nanpercentile(stack, percents, axis=0)
        np.testing.assert_allclose(nanpercentiles(stack, percents), expected, atol=1e-6)


@pytest.mark.parametrize("budget", [2**24, 500])
def test_all_composites_come_from_one_reading(tmp_path, monkeypatch, budget):
    keys, clear = scenes(tmp_path, months(4, 6, 8))
    opened = source(composite=["p10", "max-ndvi", "median"], **keys)
    greenest = np.nanargmax(clear[:, 1] / clear[:, 0], axis=0)[None]
    expected = {
        "p10_B8": np.nanpercentile(clear[:, 1], 10, axis=0),
        "maxndvi_B4": np.take_along_axis(clear[:, 0], greenest, axis=0)[0],
        "B4": np.nanmedian(clear[:, 0], axis=0),
    }
    pixels, read = [], Scene.read

    def counted(scene, window, names, **options):
        pixels.append(window.size * names.count("B4"))
        return read(scene, window, names, **options)

    monkeypatch.setattr(Scene, "read", counted)
    monkeypatch.setattr("phytomass.imagery.compositing._MAX_VALUES", budget)
    found = opened.read(choose_grid([opened]), [*expected])
    np.testing.assert_allclose(found, [*expected.values()], atol=1e-6)
    assert sum(pixels) == 3 * SIDE**2


def test_each_composite_has_its_own_bands_and_indices(tmp_path):
    keys, clear = scenes(tmp_path, months(4, 6, 8))
    settings = {"indices": ["NDVI"], "formulas": {"range": "s2_p90_B8 - s2_p10_B8"}}
    several = {"s2": keys | {"composite": ["p10", "p90"]}}
    table = phytomass.extract_features(PLOTS, several, recipe="rf", features=settings)
    low, high = np.nanpercentile(clear, [10, 90], axis=0)[..., ROWS, COLUMNS]
    np.testing.assert_allclose(table["s2_p90_NDVI"], np.diff(high.T)[:, 0] / sum(high), atol=1e-6)
    np.testing.assert_allclose(table["s2_range"], high[1] - low[1], atol=1e-6)
    single = phytomass.extract_features(PLOTS, {"s2": keys | {"composite": ["p90"]}}, recipe="rf")
    np.testing.assert_array_equal(single[["s2_B4", "s2_B8"]], table[["s2_p90_B4", "s2_p90_B8"]])


@pytest.mark.parametrize(
    ("days", "is_seasonal"),
    [
        (months(1, 3, 5, 7, 9, 11), True),
        (months(1, 3, 5, 7, 9), False),
        ([f"{year}{day}" for year in (2021, 2022, 2023) for day in ("0105", "1220")], False),
    ],
)
def test_auto_adds_percentiles_only_for_scenes_of_several_seasons(tmp_path, days, is_seasonal):
    sources = {"s2": scenes(tmp_path, days)[0]}
    table = phytomass.extract_features(PLOTS, sources)
    median = phytomass.extract_features(PLOTS, sources, features={"composite": "median"})
    np.testing.assert_array_equal(table[median.columns], median)
    added = {f"s2_{p}_{name}" for p in ("p10", "p90") for name in ("B4", "B8", "NDVI")}
    assert set(table) - set(median) == (added if is_seasonal else set())


@pytest.mark.parametrize("on_source", [True, False])
def test_a_saved_model_makes_its_composites_again(tmp_path, on_source):
    keys, clear = scenes(tmp_path / "year", months(1, 3, 5, 7, 9, 11))
    several = {"composite": ["p10", "median", "p90"]}
    sources, settings = ({"s2": keys | several}, {}) if on_source else ({"s2": keys}, several)
    plots = PLOTS.assign(agb=1000 * np.nanpercentile(clear[:, 1, ROWS, COLUMNS], 90, axis=0))
    table = phytomass.extract_features(plots, sources, recipe="rf", features=settings)
    result = phytomass.cross_validate("rf", table, plots, target="agb", strategy="random", folds=2)
    result.model.save(tmp_path / "model")
    model = phytomass.load_model(tmp_path / "model")
    mapped = model.predict({"s2": keys})["estimate"].to_numpy()[ROWS, COLUMNS]
    np.testing.assert_allclose(mapped, model.predict(table)["predicted"], rtol=1e-5)
    with pytest.raises(InputError, match='composite = "median"'):
        model.predict({"s2": scenes(tmp_path / "day", months(7))[0]})
    with pytest.raises(InputError, match="at least 4 days" if on_source else "as many scenes"):
        model.predict({"s2": scenes(tmp_path / "few", months(1, 7))[0]})
    if on_source:
        model.predict({"s2": scenes(tmp_path / "enough", months(1, 4, 7, 10))[0]})


@pytest.mark.parametrize("composite", ["p101", "mean", [], ["median", "nearest-date"], 10])
def test_impossible_composites_are_refused(composite):
    with pytest.raises(ValueError, match=r"not a composite|one of several"):
        source(path="a.tif", composite=composite)


def test_yearly_embeddings_are_plain_bands_of_the_plots_year(tmp_path):
    names = [f"A{number:02}" for number in range(64)]
    years = np.random.default_rng(0).normal(0, 0.1, (2, 64, SIDE, SIDE)).astype("float32")
    for year, values in zip((2019, 2023), years, strict=True):
        write(tmp_path / f"embedding_{year}.tif", values, names=names)
    table = phytomass.extract_features(PLOTS, {"e": tmp_path}, date=dt.date(2023, 9, 1))
    assert list(table) == [f"e_{name}" for name in names]
    np.testing.assert_array_equal(table.T, years[1][:, ROWS, COLUMNS])
    context = {"context": {"bands": ["e"], "pixels": [2]}}
    assert phytomass.extract_features(PLOTS, {"e": tmp_path}, features=context).shape[1] == 128
