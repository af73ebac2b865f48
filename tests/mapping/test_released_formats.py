"""Models saved by a release must predict the same in every later one.

Each folder of format_1/ was fitted on the simulated site of `tests.workflow.site`, and holds the
study that made it and a sample of its map. Never remake them.
"""

from pathlib import Path

import numpy as np
import pytest

import phytomass
from phytomass.workflow.study import Study
from tests.workflow.site import read_map

FOLDER = Path(__file__).with_name("format_1")


@pytest.mark.parametrize("study", sorted(FOLDER.glob("*/study.toml")), ids=lambda s: s.parent.name)
def test_a_released_study_and_model_still_make_their_map(study, tmp_path):
    assert Study.load(study).plots.target == "agb"
    phytomass.predict(study.with_name("model"), study, tmp_path)
    expected = np.load(study.with_name("map.npy"))
    np.testing.assert_allclose(read_map(tmp_path)[:, ::3, ::3], expected, rtol=1e-3, atol=1e-2)
