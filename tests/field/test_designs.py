"""Sampling designs, visits and positions as inventories publish them. The data is simulated."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from pyproj import Transformer

from phytomass import read_plots
from phytomass.core.errors import InputError
from phytomass.core.units import Unit
from tests.field.loading import LONLAT, plots, targets, trees

ACRE = 0.40468564224


@pytest.mark.parametrize(
    ("keys", "per_hectare"),
    [
        ({"area": 0.04, "area_unit": "ha"}, 25),
        ({"area": 0.1, "area_unit": "acre"}, 10 / ACRE),
        ({"per_hectare": "v"}, 4),
        ({"per_acre": "v"}, 4 / ACRE),
        ({"area": 400, "count": "v"}, 100),
        ({"basal_area_factor": "v"}, 4 / (np.pi * 0.1**2)),
        ({"basal_area_factor": 10, "basal_area_factor_unit": "ft2/acre"}, 2.29568 / 0.0314159),
        ({"subplots": [{"min_diameter": 20, "area": 500}, {"min_diameter": 5, "area": 50}]}, 20),
    ],
)
def test_every_design_gives_one_factor(write, keys, per_hectare):
    loaded = trees(write("plot,d,v\nA,20,4\n"), **{"area": None, "equation": "200"} | keys)
    assert list(loaded.reports["trees"]["per_hectare"]) == pytest.approx([per_hectare], rel=1e-5)
    assert targets(loaded) == {"A": pytest.approx(0.2 * per_hectare, rel=1e-5)}


@pytest.mark.parametrize(
    ("unit", "value", "label"),
    [("lb", 0.453592, "Mg/ha"), ("ft3", 28.3168, "m3/ha"), ("kg C", 1, "Mg C/ha")],
)
def test_own_amounts_need_no_diameter(write, unit, value, label):
    keys = {"plot": "plot", "amount": "a", "amount_unit": unit, "per_hectare": 10}
    found = read_plots(trees={"path": write("plot,a\nA,100\nB,100\nB,\n"), **keys})
    np.testing.assert_allclose(found["target"], [value, np.nan], rtol=1e-5)
    assert found.attrs["unit"] == label


def test_a_count_of_zero_marks_an_empty_plot_and_a_blank_an_incomplete_one(write):
    loaded = trees(write("plot,d,n\nA,10,3\nB,,0\nC,10,\n"), count="n")
    np.testing.assert_allclose(loaded.table["target"], [3, 0, np.nan])


def test_areas_in_the_plot_table(write):
    listed = {"path": write("id,ha\nA,0.01\nB,0.02\n"), "area": "ha", "area_unit": "ha"}
    path = write("plot,d\nA,10\nB,10\n", "trees.csv")
    assert targets(trees(path, listed, area=None)) == pytest.approx({"A": 1, "B": 0.5})


def test_plots_named_by_several_columns(write):
    path = write("site,plot,d\nN,1,10\nS,1,20\n", "trees.csv")
    keys = {"path": path, "plot": ["site", "plot"], "diameter": "d", "diameter_unit": "cm"}
    keys |= {"area": 100, "equation": "D"}
    found = read_plots(write("s,p\nS,01\nN,01\n"), id=["s", "p"], trees=keys)
    assert dict(zip(found["id"], found["target"], strict=True)) == {"S/01": 2, "N/01": 1}
    with pytest.raises(InputError, match="same name as another row"):
        plots(write("a,b,agb\n1/1,2,5\n1,1/2,5\n"), id=["a", "b"])


def test_rounded_long_ids_are_refused(write):
    with pytest.raises(InputError, match="long id that was rounded"):
        trees(write("plot,d\n1.88575E+14,10\n"))
    with pytest.raises(InputError, match="long id that was rounded"):
        trees(pd.DataFrame({"plot": [2.0**60], "d": 10}))


def test_visits_by_number(write):
    path = write("plot,c,day,d\nA,1,2015-02-01,10\nA,1,2015-09-01,10\nA,2,2020-06-01,30\n", "t.csv")
    assert list(trees(path, visit="c").table["target"]) == pytest.approx([2, 3])
    listed = {"path": write("id,n\nA,2.0\nA,1.0\n"), "visit": "n"}
    table = trees(path, listed, visit="c", date="day").table
    assert list(table["target"]) == pytest.approx([3, 2])
    assert list(table["date"].dt.year) == [2020, 2015]
    with pytest.raises(InputError, match="several visits to one plot"):
        trees(path, {"path": write("id,day\nA,2015-02-01\n"), "date": "day"}, visit="c")


def test_a_tally_of_several_days_is_one_visit(write):
    days = ["2015-12-30", "2016-01-02", "2020-06-01", "2020-06-03"]
    frame = pd.DataFrame({"plot": "A", "day": days, "d": [10, 10, 20, 20]})
    dated = {"path": write("id,day\nA,2015\nA,2020\n"), "date": "day"}
    for listed in (None, dated):
        assert list(trees(frame, listed, date="day").table["target"]) == pytest.approx([2, 4])
        paused = frame.replace("2020-06-03", "2020-08-01")
        with pytest.raises(InputError, match="one survey or to two"):
            trees(paused, listed, date="day")
    close = {"path": write("id,day\nA,2020-06-01\nA,2020-06-03\n"), "date": "day"}
    with pytest.raises(InputError, match="only a few days apart"):
        trees(frame[2:], close, date="day")


def test_decimal_years(write):
    table = plots(write("id;day;agb\nA;2012,5;1\nB;2013,003;1\n"), date="day").table
    assert list(table["date"].astype(str)) == ["2012-07-02", "2013-01-02"]
    with pytest.raises(InputError, match="Write a month as"):
        plots(write("id,day,agb\nA,2012.05,1\nB,2013.11,1\n"), date="day")


def test_positions_on_the_tree_rows(write):
    text = "plot,lon,lat,d\nA,15,45,10\nA,,,10\nB,16.0002,45,10\nB,15.9998,45,20\n"
    path = write(text)
    keys = {"path": path, "plot": "plot", "diameter": "d", "diameter_unit": "cm"}
    keys |= {"area": 100, "equation": "D"}
    for found in (
        read_plots(trees=keys | LONLAT),
        read_plots(path, id="plot", radius=5, trees=keys, **LONLAT),
    ):
        np.testing.assert_allclose(found[["x", "y", "target"]], [[15, 45, 2], [16, 45, 3]])
    write(text.replace("16.0002", "16.1"))
    with pytest.raises(InputError, match="names repeat between sites"):
        read_plots(trees=keys | LONLAT)


@pytest.mark.parametrize(
    ("lon", "lat"),
    [
        ("60°30'36\"W", "0°15'00\"S"),
        ("W 60 30 36", "S 0 15"),
        ("-60:30:36", "-0:15:00"),
        ("60.51W", "0,25 s"),
        ("60º 30.6’ W", "0° 15′ 0″ S"),
    ],
)
def test_degrees_minutes_and_seconds(lon, lat):
    table = plots(pd.DataFrame({"id": ["A"], "lon": lon, "lat": lat, "agb": 1}), **LONLAT).table
    np.testing.assert_allclose(table[["x", "y"]], [[-60.51, -0.25]])


@pytest.mark.parametrize(
    ("lon", "cause"),
    [("3°15'S", "swapped"), ("60°75'W", "not an angle"), ("60°30'", "no hemisphere")],
)
def test_doubtful_angles(lon, cause):
    frame = pd.DataFrame({"id": ["A", "B"], "lon": [lon, "60°W"], "lat": 3, "agb": 1})
    with pytest.raises(InputError, match=cause):
        plots(frame, **LONLAT)


def utm_plots(places, zones):
    points = [
        Transformer.from_crs(4326, code, always_xy=True).transform(*at) for code, at in places
    ]
    return pd.DataFrame(points, columns=["e", "n"]).assign(id=["A", "B"], z=zones, agb=1)


@pytest.mark.parametrize(
    ("codes", "latitude", "zones", "keys"),
    [
        ((32633, 32634), 45, ["33N", "34 n"], {"utm_zone": "z"}),
        ((32633, 32634), 39.9, ["33S", "34T"], {"utm_zone": "z"}),
        ((32733, 32734), -12, ["33S", "34S"], {"utm_zone": "z"}),
        ((32733, 32734), -12, ["33L", "34L"], {"utm_zone": "z"}),
        ((32733, 32734), -12, [33, 34], {"utm_zone": "z", "crs": 32733}),
        ((23033, 23034), 45, [33, 34], {"utm_zone": "z", "crs": 23033}),
        ((32633, 3035), 45, [32633, 3035], {"crs": "z"}),
    ],
)
def test_a_coordinate_system_for_each_row(codes, latitude, zones, keys):
    places = [(17.9, latitude), (18.1, latitude)]
    table = plots(utm_plots(zip(codes, places, strict=True), zones), x="e", y="n", **keys).table
    np.testing.assert_allclose(table[["x", "y"]], places, atol=1e-6)


def test_doubtful_zones():
    frame = utm_plots([(32633, (17.9, 38)), (32634, (18.1, 38))], ["33S", "34S"])
    with pytest.raises(InputError, match="also a latitude band"):
        plots(frame, x="e", y="n", utm_zone="z")
    with pytest.raises(InputError, match="no hemisphere"):
        plots(frame.assign(z=[33, 34]), x="e", y="n", utm_zone="z")
    with pytest.raises(InputError, match='utm_zone = "z"'):
        plots(frame, x="e", y="n", crs=32633)
    plots(frame, x="e", y="n", crs=32633, ignore_columns="z")
    plots(frame.assign(z=1, zone=[1, 2]), x="e", y="n", crs=32633)


def test_sqlite_of_any_name_keeps_long_ids(tmp_path):
    path = tmp_path / "inventory #1.dat"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE other (a)")
        database.execute('CREATE TABLE "my ""plots""" (id INTEGER, agb REAL, note TEXT)')
        rows = [(2**60 + 1, 1.5), (2**60 + 2, None)]
        database.executemany('INSERT INTO "my ""plots""" VALUES (?, ?, NULL)', rows)
    table = plots(path).table
    assert list(table["id"]) == [str(2**60 + 1), str(2**60 + 2)]
    np.testing.assert_array_equal(table["target"], [1.5, np.nan])
    with pytest.raises(InputError, match="has no table 'plot'"):
        plots(path, layer="plot")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="not a readable SQLite"):
        plots(path)


