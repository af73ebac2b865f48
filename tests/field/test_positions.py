import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import Geod, Transformer

from phytomass.core.errors import InputError
from phytomass.io.vectors import read_polygons
from tests.field.loading import LONLAT, plots, targets

STAND = shapely.box(500_000, 5_000_000, 500_100, 5_000_050)


def layer(geometry=STAND, crs=32633, **columns):
    return gpd.GeoDataFrame({"id": ["A"], "agb": 5.0, **columns}, geometry=[geometry], crs=crs)


def ground(footprints):
    """Area and perimeter on the ellipsoid."""
    return np.abs(Geod(ellps="WGS84").geometry_area_perimeter(footprints.to_crs(4326).iloc[0]))


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:2263", "EPSG:3857", "EPSG:5070", "ESRI:54008"])
def test_footprints_are_in_ground_metres(crs):
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(-73.9, 40.8)
    frame = pd.DataFrame({"id": ["A"], "agb": 1, "x": x, "y": y, "r": 10})
    place = {"x": "x", "y": "y", "crs": crs}
    assert ground(plots(frame, radius=20, **place).footprints) == pytest.approx([1257, 125.7], 1e-3)
    assert ground(plots(frame, radius="r", **place).footprints)[0] == pytest.approx(314.16, 1e-3)
    assert ground(plots(frame, size=(20, 30), **place).footprints) == pytest.approx(
        [600, 100], 1e-3
    )
    assert plots(frame, **place).footprints[0] == shapely.Point(x, y)


@pytest.mark.parametrize(
    ("position", "crs", "message"),
    [
        ("40.8,-120.5", 4326, r"row 2.*swapped"),
        ("6856964,354393", 3067, r"row 2.*swapped"),
        ("500000,5000000", 4326, r"row 2.*out of range"),
        ("-9999,51", 4326, r"row 2.*out of range"),
        ("10.5,51.2", 32632, "look like degrees"),
        ("0,0", 4326, "position 0, 0"),
        (",", 4326, "no coordinates"),
        ("10.5,51.2", None, "no CRS"),
        ("10.5,51.2", "EPSG:99", "not a known coordinate system"),
        ("10.5,51.2", 4978, "neither geographic nor projected"),
    ],
)
def test_impossible_positions(write, position, crs, message):
    with pytest.raises(InputError, match=message):
        plots(write(f"id,agb,lon,lat\nA,1,{position}\n"), x="lon", y="lat", crs=crs)


def test_a_plot_without_a_position_keeps_its_row(write):
    loaded = plots(write("id,agb,lon,lat\nA,1,10,50\nB,2,,50\n"), radius=5, **LONLAT)
    assert list(loaded.table["status"]) == ["used", "no coordinates"]
    assert list(loaded.footprints.isna()) == [False, True]


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson", "a.parquet"])
def test_stand_polygons(tmp_path, name):
    path = tmp_path / name
    layer().to_parquet(path) if name.endswith("parquet") else layer().to_file(path)
    loaded = plots(path, crs=32633)
    assert (loaded.table["x"][0], loaded.table["y"][0]) == (500_050, 5_000_025)
    assert loaded.footprints[0].equals(STAND)
    assert plots(path, polygons="centre").footprints[0] == STAND.centroid


def test_the_centre_of_a_bent_stand_lies_in_it():
    ring = STAND - STAND.buffer(-5)
    assert ring.contains(plots(layer(ring), polygons="centre").footprints[0])


def test_a_layer_is_never_picked_unasked(tmp_path):
    path = tmp_path / "plots.gpkg"
    layer().to_file(path, layer="plots_2015")
    layer(agb=8).to_file(path, layer="plots_2023")
    with pytest.raises(InputError, match="plots_2015, plots_2023"):
        plots(path)
    assert targets(plots(path, layer="plots_2023")) == {"A": 8}


@pytest.mark.filterwarnings("ignore")
def test_shapefile_traps(tmp_path):
    path = tmp_path / "plots.shp"
    layer(biomass_mg_ha=3).to_file(path)
    with pytest.raises(InputError, match="Did you mean 'biomass_mg'"):
        plots(path, target="biomass_mg_ha")
    with pytest.raises(InputError, match="declares its CRS"):
        plots(path, crs=32733)
    path.with_suffix(".prj").unlink()
    for read in (plots, read_polygons):
        with pytest.raises(InputError, match="no CRS"):
            read(path)
    assert plots(path, crs=32633).crs.to_epsg() == 32633


def test_earth_engine_export(write):
    geo = '"{""geodesic"":false,""type"":""Point"",""coordinates"":[10.5,51.25]}"'
    loaded = plots(write(f"system:index,id,agb,B4,.geo\n0_0,A,1,300,{geo}\n"), predictors=["*"])
    assert (loaded.table["x"][0], loaded.table["y"][0], loaded.crs.to_epsg()) == (10.5, 51.25, 4326)
    assert list(loaded.predictors) == ["B4"]


def test_zones_are_mended_and_must_be_polygons(tmp_path):
    layer(shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])).to_file(tmp_path / "bow.gpkg")
    assert read_polygons(tmp_path / "bow.gpkg").area[0] == 2
    layer(STAND.centroid).to_file(tmp_path / "point.gpkg")
    with pytest.raises(InputError, match="row 1: not a polygon"):
        read_polygons(tmp_path / "point.gpkg")
    with pytest.raises(InputError, match="neither a point nor a polygon"):
        plots(layer(STAND.boundary))
