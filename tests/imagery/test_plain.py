import pickle

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from pyproj import Geod, Transformer
from rasterio.enums import Resampling

from phytomass.core.errors import InputError
from phytomass.core.parallel import thread_map
from phytomass.imagery.alignment import choose_grid
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.sources import open_sources
from tests.imagery.rasters import NORTH, WEST, flat, read, source, write

NOISE = np.random.default_rng(0).uniform(1, 2, (2, 90, 90)).astype("float32")
TRANSFORMS = {
    "rotated": Affine(8, 6, WEST, 6, -8, NORTH),
    "south-up": Affine(10, 0, WEST, 0, 10, NORTH),
    "north-up": Affine(10, 0, WEST, 0, -10, NORTH),
}


def test_ground_beyond_the_edges_is_missing(tmp_path):
    opened = source(path=write(tmp_path / "a.tif", NOISE))
    assert opened.bands == ("1", "2")
    expected = np.pad(NOISE, ((0, 0), (2, 2), (2, 2)), constant_values=np.nan)
    np.testing.assert_array_equal(opened.read(opened.grid.padded(2), opened.bands), expected)


def test_south_up_and_nearly_aligned_files_are_copied(tmp_path):
    grid = source(path=write(tmp_path / "a.tif", NOISE)).grid
    turned = Affine(10, 0, WEST + 1e-4, 0, 10, NORTH - 900)
    opened = source(path=write(tmp_path / "b.tif", NOISE[:, ::-1], transform=turned))
    np.testing.assert_array_equal(opened.read(grid, opened.bands), NOISE)


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3035"])
def test_warped_pixels_land_where_they_belong(tmp_path, transform, crs):
    x, y = np.tensordot(
        np.reshape(transform[:6], (2, 3)), [*np.indices((90, 90))[::-1] + 0.5, np.ones((90, 90))], 1
    )
    opened = source(path=write(tmp_path / "a.tif", [x - WEST, y - NORTH], transform=transform))
    grid = choose_grid([opened], crs=crs, resolution=7)
    x, y = Transformer.from_crs(crs, 32633, always_xy=True).transform(
        *grid.centres(*np.indices(grid.shape))
    )
    columns, rows = np.tensordot(np.reshape((~transform)[:6], (2, 3)), [x, y, np.ones_like(x)], 1)
    inset = 45 - np.maximum(abs(rows - 45), abs(columns - 45))
    values = opened.read(grid, opened.bands)
    expected = np.array([x - WEST, y - NORTH])
    np.testing.assert_allclose(values[:, inset > 1], expected[:, inset > 1], atol=0.02)
    assert np.isnan(values[:, inset < -0.01]).all()


@pytest.mark.parametrize("sensor", [None, "dem", "classes"])
@pytest.mark.parametrize("resolution", [4, 11, 37])
def test_values_do_not_depend_on_the_window_or_thread(tmp_path, sensor, resolution):
    path = write(tmp_path / "a.tif", np.round(NOISE[0] * 9), nodata=9)
    opened = pickle.loads(pickle.dumps(source(path=path, sensor=sensor)))
    grid = choose_grid([opened], crs="EPSG:3035", resolution=resolution)
    whole, tiles = opened.read(grid, opened.bands), list(grid.tiles(grid.rows // 4 + 1))
    parts = thread_map(lambda tile: opened.read(tile, opened.bands), tiles, 2)
    for tile, part in zip(tiles, parts, strict=True):
        np.testing.assert_array_equal(part, whole[tile.index_in(grid)])


def test_coarser_pixels_are_block_means_in_bounded_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr("phytomass.geo.warping._MAX_VALUES", 2000)
    values = read(source(path=write(tmp_path / "a.tif", NOISE)), resolution=30)
    np.testing.assert_allclose(values, NOISE.reshape(2, 30, 3, 30, 3).mean((2, 4)), rtol=1e-6)


def test_tiles_are_joined_before_resampling(tmp_path):
    whole = read(source(path=write(tmp_path / "whole.tif", NOISE)), resolution=7)
    write(tmp_path / "x-0000000000-0000000000.tif", NOISE[..., :40])
    east = Affine(10, 0, WEST + 400, 0, -10, NORTH)
    write(tmp_path / "x-0000000000-0000000040.tif", NOISE[..., 40:], transform=east)
    np.testing.assert_array_equal(read(source(path=tmp_path / "x-*.tif"), resolution=7), whole)


def test_a_global_raster_is_read_across_the_antimeridian(tmp_path):
    world = np.tile(np.where(np.arange(360) < 180, 1, 2).astype("uint8"), (180, 1))
    path = write(tmp_path / "w.tif", world, transform=Affine(1, 0, -180, 0, -1, 90), crs=4326)
    fiji = Affine(1000, 0, 770_000, 0, -1000, 8_200_000)
    local = source(path=write(tmp_path / "a.tif", flat(1, size=99), transform=fiji, crs=32760))
    opened = source(path=path, sensor="classes")
    values = opened.read(choose_grid([local, opened]), ["class"])[0]
    assert values.shape == (99, 99)
    assert set(values.ravel()) == {1, 2}
    assert (values[:, 0] == 2).all() and (values[:, -1] == 1).all()


def test_different_variables_are_bands_and_different_days_are_scenes(tmp_path):
    for name, value in {"v/rain": 1, "v/wind": 5, "d/n_20230101": 1, "d/n_20230201": 5}.items():
        write(tmp_path / f"{name}.tif", flat(value))
    assert source(path=tmp_path / "v").bands == ("rain", "wind")
    assert read(source(path=tmp_path / "d"))[:, 0, 0].tolist() == [3]


def test_float_nodata_is_masked_in_the_stored_type(tmp_path):
    for fill in (-3.4e38, -99.9):
        path = write(tmp_path / "a.tif", np.array([[20, 22, fill]], "float32"))
        assert np.nanmean(read(source(path=path, nodata=fill))) == 21


@pytest.mark.parametrize("resolution", [3, 13, 20, 45])
def test_classes_are_never_interpolated(tmp_path, resolution):
    path = write(tmp_path / "a.tif", (np.indices((64, 64)).sum(0) % 2 * 40 + 10).astype("uint8"))
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4], Resampling.average)
    values = read(source(path=path, sensor="classes"), resolution=resolution)
    assert set(values[np.isfinite(values)]) <= {10, 50}


