import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from phytomass.core.errors import InputError
from tests.field.loading import targets, trees

CHAVE = {"equation": "chave", "height": "h", "wood_density": 0.6}


def kilograms(loaded):
    return list(loaded.reports["trees"]["kg"])


def test_zeng(write):
    path = write("plot,d,sp\nA,20,Cunninghamia lanceolata\n")
    loaded = trees(path, equation="zeng", species="sp", area=600)
    assert kilograms(loaded) == pytest.approx([102.93], abs=0.005)
    assert targets(loaded) == pytest.approx({"A": 1.7155}, abs=1e-4)
    assert loaded.target.unit.label == "Mg/ha"


@pytest.mark.parametrize(
    ("size", "unit", "girth"),
    [(30, "cm", False), (300, "mm", False), (11.811, "in", False), (94.25, "cm", True)],
)
def test_one_tree_in_any_unit(write, size, unit, girth):
    loaded = trees(write(f"plot,d,h\nA,{size},25\n"), diameter_unit=unit, girth=girth, **CHAVE)
    assert kilograms(loaded) == pytest.approx([723.1], abs=0.1)


def test_a_wrong_unit_shows(write, notes):
    with pytest.raises(InputError, match="diameter_unit"):
        trees(write("plot,d,h\nA,300,25\n"), **CHAVE)
    with pytest.raises(InputError, match="Check the units"):
        trees(write("plot,d\nA,150\nA,180\n"), equation="zeng", wood_density=0.6, area=50)
    with pytest.raises(InputError, match="areas are in m2"):
        trees(write("plot,d,h\nA,30,25\n"), area=0.05, **CHAVE)
    notes.warnings.clear()
    trees(write("plot,d,h\nA,94.25,25\n"), **CHAVE)
    assert "girth = true" in notes.warnings[0]


@pytest.mark.parametrize("row", ["A,3000,25,0.5", "A,-1,25,0.5", "A,30,999,0.5", "A,30,25,500"])
def test_impossible_trees(write, row):
    with pytest.raises(InputError, match=r"row 3.*impossible"):
        trees(write(f"plot,d,h,wd\nA,30,25,0.5\n{row}\n"), **CHAVE | {"wood_density": "wd"})


def test_a_plot_without_trees_is_zero(write, notes):
    listed = {"path": write("id,seen\nA,yes\nB,yes\nC,yes\nD,no\nE,yes\n"), "keep": {"seen": "yes"}}
    path = write("plot,d\nA,10\nB,20\nE,10\nE,\nZ,10\n", "trees.csv")
    with pytest.raises(InputError, match=r"plot Z, which is not listed.*plot C has no trees"):
        trees(path, listed, equation="100 * D")
    loaded = trees(path, listed, equation="100 * D", skip_unlisted=True)
    assert list(loaded.table["target"]) == pytest.approx([100, 200, 0, np.nan, np.nan], nan_ok=True)
    assert list(loaded.table["status"][3:]) == [
        "filtered out",
        "incomplete: a tree with no diameter",
    ]
    assert list(loaded.reports["trees"]["status"][3:]) == ["no diameter", "plot not listed"]
    assert any("not listed: Z" in warning for warning in notes.warnings)


def test_a_bare_row_records_an_empty_plot(write):
    assert targets(trees(write("plot,sp,d\nA,oak,10\nB,,\n"), species="sp")) == {"A": 1, "B": 0}


def test_nested_subplots(write):
    path = write("plot,d,m2\nA,60,500\nA,0.5,50\n")
    assert targets(trees(path, equation="100 * D", area="m2")) == {"A": pytest.approx(130)}


def test_area_comes_from_the_plots(write):
    path = write("plot,d\nA,10\n")
    square = gpd.GeoSeries([shapely.box(500_000, 6e6, 500_020, 6e6 + 20)], crs=32633).to_crs(3857)
    stands = {"path": gpd.GeoDataFrame({"id": ["A"]}, geometry=square), "unit": "kg/ha"}
    assert targets(trees(path, stands, area=None)) == {"A": pytest.approx(250, rel=1e-3)}
    circles = {"path": pd.DataFrame({"id": ["A"]}), "radius": 10}
    assert targets(trees(path, circles, area=None)) == {"A": pytest.approx(1 / np.pi)}
    with pytest.raises(InputError, match=r"Give \[trees\] area"):
        trees(path, area=None)


