import datetime as dt

import numpy as np
import pytest

from phytomass.core import journal
from phytomass.core.errors import InputError
from phytomass.imagery.median import nanpercentiles
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.sources import open_sources
from tests.imagery.rasters import flat, read, source, write


@pytest.fixture
def season(tmp_path):
    """Three clear days and a cloudy one; the first day is cloudy in its top row."""
    days = {"0601": (300, 3000, 4), "0611": (200, 4000, 4), "0621": (700, 2000, 4)}
    for day, numbers in (days | {"0615": (100, 9000, 9)}).items():
        values = flat(*numbers)
        values[2, 0] = 8 if day == "0601" else values[2, 0]
        write(tmp_path / f"s2_2023{day}.tif", values, names=["B4", "B8", "SCL"])
    return {"sensor": "sentinel-2", "path": tmp_path, "offset": 0}


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_the_median_equals_numpys_for_any_count():
    rng = np.random.default_rng(0)
    for count in [*range(1, 42), 130]:
        stack = rng.normal(size=(count, 300)).astype("float32")
        stack[rng.random(stack.shape) < 0.4] = np.nan
        np.testing.assert_array_equal(nanpercentiles(stack, [50])[0], np.nanmedian(stack, axis=0))


@pytest.mark.parametrize("budget", [2**24, 100])
def test_the_median_leaves_out_cloud(season, monkeypatch, budget):
    monkeypatch.setattr("phytomass.imagery.compositing._MAX_VALUES", budget)
    np.testing.assert_allclose(read(source(**season))[0, :2, 0], [0.045, 0.03], rtol=1e-6)


def test_max_ndvi_takes_the_greenest_clear_scene(season):
    values = read(source(**season, composite="max-ndvi"))
    np.testing.assert_allclose(values[:, 5, 5], [0.02, 0.4], rtol=1e-6)


def test_nearest_date_takes_the_nearest_clear_scene_within_the_gap(season):
    opened = source(**season, composite="nearest-date", max_gap_days=10)
    np.testing.assert_allclose(read(opened, dt.date(2023, 6, 2))[0, :2, 0], [0.02, 0.03], 1e-6)
    assert np.isnan(read(opened, dt.date(2023, 7, 2))).all()
    with pytest.raises(InputError, match="varies in time"):
        read(opened)


def test_dates_limit_the_scenes(season):
    assert source(**season, dates=("2023-06-20", "2023-06-21")).dates == (dt.date(2023, 6, 21),)
    with pytest.raises(InputError, match="Widen `dates`"):
        source(**season, dates=("2022-01-01", "2022-12-31"))


def test_a_recipes_defaults_give_way_but_a_sources_keys_do_not(season):
    red_only = season | {"bands": ["B4"]}
    with journal.recording() as notes:
        settings = {"a": SourceSettings(**red_only)}
        open_sources(settings, composite="max-ndvi", terrain_correction=True)
    assert "the median is used" in str(notes) and "is not corrected" in str(notes)
    with pytest.raises(InputError, match="red and near-infrared"):
        source(**red_only, composite="max-ndvi")


def test_band_files_are_composited_a_few_bands_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr("phytomass.imagery.compositing._MAX_VALUES", 100)
    for day in (1, 2, 9):
        write(tmp_path / f"2023060{day}/B04.tif", flat(50 * day))
        write(tmp_path / f"2023060{day}/B08.tif", flat(1000 * day))
    values = read(source(sensor="sentinel-2", path=tmp_path))
    np.testing.assert_allclose(values, flat(0.01, 0.2, dtype="float32"), rtol=1e-6)
