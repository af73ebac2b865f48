"""A command replaces only files that the same study wrote, and that nobody has changed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import phytomass
from phytomass import InputError
from tests.workflow.folders import contents, current, moved_aside, quick_study
from tests.workflow.site import Site, as_toml, read_map, write_raster


@pytest.fixture
def site(tmp_path):
    site = Site.make(tmp_path, count=30, side=24)
    site.plots["volume"] = site.plots["agb"] * 1.8
    return site


def run(study, site, command=phytomass.run):
    """Run without the work folder, on which no rule may depend."""
    shutil.rmtree(site.out / ".phytomass", ignore_errors=True)
    return command(study, site.out, workers=1)


def imagery(site, name, factor):
    bands = {band: values * factor for band, values in site.bands.items()}
    return {"sources": {"image": {"path": write_raster(site.folder / name, bands)}}}


@pytest.mark.parametrize("in_file", [True, False])
def test_ordinary_edits_leave_no_copies(site, in_file):
    def edited(**sections):
        study = quick_study(site, **sections)
        return as_toml(study, site.folder / "study.toml") if in_file else study

    run(edited(map={"aggregate": 90}), site)
    (site.out / "map.tif.aux.xml").write_text("statistics that a GIS cached")
    site.plots["agb"] *= 2
    extra = write_raster(site.folder / "height.tif", {"height": site.truth})
    run(edited(seed=1, sources=quick_study(site)["sources"] | {"h": {"path": extra}}), site)
    assert not moved_aside(site.out)
    assert not {"map_aggregated.tif", "map.tif.aux.xml"} & contents(site.out).keys()


def test_a_project_that_was_moved_is_the_same_study(site):
    study = quick_study(site, {"path": "../field.csv"}, sources={"i": {"path": "../image.tif"}})
    (site.folder / "a").mkdir()
    phytomass.prepare_plots(as_toml(study, site.folder / "a/study.toml"))
    (site.folder / "a").rename(site.folder / "b")
    phytomass.prepare_plots(site.folder / "b/study.toml")
    assert not moved_aside(site.folder)


@pytest.mark.parametrize(
    "change", ["file", "target", "plots", "imagery", "date", "unit", "keep", "frame", "recipe"]
)
def test_another_study_s_results_are_moved_aside_whole(site, change):
    site.plots["year"] = np.resize([2020, 2023], len(site.plots))
    first = quick_study(site)
    second = {
        "unit": quick_study(site, {"unit": "Mg C/ha"}),
        "keep": quick_study(site, {"keep": {"year": [2023]}}),
        "frame": quick_study(site, {"path": site.plots.assign(agb=site.plots["volume"])}),
        "recipe": first | {"recipe": "regression-kriging"},
        "file": first,
        "target": quick_study(site, {"target": "volume", "unit": "m3/ha"}),
        "plots": quick_study(site, {"path": str(site.folder / "other.csv")}),
        "imagery": first | imagery(site, "2023.tif", 0.9),
        "date": first | {"map": {"date": "2023-07-01"}},
    }[change]
    site.plots.to_csv(site.folder / "other.csv")
    if change == "frame":
        first = quick_study(site, {"path": site.plots})
    if change == "file":
        first, second = (as_toml(first, site.folder / name) for name in ("a.toml", "b.toml"))
    before = contents(run(first, site, phytomass.prepare_features).folder)
    results = run(second, site, phytomass.prepare_features)
    assert moved_aside(site.out) == [before]
    assert any(str(next(site.out.glob("previous-*"))) in text for text in results.warnings)


@pytest.mark.parametrize("second_year", ["2023.tif", "2020.tif"])
def test_predict_keeps_the_map_of_other_imagery(site, second_year):
    fitted = current(run(quick_study(site), site, phytomass.fit).folder)
    study = imagery(site, "2020.tif", 1.1)
    for sections in ({"map": {"aggregate": 90}}, {}):
        phytomass.predict(site.out / "model", study | sections, site.out, workers=1)
    first = contents(site.out)["map.tif"]
    assert not moved_aside(site.out)
    phytomass.predict(site.out / "model", imagery(site, second_year, 0.9), site.out, workers=1)
    (aside,) = moved_aside(site.out)
    assert aside.keys() == {"map.tif", "map.qml", "totals.csv", "prediction.json"}
    assert aside["map.tif"] == first != contents(site.out)["map.tif"]
    assert fitted.items() <= current(site.out).items()


def test_predict_keeps_the_results_of_another_model_or_dataframe(site):
    study = quick_study(site, {"predictors": ["volume"]}, sources={})
    fitted = site.folder / "fitted"
    for copies, (factor, rows) in enumerate([(1, 10), (1, 20), (2, 20)]):
        study["plots"]["path"] = site.plots.assign(agb=site.plots["agb"] * factor)
        phytomass.fit(study, fitted, workers=1)
        table = {"plots": {"path": site.plots[["volume"]].head(rows)}}
        phytomass.predict(fitted / "model", table, site.out, workers=1)
        assert len(moved_aside(site.out)) == copies


def test_a_predicted_map_stays_only_beside_its_model(site):
    study = quick_study(site)
    run(study, site, phytomass.fit)
    phytomass.predict(site.out / "model", study, site.out, workers=1)
    run(study, site, phytomass.fit)
    assert (site.out / "map.tif").exists()
    site.plots["agb"] *= 3
    run(quick_study(site), site, phytomass.fit)
    assert not {"map.tif", "totals.csv", "prediction.json"} & contents(site.out).keys()
    assert "map.tif" in moved_aside(site.out)[0]


def test_the_user_s_files_and_edits_are_moved_aside(site):
    study = quick_study(site)
    before = current(run(study, site).folder)
    mine = dict.fromkeys(["model/notes.txt", "map.qml", "totals.csv"], b"mine")
    elsewhere = dict.fromkeys(["notes.txt", "figures/mine.svg"], b"mine")  # no report is written
    (site.out / "figures").mkdir()
    for name in mine | elsewhere:
        (site.out / name).write_bytes(b"mine")
    run(study, site)
    assert moved_aside(site.out) == [mine]
    assert current(site.out) == before | elsewhere


def test_results_without_provenance_are_moved_aside_whole(site):
    study = quick_study(site)
    record = run(study, site).folder / "run.json"
    as_released = json.loads(record.read_bytes())
    del as_released["provenance"], as_released["checksum"]
    record.write_text(json.dumps(as_released))
    (site.out / "trees.csv").write_text("the status of each tree")
    before = contents(site.out)
    run(study, site, phytomass.prepare_plots)
    assert moved_aside(site.out) == [before]


@pytest.mark.parametrize("confidential", [{}, {"confidential": True, "confidential_distance": 200}])
def test_a_shorter_command_keeps_a_run_and_its_record(site, confidential):
    study = Path(as_toml(quick_study(site, **confidential), site.folder / "study.toml"))
    out = run(study, site).folder / ("private" if confidential else "")
    (out / "model/notes.txt").write_text("mine")
    before = contents(site.out)
    study.write_text(study.read_text() + "\n# a comment")
    for command in (phytomass.prepare_plots, phytomass.prepare_features, phytomass.fit):
        run(study, site, command)
        assert contents(site.out) == before
    phytomass.prepare_features(study, site.out, raster=True, workers=1)
    record = json.loads((out / "run.json").read_bytes())
    assert record["command"] == "run" and (out / "features.tif").exists()
    site.plots["agb"] *= 2
    run(as_toml(quick_study(site, **confidential), study), site, phytomass.prepare_plots)
    assert not [name for name in current(site.out) if "map" in name or "model" in name]


def test_fit_again_keeps_a_confidential_prediction(site):
    study = quick_study(site, confidential=True, confidential_distance=200)
    run(study, site, phytomass.fit)
    phytomass.predict(site.out / "private/model", study, site.out, workers=1)
    before, copies = current(site.out), moved_aside(site.out)
    run(study, site, phytomass.fit)
    assert before.items() <= current(site.out).items()
    assert moved_aside(site.out) == copies


def test_a_prediction_in_a_target_s_folder_leaves_with_its_record(site):
    study = quick_study(site, {"target": ["agb", "volume"], "unit": ["Mg/ha", "m3/ha"]})
    run(study, site, phytomass.fit)
    phytomass.predict(site.out / "agb/model", study, site.out / "agb", workers=1)
    run(study | {"seed": 1}, site, phytomass.fit)
    assert {"agb/map.tif", "agb/prediction.json"} <= moved_aside(site.out)[0].keys()


def test_fit_repairs_a_damaged_model(site):
    study = quick_study(site)
    before = current(run(study, site).folder)
    (site.out / "model/arrays.npz").write_bytes(before["model/arrays.npz"][:100])
    run(study, site, phytomass.fit)
    again = phytomass.predict(site.out / "model", study, site.folder / "again", workers=1)
    assert np.array_equal(read_map(again.folder), read_map(site.out))
    assert current(site.out)["map.tif"] == before["map.tif"]


def test_each_target_s_old_map_leaves_with_its_model(site):
    targets = {"target": ["agb", "volume"], "unit": ["Mg/ha", "m3/ha"]}
    study = quick_study(site, targets)
    before = current(run(study, site).folder)
    phytomass.predict(site.out / "agb/model", study, site.out, workers=1)
    assert current(site.out)["volume/map.tif"] == before["volume/map.tif"]
    run(study | {"seed": 1}, site, phytomass.fit)
    assert not [name for name in current(site.out) if "map" in name or "totals" in name]


def test_becoming_confidential_leaves_no_open_result_and_shares_no_record(site):
    run(quick_study(site), site)
    (site.out / "shared").mkdir()
    shutil.copy(site.out / "plots.csv", site.out / "shared")
    study = quick_study(site, confidential=True, confidential_distance=200)
    for seed in (0, 1):
        run(study | {"seed": seed}, site)
    assert {f.name for f in site.out.iterdir()} == {".phytomass", "private", "run.json", "shared"}
    assert json.loads((site.out / "run.json").read_bytes()).keys() == {"command", "finished"}
    assert not [name for name in contents(site.out / "shared") if "json" in name or "plots" in name]
    assert [set(files) for files in moved_aside(site.out / "private")] == [{"shared/plots.csv"}]
    run(study | {"seed": 2}, site, phytomass.fit)
    assert not [name for name in current(site.out) if "map" in name]


def test_assess_keeps_the_scores_of_another_map(site):
    study = quick_study(site)
    for name, copies in (("a.tif", 0), ("a.tif", 0), ("b.tif", 1)):
        path = write_raster(site.folder / name, {"agb": site.truth + 10 * copies})
        phytomass.assess(path, study, site.out, workers=1)
        assert len(moved_aside(site.out)) == copies


@pytest.mark.parametrize("locked", ["totals.csv", "arrays.npz"])
def test_a_locked_file_leaves_every_result_as_it_was(site, monkeypatch, locked):
    study, rename = quick_study(site), Path.replace
    run(study, site)
    (site.out / "map.qml").write_text("mine")
    before = contents(site.out)

    def replace(source, destination):
        if source.name == locked and source.relative_to(site.out).as_posix() in before:
            raise PermissionError(13, "The file is being used by another process", str(source))
        return rename(source, destination)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(InputError, match=f"{locked}.*Earlier results are intact"):
        run(study | {"seed": 1}, site)
    assert contents(site.out) == before
    assert not moved_aside(site.out)


def test_the_report_of_a_run_leaves_with_its_map(site):
    run(quick_study(site, report=True), site)
    phytomass.predict(site.out / "model", imagery(site, "2023.tif", 0.9), site.out, workers=1)
    assert {"report.html", "map.tif", "totals.csv"} <= moved_aside(site.out)[0].keys()
    assert not [name for name in current(site.out) if name.startswith(("report", "figures"))]


def test_the_user_s_files_with_names_of_other_outputs_stay(site):
    (site.out / "model").mkdir(parents=True)
    for name in ("model/notes.txt", "classes.csv", "features.csv"):
        (site.out / name).write_text("mine")
    run(quick_study(site), site, phytomass.prepare_plots)
    assert not moved_aside(site.out)


def test_no_command_leaves_plots_in_the_shared_folder(site):
    study = quick_study(site, confidential=True, confidential_distance=200)
    run(study, site)
    stray = site.out / "shared/field.csv"
    for command in (
        lambda: phytomass.prepare_features(study, site.out),
        lambda: phytomass.predict(site.out / "private/model", study, site.out, workers=1),
    ):
        shutil.copy(site.folder / "field.csv", stray)
        command()
        assert not stray.exists()
    shutil.copy(site.folder / "field.csv", stray)
    with pytest.raises(InputError, match="Choose another --out"):
        run(study | {"plots": study["plots"] | {"path": str(stray)}}, site)
