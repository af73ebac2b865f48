import json
import shutil

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phytomass
from phytomass.core.errors import InputError
from phytomass.mapping.format_upgrades import FORMAT_VERSION
from phytomass.mapping.model_folder import read_model
from tests.workflow.site import Site

ROWS = pd.DataFrame({"image_red": [0.04, 0.06], "image_nir": [0.35, 0.25]})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    site = Site.make(tmp_path_factory.mktemp("saved"))
    return phytomass.fit(site.study(), site.out).folder / "model"


def copied(model):
    return shutil.copytree(model, model.with_name("copy"), dirs_exist_ok=True)


@given(
    st.sampled_from(["model.json", "arrays.npz"]),
    st.floats(0, 1),
    st.binary(max_size=3),
    st.booleans(),
)
def test_a_damaged_model_is_refused_or_predicts_as_before(model, name, where, patch, truncate):
    folder = copied(model)
    content = (folder / name).read_bytes()
    at = int(where * len(content))
    (folder / name).write_bytes(content[:at] + patch + (b"" if truncate else content[at + 1 :]))
    try:
        loaded = read_model(folder)
    except InputError as error:
        assert str(folder) in str(error)
    else:
        assert pd.DataFrame(loaded.predict(ROWS)).equals(
            pd.DataFrame(read_model(model).predict(ROWS))
        )


def test_a_newer_format_is_refused(model):
    file = copied(model) / "model.json"
    file.write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match=rf"version {FORMAT_VERSION + 1}.*Upgrade"):
        read_model(file.parent)


def test_a_missing_part_is_named(model):
    folder = copied(model)
    (folder / "arrays.npz").unlink()
    with pytest.raises(InputError, match=r"damaged.*arrays\.npz"):
        read_model(folder)
    with pytest.raises(InputError, match=r"no model\.json"):
        read_model(folder.parent)
