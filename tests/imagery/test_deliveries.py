"""Simulated products, as their providers lay them out. Advice is tested by following it."""

import datetime as dt
import json

import numpy as np
import pytest
import rasterio
from affine import Affine
from scipy.io import netcdf_file

from phytomass.core.errors import InputError
from phytomass.imagery.alignment import choose_grid, imagery_outline
from phytomass.imagery.netcdf import dates_of_bands
from phytomass.mapping.population import Population
from tests.imagery.rasters import (
    NORTH,
    WEST,
    advised,
    flat,
    medians,
    read,
    recognise,
    source,
    varied,
    write,
    write_climate,
)

FOREST = {"blue": 0.025, "green": 0.045, "red": 0.03, "nir": 0.27, "swir1": 0.13, "swir2": 0.06}
L30 = {"B02": 250, "B03": 450, "B04": 300, "B05": 2700, "B06": 1300, "B07": 600, "B11": 2000}
S30 = L30 | {
    "B05": 800,
    "B06": 2000,
    "B07": 2400,
    "B08": 2500,
    "B8A": 2700,
    "B11": 1300,
    "B12": 600,
}
TOP_OF_ATMOSPHERE = {"B2": 800, "B3": 700, "B4": 450, "B8": 2300}


def near(expected):
    return pytest.approx(expected, rel=0.02)


def write_bands(folder, pattern, bands, dtype="uint16"):
    for band, value in bands.items():
        write(folder / pattern.format(band), varied(value, dtype=dtype))
    return folder


def write_stack(path, bands, dtype="float32"):
    return write(path, varied(*bands.values(), dtype=dtype), names=list(bands))


def write_granule(folder, product, day, cloudy):
    stem = f"HLS.{product}.T33TWM.{day}T095559.v2.0"
    write_bands(folder, f"{stem}.{{}}.tif", L30 if product == "L30" else S30, "int16")
    mask = flat(64, size=40, dtype="uint8")
    mask[0, 0, cloudy] = 66, 68, 72, 80, 255
    write(folder / f"{stem}.Fmask.tif", mask)


@pytest.mark.parametrize(
    ("heights", "others"),
    [
        (
            "DEM/Copernicus_DSM_10_N46_00_E015_00_DEM",
            "AUXFILES/Copernicus_DSM_10_N46_00_E015_00_EDM",
        ),
        ("DEM/Copernicus_DSM_10_N46_00_E015_00_DEM", "A/Copernicus_DSM_10_N46_00_E015_00_DEM_QL"),
        ("DEM/TDM1_DEM__30_N46E015_DEM", "AUXFILES/TDM1_DEM__30_N46E015_AM2"),
        ("EDEM/TDM1_EDEM_10_N46E015_EDEM_EGM", "A/TDM1_EDEM_10_N46E015_EDEM_W84"),
        ("ALPSMLC30_N046E015_DSM", "ALPSMLC30_N046E015_MSK"),
        ("ASTGTMV003_N46E015_dem", "ASTGTMV003_N46E015_num"),
        (
            "NASADEM_NC.001_NASADEM_HGT_doy2000042_aid1",
            "NASADEM_NUMNC.001_NASADEM_NUM_doy2000042_aid1",
        ),
        ("site_dem", "a_hillshade"),
    ],
)
def test_only_the_heights_of_a_dem_delivery_are_read(tmp_path, heights, others):
    write(tmp_path / f"{heights}.tif", flat(1004, dtype="int16"))
    write(tmp_path / f"{others}.tif", flat(1, dtype="uint8"))
    opened = source(path=tmp_path, sensor="dem")
    assert medians(opened)["elevation"] == 1004
    assert len(opened.files) == 2  # as in the fingerprints of released models


def test_layers_that_cannot_be_heights_are_refused(tmp_path):
    write_bands(tmp_path, "{}.tif", {"errors": 3, "heights": 900})
    with pytest.raises(InputError, match="Set `path` to the elevation file"):
        source(path=tmp_path, sensor="dem")
    with pytest.raises(InputError, match="holds no heights"):
        source(path=write(tmp_path / "ALPSMLC30_N046E015_STK.tif", flat(4)), sensor="dem")
    export = write_stack(tmp_path / "export.tif", {"EDM": 1, "DEM": 900})
    assert medians(source(path=export, sensor="dem"))["elevation"] == near(900)


