"""Searches that return odd items. The links are read from simulated files, with no server."""

import numpy as np
import pytest
import rasterio
import shapely
from rasterio.errors import RasterioIOError

from phytomass.core import journal
from phytomass.core.errors import InputError
from phytomass.imagery import handles
from phytomass.imagery.sensors import stac
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.sources import open_sources
from tests.imagery.rasters import flat, read, write

ROOT = "http://127.0.0.1"
AREA = shapely.box(15.0, 46.952, 15.002, 46.954)
FOREST = {"B02": 1250, "B04": 1300, "B08": 3700, "SCL": 4}
BASELINE = {"s2:processing_baseline": "05.10"}


class Catalogue:
    def __init__(self, folder):
        self.folder, self.items, self.opened = folder, [], []

    def add(self, name, bands, properties=BASELINE, start=f"{ROOT}/", dtype="uint16"):
        for key, value in bands.items():
            write(self.folder / f"{name}_{key}.tif", flat(value, dtype=dtype))
        day = {"datetime": f"2023-06-{len(self.items) + 1:02}T10:00:00Z"}
        assets = {key: {"href": f"{start}{name}_{key}.tif"} for key in bands}
        links = [{"rel": "self", "href": f"{ROOT}/items/{name}"}]
        item = {"id": name, "properties": day | properties, "assets": assets, "links": links}
        self.items.append(item)

    def open(self, address):
        self.opened.append(address)
        if "busy" in address:
            raise RasterioIOError("HTTP response code: 503")
        return rasterio.open(self.folder / address.rpartition("/")[2].partition("?")[0])

    def search(self, sensor, catalogue=ROOT, **keys):
        dates = "2023-01-01", "2023-12-31"
        settings = SourceSettings(sensor=sensor, catalogue=catalogue, dates=dates, **keys)
        with journal.recording() as notes:
            source = open_sources({"a": settings}, area=AREA)["a"]
        return source, " ".join(notes.warnings)


@pytest.fixture
def catalogue(tmp_path, monkeypatch):
    made = Catalogue(tmp_path)
    monkeypatch.setattr(stac, "_fetch", lambda *_: made.items)
    monkeypatch.setattr(handles, "_open", made.open)
    return made


def values(source):
    return dict(zip(source.bands, np.nanmean(read(source), axis=(1, 2)), strict=True))


def test_unusable_items_are_left_out_and_named(catalogue):
    catalogue.add("good", FOREST)
    catalogue.add("nonir", {"B02": 9000, "B04": 9000, "SCL": 4})
    catalogue.add("nomask", {"B02": 9000, "B04": 9000, "B08": 9000})
    catalogue.add("closed", FOREST, start="s3://closed/")
    catalogue.add("empty", {})
    catalogue.add("gone", FOREST)
    (catalogue.folder / "gone_B04.tif").unlink()
    source, warned = catalogue.search("sentinel-2")
    assert values(source) == pytest.approx({"B2": 0.025, "B4": 0.03, "B8": 0.27}, abs=1e-6)
    assert all(name in warned for name in ("nonir", "nomask", "closed", "empty", "gone"))
    source, _ = catalogue.search("sentinel-2", bands=["B2", "B4"], offset=-0.1)
    assert [scene.name for scene in source.scenes] == ["good", "nonir"]


def test_a_failing_server_stops_the_search(catalogue):
    catalogue.add("good", FOREST)
    catalogue.add("busy", FOREST)
    with pytest.raises(InputError, match="Try again later"):
        catalogue.search("sentinel-2")


def test_a_doubtful_offset_affects_only_its_own_scene(catalogue):
    flag = "earthsearch:boa_offset_applied"
    catalogue.add(
        "removed", {"B02": 250, "B04": 300, "B08": 2700, "SCL": 4}, BASELINE | {flag: True}
    )
    catalogue.add(
        "dry", {"B02": 2100, "B04": 2900, "B08": 3700, "SCL": 5}, BASELINE | {flag: False}
    )
    source, warned = catalogue.search("sentinel-2")
    assert values(source)["B4"] == pytest.approx(0.03)
    assert "dry" in warned
    source, _ = catalogue.search("sentinel-2", offset=-0.1)
    assert values(source)["B4"] == pytest.approx((0.03 + 0.19) / 2)


