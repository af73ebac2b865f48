import tomllib

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from phytomass.core.errors import InputError
from phytomass.field.plots import load_plots
from phytomass.workflow.scaffold.study import write_study
from phytomass.workflow.scaffold.toml_lines import Line, Section, as_toml
from phytomass.workflow.study import Study

OBVIOUS = {"plot": ["A", "B"], "lon": [10.1, 10.2], "lat": 50.1, "agb_mg_ha": [5, 9], "ndvi": 0.5}


def raster(path):
    transform = rasterio.Affine(0.1, 0, 10, 0, -0.1, 50.4)
    with rasterio.open(path, "w", "GTiff", 4, 4, 1, "EPSG:4326", transform, "float32") as file:
        file.write(np.arange(16, dtype="float32").reshape(1, 4, 4))
    return path


def start(folder, plots, rasters=()):
    if isinstance(plots, dict):
        pd.DataFrame(plots).to_csv(folder / "plots.csv", index=False)
        plots = folder / "plots.csv"
    blanks = write_study(plots, rasters, folder / "study/study.toml")
    text = (folder / "study/study.toml").read_text(encoding="utf-8")
    return tomllib.loads(text), [blank.split(":")[0].split()[1] for blank in blanks]


def test_obvious_inputs_need_no_edit(tmp_path):
    rasters = [raster(tmp_path / f"site_{name}.tif") for name in ("green", "wet", "agb")]
    written, blanks = start(tmp_path, OBVIOUS, rasters)
    assert blanks == []
    assert written["plots"]["path"] == "../plots.csv"
    assert written["sources"] == {
        name: {"path": f"../site_{name}.tif"} for name in ("green", "wet")
    }
    loaded = load_plots(Study.load(tmp_path / "study/study.toml").plots, None)
    assert list(loaded.table.loc[1]) == ["B", 10.2, 50.1, 9, "used"]
    assert (loaded.target.unit.label, loaded.crs.to_epsg(), list(loaded.predictors)) == (
        "Mg/ha",
        4326,
        [],
    )


def test_what_is_not_evident_is_asked_for(tmp_path):
    _, blanks = start(tmp_path, {"x": [5e5], "y": 5e6, "agb_2019": 1, "agb_2020": 2})
    assert blanks == ["crs", "target", "unit", "predictors"]
    with pytest.raises(InputError) as refusal:
        Study.load(tmp_path / "study/study.toml")
    assert [
        line.split("[plots] ")[1].split()[0] for line in str(refusal.value).split("\n")
    ] == blanks


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("AGB (Mg ha-1)", "Mg/ha"),
        ("biomass_g_m2", "g/m2"),
        ("Vol [m³/ha]", "m3/ha"),
        ("agb_kg", "?"),
    ],
)
def test_units_in_names(tmp_path, name, unit):
    written, _ = start(tmp_path, {name: [1], "agb_se": 1})
    assert (written["plots"]["target"], written["plots"]["unit"]) == (name, unit)


def test_repeated_plots_stay_together(tmp_path):
    written, _ = start(tmp_path, OBVIOUS | {"plot": "A"})
    assert written["plots"]["group"] == "plot"
    written, blanks = start(
        tmp_path / "study", OBVIOUS | {"plot": "A", "date": ["1/2/20", "1/2/21"]}
    )
    assert (written["plots"]["id"], written["plots"]["date"]) == ("plot", "date")
    assert "date_order" in blanks


def test_layers_are_asked_for(tmp_path):
    frame = gpd.GeoDataFrame(OBVIOUS, geometry=gpd.points_from_xy([10, 11], [50, 50]), crs=4326)
    for layer in ("2015", "2023"):
        frame.to_file(tmp_path / "plots.gpkg", layer=layer)
    assert start(tmp_path, tmp_path / "plots.gpkg")[1] == ["layer", "predictors"]


def test_a_tree_list(tmp_path):
    written, blanks = start(tmp_path, {"plot": "A", "dbh_mm": [200, 300], "species": "oak"})
    assert (written["trees"]["diameter"], written["trees"]["diameter_unit"]) == ("dbh_mm", "mm")
    assert blanks == ["area", "equation"]


def test_a_study_is_never_overwritten(tmp_path):
    start(tmp_path, OBVIOUS)
    (tmp_path / "study/study.toml").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        start(tmp_path, OBVIOUS)
    assert (tmp_path / "study/study.toml").read_text() == "mine"


def test_missing_files_are_reported_together(tmp_path):
    with pytest.raises(InputError, match=r"a\.csv.*\n.*b\.tif"):
        start(tmp_path, tmp_path / "a.csv", [tmp_path / "b.tif"])
    assert not (tmp_path / "study").exists()


@given(st.text())
def test_any_text_survives_as_toml(tmp_path_factory, text):
    written = as_toml([Section((text,), [Line(text, text, text)])], tmp_path_factory.getbasetemp())
    assert tomllib.loads(written) == {text: {text: text}}


def test_real_files(tmp_path, data):
    folder = data / "germany-gedi-s2-s1"
    written, blanks = start(tmp_path, folder / "plots.csv", sorted(folder.glob("*.tif")))
    assert "unit" in blanks
    assert written["plots"]["target"] == "agbd"
    assert "agbd" not in str(written["sources"])
    assert {"B2", "B8A", "B12"} <= set(written["sources"]["s2"]["bands"])
    assert "B9" not in written["sources"]["s2"]["bands"]
    assert written["map"]["mask"] == {"source": "cover", "keep": [10]}
    assert set(written["sources"]["s1"]["bands"]) == {"VV", "VH"}


def test_bands_of_two_dates_are_a_series_and_not_one_image(tmp_path):
    names = [f"{day}_{band}.tif" for band in ("B4", "B8A") for day in ("20220601", "20220701")]
    written, _ = start(tmp_path, OBVIOUS, [raster(tmp_path / name) for name in names])
    paths = [f"../{name}" for name in names]
    assert written["sources"] == {"s2": {"sensor": "sentinel-2", "path": paths}}
