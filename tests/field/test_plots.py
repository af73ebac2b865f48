import tomllib

import numpy as np
import pandas as pd
import pytest

from phytomass.core.errors import InputError
from phytomass.field.plots import load_plots
from phytomass.field.settings import MAX_PLOTS, PlotSettings, TreeSettings
from tests.field.loading import LONLAT, plots, targets


def test_ids_default_to_row_numbers(write):
    assert targets(plots(write("Title\nagb,z\n5,1\n\n6,1\n"), id=None)) == {"1": 5, "2": 6}


def test_missing_value_codes_must_be_declared(write):
    path = write("id,agb\nA,120\nB,180\nC,-9999\n")
    with pytest.raises(InputError, match=r"row 4.*'-9999' is impossible.*missing"):
        plots(path)
    table = plots(path, missing=-9999).table
    assert table["target"].mean() == 150
    assert list(table["status"]) == ["used", "used", "no target"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("B,-1,1", "impossible"),
        ("B,9999,1", "missing-value code"),
        ("B,230000,1", "more than any vegetation"),
        ("B,1,-9999", "missing-value code"),
        ("B,1,high", "not a number"),
        ("A,1,1", "duplicate id"),
        (",1,1", "blank"),
    ],
)
def test_impossible_rows(write, row, message):
    with pytest.raises(InputError, match=f"row 3.*{message}"):
        plots(write(f"id,agb,z\nA,120,5\n{row}\n"), predictors="z")


def test_independent_problems_come_together(write):
    path = write("id,agb,lon,lat\nA,-1,10,50\nA,1,10,50\n")
    with pytest.raises(InputError) as refusal:
        plots(path, x="lon", y="lat", predictors=["B*"])
    for cause in ("duplicate id", "no CRS", "impossible", "predictor 'B*'"):
        assert cause in str(refusal.value)


def test_too_many_plots(write):
    with pytest.raises(InputError, match="the limit is 200,000 plots"):
        plots(write("id,agb\n" + "A,1\n" * (MAX_PLOTS + 1)))


def test_globs_pass_over_columns_with_a_role(write):
    path = write("id,agb,lon,lat,fold,B2,basal,B[3]\nA,1,10,50,1,2,3,4\n")

    def chosen(*patterns):
        return list(plots(path, fold_column="fold", predictors=patterns, **LONLAT).predictors)

    assert chosen() == []
    assert chosen("*") == ["B2", "basal", "B[3]"]
    assert chosen("B[3]", "B*", "b2", "lat") == ["B[3]", "B2", "lat"]
    with pytest.raises(InputError, match="is the target"):
        chosen("AGB")


def test_classes_and_gaps(write):
    path = write("id,agb,type,code,z\nA,1,Oak,10,NA\nB,1,oak ,20,2\nC,1,,10,\nD,1,Oak,-1,-1\n")
    found = plots(path, predictors=["type", "code", "z"], categorical="code", missing=-1).predictors
    expected = {
        "type": pd.Categorical(["Oak", "Oak", None, "Oak"]),
        "code": pd.Categorical(["10", "20", "10", None]),
        "z": [np.nan, 2, np.nan, np.nan],
    }
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected))


def test_a_copy_of_the_target_is_pointed_out(notes):
    frame = pd.DataFrame({"id": range(12), "agb": range(12), "kg": range(0, 12_000, 1000), "z": 1})
    plots(frame, predictors="*")
    assert "predictor kg is almost a copy" in notes.warnings[0]


def test_prediction_needs_no_target(write):
    loaded = plots(write("id,z\nA,1\n"), need_target=False, predictors="z")
    assert list(loaded.table["status"]) == ["used"]


def test_visits_to_one_plot_share_a_group(write):
    path = write(
        "id,agb,day,year,lon,lat\nA,1,2020-05-01,1,9,50\nA,2,2021-05-01,2,9,50\nB,3,,2,8,50\n"
    )
    assert list(plots(path, date="day").table["group"]) == ["A", "A", "B"]
    assert list(plots(path, id=None, date="day", **LONLAT).table["group"]) == ["1", "1", "3"]
    with pytest.raises(InputError, match="plot A differ in their group"):
        plots(path, date="day", group="year")
    with pytest.raises(InputError, match=r"row 3.*duplicate id on one date"):
        plots(write("id,agb,day\nA,1,2020-05-01\nA,2,1 May 2020\n"), date="day")


def test_amounts_per_plot(write):
    path = write("id,agb,m2\nA,6000,500\n")
    assert targets(plots(path, per_plot="kg", area="m2")) == {"A": pytest.approx(120)}
    assert targets(plots(path, per_plot="kg", size=(20, 30))) == {"A": pytest.approx(100)}
    with pytest.raises(InputError, match="no area"):
        plots(path, per_plot="kg")
    with pytest.raises(InputError, match="cannot be converted"):
        plots(path, per_plot="m3", area=500)


