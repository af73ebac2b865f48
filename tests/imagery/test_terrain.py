import numpy as np
import pytest
from affine import Affine

from phytomass.core.errors import InputError
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.sources import open_sources
from tests.imagery.rasters import read, source, write

ROWS, COLUMNS = np.indices((60, 60)).astype(float)


@pytest.mark.parametrize(
    ("heights", "aspect"), [(COLUMNS * 1.550, (-1, 0)), (-ROWS * 3.095, (0, -1))]
)
def test_slope_on_a_degree_grid_is_in_ground_metres_up_to_the_edge(tmp_path, heights, aspect):
    seconds = Affine(1 / 3600, 0, 15, 0, -1 / 3600, 60.01)
    path = write(tmp_path / "a.tif", heights, transform=seconds, crs=4326)
    _, slope, *parts = read(source(path=path, sensor="dem"))
    np.testing.assert_allclose(slope, 5.71, atol=0.01)
    np.testing.assert_allclose(np.mean(parts, axis=(1, 2)), aspect, atol=1e-3)


def test_aspects_either_side_of_north_average_to_north_and_flats_are_zero(tmp_path):
    roof = ROWS + np.tan(np.radians(10)) * abs(COLUMNS - 29.5)
    values = read(source(path=write(tmp_path / "a.tif", roof), sensor="dem"), resolution=600)
    np.testing.assert_allclose(values[2:, 0, 0], [0, 0.985], atol=0.002)
    assert not read(source(path=write(tmp_path / "b.tif", ROWS * 0), sensor="dem")).any()


def test_c_correction_recovers_an_even_surface(tmp_path):
    heights = 30 * np.sin(ROWS / 9) + 20 * np.cos(COLUMNS / 7)
    southward, eastward = np.gradient(heights, 10)
    up, level = np.sin(np.radians(40)), np.cos(np.radians(40)) / np.sqrt(2)
    lit = (up - level * (eastward + southward)) / np.sqrt(1 + eastward**2 + southward**2)
    image = SourceSettings(
        path=write(tmp_path / "a.tif", [0.2 * (lit + 0.3), 1 - lit]),
        terrain_correction=True,
        sun_elevation=40,
        sun_azimuth=135,
    )
    dem = SourceSettings(path=write(tmp_path / "dem.tif", heights), sensor="dem")
    corrected, untouched = read(open_sources({"a": image, "dem": dem})["a"])
    np.testing.assert_allclose(corrected, 0.2 * (up + 0.3), rtol=2e-3)
    np.testing.assert_allclose(untouched, 1 - lit, rtol=1e-6)
    with pytest.raises(InputError, match='sensor = "dem"'):
        open_sources({"a": image})


def test_heights_on_a_grid_in_feet_are_not_guessed_at(tmp_path):
    feet = Affine(30, 0, 1.2e6, 0, -30, 6e5)
    path = write(tmp_path / "a.tif", 3 * COLUMNS, transform=feet, crs=2927)
    with pytest.raises(InputError, match=r"scale = 0\.3048"):
        source(path=path, sensor="dem")
    slope = read(source(path=path, sensor="dem", scale=0.3048))[1]
    np.testing.assert_allclose(slope, 5.71, atol=0.01)
