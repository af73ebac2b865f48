import numpy as np
import pytest
import rioxarray  # noqa: F401  (adds the `rio` accessor)
import xarray as xr
from skimage.feature import graycomatrix, graycoprops

from phytomass.core.errors import InputError
from phytomass.features.settings import MEASURES
from phytomass.features.texture import texture


def oracle(grey, row, column, window, levels):
    """scikit-image on one window, with missing pixels (-1) as an extra level that is dropped."""
    half = window // 2
    patch = grey[max(row - half, 0) : row + half + 1, max(column - half, 0) : column + half + 1]
    patch = np.where(patch < 0, levels, patch).astype(np.uint16)
    matrix = graycomatrix(patch, [1], np.arange(4) * np.pi / 4, levels + 1, symmetric=True)
    matrix = matrix[:levels, :levels]
    matrix = matrix[..., matrix.sum(axis=(0, 1, 2)) > 0]
    if grey[row, column] < 0 or not matrix.size:
        return np.full(8, np.nan)
    return [graycoprops(matrix, measure).mean() for measure in MEASURES]


@pytest.mark.parametrize(("window", "levels"), [(3, 32), (5, 32), (9, 32), (15, 8), (101, 4)])
@pytest.mark.parametrize("gaps", [0, 0.45])
def test_matches_scikit_image_to_the_edges(window, levels, gaps):
    random = np.random.default_rng(window)
    grey = random.integers(0, levels, (11, 17))
    grey[:6, :6] = levels - 1
    grey[random.random(grey.shape) < gaps] = -1
    measures = texture(np.ma.masked_less(grey, 0), window, levels)
    expected = [oracle(grey, *pixel, window, levels) for pixel in np.ndindex(grey.shape)]
    np.testing.assert_allclose(measures.reshape(8, -1).T, expected, rtol=0, atol=1e-4)


def test_the_widest_window_and_most_levels_do_not_overflow():
    grey = np.where(np.random.default_rng(0).random((101, 101)) < 0.01, 0, 255)
    measures = texture(grey, 101, 256)[:, 50, 50]
    np.testing.assert_allclose(measures, oracle(grey, 50, 50, 101, 256), rtol=1e-5, atol=1e-5)


def test_haralicks_example():
    grey = [[0, 0, 1, 1], [0, 0, 1, 1], [0, 2, 2, 2], [2, 2, 3, 3]]
    expected = [1.225694, 0.978347, 0.699306, 0.951389, 0.659722, 2.112188, 0.137539, 0.525833]
    np.testing.assert_allclose(texture(grey, 7, 4)[:, 1, 1], expected, atol=2e-6)


def test_a_flat_window_leaves_no_hole():
    measures = texture(np.full((5, 5), 7))[:, 2, 2]
    np.testing.assert_allclose(measures, [7, 0, 1, 0, 0, 0, 1, 1], rtol=1e-6, atol=0)
    assert np.isfinite(texture(np.full((5, 5), 0.3))).all()


def test_opposite_offsets_agree():
    grey = np.random.default_rng(0).integers(0, 32, (20, 30))
    turned = texture(grey[::-1, ::-1])[:, ::-1, ::-1]
    np.testing.assert_array_equal(turned, texture(grey))


def test_other_numbers_are_cut_into_equal_bins():
    grey = np.random.default_rng(0).integers(0, 32, (20, 30))
    for values in (grey * 0.01 - 5, (grey * 2000).astype(np.uint16)):
        np.testing.assert_array_equal(texture(values), texture(grey))
    clipped = texture(grey + 0.5, levels=16, limits=(0, 16))
    np.testing.assert_array_equal(clipped, texture(grey.clip(0, 15), levels=16))


def test_infinities_are_missing_and_an_empty_image_is_all_missing():
    values = np.random.default_rng(0).random((9, 9))
    values[4, 4] = -np.inf
    np.testing.assert_array_equal(texture(values), texture(np.ma.masked_invalid(values)))
    assert np.isnan(texture(values)).sum() == 8
    assert np.isnan(texture(np.full((1, 1), np.nan))).all()


def test_strips_leave_no_seams():
    grey = np.random.default_rng(0).integers(0, 32, (50, 8000))
    np.testing.assert_array_equal(texture(grey)[..., :98], texture(grey[:, :100])[..., :98])


@pytest.mark.parametrize(
    "options",
    [{"window": 4}, {"window": 1}, {"window": 103}, {"levels": 257}, {"limits": (1, 1)}],
)
def test_impossible_options_are_refused(options):
    with pytest.raises(InputError):
        texture(np.zeros((5, 5)), **options)


def test_a_stack_of_bands_is_refused():
    with pytest.raises(InputError, match="two-dimensional"):
        texture(np.zeros((2, 5, 5)))


def test_numpy_integers_and_any_memory_order_are_taken():
    grey = np.random.default_rng(0).integers(0, 32, (9, 12))
    found = texture(np.asfortranarray(grey), np.int32(5), np.uint8(32))
    np.testing.assert_array_equal(found, texture(grey))


def test_a_data_array_keeps_its_coordinates_and_crs_and_masks_its_nodata():
    values = np.random.default_rng(0).integers(100, 900, (1, 9, 12)).astype(np.int16)
    values[0, 4, 5] = -9999
    coords = {"band": [4], "y": 500 - 10.0 * np.arange(9), "x": 10.0 * np.arange(12)}
    band = xr.DataArray(values, coords).rio.write_crs(32633, grid_mapping_name="projection")
    found = texture(band.rio.write_nodata(-9999), window=3)
    assert found.dims == ("measure", "y", "x") and tuple(found["measure"]) == MEASURES
    assert found.x.equals(band[0].x) and found.y.equals(band[0].y)
    assert found.rio.crs == band.rio.crs and found.rio.transform() == band.rio.transform()
    np.testing.assert_array_equal(found, texture(np.ma.masked_equal(values[0], -9999), window=3))
    assert found[:, 4, 5].isnull().all()


def test_a_data_array_of_several_bands_is_refused():
    with pytest.raises(InputError, match="select one band"):
        texture(xr.DataArray(np.zeros((2, 5, 5))))
