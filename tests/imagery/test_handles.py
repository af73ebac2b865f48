"""Reading leaves no raster open, and GDAL's cache as it was."""

import pickle
import threading
import time

import dask
import numpy as np
import pytest
import rasterio
from rasterio.env import get_gdal_config, set_gdal_config
from threadpoolctl import threadpool_limits

from phytomass.core.errors import InputError
from phytomass.core.parallel import thread_map
from phytomass.imagery.handles import CACHE_BYTES, reading_rasters
from tests.imagery.rasters import source, write

VALUES = np.arange(32 * 32, dtype="uint16").reshape(32, 32) + 1
USERS_CACHE = 3 * CACHE_BYTES


@pytest.fixture
def imagery(tmp_path):
    return source(path=write(tmp_path / "a.tif", VALUES))


@pytest.fixture
def datasets(imagery, monkeypatch):
    """Every dataset that is opened."""
    opened, real_open, cache = [], rasterio.open, get_gdal_config("GDAL_CACHEMAX")

    def recording_open(*arguments, **options):
        opened.append(dataset := real_open(*arguments, **options))
        return dataset

    monkeypatch.setattr(rasterio, "open", recording_open)
    monkeypatch.delenv("GDAL_CACHEMAX", raising=False)
    set_gdal_config("GDAL_CACHEMAX", USERS_CACHE)
    yield opened
    set_gdal_config("GDAL_CACHEMAX", cache)


def is_restored(datasets):
    assert datasets
    return all(one.closed for one in datasets) and get_gdal_config("GDAL_CACHEMAX") == USERS_CACHE


def read_all(imagery):
    return imagery.read(imagery.grid, imagery.bands)[0]


def test_a_file_stays_open_until_the_outermost_context_exits(imagery, datasets):
    with reading_rasters():
        with reading_rasters():
            read_all(imagery)
        read_all(imagery)
        assert [dataset.closed for dataset in datasets] == [False]
        assert get_gdal_config("GDAL_CACHEMAX") == CACHE_BYTES
    assert is_restored(datasets)


def test_the_users_own_cache_size_is_respected(imagery, datasets, monkeypatch):
    monkeypatch.setenv("GDAL_CACHEMAX", str(USERS_CACHE))
    with reading_rasters():
        assert get_gdal_config("GDAL_CACHEMAX") == USERS_CACHE


def test_threads_share_the_context(imagery, datasets):
    with reading_rasters():
        thread_map(lambda tile: imagery.read(tile, imagery.bands), list(imagery.grid.tiles(4)), 4)
    assert len(datasets) <= 4
    assert is_restored(datasets)


def test_contexts_may_overlap_in_two_threads(imagery, datasets):
    entered, finish = threading.Event(), threading.Event()

    def second_run():
        with reading_rasters():
            entered.set()
            finish.wait(60)

    thread = threading.Thread(target=second_run)
    with reading_rasters():
        read_all(imagery)
        thread.start()
        entered.wait(60)
    closed_early = datasets[0].closed
    finish.set()
    thread.join()
    assert not closed_early
    assert is_restored(datasets)


def test_a_failed_read_leaves_nothing_open(imagery, datasets, tmp_path):
    path = tmp_path / "a.tif"
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(InputError, match="Cannot read"), reading_rasters():
        read_all(imagery)
    assert is_restored(datasets)


def test_lazy_reads_outside_any_context_leave_nothing_open(imagery, datasets):
    copy, tiles = pickle.loads(pickle.dumps(imagery)), list(imagery.grid.tiles(8))
    tasks = [dask.delayed(lambda i: copy.read(tiles[i], copy.bands))(i) for i in range(len(tiles))]
    for tile, values in zip(tiles, dask.compute(*tasks, num_workers=4), strict=True):
        np.testing.assert_array_equal(values, VALUES[None][tile.index_in(imagery.grid)])
    assert is_restored(datasets)


def test_a_command_leaves_nothing_open(imagery, datasets):
    from phytomass.workflow.job import Job

    with Job.start("features", study=None, workers=1):
        read_all(imagery)
        read_all(imagery)
    assert len(datasets) == 1
    assert is_restored(datasets)


class SumTile:
    def __init__(self, imagery):
        self.imagery = imagery

    def __call__(self, window):
        return self.imagery.read(window, self.imagery.bands).sum()


def test_a_cluster_worker_opens_a_file_once_and_closes_it_after_the_map(imagery, datasets):
    distributed = pytest.importorskip("distributed")
    from phytomass.mapping.scheduling import _on_cluster

    sums, tiles = [], list(imagery.grid.tiles(8))
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        threadpool_limits(1),  # restores the limits that the worker sets
        distributed.LocalCluster(
            processes=False, protocol="tcp", host="127.0.0.1", **options
        ) as cluster,
    ):
        address = cluster.scheduler_address
        _on_cluster(SumTile(imagery), tiles, lambda _, total: sums.append(total), address)
        deadline = time.monotonic() + 30  # the worker drops the task after the client has left
        while not is_restored(datasets) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert is_restored(datasets)
    assert sum(sums) == VALUES.sum()
    assert len(datasets) == 1