def test_both_hls_products_give_the_same_bands(tmp_path):
    write_granule(tmp_path / "l", "L30", 2023227, slice(0, 5))
    write_granule(tmp_path / "s", "S30", 2023222, slice(4, 9))
    for path, masked in {tmp_path / "l": 5, tmp_path / "s": 5, tmp_path: 1}.items():
        opened = source(**recognise(path))
        assert medians(opened) == near(FOREST)
        assert np.isnan(read(opened)).sum() == 6 * masked
    assert opened.dates == (dt.date(2023, 8, 10), dt.date(2023, 8, 15))
    listed = source(sensor="hls", path=tmp_path / "s", bands=["rededge1", "B8A"])
    assert medians(listed) == near({"rededge1": 0.08, "nir": 0.27})
    for sensor in "sentinel-2", "landsat":
        assert medians(advised("Set sensor", sensor=sensor, path=tmp_path)) == near(FOREST)


def test_hls_needs_its_mask_and_its_product(tmp_path):
    folder = write_bands(tmp_path / "a", "HLSL30.020_{}_doy2023227_aid0001.tif", L30)
    opened = advised("cloud_mask", sensor="hls", path=folder)
    assert medians(opened) == near(FOREST) and opened.dates == (dt.date(2023, 8, 15),)
    path = write_stack(tmp_path / "export.tif", {"B4": 0.03, "B5": 0.27, "Fmask": 0})
    with pytest.raises(InputError, match="Put L30 or S30"):
        source(**recognise(path))
    renamed = path.rename(tmp_path / "export_L30.tif")
    assert medians(source(**recognise(renamed))) == near({"red": 0.03, "nir": 0.27})


@pytest.mark.parametrize(("top", "dtype"), [(255, "uint8"), (65535, "uint16"), (1, "float32")])
def test_copernicus_browser_downloads(tmp_path, top, dtype):
    truth = {"B4": 8 / 255, "B8": 54 / 255}
    stored = {"B04": truth["B4"] * top, "B08": truth["B8"] * top}
    name = "2023-08-15-00_00_2023-08-15-23_59_Sentinel-2_L2A_{}_(Raw).tiff"
    assert medians(source(**recognise(write_bands(tmp_path / "a", name, stored, dtype)))) == near(
        truth
    )
    if top > 1:
        renamed = write_bands(tmp_path / "b", "{}.tif", stored, dtype)
        assert medians(advised("Browser", sensor="sentinel-2", path=renamed)) == near(truth)


@pytest.mark.parametrize(
    ("sensor", "pattern", "bands"),
    [
        ("sentinel-2", "T33TWM_20210815T100559_{}.jp2", {"B04": 450}),
        ("sentinel-2", "x_{}.tif", {"B04": 450, "B10": 10}),
        ("sentinel-2", "S2A_33TWM_20210815_0_L1C/{}.tif", {"B04": 450}),
        ("sentinel-2", "x_{}.tif", TOP_OF_ATMOSPHERE),
        ("sentinel-2", None, {"B4": 450, "B10": 10}),
        ("landsat", "LC09_L1TP_190027_20220129_20220131_02_T1_{}.TIF", {"B4": 8000}),
        ("landsat", None, {"B4": 0.05, "B5": 0.25, "B8": 0.06}),
        ("landsat", "LC08_{}.tif", {"B2": 9000, "B3": 8300, "B4": 7300, "B5": 16000}),
    ],
)
def test_level_1_is_refused_and_can_be_read_as_it_is(tmp_path, sensor, pattern, bands):
    write_bands(tmp_path, pattern, bands) if pattern else write_stack(tmp_path / "a.tif", bands)
    with pytest.raises(InputError, match=r"Level-1.*leave out `sensor`"):
        source(sensor=sensor, path=tmp_path)
    assert sorted(medians(source(path=tmp_path)).values()) == near(sorted(bands.values()))


