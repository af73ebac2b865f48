import json
import tomllib

import numpy as np
import pytest

from phytomass.core.errors import InputError
from phytomass.imagery.alignment import choose_grid
from phytomass.imagery.sensors.sentinel2_metadata import metadata_of_item
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.shading import illumination, surface_normals
from phytomass.imagery.sources import open_sources
from tests.imagery.rasters import read, recognise, source


def study_sources(data, name):
    folder = data.parent / "studies"
    tables = tomllib.loads((folder / f"{name}.toml").read_text())["sources"]
    context = {"folder": folder}
    return open_sources(
        {key: SourceSettings.model_validate(keys, context=context) for key, keys in tables.items()}
    )


def test_tree_cover_on_a_south_up_mercator_grid_has_its_true_area(data):
    sources = study_sources(data, "germany")
    grid = choose_grid(list(sources.values()))
    trees = sources["cover"].read(grid, ["class"])[0] == 10
    assert grid.pixel_areas()[trees].sum() / 1e4 == pytest.approx(12_757, abs=1)
    assert all(np.isfinite(one.read(grid, one.bands)).all() for one in sources.values())


def test_palsar_at_the_juupajoki_plots(data):
    palsar = study_sources(data, "juupajoki")["palsar"]
    plots = np.genfromtxt(
        data / "juupajoki-palsar/Juupajoki_field_data.csv", delimiter=",", names=True
    )
    rows, columns = np.array(palsar.grid.locate(plots["xcoordinate"], plots["ycoordinate"]), int)
    assert 10 * np.log10(np.median(read(palsar)[1, rows, columns])) == pytest.approx(-11.4, abs=0.1)


def test_correction_frees_swir_from_illumination(data):
    sources = study_sources(data, "terrain-correction")
    lit = illumination(surface_normals(read(sources["dem"])[1:]), (26.2, 159.5))

    def correlation(opened):
        swir = read(opened)[4]
        return np.corrcoef(swir[np.isfinite(swir)], lit[np.isfinite(swir)])[0, 1]

    raw = source(path=data / "topo-landsat7-dem/etm_nov_2002_dn.tif")
    assert correlation(raw) == pytest.approx(0.73, abs=0.015)
    assert abs(correlation(sources["etm"])) < 0.1


def test_earth_search_scenes_do_not_lose_their_offset_twice(data):
    opened = source(**recognise(data / "s2-l2a-scl-scenes"))
    assert np.nanmedian(opened.read(opened.grid, ["B4"])) == pytest.approx(0.03, abs=0.003)


def test_an_unremoved_offset_is_questioned(data):
    with pytest.raises(InputError, match="seems to hold"):
        source(**recognise(data / "amazon-s2-landsat-srtm/sentinel2_l2a.tif"))


def test_landsat_folders(data):
    opened = source(**recognise(next((data / "landsat-c2-l2").glob("LC08*008059*"))))
    blue, _, red, near, *_ = np.nanmedian(read(opened), axis=(1, 2))
    assert 0.01 < blue < red < 0.06 and 0.3 < near < 0.45
    with pytest.raises(InputError, match="Level-1"):
        source(sensor="landsat", path=data / "amazon-s2-landsat-srtm/LT5*")


def test_the_palsar_archive_keeps_land_and_water(data):
    opened = source(**recognise(data / "palsar2-mosaic-tile"))
    assert np.isfinite(opened.read(opened.grid, ["HV"])).sum() == 897_321 + 2_461


def test_offsets_stated_by_real_items(data):
    def stated(name):
        item = json.loads((data / "stac-items" / name).read_text())
        metadata = metadata_of_item(item[0] if isinstance(item, list) else item)
        return metadata.offset, metadata.offset_unreliable

    assert stated("earth-search/S2A_33TWN_20220122_0_L2A.json") == (0, False)
    assert stated("earth-search/S2B_33TWN_20220130_0_L2A.json") == (0, False)
    assert stated("earth-search/S2B_33TWN_20220226_0_L2A.json") == (-0.1, True)
    assert stated("planetary-computer/sentinel-2-l2a-pc.json") == (-0.1, False)
