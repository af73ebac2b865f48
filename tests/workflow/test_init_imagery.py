"""The study that `init` writes gives the right features, or advice that leads to them."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from affine import Affine
from pyproj import Transformer
from scipy.ndimage import gaussian_filter

from phytomass.cli import app
from phytomass.core.errors import InputError
from tests.imagery.rasters import NORTH, WEST, write

SIDE = 40
NOISE = 1 + 0.002 * np.random.default_rng(0).normal(size=(SIDE, SIDE))
ROWS, COLUMNS = np.arange(4, 36), np.arange(4, 36) * 5 % 14 + 3  # in the western half
FOREST = {"B02": 0.025, "B03": 0.045, "B04": 0.03, "B08": 0.27, "B8A": 0.28, "B09": 0.29}


def command(*words):
    app([*map(str, words)], standalone_mode=False)


def init(folder, *paths, **columns):
    degrees = Transformer.from_crs(32633, 4326, always_xy=True).transform
    lon, lat = degrees(WEST + 10 * COLUMNS + 5, NORTH - 10 * ROWS - 5)
    plots = pd.DataFrame({"lon": lon, "lat": lat, "agb_mg_ha": 100 + ROWS, **columns})
    plots.to_csv(folder / "plots.csv", index=False)
    command("init", folder / "plots.csv", *paths, "--study", folder / "study.toml")
    return tomllib.loads((folder / "study.toml").read_text())


def features(folder):
    """Return the mean of each feature. After a refusal, do the first thing that it advises."""
    study = folder / "study.toml"
    text = f'recipe = "rf"\n{study.read_text()}'
    for _ in range(3):
        study.write_text(text)
        try:
            command("features", study, "--workers", 1)
        except InputError as error:
            advice = re.search(r'[Ss]et (\w+ = ("\w+"|-?[\d.]*\d))|leave out `sensor`', str(error))
            assert advice, error
            text = re.sub(r"(?m)^sensor = .*", rf"\g<0>\n{advice[1]}" if advice[1] else "", text)
        else:
            return pd.read_csv(folder / "results/features.csv").drop(columns="id").mean()
    pytest.fail("The advice does not end the refusals.")


def layer(path, *values, dtype="float32", **options):
    return write(path, np.array([value * NOISE for value in values]).astype(dtype), **options)


def band_files(folder, pattern, bands, factor=1e4, added=0, dtype="uint16"):
    for band, value in bands.items():
        layer(folder / pattern.format(band), value * factor + added, dtype=dtype)


def export_tiles(folder):
    for name, value in {"CHM": 21, "NDVI": 0.8}.items():
        for top in (0, 20):
            tile = (value * NOISE[:20]).astype("float32")
            corner = Affine(10, 0, WEST, 0, -10, NORTH - 10 * top)
            write(folder / f"{name}_2023-{top:010}-0000000000.tif", tile, transform=corner)
            write(folder / f"wet_tile{top}.tif", tile * 0 + NOISE[:20], transform=corner)
    return {"chm_1": 21, "ndvi_1": 0.8, "wet_1": 1}


def dated_stacks(folder):
    for day, value in {"2023-06-01": 1, "2023-07-01": 2, "2023-08-01": 9}.items():
        layer(folder / f"drone_{day}.tif", value, 10 * value, names=["red", "nir"])
    return {"drone_red": 2, "drone_nir": 20}


def numbered_layers(folder):
    for number in (1, 2):
        layer(folder / f"pc{number}.tif", number)
    return {"pc1_1": 1, "pc2_1": 2}


def same_band_name(folder):
    layer(folder / "NDVI.tif", 0.8, names=["nd"])
    layer(folder / "NDMI.tif", 0.3, names=["nd"])
    return {"ndvi_nd": 0.8, "ndmi_nd": 0.3}


def embedding_files(folder):
    for number in range(32):
        layer(folder / f"emb_A{number:02}.tif", number + 1)
    return {f"emb_emb_A{number:02}": number + 1 for number in range(32)}


def sentinel2_beside_other_layers(folder):
    band_files(folder, "site_{}.tif", FOREST)
    band_files(folder, "site_{}.tif", {"VV": -8, "VH": -14}, 1, dtype="float32")
    layer(folder / "site_agb.tif", 150)
    bands = {f"s2_{band.replace('B0', 'B')}": value for band, value in FOREST.items()}
    del bands["s2_B9"]
    return bands | {"s1_VV": -8, "s1_VH": -14, "s1_ratio": -6}


def undeclared_offset(folder):
    band_files(folder, "site_{}.tif", {"B04": 0.03, "B08": 0.27}, added=1000)
    return {"s2_B4": 0.03, "s2_B8": 0.27}


def earth_engine_stack(folder):
    values = np.array([0.03 * NOISE, 0.27 * NOISE, 0.29 * NOISE, 4e-4 + 0 * NOISE, 40 * NOISE])
    names = ["B4", "B8", "B9", "SCL", "B8_contrast"]
    write(folder / "export.tif", values.astype("float32"), names=names)
    return {"s2_B4": 0.03, "s2_B8": 0.27}


def browser_download(folder):
    name = "2023-08-15-00_00_2023-08-15-23_59_Sentinel-2_L2A_{}_(Raw).tiff"
    band_files(folder, name, {"B04": 0.03, "B08": 0.27}, 65535)
    return {"s2_B4": 0.03, "s2_B8": 0.27}


def level_1c(folder):
    names = ["B4", "B8A", "B9", "B10"]
    layer(folder / "toa.tif", 450, 2600, 800, 10.5, names=names)
    return {"s2_B4": 450, "s2_B8A": 2600, "s2_B9": 800, "s2_B10": 10.5}


def hls(folder):
    band_files(folder, "HLS.L30.T33TWM.2023227T095559.v2.0.{}.tif", {"B04": 0.03, "B05": 0.27})
    write(folder / "HLS.L30.T33TWM.2023227T095559.v2.0.Fmask.tif", np.full((SIDE, SIDE), 64, "u1"))
    return {"hls_red": 0.03, "hls_nir": 0.27}


def radar_amplitude(folder):
    name = "S1A_IW_20230815T161201_DVP_RTC30_G_gauned_FD6A"
    band_files(folder, f"{name}_{{}}.tif", {"VV": 10**-0.4, "VH": 10**-0.7}, 1, dtype="float32")
    return {"s1_VV": -8, "s1_VH": -14, "s1_ratio": -6}


@pytest.mark.parametrize(
    "make",
    [
        export_tiles,
        dated_stacks,
        numbered_layers,
        same_band_name,
        embedding_files,
        sentinel2_beside_other_layers,
        undeclared_offset,
        earth_engine_stack,
        browser_download,
        level_1c,
        hls,
        radar_amplitude,
    ],
)
@pytest.mark.parametrize("as_folder", [True, False])
def test_features_are_right(tmp_path, make, as_folder):
    expected = make(tmp_path / "in")
    init(tmp_path, *([tmp_path / "in"] if as_folder else sorted((tmp_path / "in").iterdir())))
    assert features(tmp_path).to_dict() == pytest.approx(expected, rel=0.005)


def land_cover(west, east):
    """Return a map of two halves, with a road, a village and a lake in the east."""
    codes = np.where(np.arange(SIDE) < 20, west, east) * np.ones((SIDE, 1))
    codes[:, 30], codes[5:9, 19:24], codes[30:36, 32:38] = 60, 50, 80
    return codes


def test_the_mask_keeps_the_classes_of_the_plots_but_not_of_strays(tmp_path):
    codes = land_cover(10, 40)
    codes[:12, :18], codes[ROWS[-1], COLUMNS[-1]] = 95, 40
    study = init(tmp_path, write(tmp_path / "Map.tif", codes), layer(tmp_path / "ndvi.tif", 0.8))
    assert study["sources"]["cover"]["sensor"] == "classes"
    assert study["map"] == {"mask": {"source": "cover", "keep": [10, 95]}}
    assert list(features(tmp_path).index) == ["ndvi_1"]


def test_no_mask_is_set_if_the_plots_sample_every_class(tmp_path):
    stripes = np.arange(SIDE)[:, None] // 5 % 2 * np.ones(SIDE, "uint8")
    soil = write(tmp_path / "soil.tif", stripes.astype("uint8"))
    assert "map" not in init(tmp_path, soil, layer(tmp_path / "ndvi.tif", 0.8))
    assert "cover_class" in features(tmp_path)


def test_the_classes_are_asked_for_if_the_plots_cannot_be_placed(tmp_path, capsys):
    pd.DataFrame({"x": [5e5], "y": 5e6, "agb_mg_ha": 1}).to_csv(tmp_path / "p.csv", index=False)
    rasters = write(tmp_path / "Map.tif", land_cover(10, 40)), layer(tmp_path / "ndvi.tif", 0.8)
    command("init", tmp_path / "p.csv", *rasters, "--study", tmp_path / "study.toml")
    assert "The classes are 10, 40, 50, 60, 80" in capsys.readouterr().out


@pytest.mark.parametrize("step", [1, 10])
def test_a_rounded_quantity_is_not_a_class_map(tmp_path, step):
    smooth = gaussian_filter(NOISE, 5)
    levels = (np.round(9 * (smooth - smooth.min()) / np.ptp(smooth)) + 1) * step
    study = init(tmp_path, write(tmp_path / "layer.tif", levels.astype("uint8")))
    assert study["sources"] == {"layer": {"path": "layer.tif"}}


def test_the_current_folder_is_not_written_as_its_parent(tmp_path, monkeypatch):
    expected = dated_stacks(tmp_path / "in")
    layer(tmp_path / "drone_2024-01-01.tif", 50, 50, names=["red", "nir"])
    monkeypatch.chdir(tmp_path / "in")
    assert init(tmp_path / "in", ".")["sources"]["drone"]["path"] == "."
    assert features(tmp_path / "in").to_dict() == pytest.approx(expected, rel=0.005)


def test_heights_beside_open_ground_and_shares_of_a_class_are_not_class_maps(tmp_path):
    smooth = gaussian_filter(NOISE, 4)
    smooth = (smooth - smooth.min()) / np.ptp(smooth)
    heights = np.where(smooth > 0.5, 32 * smooth, 0).astype("uint8")
    share = write(tmp_path / "landcover_tree_percent.tif", (100 * smooth).astype("uint8"))
    study = init(tmp_path, write(tmp_path / "glad.tif", heights), share)
    assert [keys.get("sensor") for keys in study["sources"].values()] == [None, None]


def test_the_mask_is_from_the_latest_land_cover_and_not_from_geology(tmp_path):
    rock = np.where(np.arange(SIDE) < 17, 1, 2) * np.ones((SIDE, 1), "uint8")
    covers = [write(tmp_path / f"lc_{year}.tif", land_cover(1, 4)) for year in (2020, 2021)]
    study = init(tmp_path, write(tmp_path / "geology.tif", rock), *covers)
    assert study["sources"][study["map"]["mask"]["source"]]["path"] == "lc_2021.tif"


def test_stands_without_plots_are_not_masked(tmp_path):
    stands = np.kron(np.random.default_rng(1).integers(1, 40, (20, 10)), np.ones((2, 4)))
    stands = write(tmp_path / "stands.tif", stands.astype("uint8"))
    assert "map" not in init(tmp_path, stands, layer(tmp_path / "ndvi.tif", 0.8))


def test_the_classes_are_asked_for_if_many_plots_may_be_strays(tmp_path):
    codes = land_cover(10, 40)
    codes[ROWS[:4], COLUMNS[:4]] = 40
    study = init(tmp_path, write(tmp_path / "Map.tif", codes), layer(tmp_path / "ndvi.tif", 0.8))
    assert study["map"]["mask"]["keep"] == "?"


def test_each_plot_is_read_in_its_own_year(tmp_path):
    for year, value in {2019: 1, 2021: 2, 2023: 9}.items():
        layer(tmp_path / f"in/emb_{year}.tif", value, value, names=["A00", "A01"])
    assert init(tmp_path, tmp_path / "in", day=["2019-05-20", "2023-08-20"] * 16)["map"]["date"]
    study = tmp_path / "study.toml"
    study.write_text(study.read_text().replace('"?"', '"2023-07-01"'))
    assert features(tmp_path)["emb_A00"] == pytest.approx(5, rel=0.005)
