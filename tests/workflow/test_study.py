from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phytomass.core.errors import InputError
from phytomass.workflow.study import Study

RECIPES = ["auto", "rf", "clrx", "regression-kriging", "rf-adaboost", "grassland-rfe", "bo-xgboost"]


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.toml").write_bytes(text.encode(encoding))
    return Study.load(tmp_path / "study.toml")


def test_paths_are_relative_to_a_file_saved_on_windows(tmp_path):
    study = load(tmp_path, '[plots]\r\npath = "parcelles é.csv"\r\n', "utf-8-sig")
    assert study.plots.path == tmp_path / "parcelles é.csv"


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_study_overrides_its_recipe_key_by_key(recipe):
    plain = Study.load({"recipe": recipe})
    changed = Study.load({"recipe": recipe, "model": {"smallest_stratum": 77}})
    assert changed.model == plain.model.model_copy(update={"smallest_stratum": 77})
    assert changed.features == plain.features


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[map]\nresolutoin = 5", r"\[map\].*Did you mean 'resolution'"),
        ('recipe = "clxr"', "Did you mean 'clrx'"),
        ('[validation]\nstrategy = "loo"', r"\[validation\] strategy.*leave-one-out"),
        ('[plots]\npath = "a.csv"\nradius = -1', r"\[plots\] radius"),
        ("[plots]\nid = 'a'", r"\[plots\] path is missing"),
        ('[plots]\npath = "a.csv"\ncrs = "?"', r'\[plots\] crs is still "\?"'),
        ('[plots]\npath = "C:\\Users\\a.csv"', "line 2.*forward slashes"),
        ('[map]\nmask = { source = "cover", keep = [1] }', "names no source"),
        ("plots = 3", "should be a table"),
    ],
)
def test_errors_name_the_file_and_the_key(tmp_path, text, words):
    with pytest.raises(InputError, match=rf"study\.toml.*{words}"):
        load(tmp_path, text)


def _keys(schema):
    return sorted(
        {key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())}
    )


KEYS = st.sampled_from(_keys(Study.model_json_schema()))
SCALARS = st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.dates() | KEYS
VALUES = st.recursive(
    SCALARS, lambda v: st.lists(v, max_size=3) | st.dictionaries(KEYS, v, max_size=4)
)


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(sorted(Study.model_fields)), VALUES, max_size=3))
def test_any_study_loads_whole_or_is_refused_clearly(given):
    with suppress(InputError):
        assert Study.load(given).model_fields_set >= set(given)


def test_the_example_studies_load(data):
    files = [*data.parent.glob("studies/*.toml"), *data.parent.glob("benchmarks/*.toml")]
    assert [Study.load(file).path for file in files] == files != []
