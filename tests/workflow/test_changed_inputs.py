"""Changed inputs are never mixed with earlier work, and earlier maps are never predictors."""

import shutil
from pathlib import Path

import pytest
import rasterio

import phytomass
from phytomass.core.errors import InputError
from phytomass.imagery.files import find_rasters
from phytomass.mapping.training_fingerprint import imagery_fingerprint, same_inputs
from phytomass.validation.cross_validation import CrossValidator
from phytomass.workflow.inputs import StudyInputs
from phytomass.workflow.study import Study
from tests.workflow.site import Site, write_boxes, write_raster, write_vrt, write_zip


def opened(study):
    return StudyInputs.open(Study.load(study), "run", False, None)


def behind_vrts(site):
    inner = write_vrt(site.folder / "inner.vrt", "image.tif", relative=True)
    return site.study(sources={"image": {"path": write_vrt(site.folder / "top.vrt", inner)}})


def double_red(site):
    write_raster(site.folder / "image.tif", site.bands | {"red": site.bands["red"] * 2})


def test_features_follow_a_raster_behind_nested_vrts(site):
    study = behind_vrts(site) | {"model": {"learner": "ridge"}}
    first = phytomass.fit(study, site.out).features["image_red"]
    double_red(site)
    assert phytomass.fit(study, site.out).features["image_red"].tolist() == (2 * first).tolist()


def test_the_fingerprint_follows_a_vrt_and_still_accepts_a_released_one(site):
    study = behind_vrts(site)
    area = opened(study).area
    saved = area.fingerprint(["image"], None)
    released = imagery_fingerprint(area.sources, area.settings.sources, None)
    unchanged = opened(study).area.fingerprint(["image"], None)
    assert same_inputs(saved, unchanged) and same_inputs(released, unchanged)
    double_red(site)
    assert not same_inputs(saved, opened(study).area.fingerprint(["image"], None))


def test_corrected_zones_change_the_key_but_reuse_the_folds(site, monkeypatch):
    for name, zones in (("z", "AB"), ("fixed", "BA")):
        boxes = dict(zip(zones, [(0, 0, 60, 20), (0, 20, 60, 60)], strict=True))
        write_boxes(site.folder / f"{name}.shp", boxes)
    study = site.study(totals={"zones": str(site.folder / "z.shp")}, model={"learner": "ridge"})
    key = opened(study).key()
    phytomass.run(study, site.out)
    assert opened(study).key() == key
    shutil.copy(site.folder / "fixed.dbf", site.folder / "z.dbf")
    assert opened(study).key() != key
    monkeypatch.delattr(CrossValidator, "_test")
    areas = phytomass.run(study, site.out).totals.set_index("zone")["area_ha"]
    assert areas[["A", "B"]].tolist() == pytest.approx([216, 108], rel=1e-3)


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    site = Site.make(tmp_path_factory.mktemp("mapped"))
    study = site.study(model={"learner": "ridge"}, map={"aggregate": 90})
    phytomass.prepare_features(study, site.out, raster=True)
    phytomass.run(study, site.out)
    return site


def test_copies_of_our_rasters_are_left_out_of_a_folder(mapped, site):
    for number, name in enumerate(["map.tif", "map_aggregated.tif", "features.tif"]):
        shutil.copy(mapped.out / name, site.folder / f"copy{number}.tif")
    write_zip(site.folder / "sent.zip", mapped.out / "map.tif")
    write_vrt(site.folder / "view.vrt", "copy0.tif", relative=True)
    bands = dict.fromkeys(["estimate", "lower", "upper", "applicable"], site.truth)
    with rasterio.open(write_raster(site.folder / "released.tif", bands), "r+") as released:
        released.update_tags(target="agb", interval_level="0.9")
    for path in (site.folder, site.folder / "*.tif"):
        assert [each.path.name for each in find_rasters(Path(path))] == ["image.tif"]


@pytest.mark.parametrize("name", ["map.tif", "map_aggregated.tif"])
def test_a_named_map_is_a_predictor_only_if_declared_independent(mapped, site, name):
    source = {"path": str(shutil.copy(mapped.out / name, site.folder / "old.tif"))}
    with pytest.raises(InputError, match="falsely high accuracy"):
        opened(site.study(sources={"old": source}))
    study = site.study(sources={"old": source | {"independent": True}})
    assert "estimate" in opened(study).area.predictors["old"].bands


def test_the_feature_raster_can_be_named(mapped, site):
    study = site.study(sources={"own": {"path": str(mapped.out / "features.tif")}})
    assert "image_red" in opened(study).area.predictors["own"].bands