def test_hazy_surface_reflectance_can_be_confirmed(tmp_path):
    path = write_stack(tmp_path / "a.tif", TOP_OF_ATMOSPHERE)
    assert medians(advised("haze", sensor="sentinel-2", path=path))["B4"] == near(0.045)


def test_the_other_satellite_is_named(tmp_path):
    folder = write_bands(
        tmp_path, "LC08_L2SP_190027_20210609_20240101_02_T1_SR_{}.TIF", {"B4": 8400}
    )
    assert medians(advised("Set sensor", sensor="sentinel-2", path=folder)) == near({"red": 0.031})


def test_quality_bands_divided_by_10000_still_mask(tmp_path):
    values = np.concatenate([varied(300, 2700), flat(4, 0, size=40)]).astype("float32")
    values[2, 0, :2], values[3, 0, 2] = (9, 3), 1024
    path = write(tmp_path / "a.tif", values / 10000, names=["B4", "B8", "SCL", "QA60"])
    opened = source(**recognise(path))
    assert medians(opened) == near({"B4": 0.03, "B8": 0.27}) and np.isnan(read(opened)).sum() == 6


def test_derived_bands_are_not_taken_for_the_sensors(tmp_path):
    bands = {"B4": 300, "B8_contrast": 40, "B8_p90": 3500, "B8": 2700, "B11_B12": 2, "B3_stdDev": 9}
    keys = {"sensor": "sentinel-2", "path": write_stack(tmp_path / "a.tif", bands)}
    assert medians(source(**keys)) == near({"B4": 0.03, "B8": 0.27})
    assert medians(source(**keys, bands=["B4", "B8_p90"])) == near({"B4": 0.03, "B8": 0.35})
    radar = write_stack(tmp_path / "b.tif", {"VV": -8, "VV/VH": 6, "VH": -14, "VV_minus_VH": 6})
    assert medians(source(**recognise(radar))) == near({"VV": 10**-0.8, "VH": 10**-1.4})


def test_the_offset_is_decided_scene_by_scene(tmp_path):
    scenes = {"20210601": (0, None), "20220601": (1000, None), "20220701": (1000, "04.00")}
    for day, (added, baseline) in scenes.items():
        write_bands(tmp_path / day, "{}.tif", {"B04": 300 + added, "B08": 2700 + added})
        item = {
            "id": day,
            "properties": {"s2:processing_baseline": baseline, "datetime": day},
            "assets": {},
        }
        (tmp_path / day / "item.json").write_text(json.dumps(item))
    hazy = write_bands(tmp_path / "20210701", "{}.tif", {"B04": 1100, "B08": 3500})
    item["properties"] = {"s2:processing_baseline": "03.01", "datetime": hazy.name}
    (hazy / "item.json").write_text(json.dumps(item))
    opened = advised(
        "Set offset", sensor="sentinel-2", path=tmp_path, composite="nearest-date", max_gap_days=0
    )
    for day in opened.dates:
        haze = 0.08 * (f"{day:%Y%m%d}" == hazy.name)
        assert medians(opened, day) == near({"B4": 0.03 + haze, "B8": 0.27 + haze})


@pytest.mark.parametrize("code", ["gpuned", "gauned", "gduned"])
def test_hyp3_names_its_units(tmp_path, code):
    power = {"VV": 10**-0.8, "VH": 10**-1.4}
    stored = {"p": np.array, "a": np.sqrt, "d": lambda value: 10 * np.log10(value)}[code[1]]
    name = f"S1A_IW_20230815T161201_DVP_RTC30_G_{code}_FD6A_{{}}.tif"
    write_bands(tmp_path, name, {"dem": 900} | {b: stored(v) for b, v in power.items()}, "float32")
    write(tmp_path / name.format("ls_map"), np.tile(np.array([1, 1, 5, 17], "uint8"), (40, 10)))
    opened = source(**recognise(tmp_path))
    assert medians(opened) == near(power) and len(opened.files) == 2
    assert np.isnan(read(source(**recognise(tmp_path), layover_mask=True))).mean() == 0.5