def test_plain_ascii_gets_no_remark(write, notes):
    plots(write("id,agb\nA,1\n"))
    assert notes.decisions == []


@pytest.mark.parametrize(
    ("text", "total", "factor", "carbon"),
    [
        ("tC/ha", "Mg C", 1, 1),
        ("kg C m-2", "Mg C", 10, 1),
        ("t CO₂-eq/ha", "Mg CO2e", 1, 12 / 44),
        ("tCO2e/ha", "Mg CO2e", 1, 12 / 44),
        ("m²/ha", "m2", 1, None),
        ("ft2/acre", "m2", 0.229568, None),
        ("short ton/acre", "Mg", 2.2417, 0.47),
        ("m2/m2", None, 1, None),
    ],
)
def test_units_with_totals(text, total, factor, carbon):
    unit = Unit.parse(text)
    assert (unit.total_label, unit.carbon_share(0.47)) == (total, pytest.approx(carbon))
    assert unit.to_total_per_ha == pytest.approx(factor, rel=1e-5)


@pytest.mark.parametrize("unit", ["ton/ha", "Tons per acre", "ton C ha-1"])
def test_the_advice_on_tons_works(write, notes, unit):
    plots(write("id,agb\nA,1\n"), unit=unit)
    metric, short = (Unit.parse(text) for text in notes.warnings[0].split('"')[1::2])
    assert short.to_total_per_ha / metric.to_total_per_ha == pytest.approx(0.907185)
