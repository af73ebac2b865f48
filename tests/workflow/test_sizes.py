"""Sizes that would exhaust memory or disk."""

import shutil

import numpy as np
import pytest

import phytomass
from phytomass import InputError
from phytomass.core.arrays import kernel
from phytomass.io import block_means
from tests.workflow.site import read_map


def test_a_block_larger_than_the_map_holds_the_mean_of_the_map(site):
    phytomass.run(site.study(map={"aggregate": 1e7}), site.out)
    [[[mean]]] = read_map(site.out, "map_aggregated.tif")
    assert mean == pytest.approx(read_map(site.out)[0].mean(), rel=1e-5)


def test_pixels_count_by_their_share_of_each_block_across_reads(site, monkeypatch):
    monkeypatch.setattr(block_means, "READ_PIXELS", 7)
    phytomass.run(site.study(map={"aggregate": 75}), site.out)
    halves = read_map(site.out)[0].repeat(2, axis=0).repeat(2, axis=1)
    expected = halves.reshape(24, 5, 24, 5).mean(axis=(1, 3))
    np.testing.assert_allclose(read_map(site.out, "map_aggregated.tif")[0], expected, rtol=1e-3)


def test_a_map_that_cannot_fit_on_the_disk_is_refused_before_fitting(site, monkeypatch):
    usage = shutil.disk_usage(site.folder)._replace(free=50_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(InputError, match=r"3,600 pixels needs .* coarser \[map\] resolution"):
        phytomass.run(site.study(), site.out)
    assert not list(site.out.rglob("*.npz"))
    assert phytomass.run(site.study(map={"resolution": 60}), site.out).totals is not None


def test_a_kernel_runs_where_it_cannot_be_cached():
    names = {}
    exec(compile("def double(x): return 2 * x", "/no/such/folder/file.py", "exec"), names)
    assert kernel()(names["double"])(21) == 42