def test_operas_mask(tmp_path):
    name = "OPERA_L2_RTC-S1_T069-147170-IW3_20230815T161201Z_20230901T000000Z_S1A_30_v1.0_{}.tif"
    write_bands(tmp_path, name, {"VV": 0.16, "VH": 0.04}, "float32")
    write(tmp_path / name.format("mask"), np.tile(np.array([0, 1, 2, 255], "uint8"), (40, 10)))
    opened = source(**recognise(tmp_path), layover_mask=True)
    assert opened.dates == (dt.date(2023, 8, 15),) and np.isnan(read(opened)).mean() == 0.75


@pytest.mark.parametrize("decibels", [{"VV": -8, "VH": -14}, {"VV": -14, "VH": -22}, {"VV": -9}])
def test_amplitude_is_not_read_as_power(tmp_path, decibels):
    amplitude = {band: 10 ** (value / 20) for band, value in decibels.items()}
    keys = {"sensor": "sentinel-1", "path": write_stack(tmp_path / "a.tif", amplitude)}
    assert medians(advised("hold amplitude", **keys)) == near(
        {b: v**2 for b, v in amplitude.items()}
    )
    assert medians(advised("do hold power", **keys)) == near(amplitude)


def test_impossible_backscatter_is_refused_whatever_the_keys(tmp_path):
    for value, units in (250, "power"), (0.1, "dB"), (-8, "power"):
        path = write_stack(tmp_path / "a.tif", {"VV": value})
        with pytest.raises(InputError, match="no land has"):
            source(sensor="sentinel-1", path=path, units=units)
    hundredths = write_stack(tmp_path / "b.tif", {"VV": -800, "VH": -1400}, "int16")
    assert medians(advised("multiplied", sensor="sentinel-1", path=hundredths))["VV"] == near(
        10**-0.8
    )


@pytest.mark.parametrize(
    ("tile", "year", "decibels"),
    [("96", 1996, -13.28), ("1996", 1996, -13.28), ("07", 2007, -11.62)],
)
def test_jaxas_mosaics_have_their_own_year_and_calibration(tmp_path, tile, year, decibels):
    opened = source(**recognise(write(tmp_path / f"N47E015_{tile}_sl_HH.tif", flat(3708))))
    assert opened.dates == (dt.date(year, 7, 1),)
    assert 10 * np.log10(medians(opened)["HH"]) == pytest.approx(decibels, abs=0.01)


def test_a_shared_band_name_does_not_make_two_variables_one(tmp_path):
    for band in "nd", "greenness":
        for name, value in {"NDVI": 0.75, "NDMI": 0.28}.items():
            write_stack(tmp_path / band / f"{name}.tif", {band: value})
    assert medians(source(path=tmp_path / "nd")) == near({"NDMI": 0.28, "NDVI": 0.75})
    assert medians(advised("scenes of one", path=tmp_path / band)) == near({band: 0.515})
    for name in "S2A_20230601", "S2B_20230611":
        write_stack(tmp_path / "dated" / f"{name}.tif", {"nd": 0.7})
    assert source(path=tmp_path / "dated").bands == ("nd",)


def test_a_vrt_may_mix_types(tmp_path):
    layers = ""
    for number, (kind, value) in enumerate({"UInt16": 2700, "Float32": 21.5}.items(), 1):
        path = write(tmp_path / f"{kind}.tif", flat(value, dtype=kind.lower()))
        part = f"<SimpleSource><SourceFilename>{path}</SourceFilename></SimpleSource>"
        layers += f'<VRTRasterBand dataType="{kind}" band="{number}">{part}</VRTRasterBand>'
    place = f"<SRS>EPSG:32633</SRS><GeoTransform>{WEST},10,0,{NORTH},0,-10</GeoTransform>"
    (vrt := tmp_path / "a.vrt").write_text(
        f'<VRTDataset rasterXSize="12" rasterYSize="12">{place}{layers}</VRTDataset>'
    )
    assert medians(source(path=vrt)) == {"1": 2700, "2": 21.5}


def write_cube(path, variables):
    """Write three months, in which each variable is 1, 2 and 3 times its value."""
    axes = {
        "time": ([0, 31, 59], "days since 2023-01-01"),
        "lat": (47 - np.arange(8) / 24, "degrees_north"),
        "lon": (15 + np.arange(8) / 24, "degrees_east"),
    }
    with netcdf_file(path, "w") as file:
        for name, (values, units) in axes.items():
            file.createDimension(name, len(values))
            axis = file.createVariable(name, "d", (name,))
            axis[:], axis.units = values, units
        for name, value in variables.items():
            file.createVariable(name, "f", tuple(axes))[:] = value * np.arange(1, 4)[:, None, None]
    return path


