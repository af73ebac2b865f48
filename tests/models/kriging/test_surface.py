from dataclasses import replace

import numpy as np
import pytest
from pykrige import OrdinaryKriging
from scipy.spatial.distance import cdist

from phytomass.geo.variogram import Variogram
from phytomass.models.kriging.surface import krige
from tests.models.simulated import rmse, smooth_field

PYKRIGE_RANGE = {"exponential": 3, "gaussian": 7 / 4, "spherical": 1}  # in scales
ORIGIN = np.array([500_000, 6_000_000])


@pytest.fixture(params=list(PYKRIGE_RANGE))
def case(request):
    rng = np.random.default_rng(0)
    points, places = ORIGIN + rng.uniform(0, 9000, (2, 300, 2))
    values = 5 + 9 * smooth_field(points, 1000, rng)
    return points, values, Variogram(request.param, 20.0, 80.0, 1000.0), places


def test_ordinary_kriging_equals_pykrige(case):
    points, values, variogram, places = case
    parameters = {"psill": 80, "nugget": 20, "range": 1000 * PYKRIGE_RANGE[variogram.shape]}
    peer = OrdinaryKriging(*points.T, values, variogram.shape, parameters)
    own = krige(points, values, variogram, ordinary=True).predict(places)
    assert own == pytest.approx(peer.execute("points", *places.T)[0].data, abs=1e-4)


def test_simple_kriging_equals_its_formula_even_with_duplicates(case):
    points, values, variogram, places = case
    points[:20] = points[20:40]
    system = variogram.covariance(cdist(points, points)) + 20 * np.eye(len(points))
    expected = variogram.covariance(cdist(places, points)) @ np.linalg.solve(system, values)
    own = krige(points, values, variogram, ordinary=False).predict(places)
    assert own == pytest.approx(expected, abs=1e-4)


def test_the_surface_does_not_depend_on_the_batch(case):
    points, values, variogram, places = case
    surface = krige(points, values, replace(variogram, scale=200.0), ordinary=True)
    singly = [surface.predict(place[None])[0] for place in places]
    assert surface.predict(places) == pytest.approx(singly, abs=1e-9)


def test_places_without_coordinates_get_the_mean(case):
    surface = krige(*case[:3], ordinary=True)
    assert surface.predict(np.array([[np.nan, 0.0]])) == surface.mean


@pytest.mark.parametrize("apart", [0, 0.01])
def test_coincident_plots_are_averaged(apart):
    points = np.array([[0, 0], [apart, 0], [9000, 0]], dtype=float)
    surface = krige(points, np.array([10.0, 30, 0]), Variogram("gaussian", 1, 99, 1000), False)
    assert surface.predict(points[:1]) == pytest.approx(20, abs=0.2)


def test_merging_many_plots_into_cells_costs_little(monkeypatch):
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 10_000, (1300, 2))
    truth = smooth_field(points, 3000, rng)
    known = points[:1000], truth[:1000] + rng.normal(0, 0.7, 1000)
    variogram = Variogram("exponential", 0.49, 1, 3000)
    exact = krige(*known, variogram, True)
    monkeypatch.setattr("phytomass.models.kriging.surface.MAX_KNOTS", 300)
    merged = krige(*known, variogram, True)
    assert len(merged.knots) <= 300
    errors = [rmse(surface.predict(points[1000:]), truth[1000:]) for surface in (merged, exact)]
    assert errors[0] < 1.1 * errors[1]
