import numpy as np
import pytest

from phytomass.features.pixels import features_at
from phytomass.features.stack import FeatureStack
from tests.features.fakes import optical, plan, plots_at


@pytest.mark.parametrize("count", [0, 5, 200])
def test_scattered_pixels_get_the_values_of_the_map(count):
    source = optical((600, 300), roles={"N": "B8"})
    footprint = plots_at(source.grid, [9], [9], radius=14)
    planned = plan(source, footprint=footprint, context={"pixels": 2})
    stack = FeatureStack(planned.state, planned.sources, source.grid.window(-7, 3, 600, 290))
    pixels = np.random.default_rng(0).integers(3, [590, 290], (count, 2))
    whole = planned.compute(source.grid)[0]
    np.testing.assert_array_equal(features_at(stack, pixels, None, 2).T, whole[:, *pixels.T])