def test_netcdf_variables_are_bands_and_their_dates_are_scenes(tmp_path):
    path = write_cube(tmp_path / "cube.nc", {"B04": 0.02, "B08": 0.1})
    assert medians(advised("Give its own", path=path)) == near({"B04": 0.04, "B08": 0.2})
    keys = {"crs": "EPSG:4326", "composite": "nearest-date"}
    march = dt.date(2023, 3, 2)
    assert medians(source(path=path, bands=["B08"], **keys), march) == near({"B08": 0.3})
    assert medians(source(bands={"B08": path}, **keys), march) == near({"B08": 0.3})
    optical = source(path=path, sensor="sentinel-2", **keys)
    assert medians(optical, march) == near({"B4": 0.06, "B8": 0.3})
    climate = write_cube(
        tmp_path / "TerraClimate_tmin_2023.nc", {"station_influence": 7, "tmin": 2}
    )
    assert medians(source(**recognise(climate)), march) == {"tmin": 6}


def test_terraclimate_as_geotiff(tmp_path):
    def climate(name, bands, dtype="float32"):
        return {"sensor": "terraclimate", "path": write_stack(tmp_path / name, bands, dtype)}

    truth, july = {"tmax": 16, "ppt": 80}, dt.date(2023, 7, 20)
    for dtype in "int16", "float32":
        assert medians(source(**climate("a.tif", {"tmmx": 160, "pr": 80}, dtype))) == near(truth)
    months = climate(
        "b.tif", {"202306_tmmx": 120, "202306_pr": 9, "202307_tmmx": 160, "202307_pr": 80}
    )
    assert medians(source(**months), july) == near(truth)
    assert medians(source(**climate("c_2023-07.tif", truth)), july) == near(truth)
    doubtful = climate("d.tif", {"tmmx": 16})
    assert medians(advised("Celsius", **doubtful)) == near({"tmax": 16})
    assert medians(advised("tenths", **doubtful)) == near({"tmax": 1.6})


@pytest.mark.parametrize("crs", ["EPSG:3035", "EPSG:32631", "ESRI:54008"])
def test_the_corners_of_a_sheared_grid_are_not_in_the_population(tmp_path, crs):
    far_east = Affine(30, 0, 700_000, 0, -30, NORTH)
    opened = source(path=write(tmp_path / "a.tif", flat(5, size=100), transform=far_east))
    grid = choose_grid([opened], crs=crs)
    inside = Population(grid, imagery_outline([opened], grid)).pixels(grid)[0]
    assert grid.pixel_areas()[inside].sum() / 1e4 == pytest.approx(900, rel=0.003)
    assert np.isnan(opened.read(grid, opened.bands)[0][inside]).sum() <= 2


def test_the_advice_on_landsat_scaling_and_on_feet(tmp_path):
    path = write_stack(tmp_path / "a.tif", {"SR_B4": 300, "SR_B5": 2700}, "int16")
    assert advised("Set `platform`", sensor="landsat", path=path, scale=1e-4).bands == (
        "red",
        "nir",
    )
    scaled = advised("For reflectance", sensor="landsat", path=path, platform=8)
    assert medians(scaled) == near({"red": 0.03, "nir": 0.27})
    in_feet = write(tmp_path / "b.tif", flat(1000), crs="EPSG:2263")
    assert medians(advised("Set scale", sensor="dem", path=in_feet))["elevation"] == near(304.8)


def test_the_advice_on_stacks_with_repeated_or_unknown_bands(tmp_path):
    path = write_stack(tmp_path / "a.tif", {"B4_p10": 200, "B4_p90": 400, "B8_p90": 3000})
    with pytest.raises(InputError, match="List those to use as `bands`"):
        source(sensor="sentinel-2", path=path)
    listed = source(sensor="sentinel-2", path=path, bands=["B4_p90", "B8_p90"])
    assert medians(listed) == near({"B4": 0.04, "B8": 0.3})
    with pytest.raises(InputError, match="Name the one that holds the elevation"):
        source(sensor="dem", path=path)
    assert medians(source(sensor="dem", path=path, bands=["B4_p90"]))["elevation"] == near(400)