def test_minimum_diameter_and_live_filter(write):
    path = write("plot,d,state\nA,50,Live.\nA,49,live\nA,200,dead\nA,,dead\nB,100,\n")
    keys = {"diameter_unit": "mm", "min_diameter": 5}
    loaded = trees(path, live={"state": "live"}, **keys)
    assert targets(loaded) == pytest.approx({"A": 0.5, "B": np.nan}, nan_ok=True)
    assert targets(trees(path, live={"state": ["live", ""]}, **keys))["B"] == pytest.approx(1)
    with pytest.raises(InputError, match="no row has alive"):
        trees(path, live={"state": "alive"}, **keys)


def test_names_that_a_spreadsheet_shortened_find_their_plot(write):
    path = write("plot,d\n7,10\na1,20\n1.1,30\n", "trees.csv")
    found = targets(trees(path, {"path": write("id\n007\nA1\n1.1\n1.10\n")}))
    assert found == pytest.approx({"007": 1, "A1": 2, "1.1": 3, "1.10": 0})
    found = targets(trees(path, {"path": write("id\n007\n7\n")}, skip_unlisted=True))
    assert found == pytest.approx({"007": 0, "7": 1})
    with pytest.raises(InputError, match="No tree"):
        trees(path, {"path": write("id\nX\n")})


def test_revisits(write):
    path = write("plot,d,date\nA,10,2015-06-01\nA,20,2020-06-01\nB,30,2020-06-01\n", "trees.csv")
    dated = {"date": "day", "path": write("id,day\nA,2015-06-01\nA,2020-06-01\nB,1.6.2020\n")}
    for listed in (None, dated, {"path": pd.DataFrame({"id": ["A", "B"]})}):
        table = trees(path, listed, date="date").table
        assert list(table["target"]) == pytest.approx([1, 2, 3])
        assert list(table["group"]) == ["A", "A", "B"]
    with pytest.raises(InputError, match="have no dates"):
        trees(path, dated)
    with pytest.raises(InputError, match="matches no visit to its plot"):
        trees(path, dated | {"path": write("id,day\nB,2021-06-02\n")}, date="date")
    with pytest.raises(InputError, match="separate surveys"):
        trees(path)


def test_equations_by_species(write):
    path = write("plot,d,sp\nA,10, PICEA  glauca (Moench) Voss\nA,10,Picea abies\nA,10,Acer\n")
    equations = {"Picea glauca": "D", "Picea": "2 * D"}
    with pytest.raises(InputError, match=r"row 4.*'Acer' has no equation"):
        trees(path, species="sp", equation=equations)
    assert kilograms(trees(path, species="sp", equation=equations | {"default": "3"})) == [
        10,
        20,
        3,
    ]
    with pytest.raises(InputError, match=r"row 2.*negative"):
        trees(path, equation="D - 11")
    with pytest.raises(InputError, match="Did you mean 'chave'"):
        trees(path, equation="chaves")


def test_a_misspelt_species_does_not_take_the_default_equation_unseen(write, notes):
    path = write("plot,d,sp\nA,10,Picea abies\nA,10,Acer\n")
    trees(path, species="sp", equation={"Picea abies": "D", "default": "3"})
    assert not notes.warnings
    with pytest.raises(InputError, match=r"picea abeis.*Picea abies, Acer"):
        trees(path, species="sp", equation={"Picea abeis": "D", "default": "3"})
    trees(path, species="sp", equation={"Picea abeis": "D", "Acer": "D", "default": "3"})
    assert "equation for picea abeis" in notes.warnings[0]
    assert "own: Picea abies." in notes.warnings[0]


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize("name", ["杉木", "马尾松", "栎", "Hêtre"])
@pytest.mark.parametrize("role", ["wood_density", "equation"])
def test_a_garbled_species_never_takes_a_default(write, count, name, role):
    encoding = "cp1252" if name == "Hêtre" else "gb18030"
    path = write("plot,d,sp\n" + f"A,10,{name}\n" * count, encoding=encoding)
    keys = {
        "wood_density": {"wood_density": {name: 0.3}, "equation": "WD"},
        "equation": {"equation": {name: "0.3", "default": "0.5"}},
    }[role]
    try:
        loaded = trees(path, species="sp", **keys)
    except InputError as error:
        assert f'"{encoding}"' in str(error)
        loaded = trees(path, species="sp", encoding=encoding, **keys)
    assert kilograms(loaded) == [0.3] * count


