"""Models saved by a release must predict the same in every later one.

Everything in format_1/ was written by release 0.1.0, from simulated data. Never remake it. Each
folder holds a study, the model fitted from it, and every third pixel of that release's map.
stored_keys.json lists every tag and key that a model of that release can hold.
"""

import json
import shutil
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import rasterio

import phytomass
from phytomass.imagery.settings import SourceSettings
from phytomass.mapping.model_format import MODEL_TYPES
from phytomass.mapping.training_fingerprint import imagery_fingerprint, table_fingerprint
from tests.workflow.site import read_map

FOLDER = Path(__file__).with_name("format_1")
FROM_TABLE = FOLDER / "from-table"
TOLERANCE = {"rtol": 1e-3, "atol": 1e-2}


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "copy")


def predict(study, out, **options):
    return phytomass.predict(study.with_name("model"), study, out, workers=1, **options)


def dropped_spatial_term(results):
    return any("--keep-location" in warning for warning in results.warnings)


def assert_same_map(results, file):
    np.testing.assert_allclose(read_map(results.folder)[:, ::3, ::3], np.load(file), **TOLERANCE)


@pytest.mark.parametrize("name", ["auto", "every-learner", "kriged-strata", "many-keys"])
def test_a_released_study_and_model_still_make_their_map(name, copy, tmp_path):
    results = predict(copy / name / "study.toml", tmp_path / "out")
    assert not dropped_spatial_term(results)
    assert_same_map(results, FOLDER / name / "map.npy")
    assert results.totals["mean_lower"].isna().all()
    assert "release 0.1.0" in results.totals["note"][0]


def test_a_model_fitted_on_a_table_still_predicts_that_table(tmp_path):
    results = predict(FROM_TABLE / "study.toml", tmp_path)
    assert not dropped_spatial_term(results)
    found, expected = (pd.read_csv(folder / "predictions.csv") for folder in (tmp_path, FROM_TABLE))
    pd.testing.assert_frame_equal(found[expected.columns], expected, **TOLERANCE)


@pytest.mark.parametrize(("keep", "file"), [(False, "map.npy"), (True, "map_keep_location.npy")])
def test_a_model_fitted_on_a_table_still_maps_its_image(keep, file, tmp_path):
    """An image is not the table that the model was fitted on, so the term needs the flag."""
    results = predict(FROM_TABLE / "image.toml", tmp_path, keep_location=keep)
    assert dropped_spatial_term(results) != keep
    assert_same_map(results, FROM_TABLE / file)


def test_a_changed_pixel_drops_the_spatial_term(copy, tmp_path):
    with rasterio.open(copy / "many-keys/s2_20210601.tif", "r+") as scene:
        values = scene.read()
        values[0, -1, -1] += 1  # not among the pixels that are compared
        scene.write(values)
    results = predict(copy / "many-keys/study.toml", tmp_path / "out")
    assert dropped_spatial_term(results)
    change = read_map(results.folder)[0, ::3, ::3] - np.load(FOLDER / "many-keys/map.npy")[0]
    assert np.abs(change).mean() > 5


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("many-keys/study.toml", "offset = -0.1", "offset = -0.099"),
        ("many-keys/study.toml", '"max-ndvi"', '"median"'),
        ("many-keys/study.toml", "date = 2021-07-01", "date = 2021-06-05"),
        ("from-table/table.csv", ",10\n", ",20\n"),
    ],
    ids=["offset", "composite", "date", "table"],
)
def test_a_changed_setting_or_table_drops_the_spatial_term(file, old, new, copy, tmp_path):
    path = copy / file
    path.write_text(path.read_text().replace(old, new, 1))
    assert dropped_spatial_term(predict(path.with_name("study.toml"), tmp_path / "out"))


def test_a_new_source_key_changes_the_fingerprint_only_when_it_is_used():
    class LaterSettings(SourceSettings):
        buffer: int = 3

    def fingerprint(kind, **keys):
        source = SimpleNamespace(files=[FOLDER / "image.tif"], corrected=False)
        settings = kind(path="image.tif", scale=2, **keys)
        return imagery_fingerprint({"image": source}, {"image": settings}, None)

    assert fingerprint(LaterSettings) == fingerprint(SourceSettings)
    assert fingerprint(LaterSettings, buffer=3) == fingerprint(SourceSettings)
    assert fingerprint(LaterSettings, buffer=4) != fingerprint(SourceSettings)


@pytest.mark.parametrize(("width", "items"), [(80, 100), (200, 5)])
def test_a_table_has_its_released_fingerprint_under_any_display_options(width, items):
    classes = pd.Categorical([*(f"forest type {number}" for number in range(149)), None])
    table = pd.DataFrame({"höhe": [1.5, np.nan, -3.0] * 50, "kind": classes})
    few = table[:12].assign(kind=classes[:12].remove_unused_categories())
    with pd.option_context("display.width", width, "display.max_seq_items", items):
        assert table_fingerprint(table) == "4546d00e14327d959b4b0c2fb9da89ff"
        assert table_fingerprint(few) == "99afab325f577188b3f663132772161c"


def test_every_field_of_every_stored_class_has_one_key():
    for stored in MODEL_TYPES.types:
        needed = [field.name for field in fields(stored.cls) if field.init]
        assert sorted(stored.field_names.values()) == sorted(needed), stored.tag


def test_every_released_tag_and_key_is_still_known():
    released = json.loads((FOLDER / "stored_keys.json").read_text())
    released["SavedModel"].remove("unit")  # the upgrade to format 2 moves it into the target
    for tag, keys in released.items():
        assert set(keys) <= set(MODEL_TYPES.by_tag(tag).field_names), tag