def test_a_dem_is_converted_from_the_unit_that_it_declares(tmp_path):
    path = write(tmp_path / "a.tif", varied(1000, dtype="float32"), crs="EPSG:26910+6360")
    assert medians(source(path=path, sensor="dem"))["elevation"] == near(304.8)
    assert medians(source(path=path, sensor="dem", scale=1))["elevation"] == near(1000)


def test_other_layers_beside_a_low_dem_are_not_its_heights(tmp_path):
    write_bands(tmp_path, "{}.tif", {"dtm": 40, "chm": 20, "dem_slope_deg": 9}, "float32")
    assert medians(source(path=tmp_path, sensor="dem"))["elevation"] == near(40)
    write_bands(tmp_path, "{}.tif", {"dsm": 60}, "float32")
    with pytest.raises(InputError, match="another surface"):
        source(path=tmp_path, sensor="dem")
    in_order = source(path=[tmp_path / "dtm.tif", tmp_path / "dsm.tif"], sensor="dem")
    assert medians(in_order)["elevation"] == near(40)


def test_the_bands_of_hls_count_before_its_name(tmp_path):
    path = write_stack(tmp_path / "L30_S30/HLS_L30_S30.tif", S30)
    assert medians(source(path=path, sensor="hls")) == near(FOREST)
    red_edge = write_stack(tmp_path / "a.tif", {band: S30[band] for band in L30})
    with pytest.raises(InputError, match="Put L30 or S30"):
        source(path=red_edge, sensor="hls")


def test_dark_water_does_not_cancel_the_given_offset(tmp_path):
    values = varied(1250, 1300, 3700)
    values[:, :5] = 780
    path = write(tmp_path / "a.tif", values, names=["B2", "B4", "B8"])
    assert medians(source(path=path, sensor="sentinel-2", offset=-0.1))["B8"] == near(0.27)


def test_reflectance_on_another_scale_is_refused(tmp_path):
    path = write_stack(tmp_path / "a.tif", {"B2": 25, "B4": 30, "B8": 270})
    with pytest.raises(InputError, match="Set `scale`"):
        source(path=path, sensor="sentinel-2")
    assert medians(source(path=path, sensor="sentinel-2", scale=0.001))["B8"] == near(0.27)
    mixed = write_stack(tmp_path / "b.tif", {"B2": 250, "B4": 300, "B8": 2700, "B11": 0.13})
    with pytest.raises(InputError, match="same scale"):
        source(path=mixed, sensor="sentinel-2")


def test_landsat_stacks_that_lack_an_offset_or_a_band(tmp_path):
    bands = {f"SR_B{number}": value for number, value in enumerate(FOREST.values(), 2)}
    path = write_stack(tmp_path / "block_B8.tif", {b: value + 0.2 for b, value in bands.items()})
    opened = advised("nothing was subtracted", path=path, sensor="landsat")
    assert medians(opened) == near(FOREST)
    del bands["SR_B6"]
    path = write_stack(tmp_path / "a.tif", {"SR_B1": 0.02} | bands)
    assert medians(advised("as in platform", path=path, sensor="landsat"))["nir"] == near(0.27)


def test_landsat_collection_1(tmp_path):
    stem = "LC08_L1TP_190027_20180701_20180716_01_T1"
    bands = {number: value * 1e4 for number, value in enumerate(FOREST.values(), 2)}
    write_bands(tmp_path, f"{stem}_sr_band{{}}.tif", bands, "int16")
    quality = flat(322, size=40)
    quality[0, 0, :3] = 480, 328, 1
    write(tmp_path / f"{stem}_pixel_qa.tif", quality)
    opened = advised("For reflectance", path=tmp_path, sensor="landsat")
    assert medians(opened) == near(FOREST) and np.isnan(read(opened)[0]).sum() == 3


