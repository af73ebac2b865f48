"""Interrupted, repeated and colliding runs."""

import os
import subprocess
import sys
import time

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import phytomass
from phytomass import InputError
from phytomass.io.results_folder import ResultsFolder
from phytomass.mapping.tiles import TileTask
from phytomass.training import plot_features
from tests.workflow.folders import contents
from tests.workflow.site import CRS, Site, as_toml, read_map, write_raster

COMMAND = [sys.executable, "-m", "phytomass"]


def counted(monkeypatch, owner, name, fail_at=None):
    calls, original = [], getattr(owner, name)

    def wrapper(*args, **kwargs):
        calls.append(args)
        if len(calls) == fail_at:
            raise KeyboardInterrupt
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, wrapper)
    return calls


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps no time of last status change")
def test_features_are_reused_until_an_input_changes(site, monkeypatch):
    samplings, study = counted(monkeypatch, plot_features, "sample_plots"), site.study()
    first = phytomass.fit(study, site.out)
    other = phytomass.fit(study | {"model": {"learner": "ridge"}}, site.out)
    assert len(samplings) == 1
    assert other.metrics["rmse"][0] != first.metrics["rmse"][0]
    before = (site.folder / "image.tif").stat()
    write_raster(site.folder / "image.tif", site.bands | {"red": site.bands["red"] * 2})
    os.utime(site.folder / "image.tif", ns=(before.st_atime_ns, before.st_mtime_ns))
    doubled = phytomass.fit(study, site.out).features["image_red"]
    assert doubled.tolist() == (first.features["image_red"] * 2).tolist()


@pytest.mark.parametrize(("seed", "remaining"), [(0, 7), (1, 16)])
def test_an_interrupted_map_resumes_only_for_the_same_model(site, monkeypatch, seed, remaining):
    study = site.study(map={"tile_size": 16})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        counted(patch, TileTask, "__call__", fail_at=10)
        phytomass.run(study, site.out, workers=1)
    assert not contents(site.out)
    tiles = counted(monkeypatch, TileTask, "__call__")
    phytomass.run(study | {"seed": seed}, site.out, workers=1)
    assert len(tiles) == remaining
    clean = phytomass.run(study | {"seed": seed}, site.folder / "clean")
    assert np.array_equal(read_map(site.out), read_map(clean.folder))


def test_killed_runs_leave_whole_files_and_then_finish(tmp_path):
    site = Site.make(tmp_path, side=200)
    study = site.study(map={"tile_size": 40})
    old = read_map(phytomass.run(study | {"seed": 1}, site.out).folder)
    new = read_map(phytomass.run(study, tmp_path / "clean").folder)
    arguments = [*COMMAND, "run", as_toml(study, tmp_path / "study.toml"), "--out", site.out]
    for delay in np.random.default_rng(0).uniform(0, 1.5, 3):
        (site.out / ".phytomass/staging").mkdir(exist_ok=True)
        (marker := site.out / ".phytomass/staging/marker").touch()
        with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
            while marker.exists() and process.poll() is None:
                time.sleep(0.02)
            time.sleep(delay)
            process.kill()
        ResultsFolder.roll_back_parent_of(site.out / "map.tif")
        assert any(np.array_equal(read_map(site.out), whole) for whole in (old, new))
    phytomass.run(study, site.out)
    assert np.array_equal(read_map(site.out), new)


@pytest.mark.parametrize("max_bytes", [2_000, 300_000])
def test_a_full_disk_spares_earlier_results(tmp_path, max_bytes):
    resource = pytest.importorskip("resource", reason="Windows cannot limit the size of files")
    site = Site.make(tmp_path, side=200)
    study = site.study(map={"tile_size": 64})
    before = contents(phytomass.run(study, site.out).folder)
    assert (site.out / "map.tif").stat().st_size > max_bytes
    done = subprocess.run(
        [*COMMAND, "run", as_toml(study | {"seed": 1}, tmp_path / "s.toml"), "--out", site.out],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "cannot be written" in done.stderr) == (2, True), done.stderr
    assert contents(site.out) == before


def test_a_truncated_raster_spares_earlier_results(site):
    before = contents(phytomass.run(site.study(), site.out).folder)
    image = site.folder / "image.tif"
    image.write_bytes(image.read_bytes()[:-9000])
    with pytest.raises(InputError, match=r"image\.tif"):
        phytomass.run(site.study(), site.out)
    assert contents(site.out) == before


def test_two_runs_cannot_share_a_folder(site):
    (site.out / ".phytomass").mkdir(parents=True)
    with FileLock(site.out / ".phytomass/lock"), pytest.raises(InputError, match="Another run"):
        phytomass.run(site.study(), site.out)


def test_a_map_of_another_model_is_set_aside_and_one_of_the_same_is_kept(site):
    study = site.study()
    before = contents(phytomass.run(study, site.out).folder)
    phytomass.fit(study, site.out)
    assert contents(site.out) == before
    phytomass.fit(study | {"seed": 1}, site.out)
    assert not (site.out / "map.tif").exists()
    assert len(list(site.out.glob("previous-*/map.tif"))) == 1


def test_users_files_are_never_overwritten(site):
    study = site.study({"path": str(site.folder / "plots.csv")})
    site.plots.to_csv(site.folder / "plots.csv")
    with pytest.raises(InputError, match="would replace the input"):
        phytomass.run(study, site.folder)
    site.out.mkdir()
    (site.out / "metrics.csv").write_text("mine")
    phytomass.fit(study, site.out)
    assert [file.read_text() for file in site.out.glob("previous-*/*")] == ["mine"]


def test_earlier_results_among_the_imagery_are_not_predictors(site):
    study = site.study(sources={"image": {"path": site.folder}})
    phytomass.run(study, site.out)
    features = phytomass.prepare_features(study, site.folder / "next").features
    assert features.columns.tolist() == ["id", "image_red", "image_nir"]


def test_an_edit_to_a_shapefile_s_attributes_reaches_the_files(site):
    points = gpd.points_from_xy(site.plots["x"], site.plots["y"], crs=CRS)
    plots = gpd.GeoDataFrame(site.plots[["agb"]], geometry=points)
    plots.to_file(site.folder / "plots.shp")
    study = site.study() | {"plots": {"path": site.folder / "plots.shp", "target": "agb"}}
    phytomass.prepare_features(study, site.out)
    plots.assign(agb=7.0).to_file(site.folder / "edited.shp")
    (site.folder / "edited.dbf").replace(site.folder / "plots.dbf")
    phytomass.prepare_plots(study, site.out)
    assert (pd.read_csv(site.out / "plots.csv")["target"] == 7).all()
