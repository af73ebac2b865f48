import numpy as np
import pytest
from affine import Affine
from pyproj import CRS, Geod, Transformer

from phytomass.geo.grid import Grid
from phytomass.geo.pixel_positions import pixel_positions
from phytomass.geo.projection import LocalProjection

pytestmark = pytest.mark.filterwarnings("ignore:Use `@`")  # affine 2 has only `*`

UTM = CRS("EPSG:32633").to_wkt()
NORTH_UP = Affine(10, 0, 500_000, 0, -20, 5_200_000)
ROTATED = Affine(8, 12, 500_000, 6, -16, 5_200_000)
FLIPPED = Affine(-10, 0, 500_000, 0, 20, 5_200_000)
TRANSFORMS = [NORTH_UP, ROTATED, FLIPPED]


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


def test_interpolated_pixel_positions_are_within_a_centimetre():
    whole = Grid.from_transform(UTM, NORTH_UP, (400, 500))
    window, projection = whole.window(30, 70, 150, 200), LocalProjection(15.5, 47.2)
    x, y = window.centres(*np.indices(window.shape).reshape(2, -1))
    exact = projection.project(x, y, UTM).T.reshape(2, *window.shape)
    np.testing.assert_allclose(pixel_positions(window, whole, projection), exact, atol=0.01)
