import numpy as np
import pytest
from scipy.spatial.distance import cdist

from phytomass.validation.nearest import NearestPlots


@pytest.mark.parametrize(("plots", "features"), [(1, 1), (33, 6), (700, 19), (20, 130)])
def test_distances_are_those_of_a_full_search(plots, features):
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(features, features)) * 0.7 ** np.arange(features)[:, None]
    known, asked = (np.float32(rng.normal(size=(n, features)) @ mixing) for n in (plots, 2000))
    found = NearestPlots.among(known).distances(asked)
    np.testing.assert_allclose(found, cdist(asked, known).min(axis=1), rtol=1e-5, atol=1e-5)
