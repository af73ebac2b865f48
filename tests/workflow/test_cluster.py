import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

import phytomass
from phytomass import InputError
from phytomass.mapping import scheduling
from tests.workflow.site import read_map, write_boxes

distributed = pytest.importorskip("distributed")


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def cluster(tmp_path):
    """The address of a scheduler, and its two worker processes, all on loopback."""
    address, quiet = free_address(), ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny"]
    with ExitStack() as running:
        processes = []
        for arguments in (["scheduler", "--host", address], worker, worker):
            command = [sys.executable, "-m", "dask", *arguments, *quiet]
            processes.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            running.enter_context(processes[-1])
            running.callback(processes[-1].kill)
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]


def test_a_cluster_makes_the_same_map_though_a_worker_is_killed(site, cluster, monkeypatch):
    address, workers = cluster
    zones = write_boxes(site.folder / "zones.gpkg", {"a": (0, 0, 30, 25)})
    study = site.study(map={"tile_size": 16}, totals={"zones": zones})
    local, write = phytomass.run(study, site.out), scheduling.TileStore._write

    def write_then_kill(*arguments):
        write(*arguments)
        workers[0].kill()

    monkeypatch.setattr(scheduling.TileStore, "_write", write_then_kill)
    remote = phytomass.run(study, site.folder / "remote", scheduler=address)
    assert workers[0].wait() == -9
    assert np.array_equal(read_map(remote.folder), read_map(local.folder))
    pd.testing.assert_frame_equal(remote.totals, local.totals, check_exact=True)


def test_an_absent_scheduler_is_refused_before_any_work(site, monkeypatch):
    monkeypatch.setattr(scheduling, "CONNECT_SECONDS", 0.5)
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        phytomass.run(site.study(), site.out, scheduler=free_address())
    assert not site.out.exists()