def test_an_unknown_species_takes_a_stated_default(write):
    for name, other in [("杉木", "马尾松"), ("Hêtre", "Chêne")]:
        path = write(f"plot,d,sp\nA,10,{name}\n")
        keys = {"wood_density": {other: 0.3}, "default_density": 0.5}
        assert kilograms(trees(path, species="sp", equation="WD", **keys)) == [0.5]


def test_basal_area_and_volume(write):
    path = write("plot,d,h\nA,20,10\n")
    basal = trees(path, equation="basal-area")
    assert (targets(basal), basal.target.unit.label) == ({"A": pytest.approx(np.pi)}, "m2/ha")
    volume = trees(path, height="h", equation="0.5 * H * pi * (D / 200)^2", equation_unit="m3")
    assert (targets(volume), volume.target.unit.label) == ({"A": pytest.approx(5 * np.pi)}, "m3/ha")


def test_density_falls_back_and_says_how_far(write, notes):
    expected = {
        "Acer rubrum,0.9": (0.9, "given"),
        " acer_RUBRUM ,": (0.4, "species"),
        "Acer sp.,": (0.5, "genus"),
        "Pinus massoniana,": (0.485, "species"),
        "Quercus shennongii,": (0.701, "genus"),
        "red oak,": (0.56, "species"),
        "red pine,": (0.45, "default"),
        "?,": (0.45, "default"),
    }
    table = write(
        "species,wood_density\nAcer rubrum,0.4\nAcer nigrum,0.6\nRed oak,0.56\n", "wd.csv"
    )
    keys = {"species": "sp", "wood_density": "wd", "density_table": table, "default_density": 0.45}

    def load(rows):
        text = "plot,d,sp,wd\n" + "".join(f"A,10,{row}\n" for row in rows)
        return trees(write(text), equation="WD", **keys).reports

    reports = load(expected)
    found = reports["trees"][["wood_density", "density_level"]].itertuples(index=False, name=None)
    assert list(found) == list(expected.values())
    shares = reports["wood_density"].groupby("level")["biomass_share"].sum()
    assert shares["default"] == pytest.approx(0.9 / 4.446)
    assert "20.2% of the biomass was computed with a default" in notes.warnings[0]
    for row, (density, _) in expected.items():  # alone, each tree is the same as in company
        assert list(load([row])["trees"]["kg"]) == [density]


def test_density_is_not_assumed_for_every_tree(write):
    with pytest.raises(InputError, match="needs wood density"):
        trees(write("plot,d\nA,10\n"), equation="zeng")


def test_missing_heights_follow_their_species_curve():
    random = np.random.default_rng(0)
    diameter, tall = random.uniform(8, 60, 600), np.arange(600) % 2 == 0
    truth = 1.3 + (diameter / (1.5 + np.where(tall, 0.15, 0.25) * diameter)) ** 2
    height = np.where(np.arange(600) < 200, 999, truth + random.normal(0, 0.5, 600))
    frame = pd.DataFrame({"plot": "A", "d": diameter, "h": height, "sp": np.where(tall, "a", "b")})
    keys = {"species": "sp", "missing": 999, "area": 1e4, **CHAVE}
    report = trees(frame, **keys).reports["trees"]
    np.testing.assert_allclose(report["height_m"][:200], truth[:200], rtol=0.02)
    np.testing.assert_array_equal(report["height_m"][200:], height[200:])
    assert report["height_fitted"].sum() == 200
    with pytest.raises(InputError, match="needs a height"):
        trees(frame[:202], **keys)


def test_fitted_heights_are_unbiased_on_real_trees(data):
    frame = pd.read_csv(data / "nouragues-trees/height_diameter.csv").dropna(subset="H")
    hidden = np.arange(len(frame)) % 2 == 0
    keys = {"plot": "plotId", "diameter": "D", "area": 1e4, **CHAVE, "height": "H"}
    thinned = trees(frame.assign(H=frame["H"].mask(hidden)), **keys)
    assert targets(thinned) == pytest.approx(targets(trees(frame, **keys)), rel=0.05)


def test_genus_in_a_column_of_its_own(write):
    path = write("plot,d,g,sp\nA,10,Acer,rubrum\nA,10,Acer,\nA,10,Acer,Acer nigrum\n")
    table = write("genus,species,wood_density\nAcer,rubrum,0.4\nAcer,nigrum,0.6\n", "wd.csv")
    loaded = trees(path, genus="g", species="sp", wood_density=str(table), equation="WD")
    assert kilograms(loaded) == [0.4, 0.5, 0.6]