def test_data_space_keys_and_relative_links(catalogue):
    bands = {"B04_60m": 1500, "B04_10m": 1300, "B04_20m": 1400, "B08_10m": 3700, "SCL_20m": 4}
    catalogue.add("cdse", bands, {"processing:version": "05.09"}, start="../data/")
    asset = catalogue.items[0]["assets"]["B08_10m"]
    asset |= {"href": "s3://closed/b", "alternate": {"https": {"href": asset["href"]}}}
    source, _ = catalogue.search("sentinel-2")
    assert values(source) == pytest.approx({"B4": 0.03, "B8": 0.27}, abs=1e-6)
    assert f"{ROOT}/data/cdse_B04_10m.tif" in source.files


def test_the_commoner_polarisation_is_used_unless_the_other_is_listed(catalogue):
    for name, bands in {"v1": "vv vh", "v2": "vv vh", "h1": "hh hv"}.items():
        catalogue.add(name, dict.fromkeys(bands.split(), 0.05), {}, dtype="float32")
    source, warned = catalogue.search("sentinel-1", units="power")
    assert (source.bands, len(source.scenes), "h1" in warned) == (("VV", "VH"), 2, True)
    source, _ = catalogue.search("sentinel-1", units="power", bands=["HH", "HV"])
    assert (source.bands, len(source.scenes)) == (("HH", "HV"), 1)


@pytest.mark.parametrize(
    ("platform", "bits", "is_kept"), [(7, 32, True), (5, 32, True), (8, 32, False), (7, 8, False)]
)
def test_each_landsat_has_its_own_saturation_bits(catalogue, platform, bits, is_kept):
    """Bit 5 is the thermal band up to Landsat 7, and short-wave infrared from Landsat 8."""
    bands = {"red": 8400, "nir08": 17000, "qa_pixel": 5440, "qa_radsat": bits}
    catalogue.add("scene", bands, {"platform": f"landsat-{platform}"})
    assert np.isfinite(read(catalogue.search("landsat")[0])).any() == is_kept


def test_both_hls_products_are_complete(catalogue):
    landsat = {"B04": 300, "B05": 2600, "B11": 2000, "Fmask": 64}
    catalogue.add("HLS.L30.T33TWM", landsat, {})
    catalogue.add("HLS.S30.T33TWM", {"B04": 300, "B05": 800, "B8A": 2800, "Fmask": 64}, {})
    with pytest.raises(InputError, match='sensor = "hls"'):
        catalogue.search("sentinel-2")
    source, warned = catalogue.search("hls")
    assert (values(source), warned) == (pytest.approx({"red": 0.03, "nir": 0.27}), "")


@pytest.mark.parametrize(("name", "end"), [("planetary-computer", ".tif?token"), (ROOT, ".tif")])
def test_only_planetary_computers_links_are_signed(catalogue, monkeypatch, name, end):
    monkeypatch.setattr("planetary_computer.sign_url", lambda address: f"{address}?token")
    catalogue.add("good", FOREST, start="https://account.blob.core.windows.net/data/")
    source, _ = catalogue.search("sentinel-2", name)
    assert values(source)["B4"] == pytest.approx(0.03)
    assert all(address.endswith(end) for address in catalogue.opened)
    assert all(file.endswith(".tif") for file in source.files)


def test_null_properties_and_assets_count_as_missing(catalogue):
    no_sun = dict.fromkeys(["s2:mean_solar_zenith", "s2:mean_solar_azimuth"])
    catalogue.add("good", FOREST, BASELINE | no_sun)
    catalogue.add("nonir", FOREST)
    catalogue.items[1]["assets"]["B08"] = None
    catalogue.items = [stac._essentials(item) for item in catalogue.items]
    source, warned = catalogue.search("sentinel-2")
    assert values(source)["B8"] == pytest.approx(0.27)
    assert "nonir" in warned
