"""Zones with few plots, on simulated maps whose truth is known."""

import numpy as np
import pandas as pd
import pytest

from phytomass.estimation.benchmarking import benchmarked
from phytomass.estimation.estimate import Estimate
from phytomass.estimation.small_areas import zone_eblups
from phytomass.estimation.zonal import WHOLE
from tests.estimation.test_totals_table import SIDE, boxes, random_pixels, totals

SQUARES = {f"{r}/{c}": (c, r, c + 12, r + 12) for r in range(0, 60, 12) for c in range(0, 60, 12)}


def draw(rng, sizes, plots, zone_sd, cluster=1, stratum_bias=0.0):
    """Sample zones of `sizes` pixels, and return the errors, the standard errors and the map."""
    zone = np.repeat(np.arange(len(sizes)), sizes)
    mapped = rng.uniform(30, 250, len(sizes))[zone] * rng.uniform(0.6, 1.4, len(zone))
    rare = rng.random(len(zone)) < rng.uniform(0, 0.4, len(sizes))[zone]
    relative = rng.normal(0, zone_sd, len(sizes))[zone] + rng.normal(0, 0.3, len(zone))
    truth = mapped * (1.2 + relative) + stratum_bias * rare
    stratum = rare * bool(stratum_bias)
    pixels = pd.DataFrame({"zone": zone, "stratum": stratum.astype(int), "amount": mapped})
    pixels = pixels.assign(mapped=1.0, pixels=1, observed=truth, predicted=mapped)
    rate = 1 + 5 * stratum
    chosen = rng.choice(len(zone), plots, replace=False, p=rate / rate.sum()).repeat(cluster)
    sample = pixels.iloc[chosen].assign(
        weight=1 / rate[chosen], sampling_unit=chosen, visit=range(len(chosen))
    )
    sums, sample = (pd.concat([t, t.assign(zone=WHOLE)]) for t in (pixels, sample))
    sums = sums.groupby(["zone", "stratum"], as_index=False)[["mapped", "amount", "pixels"]].sum()
    found = zone_eblups(sums, sample, None).values()
    means = pixels.groupby("zone")[["observed", "predicted"]].mean().to_numpy().T
    return [each.mean for each in found] - means[0], np.sqrt([e.variance for e in found]), means[1]


@pytest.mark.parametrize(
    "design",
    [
        {"sizes": [100] * 40, "plots": 200, "zone_sd": 0.15},
        {"sizes": [100] * 40, "plots": 200, "zone_sd": 0.15, "cluster": 4},
        {"sizes": [100] * 40, "plots": 200, "zone_sd": 0.15, "stratum_bias": 150},
        {"sizes": [30] * 150, "plots": 150, "zone_sd": 0.2},
        {"sizes": [1500, 1500, 100, 100, 30], "plots": 100, "zone_sd": 0.2},
    ],
    ids=["random", "clusters", "strata", "zones without plots", "few zones"],
)
def test_intervals_hold_in_sparse_and_in_dense_zones(design):
    rng = np.random.default_rng(0)
    errors, se, mapped = np.hstack([draw(rng, **design) for _ in range(30)])
    held = np.abs(errors) < 1.645 * se
    assert 0.86 < held.mean() < 0.96
    assert held[mapped > 180].mean() > 0.8


def test_tiny_zones_keep_their_own_residual_when_zones_do_not_differ():
    rng = np.random.default_rng(0)
    errors, se, _ = np.stack([draw(rng, [200] * 20 + [1, 3] * 20, 200, 0) for _ in range(10)], 1)
    assert 0.86 < (np.abs(errors) < 1.645 * se)[:, 20:].mean() < 0.96
    assert (np.abs(errors) < 1.645 * se)[:, :20].mean() > 0.9


@pytest.fixture
def biased():
    rng = np.random.default_rng(1)
    values, pixels = rng.uniform(50, 250, (SIDE, SIDE)), random_pixels(rng, 120)
    predicted = values[*pixels.T]
    return values, pixels, predicted - 30 + rng.normal(0, 15, 120), predicted


def test_small_zones_are_corrected_and_add_up(biased):
    table = totals(*biased, "random", zones=boxes(**SQUARES), independent=True)
    zones = table[1:]
    assert (zones["estimator"] == "eblup").equals(zones["n_plots"] < 10)
    assert np.allclose(zones["mean"] - zones["map_mean"], -30, atol=10)
    assert zones["total"].sum() == pytest.approx(table["total"][0], rel=1e-9)


def test_a_zone_outside_applicability_gets_a_wide_interval_and_still_adds_up(biased):
    applicable = np.ones((SIDE, SIDE))
    applicable[:12, :9] = 0
    options = {"zones": boxes(**SQUARES), "independent": True, "bands": {"applicable": applicable}}
    table = totals(*biased, "random", **options)
    assert "widened" in table["note"][1]
    assert table["se_model"][1] > 3 * table["se_model"][2:].max()
    assert table["total"][1:].sum() == pytest.approx(table["total"][0], rel=1e-9)


def test_a_zone_that_overlaps_others_does_not_count_their_plots_twice(biased):
    west = {name: box for name, box in SQUARES.items() if box[0] < 48}
    apart, nested = (
        totals(*biased, "random", zones=boxes(**zones), independent=True)
        for zones in (west, west | {"district": (0, 0, 24, 60)})
    )
    assert np.allclose(apart["mean"], nested["mean"][:-1], rtol=1e-4)


def test_a_declared_stratum_is_not_benchmarked(biased):
    east = {name: box for name, box in SQUARES.items() if box[0] > 0}
    strata = boxes(west=(0, 0, 12, 60), east=(12, 0, 60, 60))
    alone, together = (
        totals(*biased, "stratified", zones=zones, strata=strata, independent=True)
        for zones in (boxes(west=(0, 0, 12, 60)), boxes(west=(0, 0, 12, 60), **east))
    )
    pd.testing.assert_series_equal(alone.loc[1], together.loc[1])
    assert together["total"][1:].sum() == pytest.approx(together["total"][0], rel=1e-9)


def test_benchmarking_moves_uncertain_zones_most_and_keeps_the_lower_bound():
    zones = {0: Estimate(1, 100), 1: Estimate(50, 30), 2: Estimate(50, 10), 3: Estimate(19, 100)}
    found = benchmarked(zones, dict.fromkeys(zones, 2.0), 111 / 4, fixed=[3], lower_bound=0)
    assert [each.mean for each in found.values()] == pytest.approx([0, 44, 48, 19])
    assert found[1].variance == pytest.approx(30 + 6**2)
