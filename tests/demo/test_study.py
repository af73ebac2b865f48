import datetime as dt

import numpy as np
import pandas as pd
import pytest
import rasterio

from phytomass.core.errors import InputError
from phytomass.demo.landscape import simulate_landscape
from phytomass.demo.signals import backscatter, surface_reflectance
from phytomass.demo.study import write_demo
from phytomass.field.plots import load_plots
from phytomass.imagery.sources import open_sources
from phytomass.workflow.study import Study

SIZE = 90


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study.load(write_demo(tmp_path_factory.mktemp("demo"), size=SIZE))


def test_it_is_labelled_simulated(study):
    assert study.simulated and "SIMULATED" in study.path.read_text().splitlines()[0]


def test_the_tree_list_adds_up_to_the_truth(study):
    plots = load_plots(study.plots, study.trees)
    with rasterio.open(study.path.parent / "truth.tif") as file:
        centres = plots.footprints.to_crs(file.crs).centroid
        truth = np.ravel(list(file.sample(zip(centres.x, centres.y, strict=True))))
    assert (plots.table.status == "used").all() and len(truth) == SIZE
    assert np.median(plots.table.target / truth) == pytest.approx(1, abs=0.05)
    assert np.corrcoef(plots.table.target, truth)[0, 1] > 0.9


def test_the_readers_recover_the_landscape_from_under_its_clouds(study):
    landscape = simulate_landscape(np.random.default_rng(0), SIZE)
    red = surface_reflectance(np.random.default_rng(1), landscape)["B04"]
    sources = open_sources(study.sources, area=None)
    window, inner = landscape.grid.window(6, 6, SIZE - 12, SIZE - 12), np.s_[6:-6, 6:-6]
    for name, band, truth in [
        ("s2", "B4", red),
        ("landsat", "red", red),
        ("palsar", "HV", backscatter(landscape)["HV"]),
        ("dem", "elevation", landscape.elevation),
    ]:
        read = sources[name].read(window, [band])[0]
        clear = np.isfinite(read)
        assert clear.mean() > 0.97, name
        assert read[clear].mean() == pytest.approx(truth[inner].mean(), rel=0.07), name
        assert np.corrcoef(read[clear], truth[inner][clear])[0, 1] > 0.7, name
    august = sources["climate"].read(window, ["tmean"], dt.date(2023, 8, 20))
    assert august.mean() == pytest.approx(18.5 + 9 * np.cos(np.pi / 6), abs=1)


def test_a_seed_fixes_the_data_and_a_demo_may_be_replaced(tmp_path):
    def trees(seed):
        return pd.read_csv(write_demo(tmp_path, seed=seed, size=48).parent / "trees.csv")

    first = trees(1)
    assert not first.equals(trees(2)) and first.equals(trees(1))


@pytest.mark.parametrize("name", ["study.toml", "plots.csv"])
def test_a_users_own_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="would overwrite"):
        write_demo(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_an_adapted_demo_is_never_overwritten(tmp_path):
    write_demo(tmp_path, size=48)
    for name in ("study.toml", "trees.csv", "imagery/dem.tif"):
        original = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(original + b"# mine")
        with pytest.raises(InputError, match="would overwrite"):
            write_demo(tmp_path, size=48)
        assert (tmp_path / name).read_bytes() == original + b"# mine"
        (tmp_path / name).write_bytes(original)
