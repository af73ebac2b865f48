import numpy as np
import pytest
from affine import Affine
from pyproj import CRS, Geod, Transformer

from phytomass.geo.grid import Grid

pytestmark = pytest.mark.filterwarnings("ignore:Use `@`")  # affine 2 has only `*`

UTM = CRS("EPSG:32633").to_wkt()
NORTH_UP = Affine(10, 0, 500_000, 0, -20, 5_200_000)
TRANSFORMS = [NORTH_UP, NORTH_UP * Affine.rotation(30), NORTH_UP * Affine.scale(-1, -1)]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_positions_in_a_window_follow_the_affine_transform(transform):
    window = Grid.from_transform(UTM, transform, (40, 50)).window(3, -7, 10, 12)
    expected = transform * Affine.translation(-7, 3)
    rows, columns = np.indices(window.shape)
    x, y = expected * (columns + 0.5, rows + 0.5)
    assert window.transform.almost_equals(expected)
    np.testing.assert_allclose(window.centres(rows, columns), (x, y), rtol=1e-12)
    np.testing.assert_allclose(window.locate(x, y), (rows + 0.5, columns + 0.5), atol=1e-6)
    x, y = expected * (np.array([0, 0, 12, 12]), np.array([0, 10, 0, 10]))
    np.testing.assert_allclose(window.bounds, (min(x), min(y), max(x), max(y)), rtol=1e-12)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_grids_align_only_at_whole_pixels(transform):
    def offset(columns, rows):
        moved = Grid.from_transform(UTM, transform * Affine.translation(columns, rows), (5, 5))
        return moved.offset_in(Grid.from_transform(UTM, transform, (40, 50)))

    assert offset(4, -2) == (-2, 4)
    assert offset(4.1, -2) is None


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_pixel_areas_are_those_on_the_ellipsoid(transform):
    areas = Grid.from_transform(UTM, transform, (40, 50)).pixel_areas()
    corners = transform * (np.array([7, 8, 8, 7]), np.array([3, 3, 4, 4]))
    lonlat = Transformer.from_crs(UTM, "EPSG:4326", always_xy=True).transform(*corners)
    area, _ = Geod(ellps="WGS84").polygon_area_perimeter(*lonlat)
    assert areas[3, 7] == pytest.approx(abs(area), rel=1e-5)


def test_web_mercator_has_two_units_to_the_metre_at_60_degrees_north():
    origin = Transformer.from_crs("EPSG:4326", "EPSG:3857", always_xy=True).transform(10, 60)
    assert Grid("EPSG:3857", origin, (10, 10), 2, 2).units_per_metre() == pytest.approx(2, 0.005)
    assert Grid("EPSG:4326", (10, 60), (0.1, 0.1), 2, 2).units_per_metre() == 1
