"""The median through a stack of simulated cloudy scenes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.speed.timing import PeerMissing, Timing, best_of
from phytomass.imagery.median import nanpercentiles


def median() -> Iterator[Timing]:
    try:
        import bottleneck
    except ImportError as error:
        raise PeerMissing("pip install bottleneck") from error
    rng = np.random.default_rng(0)
    for scenes in (3, 12, 40):
        stack = rng.random((scenes, 768, 768), np.float32)
        stack[rng.random(stack.shape, np.float32) < 0.3] = np.nan
        peer_seconds, expected = best_of(partial(bottleneck.nanmedian, stack, axis=0))
        own_seconds, found = best_of(lambda stack=stack: nanpercentiles(stack, [50])[0])
        np.testing.assert_allclose(found, expected, rtol=1e-6)
        yield Timing(f"Median of {scenes} scenes", "bottleneck", peer_seconds, own_seconds, 2)


STEPS = [median]
