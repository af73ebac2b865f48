"""Undeclared fill becomes gaps, and real zeros stay. Rasters are simulated unless from `data`."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp
from scipy.ndimage import gaussian_filter

from phytomass.core.errors import InputError
from tests.imagery.rasters import NORTH, WEST, advised, read, source, varied, write


def smooth(size=80, seed=0):
    """Return a random surface between 0 and 1."""
    surface = gaussian_filter(np.random.default_rng(seed).normal(size=(size, size)), size / 20)
    return ((surface - surface.min()) / np.ptp(surface)).astype("float32")


def outside(shape, size=80):
    rows, columns = np.indices((size, size)) / size
    return {
        "circle": np.hypot(rows - 0.5, columns - 0.5) > 0.47,
        "strip": columns > 0.8,
        "corner": rows + columns < 0.4,
        "line": rows == 0,
    }[shape]


def gaps(opened):
    return np.isnan(read(opened))


@pytest.mark.parametrize("sensor", [None, "dem"])
@pytest.mark.parametrize(
    ("fill", "dtype"),
    [
        (65535, "uint16"),
        (32767, "int16"),
        (32767, "uint16"),
        (-32767, "int16"),
        (9999, "int16"),
        (1e20, "float32"),
        (9.96921e36, "float32"),
        (65535, "float32"),
        (-999, "float64"),
        (2**31 - 1, "int32"),
    ],
)
def test_well_known_fill_values_are_gaps(tmp_path, sensor, fill, dtype):
    values = np.where(outside("strip"), fill, smooth().astype(float) * 2000 + 1).astype(dtype)
    opened = source(path=write(tmp_path / "a.tif", values), sensor=sensor)
    assert (gaps(opened) == outside("strip")).all()


def test_fill_values_stay_where_they_are_ordinary_values(tmp_path):
    ramp = np.arange(80 * 80).reshape(80, 80)
    for values in (ramp + 30_000).astype("uint16"), (ramp % 256).astype("uint8"), ramp + 9000:
        assert not gaps(source(path=write(tmp_path / "a.tif", values))).any()
    forest = np.where(outside("circle"), 0, 255).astype("uint8")
    assert not gaps(source(path=write(tmp_path / "b.tif", forest))).any()
    cover = np.where(outside("corner"), 255, smooth() * 100).astype("uint8")
    assert (gaps(source(path=write(tmp_path / "c.tif", cover))) == outside("corner")).all()


@pytest.mark.parametrize(
    ("shape", "size"),
    [("circle", 80), ("strip", 80), ("corner", 80), ("line", 600), ("circle", 1200)],
)
def test_a_border_of_zeros_is_a_gap_in_a_stack_and_in_a_dem(tmp_path, shape, size):
    surfaces = np.array([smooth(seed=0), smooth(seed=1)]).repeat(19, 1).repeat(19, 2)
    surfaces = surfaces[:, :size, :size] if size > 80 else surfaces[:, ::19, ::19]
    border = outside(shape, size)
    assert (
        gaps(source(path=write(tmp_path / "a.tif", (surfaces + 0.01) * ~border))) == border
    ).all()
    dem = source(path=write(tmp_path / "b.tif", (surfaces[0] * 90 + 500) * ~border), sensor="dem")
    elevation, slope = dem.read(dem.grid, ["elevation", "slope"])
    assert (np.isnan(elevation) == border).all() and np.nanmax(slope) < 60


@pytest.mark.parametrize("size", [80, 900])
def test_the_sea_stays(tmp_path, size):
    coast = np.maximum(np.indices((size, size))[1] - size // 3, 0).astype("float32") * 4
    assert not gaps(source(path=write(tmp_path / "a.tif", coast), sensor="dem")).any()


@pytest.mark.parametrize("seed", range(6))
def test_bare_ground_stays(tmp_path, seed):
    gradual = np.maximum(smooth(seed=seed) - 0.4, 0) * 50
    assert not gaps(source(path=write(tmp_path / "a.tif", gradual))).any()
    metrics = write(tmp_path / "b.tif", [gradual, gradual * 3])
    assert not gaps(source(path=metrics)).any()
    felled = (smooth(seed=seed) * 10 + 15) * (np.random.default_rng(seed).random((80, 80)) > 0.1)
    felled[:20, :20] = 0
    assert not gaps(source(path=write(tmp_path / "c.tif", felled))).any()


@pytest.mark.parametrize("sensor", [None, "dem"])
def test_a_doubtful_border_is_refused_with_advice_for_both_readings(tmp_path, sensor):
    path = write(tmp_path / "a.tif", (smooth() * 10 + 25) * ~outside("strip"))
    assert (gaps(advised("without data", path=path, sensor=sensor)) == outside("strip")).all()
    assert not gaps(advised("sea level", path=path, sensor=sensor)).any()


def test_a_white_border_is_a_gap(tmp_path):
    photograph = np.array([smooth(seed=seed) * 230 + 20 for seed in range(3)])
    path = write(tmp_path / "a.tif", np.where(outside("circle"), 255, photograph).astype("uint8"))
    assert (gaps(source(path=path)) == outside("circle")).all()


def test_band_files_are_judged_together(tmp_path):
    slope = np.maximum(smooth() - 0.3, 0) * ~outside("strip")
    bands = {
        "a": write(tmp_path / "a.tif", slope),
        "b": write(tmp_path / "b.tif", (smooth(seed=1) + 3) * ~outside("strip")),
    }
    for keys in {}, {"nodata": 0}:
        opened = source(bands=bands, **keys)
        assert (np.isnan(opened.read(opened.grid, ["a"])) == outside("strip")).all()


def test_one_band_of_a_stack_may_have_its_own_border(tmp_path):
    values = varied(2700, 800, size=80)
    values[1, outside("strip")] = 0
    missing = gaps(advised("without data", path=write(tmp_path / "a.tif", values)))
    assert not missing[0].any() and (missing[1] == outside("strip")).all()


def test_a_neighbouring_tile_fills_a_border(tmp_path):
    heights = smooth() * 50 + 800
    write(tmp_path / "a.tif", heights * ~outside("strip"))
    write(tmp_path / "b.tif", heights, transform=Affine(10, 0, WEST + 600, 0, -10, NORTH))
    assert read(source(path=tmp_path, sensor="dem"))[0].min() >= 800


def test_zeros_in_decibels_are_gaps(tmp_path):
    values = varied(-8, -14, size=80, dtype="float32") * ~outside("circle")
    opened = source(path=write(tmp_path / "a.tif", values, names=["VV", "VH"]), sensor="sentinel-1")
    assert (gaps(opened) == outside("circle")).all()


@pytest.mark.parametrize(
    ("count", "dtype", "opaque", "nodata"),
    [
        (5, "uint16", 65535, None),
        (1, "float32", 255, None),
        (1, "int16", 32767, -1),
        (3, "int16", 32767, None),
    ],
)
def test_an_alpha_band_is_applied(tmp_path, count, dtype, opaque, nodata):
    values = varied(*[900] * count, 0, size=80, dtype=dtype)
    values[-1] = ~outside("strip") * opaque
    path = write(tmp_path / "a.tif", values, nodata=nodata, photometric="minisblack")
    with rasterio.open(path, "r+") as file:
        file.colorinterp = [
            ColorInterp.gray,
            *[ColorInterp.undefined] * (count - 1),
            ColorInterp.alpha,
        ]
    missing = gaps(source(path=path))
    assert len(missing) == count and (missing == outside("strip")).all()


@pytest.mark.parametrize("keys", [{}, {"nodata": 0}])
def test_bartletts_border_goes_and_its_flat_ground_stays(data, keys):
    opened = source(path=data / "bartlett/predictors_30m.tif", bands=["SLOPE"], **keys)
    slope = read(opened)
    assert (np.isnan(slope).sum(), (slope == 0).sum()) == (372, 1947 - 372)


def test_real_rasters_keep_every_declared_value(data):
    folders = (
        "*-lidar",
        "cauaxi-*",
        "lidar-*",
        "nouragues-*",
        "washington-*",
        "topo-*",
        "amazon-agb*",
    )
    for path in (path for folder in folders for path in data.glob(f"{folder}/*.tif")):
        with rasterio.open(path) as file:
            expected = np.ma.masked_invalid(file.read(masked=True)).count()
        opened = source(path=path)
        assert np.isfinite(opened.read(opened.grid, opened.bands)).sum() == expected, path


def test_impossible_heights_are_refused(tmp_path):
    heights = smooth() * 100 + 800
    void = write(tmp_path / "a.tif", np.where(outside("strip"), -1234, heights))
    assert np.nanmin(read(advised("marks gaps", path=void, sensor="dem"))[0]) >= 800
    centimetres = write(tmp_path / "b.tif", heights * 100)
    metres = read(advised("centimetres", path=centimetres, sensor="dem"))[0]
    np.testing.assert_allclose(metres, heights, rtol=1e-5)
    with pytest.raises(InputError, match="no land has"):
        source(path=centimetres, sensor="dem", scale=1)


def test_a_small_hole_that_no_sample_sees_is_a_gap(tmp_path):
    values = varied(300, 2700, size=600)
    values[:, 150:160, 150:160] = 0
    assert gaps(source(path=write(tmp_path / "a.tif", values))).sum() == 200


@pytest.mark.parametrize(("fill", "declared"), [(0, np.nan), (0, -9999), (-1, None)])
def test_an_unused_declaration_hides_no_border(tmp_path, fill, declared):
    values = np.where(outside("strip"), fill, smooth() + 1)
    opened = advised("without data", path=write(tmp_path / "a.tif", values, nodata=declared))
    assert (gaps(opened) == outside("strip")).all()


def with_hole(values, fill, start=150):
    values = values.copy()
    values[start : start + 10, start : start + 10] = fill
    return values


@pytest.mark.parametrize(
    ("sensor", "fill"), [("dem", 0), ("dem", 9999), ("dem", -999), (None, 9999), (None, -9999)]
)
def test_fill_that_the_sample_misses_is_a_gap(tmp_path, sensor, fill):
    values = with_hole(np.tile(smooth(), (8, 8)) * 200 + 800, fill)
    path = write(tmp_path / "a.tif", values, nodata=np.nan)
    assert (gaps(source(path=path, sensor=sensor))[0] == (values == fill)).all()


@pytest.mark.parametrize(
    ("name", "top", "code", "tiles"),
    [("a", 35, 101, 1), ("a", 15, 255, 1), ("a", 100, 254, 1), ("Forest_height", 35, 103, 8)],
)
def test_the_codes_of_canopy_maps_are_gaps(tmp_path, name, top, code, tiles):
    values = np.tile(smooth() * top, (tiles, tiles)).astype("uint8")
    values = with_hole(values, code, 20 * tiles)
    assert (gaps(source(path=write(tmp_path / f"{name}.tif", values))) == (values == code)).all()


def test_holes_of_zeros_in_one_band_are_questioned(tmp_path):
    values = with_hole(smooth() * 0.3 + 0.6, 0, 30)
    assert gaps(advised("without data", path=write(tmp_path / "ndvi.tif", values))).sum() == 100
    assert not gaps(source(path=write(tmp_path / "chm.tif", values * 30))).any()
    metrics = write(tmp_path / "a.tif", [values * 30, values * 20], names=["hmax", "p50"])
    assert not gaps(source(path=metrics)).any()
    years = np.where(smooth() > 0.6, 1990 + smooth(seed=1) * 30, 0).astype("uint16")
    assert not gaps(source(path=write(tmp_path / "b.tif", years))).any()


def test_a_coast_hides_no_fill(tmp_path):
    heights = np.maximum(np.indices((80, 80))[1] - 20, 0).astype("float32") * 6
    heights[:4, -4:] = 0
    opened = advised("without data", path=write(tmp_path / "a.tif", heights), sensor="dem")
    assert np.nanmax(read(opened)[1]) < 35


def test_a_providers_tile_keeps_the_sea_beside_its_mangroves(tmp_path):
    heights = (smooth() * 5 + 25) * ~outside("strip")
    place = {"crs": "EPSG:4326", "transform": Affine(1 / 80, 0, 9, 0, -1 / 80, 1)}
    path = write(tmp_path / "Copernicus_DSM_COG_10_N00_00_E009_00_DEM.tif", heights, **place)
    assert not gaps(source(path=path, sensor="dem")).any()


def test_zero_is_a_gap_in_worldcover_alone(tmp_path):
    classes = ((smooth() * 4).astype("uint8") + 1) * 10 * ~outside("circle")
    for name, expected in ("worldcover", outside("circle")), ("types", False):
        path = write(tmp_path / f"{name}.tif", classes)
        assert (gaps(source(path=path, sensor="classes")) == expected).all()


def test_an_alpha_band_is_known_by_its_pixels(tmp_path):
    named = write(tmp_path / "a.tif", [smooth(), ~outside("strip") * 255], names=["a", "alpha"])
    assert (gaps(source(path=named)) == outside("strip")).all()
    corridor = varied(90, 80, 70, 150, size=80, dtype="uint8") * (np.indices((80, 80))[0] < 5)
    assert len(source(path=write(tmp_path / "b.tif", corridor)).bands) == 4


@pytest.mark.parametrize(
    ("heights", "is_fill"),
    [(smooth() * 50 + 800, True), (smooth() * 20 + 60, True), (np.indices((80, 80))[1], False)],
    ids=["upland", "lowland", "coast"],
)
def test_a_dem_tile_of_zeros_is_sea_only_beside_a_coast(tmp_path, heights, is_fill):
    write(tmp_path / "a.tif", np.zeros((80, 80), "float32"))
    east = Affine(10, 0, WEST + 800, 0, -10, NORTH)
    write(tmp_path / "b.tif", heights.astype("float32"), transform=east)
    missing = gaps(source(path=tmp_path, sensor="dem"))[0]
    assert (missing[:, :80] == is_fill).all() and not missing[:, 80:].any()


@pytest.mark.parametrize("size", [80, 640])
def test_the_fill_of_8_bit_embeddings_is_a_gap(tmp_path, size):
    values = np.random.default_rng(0).integers(-128, 128, (8, size, size), "int8")
    hole = with_hole(np.zeros((size, size), bool), True, size // 4)
    values[:, hole] = -128
    assert (gaps(source(path=write(tmp_path / "a.tif", values))) == hole).all()


@pytest.mark.parametrize("sensor", [None, "classes"])
@pytest.mark.parametrize("count", [2, 9])
def test_255_is_a_gap_far_above_the_other_classes(tmp_path, sensor, count):
    classes = np.where(outside("corner"), 255, smooth() * (count - 0.01)).astype("uint8")
    path = write(tmp_path / "a.tif", classes)
    assert (gaps(source(path=path, sensor=sensor)) == outside("corner")).all()
    assert not gaps(source(path=path, sensor=sensor, nodata="none")).any()
