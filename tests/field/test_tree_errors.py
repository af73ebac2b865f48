"""Wood density, heights and errors of trees, against published values and closed forms."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import phytomass
from phytomass import InputError
from phytomass.core.columns import SHARED_ERRORS
from phytomass.field.density import built_in_densities

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EXACT = {"diameter": 0, "height": 0, "wood_density": 0, "residual": 0, "equation": 0}


def plots_of(table, **keys):
    named = {"plot": "plot", "diameter": "D", "diameter_unit": "cm", "area": 10_000}
    return phytomass.read_plots(trees={"path": table, **named, **keys})


def stand(plots=4, trees=100, **columns):
    return pd.DataFrame({"plot": np.arange(plots * trees) // trees, "D": 30.0, **columns})


def shared_error_of_mean(plots):
    return np.linalg.norm(plots.filter(SHARED_ERRORS).mean())


def test_the_built_in_densities_are_the_means_of_the_database(data):
    means = runpy.run_path(str(Path(__file__).parents[2] / "scripts/make_wood_density.py"))["means"]
    expected = means(pd.read_csv(data / "wood-density/records.csv"))
    assert expected[["Picea abies", "Eperua falcata", "Eschweilera"]].tolist() == [
        0.37,
        0.719,
        0.825,
    ]
    built_in = built_in_densities()
    assert (
        np.mean([built_in.get(name.lower()) == value for name, value in expected.items()]) > 0.999
    )


def test_density_is_matched_by_species_genus_family_and_then_plot(tmp_path):
    names = ["EPERUA falcata Aubl.", "Eschweilera sp.", "Indet.Lecythidaceae", "unknown", "indet."]
    table = stand(1, 5, sp=names, fam=["", "", "", "Leguminosae", ""], D=[50.0, 50, 50, 50, 10])
    trees = {"path": table, "plot": "plot", "diameter": "D", "diameter_unit": "cm", "area": 1000}
    trees |= {"species": "sp", "family": "fam", "equation": "zeng"}
    found = phytomass.prepare_plots({"trees": trees}, tmp_path).tables["trees.csv"]
    assert found["density_level"].tolist() == ["species", "genus", "family", "family", "stand"]
    known = [0.719, 0.825, *(built_in_densities()[n] for n in ("lecythidaceae", "fabaceae"))]
    np.testing.assert_allclose(found["wood_density"], [*known, np.mean(known)])


def test_much_biomass_on_an_unstated_default_is_refused_and_the_remedies_work():
    table = stand(1, 10, sp=["Picea abies"] * 8 + ["Fichte"] * 2)
    with pytest.raises(InputError, match=r"20% of the biomass .* Fichte.* default_density"):
        plots_of(table, species="sp", equation="zeng")
    expected = 10 * 0.3 * 0.37 * 30 ** (7 / 3) / 1000
    for remedy in ({"default_density": 0.37}, {"wood_density": {"Fichte": 0.37}}):
        found = plots_of(table, species="sp", equation="zeng", **remedy)["target"]
        assert found[0] == pytest.approx(expected)


def nouragues(data, **keys):
    path = data / "nouragues-trees/trees_agb.csv"
    return plots_of(path, plot="Plot", equation="chave", **keys)


def test_nouragues_from_names_alone(data):
    names = {"genus": "Genus", "species": "Species"}
    sample = data / "nouragues-trees/height_diameter.csv"
    for heights in ({"height": "H_model"}, {"heights": sample}):
        assert nouragues(data, **names, **heights)["target"].mean() == pytest.approx(410, rel=0.04)


def test_a_regional_curve_gives_the_published_heights(data):
    expected = nouragues(data, wood_density="WD", height="H_feldspausch")["target"]
    found = nouragues(data, wood_density="WD", heights="Guiana Shield")["target"]
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    with pytest.raises(InputError, match="guiana-shield"):
        nouragues(data, wood_density="WD", heights="guyana-shield")


def test_a_sample_of_heights_may_have_its_own_columns_and_units(tmp_path):
    diameter = np.linspace(5, 60, 30)
    height = 1.3 + (diameter / (1.2 + 0.17 * diameter)) ** 2
    pd.DataFrame({"mm": 10 * diameter, "top": height / 0.3048}).to_csv(tmp_path / "h.csv")
    sample = {"path": tmp_path / "h.csv", "diameter": "mm", "diameter_unit": "mm", "height": "top"}
    found = plots_of(stand(1), equation="20 * H", heights=sample | {"height_unit": "ft"})
    assert found["target"][0] == pytest.approx(2 * (1.3 + (30 / (1.2 + 0.17 * 30)) ** 2), rel=1e-3)
    with pytest.raises(InputError, match="not credible"):
        plots_of(
            stand(1),
            equation="20 * H",
            heights=sample | {"diameter_unit": "cm", "height_unit": "dm"},
        )


def test_the_errors_of_nouragues_match_the_biomass_package(data):
    oracle = pd.read_csv(data / "nouragues-errors/oracle.csv").set_index(["errors", "plot"])["sd"]
    keys = {"height": "H", "wood_density": "WD", "equation": "chave", "genus": "genus"}

    def errors(**stated):
        path = data / "nouragues-errors/trees.csv"
        return plots_of(path, **keys, species="species", errors=stated)["target_se"]

    alone = errors(diameter=0, height=0, wood_density=0)
    np.testing.assert_allclose(alone, oracle["allometry"][:4], rtol=0.05)
    ratios = errors(height=0.2215, wood_density="WD_sd") / oracle["all"][:4].to_numpy()
    assert ratios.between(1, 1.15).all()


@pytest.mark.parametrize(
    ("source", "size", "own", "shared"),
    [
        ("diameter", 0.6, 2 * 0.02 / 10, 0),
        ("height", 0.1, 0.1 / 10, 0),
        ("residual", 0.2, np.sqrt(np.expm1(0.04)) / 10, 0),
        ("wood_density", 0.05, 0, 0.1),
        ("equation", 0.1, 0, 0.1),
    ],
)
def test_own_errors_average_out_and_shared_ones_do_not(source, size, own, shared):
    keys = {"height": "H", "wood_density": 0.5, "equation": "0.05 * WD * D^2 * H"}
    plots = plots_of(stand(H=25.0), **keys, errors=EXACT | {source: size})
    mean = plots["target"].mean()
    np.testing.assert_allclose(plots["target_se"] / mean, own + shared, rtol=0.06)
    assert shared_error_of_mean(plots) / mean == pytest.approx(shared, rel=0.06, abs=1e-6)


def density_error(plots):
    return shared_error_of_mean(plots) / plots["target"].mean()


BY_DENSITY = {"species": "sp", "equation": "zeng", "errors": EXACT | {"wood_density": 0.05}}


def test_each_species_has_its_own_error_of_density_and_keeps_it_in_its_zone():
    names = list("abcdefghijklmnop")
    table = stand(16, 5, sp=np.repeat(names, 5))
    plots = plots_of(table, **BY_DENSITY, wood_density=dict.fromkeys(names, 0.5))
    assert density_error(plots) == pytest.approx(0.1 / 4, rel=0.08)
    np.testing.assert_allclose([density_error(plots[i : i + 1]) for i in range(16)], 0.1, rtol=0.08)


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (["Abies alba", "Abies alba Mill.", "Abies_alba"], {"wood_density": {"Abies alba": 0.5}}),
        (list("abcdef"), {"wood_density": 0.5}),
        (list("abcdef"), {"default_density": 0.5}),
        (["a"], {"wood_density": {"a": 0.5}, "count": "n"}),
    ],
)
def test_trees_with_one_source_of_density_share_its_error(names, keys):
    table = stand(1, len(names), sp=names).assign(**({"n": 50} if "count" in keys else {}))
    assert density_error(plots_of(table, **BY_DENSITY, **keys)) == pytest.approx(0.1, rel=0.08)


def test_thin_trees_do_not_get_absurd_errors():
    prism = {"area": None, "basal_area_factor": 2, "equation": "5 + 0.1 * D^2.4"}
    saplings = {"area": 25, "equation": "0.1 * D^2.4"}
    for plots in (
        plots_of(stand(1, 30, D=7.0), **prism),
        plots_of(stand(1, 30, D=2.0), **saplings),
    ):
        assert 0.1 < plots["target_se"][0] / plots["target"][0] < 0.15


def test_only_the_plots_that_are_kept_need_known_densities():
    table = stand(20, 2, sp=["Picea abies"] * 38 + ["Fichte"] * 2)
    trees = {"path": table, "plot": "plot", "diameter": "D", "diameter_unit": "cm", "area": 500}
    listed = pd.DataFrame({"id": range(20)})
    with pytest.raises(InputError, match="100% of the biomass"):
        phytomass.read_plots(listed, id="id", keep={"id": [19]}, trees=trees | BY_DENSITY)
    trees["path"] = table.assign(sp=table["sp"].where(table["plot"] == 0, "Fichte"))
    plots = phytomass.read_plots(listed, id="id", keep={"id": [0]}, trees=trees | BY_DENSITY)
    assert plots["target"][0] == pytest.approx(40 * 0.3 * 0.37 * 30 ** (7 / 3) / 1000)


def densities(names, **keys):
    table = stand(len(names), 1, sp=names)
    plots = plots_of(table, species="sp", equation="1000 * WD", default_density=0.111, **keys)
    return plots["target"].round(3).tolist()


def test_awkward_scientific_names():
    oaks = ["Quercus robur, L.", "Quercus cf robur", "Quercus robur?", "Quercus robur/petraea"]
    assert densities(oaks) == [built_in_densities()["quercus robur"]] * 4
    others = ["Populus \N{MULTIPLICATION SIGN}canadensis", "Indet. Leguminosae", "Indet. Lauraceae"]
    expected = [built_in_densities()[name] for name in ("populus x", "fabaceae")]
    assert densities(others, wood_density={"Lauraceae": 0.9}) == [*expected, 0.9]


def test_common_names_and_codes_are_not_genera():
    own = {"Sugar maple": 0.56, "Gemeine Esche": 0.57, "Cocos nucifera": 0.5}
    names = ["Sugar pine", "Gemeine Fichte", "Cocos sp."]
    assert densities(names, wood_density=own) == [0.111, 0.111, 0.5]
    assert densities(["ACCA", "PIAB", "FASY"]) == [0.111] * 3


def test_a_sample_of_heights_follows_the_girths_and_statuses_of_the_tree_list():
    diameter = np.linspace(5, 60, 30)
    height = 1.3 + (diameter / (1.2 + 0.17 * diameter)) ** 2
    live = pd.DataFrame({"D": np.pi * diameter, "other": diameter, "H": height, "status": "live"})
    sample = pd.concat([live, live.assign(H=3.0, status="dead")], ignore_index=True)
    table = stand(1, D=30 * np.pi, status="live")
    keys = {"equation": "20 * H", "girth": True, "live": {"status": ["live"]}}
    for own in ({"diameter": "D"}, {"diameter": "other", "girth": False}):
        found = plots_of(table, **keys, heights={"path": sample, **own})["target"][0]
        assert found == pytest.approx(2 * (1.3 + (30 / (1.2 + 0.17 * 30)) ** 2), rel=1e-3)
    with pytest.raises(InputError, match="girth = false"):
        plots_of(table, **keys, heights={"path": sample, "diameter": "other"})


def test_the_error_of_a_height_curve_is_that_of_refitting_it():
    random, found = np.random.default_rng(0), []
    for _ in range(40):
        diameter = random.uniform(10, 60, 40)
        height = (1.3 + (diameter / (1.2 + 0.17 * diameter)) ** 2) * random.normal(1, 0.15, 40)
        sample = {"path": pd.DataFrame({"D": diameter, "H": height})}
        plots = plots_of(stand(1, 20), equation="20 * H", heights=sample, errors=EXACT)
        found.append((plots["target"][0], shared_error_of_mean(plots)))
    values, errors = np.transpose(found)
    assert errors.mean() == pytest.approx(values.std(), rel=0.25)


def test_a_table_gives_its_own_errors_in_any_unit():
    table = pd.DataFrame({"kg": [2000.0, 4000.0], "se": [100.0, 1000.0]})
    keys = {"target": "kg", "per_plot": "kg", "area": 400, "unit": "Mg/ha"}
    plots = phytomass.read_plots(table, **keys, target_se="se", shared_error=0.1)
    np.testing.assert_allclose(plots[["target_se", SHARED_ERRORS[0]]], [[5, 5], [25, 10]])


def test_heights_in_feet_are_refused_until_their_unit_is_given():
    keys = {"height": "H", "equation": "20 * H"}
    with pytest.raises(InputError, match=r"not credible.*height_unit"):
        plots_of(stand(1, H=20 / 0.3048), **keys)
    found = plots_of(stand(1, H=20 / 0.3048), **keys, height_unit="ft")
    assert found["target"][0] == pytest.approx(40)
