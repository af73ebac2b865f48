import numpy as np
import pytest

from phytomass.features.pixels import features_at
from phytomass.features.settings import FeatureSettings
from phytomass.features.stack import FeatureStack
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.sources import open_sources
from tests.workflow.site import Site


@pytest.mark.parametrize("count", [5, 200])
def test_scattered_pixels_get_their_own_values(tmp_path, count):
    site = Site.make(tmp_path)
    sources = open_sources({"image": SourceSettings(path=tmp_path / "image.tif")})
    stack = FeatureStack.plan(
        sources, sources["image"].grid.window(-7, 3, 70, 50), FeatureSettings()
    )
    pixels = np.random.default_rng(0).integers(3, 50, (count, 2))
    found = features_at(stack, pixels, None, workers=2)["image_nir"]
    assert np.array_equal(found, site.bands["nir"][*pixels.T])