def test_a_coarse_pixel_takes_the_commonest_class(tmp_path):
    path = write(tmp_path / "a.tif", np.array([[1, 7, 7], [7, 1, 7], [7, 2, 2]], "uint8"))
    assert read(source(path=path, sensor="classes"), resolution=30).item() == 7


def test_a_replaced_file_is_read_afresh(tmp_path):
    for value in (1, 2):
        assert (read(source(path=write(tmp_path / "a.tif", flat(value)))) == value).all()


def test_a_truncated_file_is_bad_input(tmp_path):
    path = write(tmp_path / "a.tif", NOISE, compress="deflate")
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(InputError, match=r"Cannot read .*a\.tif"):
        read(source(path=path))


def test_all_problems_are_reported_together(tmp_path):
    paths = {
        "gone": tmp_path / "gone.tif",
        "twice": write(tmp_path / "b.tif", NOISE, names=["x", "x"]),
        "lost": write(tmp_path / "c.tif", NOISE, crs=None),
    }
    with pytest.raises(
        InputError, match=r"(?s)No file or folder matches.*more than one band.*no coordinate"
    ):
        open_sources({name: SourceSettings(path=path) for name, path in paths.items()})


def test_impossible_grids_are_refused(tmp_path):
    opened = source(path=write(tmp_path / "a.tif", NOISE))
    with pytest.raises(InputError, match="the limit is"):
        choose_grid([opened], resolution=0.001)
    with pytest.raises(InputError, match="is outside the rasters"):
        choose_grid([opened], area=shapely.box(10, 40, 11, 41))
    with pytest.raises(InputError, match="do not overlap"):
        choose_grid([opened, source(path=write(tmp_path / "b.tif", NOISE, crs=32632))])


@pytest.mark.parametrize("crs", ["EPSG:3857", "EPSG:4326", "EPSG:3035", "EPSG:32632"])
def test_pixel_areas_are_those_on_the_ellipsoid(tmp_path, crs):
    grid = choose_grid([source(path=write(tmp_path / "a.tif", NOISE, pixel=900))], crs=crs)
    outline = shapely.segmentize(shapely.box(*grid.bounds), grid.pixel[0]).exterior.xy
    lonlat = Transformer.from_crs(crs, 4326, always_xy=True).transform(*outline)
    expected = abs(Geod(ellps="WGS84").polygon_area_perimeter(*lonlat)[0])
    assert grid.pixel_areas().sum() == pytest.approx(expected, rel=1e-5)


def test_made_up_band_names_do_not_make_two_variables_one(tmp_path):
    for name in ("rain", "wind"):
        write(tmp_path / f"{name}.tif", flat(1), names=["Band 1"])
    assert source(path=tmp_path).bands == ("rain", "wind")


def test_a_fourth_byte_band_is_a_mask_only_if_it_looks_like_one(tmp_path):
    assert len(source(path=write(tmp_path / "a.tif", flat(1, 2, 3, 90, dtype="uint8"))).bands) == 4
    values = flat(1, 2, 3, 255, dtype="uint8")
    values[3, 0, 0] = 0
    assert np.isnan(read(source(path=write(tmp_path / "b.tif", values)))).sum() == 3
