"""Kriging simulated residuals at 1,812 plots onto a grid, against PyKrige."""

from collections.abc import Iterator

import numpy as np

from benchmarks.speed.timing import PeerMissing, Timing, best_of
from phytomass.geo.variogram import Variogram
from phytomass.models.kriging.surface import krige

PLOTS, SIDE, CELLS_A_SIDE = 1812, 50_000, 500
VARIOGRAM = Variogram("exponential", nugget=20.0, partial_sill=80.0, scale=3000.0)


def kriging_onto_a_grid() -> Iterator[Timing]:
    """Both sides are timed from the plots to the grid, with the variogram given."""
    try:
        from pykrige import OrdinaryKriging
    except ImportError as error:
        raise PeerMissing("pip install pykrige") from error
    rng = np.random.default_rng(0)
    points = rng.uniform(0, SIDE, (PLOTS, 2))
    residuals = 9 * np.sin(points / 4000).sum(axis=1) + rng.normal(0, 4.5, PLOTS)
    axis = np.linspace(0, SIDE, CELLS_A_SIDE)
    cells = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    parameters = {"psill": 80, "nugget": 20, "range": VARIOGRAM.practical_range}

    def peer(places: np.ndarray, **options: object) -> np.ndarray:
        model = OrdinaryKriging(*points.T, residuals, VARIOGRAM.shape, parameters)
        return model.execute("points", *places.T, **options)[0].data

    peer_seconds, local = best_of(lambda: peer(cells, backend="C", n_closest_points=32), 2)
    own_seconds, own = best_of(lambda: krige(points, residuals, VARIOGRAM, True).predict(cells))
    np.testing.assert_allclose(own[::499], peer(cells[::499]), atol=1e-4)
    if np.corrcoef(own, local)[0, 1] < 0.99:
        raise AssertionError("Kriging on all plots departs from kriging on the nearest 32.")
    step = f"Kriging {PLOTS:,} plots onto {len(cells):,} cells, using all plots"
    yield Timing(step, "PyKrige, 32 neighbours, C", peer_seconds, own_seconds, goal=2)


STEPS = [kriging_onto_a_grid]
