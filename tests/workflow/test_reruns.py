"""Whatever has happened to a results folder, a rerun equals a clean run."""

import shutil
from pathlib import Path
from tempfile import mkdtemp

import geopandas as gpd
import pytest
import rasterio.shutil
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

import phytomass
from phytomass.workflow.job import Job
from tests.workflow.folders import contents, current, killed_at_rename, quick_study
from tests.workflow.site import Site, as_toml, write_boxes, write_raster

INPUTS = ["zones", "image", "plots", "settings"]
BOXES = [(0, 0, 8, 24), (8, 0, 14, 24), (14, 0, 24, 24)]
DAMAGE = {
    "truncate": lambda file: file.write_bytes(file.read_bytes()[:50]),
    "flip": lambda file: file.write_bytes(flipped(file.read_bytes())),
    "delete": Path.unlink,
}


def flipped(content):
    at = len(content) // 2
    return content[:at] + bytes(byte ^ 1 for byte in content[at : at + 1]) + content[at + 1 :]


class Project(RuleBasedStateMachine):
    """Each input has two versions, so the clean results of each combination can be kept."""

    def __init__(self, folder, clean):
        super().__init__()
        self.site, self.clean = Site.make(Path(mkdtemp(dir=folder)), count=30, side=24), clean
        self.study, self.notes = self.site.folder / "study.toml", set()
        self.versions = dict.fromkeys(INPUTS, 0)
        write_boxes(self.site.folder / "zones.shp", dict(enumerate(BOXES)))
        rasterio.shutil.copy(self.site.folder / "image.tif", self.site.folder / "i.vrt", "VRT")
        for name in self.versions:
            getattr(self, f"write_{name}")(0)

    def write_plots(self, version):
        plots = self.site.plots
        plots.assign(agb=plots["agb"] + 50 * version).to_csv(self.site.folder / "edited.csv")

    def write_image(self, version):
        """Change the raster behind the VRT that the study names."""
        bands = self.site.bands | {"red": self.site.bands["red"][:: 1 - 2 * version]}
        write_raster(self.site.folder / "image.tif", bands)

    def write_zones(self, version):
        """Change only the shapefile's .dbf, so that the middle polygon joins the other zone."""
        zones = gpd.read_file(self.site.folder / "zones.shp")
        names = ["north", ["north", "south"][version], "south"]
        zones.assign(name=names).to_file(self.site.folder / "edited.shp")
        (self.site.folder / "edited.dbf").replace(self.site.folder / "zones.dbf")

    def write_settings(self, version):
        totals = {"zones": "zones.shp", "zone_name": "name"}
        study = quick_study(self.site, {"path": "edited.csv"}, totals=totals, seed=version)
        as_toml(study | {"map": {"tile_size": 16}, "sources": {"i": {"path": "i.vrt"}}}, self.study)

    @rule(
        kill=st.sampled_from([19, 4, 7, 12, 16, 25, 30, 99]),  # the number of a rename
        inputs=st.lists(st.sampled_from(INPUTS), min_size=1, max_size=3),
        damage=st.sampled_from([None, "folder", *DAMAGE]),
        output=st.sampled_from([None, "totals.csv", "model/arrays.npz", "model/a.txt", "run.json"]),
        command=st.sampled_from([phytomass.run, phytomass.fit]),
    )
    def work(self, kill, inputs, damage, output, command):
        """Runs are slow, so each step combines one event of every kind."""
        with killed_at_rename(kill):
            phytomass.run(self.study, self.site.out, workers=1)
        for name in inputs:  # an input that is edited twice is only written again
            self.versions[name] ^= 1
            getattr(self, f"write_{name}")(self.versions[name])
        if damage == "folder":
            shutil.rmtree(self.site.out / ".phytomass")
        elif damage:
            for file in sorted(self.site.out.glob(".phytomass/**/*.*"))[::2]:
                DAMAGE[damage](file)
        if output:
            self.edit_output(output)
        self.rerun(command)

    def edit_output(self, name):
        if (self.site.out / name).parent.exists():
            self.notes -= {contents(self.site.out).get(name)}
            self.notes.add(note := f"note {len(self.notes)} in {name}".encode())
            (self.site.out / name).write_bytes(note)

    def rerun(self, command):
        state = tuple(self.versions.values())
        if state not in self.clean:
            out = Path(mkdtemp(dir=self.site.folder.parent))
            self.clean[state] = current(phytomass.run(self.study, out, workers=1).folder)
        found, clean = (
            current(command(self.study, self.site.out, workers=1).folder),
            self.clean[state],
        )
        if command is phytomass.run:
            assert found == clean
        else:  # what else is there is of the same model, or is the user's
            phytomass.load_model(self.site.out / "model")  # only `run` stores its replicates
            others = (name for name in found if not name.startswith("model/"))
            assert all(found[name] in {clean.get(name), *self.notes} for name in others)
        assert self.notes <= set(contents(self.site.out).values())


def test_a_rerun_equals_a_clean_run(tmp_path):
    clean = {}
    chosen = settings(
        max_examples=3,
        stateful_step_count=3,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(0)(lambda: Project(tmp_path, clean)), settings=chosen)
    assert len(clean) > 2


def test_damaged_tiles_and_caches_are_computed_again(tmp_path):
    project = Project(tmp_path, {})
    for how, pattern in [("flip", "*.tif"), ("delete", "*.tif"), ("truncate", "*.npz")]:
        with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(Job, "finish", lambda *_: 1 / 0)
            phytomass.run(project.study, project.site.out, workers=1)
        assert list(project.site.out.glob(".phytomass/tiles/*/*.tif"))
        for file in project.site.out.glob(f".phytomass/**/{pattern}"):
            DAMAGE[how](file)
        project.rerun(phytomass.run)
