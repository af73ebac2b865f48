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
    return np.linalg.norm(plots[SHARED_ERRORS].mean())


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


def test_each_species_has_its_own_error_of_density():
    table = stand(sp=np.repeat(["a", "b", "c", "d"], 100))
    keys = {"species": "sp", "wood_density": dict.fromkeys("abcd", 0.5), "equation": "zeng"}
    plots = plots_of(table, **keys, errors=EXACT | {"wood_density": 0.05})
    assert shared_error_of_mean(plots) / plots["target"].mean() == pytest.approx(0.05, rel=0.08)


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
