import datetime as dt
import json
import shutil

import numpy as np
import pytest

from phytomass.core.errors import InputError
from tests.imagery.rasters import flat, read, recognise, source, write, write_climate

PRODUCT_XML = """<n1:Product xmlns:n1="urn:v14"><PRODUCT_START_TIME>2019-08-21T22:19:41Z
</PRODUCT_START_TIME><BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>{}</n1:Product>"""
OFFSETS = "".join(f'<BOA_ADD_OFFSET band_id="{i}">-1000</BOA_ADD_OFFSET>' for i in range(13))


def fill_granule(granule, added):
    lossless = {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100}
    bands = [("B04", 10, 300), ("B08", 10, 3000), ("B04", 20, 999), ("B11", 20, 1500)]
    for band, pixel, value in bands:
        path = granule / f"IMG_DATA/R{pixel}m/T33TWM_20190821T221941_{band}_{pixel}m.jp2"
        write(path, flat(value + added, size=320 // pixel), pixel=pixel, **lossless)
    classes = flat(4, size=16, dtype="uint8")
    classes[0, 0, 0] = 9
    write(path.with_name(path.name.replace("B11", "SCL")), classes, pixel=20, **lossless)
    for band in "B04", "B10":  # Level-2A has no image of B10, but has its masks
        write(granule / f"QI_DATA/MSK_DETFOO_{band}.jp2", classes, pixel=20, **lossless)


def write_safe(folder, added, offsets):
    safe = folder / "S2A_MSIL2A_20190821T221941_N0500_R029_T33TWM_20230822T021825.SAFE"
    fill_granule(safe / "GRANULE/L2A_T33TWM", added)
    (safe / "MTD_MSIL2A.xml").write_text(PRODUCT_XML.format(offsets))
    return safe


def write_landsat(folder, satellite, day, numbers):
    product = f"{satellite}_L2SP_190027_{day}_20240101_02_T1"
    quality = flat(21824)
    quality[0, 0, :3] = 22280, 23888, 21952  # cloud, shadow marked "clear", water
    write(folder / product / f"{product}_QA_PIXEL.TIF", quality)
    for band, value in numbers.items():
        write(folder / product / f"{product}_{band}.TIF", flat(value), nodata=0)
    return folder / product


@pytest.mark.parametrize(("added", "offsets"), [(0, ""), (1000, OFFSETS)], ids=["old", "new"])
@pytest.mark.parametrize("zipped", [False, True])
def test_safe_products_give_the_same_reflectance_at_any_baseline(tmp_path, added, offsets, zipped):
    path = write_safe(tmp_path, added, offsets)
    if zipped:
        path = path.with_name(shutil.make_archive(path, "zip", tmp_path, path.name).split("/")[-1])
    opened = source(**recognise(path))
    values = read(opened)
    assert (opened.bands, opened.dates) == (("B4", "B8", "B11"), (dt.date(2019, 8, 21),))
    np.testing.assert_allclose(values[:, 9, 9], [0.03, 0.3, 0.15], atol=1e-6)
    assert np.isnan(values[:, :2, :2]).all() and np.isnan(values).sum() == 12


@pytest.mark.parametrize(("added", "offsets"), [(1000, ""), (0, OFFSETS)], ids=["old", "new"])
def test_an_offset_that_the_pixels_contradict_is_refused(tmp_path, added, offsets):
    with pytest.raises(InputError, match=r"declared offset.*offset = -0\.1"):
        source(sensor="sentinel-2", path=write_safe(tmp_path, added, offsets))


def test_esas_own_metadata_is_understood(tmp_path, data):
    for safe in (data / "s2-safe-metadata").glob("*.SAFE"):
        copy = shutil.copytree(safe, tmp_path / safe.name, copy_function=shutil.copyfile)
        granule = next(copy.glob("GRANULE/*"))
        granule.chmod(0o755)
        fill_granule(granule, 0 if "N0214" in safe.name else 1000)
        opened = source(sensor="sentinel-2", path=copy)
        assert read(opened)[0, 9, 9] == pytest.approx(0.03, abs=1e-6)
        assert f"{opened.dates[0]:%Y%m%d}" == safe.name[11:19]
        assert 0 < opened.scenes[0].sun[0] < 90


@pytest.mark.parametrize("added", [0, 1000])
def test_pixels_settle_earth_searchs_unreliable_flag(tmp_path, added):
    write(tmp_path / "B04.tif", flat(300 + added))
    write(tmp_path / "B08.tif", flat(3000 + added))
    properties = {"s2:processing_baseline": "04.00", "earthsearch:boa_offset_applied": False}
    (tmp_path / "i.json").write_text(
        json.dumps({"id": "i", "properties": properties, "assets": {}})
    )
    values = read(source(sensor="sentinel-2", path=tmp_path))
    np.testing.assert_allclose(values[:, 0, 0], [0.03, 0.3], atol=1e-6)


def test_an_earth_engine_stack_has_gaps_where_all_bands_are_zero_or_cloud(tmp_path):
    values = flat(3000, 300, 0)
    values[:, 0, 0], values[1, 0, 1], values[2, 0, 2] = 0, 0, 1024
    path = write(tmp_path / "a.tif", values, names=["B8_median", "B4_median", "QA60"])
    opened = source(sensor="sentinel-2", path=path)
    red = opened.read(opened.grid, ["B4"])[0, 0, :4]
    np.testing.assert_allclose(red, [np.nan, 0, np.nan, 0.03], rtol=1e-6)
    assert not source(path=path).roles


def test_a_stack_needs_band_names_and_a_decidable_offset(tmp_path):
    keys = {"sensor": "sentinel-2", "path": write(tmp_path / "a.tif", flat(1300, 4000))}
    with pytest.raises(InputError, match=r"bands = \["):
        source(**keys)
    with pytest.raises(InputError, match="baseline offset"):
        source(**keys, bands=["B04", "B08"])
    with pytest.raises(InputError, match="typical reflectance"):
        source(**keys, bands=["B04", "B08"], offset=-1000)
    values = read(source(**keys, bands=["B04", "B08"], offset=-0.1))
    np.testing.assert_allclose(values[:, 0, 0], [0.03, 0.3], atol=1e-6)


def test_landsats_of_either_numbering_composite_by_colour(tmp_path):
    old = write_landsat(tmp_path / "o", "LE07", "20210601", {"SR_B3": 8400, "SR_B4": 20000})
    new = write_landsat(tmp_path, "LC08", "20210609", {"SR_B4": 8400, "SR_B5": 20000, "ST_B10": 9})
    shutil.make_archive(tmp_path / old.name, "tar", old)
    opened = source(sensor="landsat", path=[new, tmp_path / "*.tar"])
    red, near = read(opened)
    assert opened.bands == ("red", "nir") and len(opened.dates) == 2
    ndvi = ((near - red) / (near + red))[0, :4]
    np.testing.assert_allclose(ndvi, [np.nan, np.nan, 0.837, 0.837], atol=1e-3)


def test_a_landsat_stack_of_unknown_numbering_is_refused(tmp_path):
    path = write(tmp_path / "a.tif", flat(8400, 20000), names=["SR_B4", "SR_B5"])
    with pytest.raises(InputError, match="platform"):
        source(sensor="landsat", path=path)
    assert source(sensor="landsat", path=path, platform=5).bands == ("nir", "swir1")


def test_palsar_numbers_become_masked_power_even_in_a_replaced_archive(tmp_path):
    for number, decibels in ((4000, -10.96), (1507, -19.44)):
        numbers, mask = flat(number), flat(255, dtype="uint8")
        numbers[0, 0, 0], mask[0, 0, 1] = 1, 150
        write(tmp_path / "t/N47E015_20_sl_HV_F02DAR.tif", numbers)
        write(tmp_path / "t/N47E015_20_mask_F02DAR.tif", mask)
        shutil.make_archive(tmp_path / "N47E015_20_MOS_F02DAR", "gztar", tmp_path / "t")
        power = read(source(**recognise(tmp_path / "N47E015_20_MOS_F02DAR.tar.gz")))[0, 0, :3]
        np.testing.assert_allclose(10 * np.log10(power), [np.nan, np.nan, decibels], atol=0.01)


@pytest.mark.parametrize("pair", [(-10.0, -20.0), (0.1, 0.01)])
def test_radar_is_averaged_as_power(tmp_path, pair):
    path = write(tmp_path / "a_VH.tif", np.tile(pair, (2, 1)))
    power = read(source(**recognise(path)), resolution=20).item()
    assert 10 * np.log10(power) == pytest.approx(-12.60, abs=0.01)


def test_uncalibrated_sentinel_1_is_refused(tmp_path):
    with pytest.raises(InputError, match="units"):
        source(sensor="sentinel-1", path=write(tmp_path / "VV.tif", flat(250)))


def test_climate_is_that_of_the_dates_own_month(tmp_path):
    for variable, base in {"PDSI": -9, "soil": 50, "ppt": 80, "tmax": 10, "tmin": -4}.items():
        write_climate(tmp_path, variable, 2022, base + np.arange(1, 13))
    climate = source(**recognise(tmp_path))
    grid = source(path=write(tmp_path / "a.tif", flat(1))).grid
    july = climate.read(grid, ["pdsi", "soil", "ppt", "tmean"], dt.date(2022, 7, 20))
    np.testing.assert_allclose(july[:, 3, 3], [-2, 57, 87, 10], atol=1e-4)
    with pytest.raises(InputError, match="files of 2023"):
        climate.read(grid, ["ppt"], dt.date(2023, 1, 5))


def test_a_list_of_bands_never_renames_bands_that_have_names(tmp_path):
    keys = {"sensor": "sentinel-2", "offset": 0, "bands": ["B4", "B8"]}
    with pytest.raises(InputError, match="lacks B8"):
        source(path=write(tmp_path / "a.tif", flat(200, 300), names=["B2", "B4"]), **keys)
    made_up = write(tmp_path / "b.tif", flat(300, 3000), names=["b1", "b2"])
    assert source(path=made_up, **keys).bands == ("B4", "B8")
    with pytest.raises(InputError, match="No sentinel-2 band is named"):
        source(path=made_up, sensor="sentinel-2")