@pytest.mark.parametrize("decibels", [(-20, -28), (-12, -21.5)])
def test_amplitude_from_dry_ground_is_questioned(tmp_path, decibels):
    power = dict(zip(("VV", "VH"), 10 ** (np.array(decibels) / 10), strict=True))
    path = write_stack(tmp_path / "a.tif", {band: value**0.5 for band, value in power.items()})
    assert medians(advised("hold amplitude", path=path, sensor="sentinel-1")) == near(power)


def test_layers_with_the_same_statistics_or_file_name_stay_apart(tmp_path):
    for name, value in ("ndvi", 0.8), ("evi", 0.4):
        write_stack(tmp_path / f"a/{name}.tif", {"p10": value, "p90": value})
        write(tmp_path / f"b/{name}/data.tif", varied(value, dtype="float32"))
    assert medians(source(path=tmp_path / "a"))["ndvi_1"] == near(0.8)
    with pytest.raises(InputError, match="their values differ"):
        source(path=tmp_path / "b")


@pytest.mark.parametrize(
    ("units", "step", "days"),
    [
        ("days since 2020-02-29 12:00:00", 0.5, [dt.date(2020, 3, 1)]),
        ("hours since 1-1-1 00:00:0.0", 17067072, [dt.date(1948, 1, 1)]),  # NCEP's first day
        ("days since 0000-01-01", 15, []),
    ],
)
def test_netcdf_time_units(units, step, days):
    assert dates_of_bands({"time#units": units, "NETCDF_DIM_time_VALUES": str(step)}, 1) == days


def test_dates_select_from_a_netcdf_file_of_one_variable(tmp_path):
    write_climate(tmp_path, "ppt", 2022, np.arange(1, 13))
    july = dt.date(2022, 7, 1)
    assert medians(source(path=tmp_path, crs="EPSG:4326", dates=(july, july))) == near({"ppt": 7})


@pytest.mark.parametrize(("declared", "given", "red"), [(-0.1, 0, 0.13), (-1000, -0.1, 0.03)])
def test_the_given_offset_overrides_the_declared_one(tmp_path, declared, given, red):
    path = write_stack(tmp_path / "a.tif", {"B4": 1300, "B8": 3700}, "uint16")
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets = [1e-4] * 2, [declared] * 2
    assert medians(source(path=path, sensor="sentinel-2", offset=given))["B4"] == near(red)


@pytest.mark.parametrize("sensor", ["sentinel-2", "hls"])
def test_an_offset_that_makes_reflectance_negative_is_refused(tmp_path, sensor):
    path = write_stack(tmp_path / "a.tif", {"B2": 250, "B4": 300, "B8A": 2700}, "uint16")
    with pytest.raises(InputError, match=r"remove the key|typical reflectance of -0\.0"):
        source(path=path, sensor=sensor, offset=-0.1)
    assert min(medians(source(path=path, sensor=sensor)).values()) == near(0.025)


def test_the_qa_band_of_hls_1_4_is_applied(tmp_path):
    values = varied(*S30.values(), 0, dtype="int16")
    values[-1, 0, :3] = 2, 8, 64  # cloud, shadow, and clear with little aerosol
    values[:-1, 1, 0] = -1000
    path = write(tmp_path / "HLS.S30.T33TWM.2018227.v1.4.tif", values, names=[*S30, "QA"])
    opened = advised("Set sensor", path=path, sensor="sentinel-2")
    assert medians(opened) == near(FOREST)
    assert np.argwhere(np.isnan(read(opened)[0])).tolist() == [[0, 0], [0, 1], [1, 0]]
    other = write_stack(tmp_path / "a.tif", {"red": 300, "nir": 2700, "QA": 0})
    assert "sensor" not in recognise(other)


def test_netcdf_calendars():
    tags = {"time#units": "days since 1980-01-01", "NETCDF_DIM_time_VALUES": "{59,14659.5}"}
    days = dates_of_bands(tags | {"time#calendar": "noleap"}, 2)
    assert days == [dt.date(1980, 3, 1), dt.date(2020, 3, 1)]
    with pytest.raises(InputError, match="standard calendar"):
        dates_of_bands(tags | {"time#calendar": "360_day"}, 2)