def test_quadrats_are_averaged(write):
    rows = "A,10,9.0,50,1,x\nB,,8,50,1,y\nA,30,9.0002,50,3,x\nA,,9.1,50,9,y\n"
    keys = {"per_plot": "g", "area": 0.25, "unit": "g/m2", "predictors": ["z", "kind"], **LONLAT}
    loaded = plots(write("id,agb,lon,lat,z,kind\n" + rows), quadrats=True, radius=5, **keys)
    assert list(loaded.table["status"]) == ["used", "no target"]
    assert list(loaded.table.loc[0, ["x", "target"]]) == pytest.approx([9.0001, 80], abs=1e-9)
    assert list(loaded.predictors.loc[0]) == [2, "x"]
    assert list(loaded.reports["quadrats"]["status"]) == ["used", "no target", "used", "no target"]
    assert loaded.crs.to_epsg() == 4326


def test_volume_to_biomass(write, notes):
    path = write("id,agb,type\nA,100,cunninghamia  lanceolata\nB,0,\nC,100,Mine\n")
    expansion = {"forest_type": "type", "coefficients": {"mine": [0.5, 10]}}
    loaded = plots(path, unit="m3/ha", expansion=expansion)
    assert targets(loaded) == pytest.approx({"A": 65.661, "B": 0, "C": 60})
    assert loaded.target.unit.label == "Mg/ha"
    assert "roots" in notes.warnings[0]
    per_plot = plots(path, unit="m3/ha", per_plot="m3", area=5000, expansion=expansion)
    assert targets(per_plot)["C"] == pytest.approx(110)
    one_type = plots(path, unit="m3/ha", expansion={"forest_type": "Quercus"})
    assert targets(one_type)["C"] == pytest.approx(123.0773)
    with pytest.raises(InputError, match=r"row 4.*'Mine' has no coefficients"):
        plots(path, unit="m3/ha", expansion={"forest_type": "type"})
    with pytest.raises(InputError, match="cannot be converted"):
        plots(path, expansion=expansion)


def test_joined_files_take_the_first_crs_and_unit(write):
    first = write("id,agb,lon,lat,type\n1,100,15,45,oak\n")
    second = write("n;kg;e;nord;type\n1;50000;500000;0,5;pine\n2;1;;;pine\n", "stands.csv")
    other = {"path": second, "id": "n", "target": "kg", "unit": "kg/ha", "measured": False}
    other |= {"x": "e", "y": "nord", "crs": 32633, "radius": 10}
    loaded = plots(first, join=[other], predictors="type", **LONLAT)
    assert targets(loaded) == pytest.approx({"plots:1": 100, "stands:1": 50, "stands:2": 0.001})
    assert list(loaded.table["x"]) == pytest.approx([15, 15, np.nan], nan_ok=True)
    assert list(loaded.table["origin"]) == ["plots", "stands", "stands"]
    assert list(loaded.table["measured"]) == [True, False, False]
    assert list(loaded.predictors["type"].cat.categories) == ["oak", "pine"]
    assert loaded.footprints[1].centroid.x == pytest.approx(15)
    assert (loaded.crs.to_epsg(), loaded.files) == (4326, (first, second))
    with pytest.raises(InputError, match="cannot be converted"):
        plots(first, join=[other | {"unit": "m3/ha", "missing": 50000}], **LONLAT)


def test_a_frame_is_recorded_by_its_content():
    def recorded(value):
        return PlotSettings(path=pd.DataFrame({"agb": [value]})).model_dump(mode="json")["path"]

    assert recorded(1) == recorded(1) != recorded(2)


def load_study(path):
    study = tomllib.loads(path.read_text(encoding="utf-8"))
    sections = [
        kind.model_validate(study[name], context={"folder": path.parent}) if name in study else None
        for name, kind in (("plots", PlotSettings), ("trees", TreeSettings))
    ]
    return load_plots(*sections, fold_column=study.get("validation", {}).get("fold_column"))


def test_real_studies_load_whole(data):
    studies = [
        path for path in data.parent.glob("*/*.toml") if "[plots]" in path.read_text("utf-8")
    ]
    assert studies
    for study in studies:
        assert set(load_study(study).table["status"]) == {"used"}


def test_alaska_matches_its_owners_sums(data):
    published = pd.read_csv(data / "alaska-trees/trees.csv", dtype={"Plot no": str})
    expected = published.groupby("Plot no")["Biomass_Mg/ha"].sum().to_dict()
    found = targets(load_study(data.parent / "studies/alaska.toml"))
    assert found == pytest.approx(expected, abs=0.01)


def test_nouragues_matches_the_biomass_package(data):
    expected = {"201": 459.84, "204": 513.08, "213": 374.73, "223": 290.62}
    found = targets(load_study(data.parent / "studies/nouragues.toml"))
    assert found == pytest.approx(expected, abs=0.005)


def test_joined_files_share_one_spelling_of_each_class(write):
    first = write("agb,type,zone\n100,Oak,Hill\n90,Oak,Hill\n")
    second = write("agb,type,zone\n50,OAK,hill\n60,,hill\n", "more.csv")
    other = {"path": second, "target": "agb", "unit": "Mg/ha", "stratum": "zone"}
    loaded = plots(first, id=None, join=[other], predictors="type", stratum="zone")
    assert loaded.predictors["type"].tolist() == ["Oak", "Oak", "Oak", np.nan]
    assert loaded.table["stratum"].nunique() == 1
