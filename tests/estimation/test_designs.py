"""Totals under designs that inventories really use, on simulated maps with a known truth."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

from phytomass.estimation.design import sample_mean
from phytomass.estimation.reference import NOT_REPRESENTATIVE
from phytomass.estimation.season import Season
from phytomass.estimation.totals import NEEDS_MASK
from tests.estimation.test_totals_table import (
    FOLDS,
    SIDE,
    MapReplicates,
    boxes,
    random_pixels,
    totals,
)

JULY = dt.date(2023, 7, 10)
EAST = np.broadcast_to(np.arange(SIDE) >= 42, (SIDE, SIDE))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def values(rng):
    return rng.normal(150, 30, (SIDE, SIDE))


def whole(values, pixels, errors, design="random", **options):
    """The first row of the totals of a map whose plots have these errors."""
    at_plots, replicates = values[*pixels.T], MapReplicates(np.tile(values, (FOLDS, 1, 1)))
    predicted = options.pop("predicted", at_plots)
    return totals(values, pixels, at_plots + errors, predicted, design, replicates, **options).iloc[
        0
    ]


def skewed(rng):
    return rng.lognormal(-0.5, 1, 20) - 1, np.arange(20)


def many_zeros(rng):
    return (rng.random(40) < 0.25) * rng.gamma(3, 1, 40) - 0.75, np.arange(40)


def unequal_clusters(rng):
    units = np.repeat(np.arange(15), np.ceil(rng.lognormal(1.5, 1, 15)).astype(int))
    return rng.normal(size=15)[units] + rng.normal(size=len(units)), units


@pytest.mark.parametrize("draw", [skewed, many_zeros, unequal_clusters])
def test_intervals_hold_the_true_mean(rng, draw):
    limits = np.array([sample_mean(*map(pd.Series, draw(rng))).interval(0.9) for _ in range(1200)])
    assert 0.86 < np.mean((limits[:, 1] <= 0) & (limits[:, 2] >= 0)) < 0.96


def test_weights_and_plots_that_did_not_train_the_map_count(rng, values):
    pixels, errors, weights = random_pixels(rng, 80), rng.normal(20, 9, 80), rng.uniform(1, 4, 80)
    predicted = np.where(pixels[:, 1] < 30, values[*pixels.T], np.nan)
    row = whole(values, pixels, errors, predicted=predicted, columns={"weight": weights})
    assert row["mean"] == pytest.approx(values.mean() + np.average(errors, weights=weights))
    assert row[["estimator", "n_plots"]].tolist() == ["model-assisted", 80]


@pytest.mark.parametrize("date", [JULY, None])
def test_a_plot_counts_once_however_often_it_was_visited(rng, values, date):
    pixels, errors = random_pixels(rng, 60), np.r_[np.full(15, 80.0), rng.normal(0, 9, 45)]
    plot = np.r_[0:60, 0:15, 0:15]
    days = pd.to_datetime(np.repeat(["2023-07-01", "2023-07-08", "2023-07-15"], [60, 15, 15]))
    keys = {"columns": {"plot": plot, "date": days}, "clusters": plot, "season": Season(45, date)}
    row = whole(values, pixels[plot], errors[plot], **keys)
    assert row["mean"] == pytest.approx(values.mean() + errors.mean())
    assert row["se_sampling"] == pytest.approx(pd.Series(errors).sem())


@pytest.mark.parametrize("apart", [30, 10])
def test_a_dated_total_takes_its_own_survey_round(rng, values, apart):
    lags = np.repeat([-apart, 0, apart], 40)
    errors, days = (
        rng.normal(0, 9, 120) - 40 * (lags != 0),
        pd.Timestamp(JULY) + pd.to_timedelta(lags, "D"),
    )
    pixels = random_pixels(rng, 120)
    row = whole(values, pixels, errors, columns={"date": days}, season=Season(45, JULY))
    assert row["mean"] == pytest.approx(values.mean() + errors[lags == 0].mean())
    assert row["date"] == "2023-07-10"
    fixed = Season(45, JULY, is_fixed=True)
    assert whole(values, pixels, errors, columns={"date": days}, season=fixed)["n_plots"] == 120


@pytest.mark.parametrize("design", ["random", None])
def test_a_season_that_covers_part_of_the_area_is_not_a_sample_of_it(rng, values, design):
    pixels = random_pixels(rng, 120)
    east = pixels[:, 1] >= 30
    days = pd.to_datetime(np.where(east, "2023-07-01", "2021-07-01"))
    keys = {"columns": {"date": days}, "season": Season(45, JULY)}
    row = whole(values, pixels, np.where(east, 30.0, -30.0), design, **keys)
    assert row["mean_lower"] < values.mean() < row["mean_upper"]
    assert row["date"] == "2021-07-01/2023-07-01"


def test_plots_that_were_revisited_for_a_reason_are_not_a_sample(rng, values):
    pixels, errors = random_pixels(rng, 90), rng.normal(0, 9, 90) - 60 * (np.arange(90) < 30)
    plot, days = (
        np.r_[0:90, 0:30],
        pd.to_datetime(np.repeat(["2021-07-01", JULY.isoformat()], [90, 30])),
    )
    keys = {"columns": {"plot": plot, "date": days}, "clusters": plot, "season": Season(45, JULY)}
    row = whole(values, pixels[plot], errors[plot], **keys)
    assert row["mean"] == pytest.approx(values.mean() + errors.mean())


def test_plots_that_miss_part_of_the_map_are_not_their_declared_design(rng, values):
    pixels = random_pixels(rng, 1200)
    roadside, rich = pixels[:, 0] % 30 < 2, values[*pixels.T] > 175
    for kept in (~EAST[*pixels.T], roadside, rich):
        row = whole(values, pixels[kept][:80], rng.normal(0, 9, 80)[: kept.sum()])
        assert row[["estimator", "reason"]].tolist() == ["model-based", NOT_REPRESENTATIVE]


def test_real_probability_samples_keep_their_design(rng, values):
    grid = np.argwhere(np.ones((15, 5))) * [4, 12] + 2
    corners = np.argwhere(np.ones((2, 2)))
    tracts = (2 * random_pixels(rng, 20, side=30)[:, None] + corners).reshape(-1, 2)
    for pixels, design, keys in [
        (grid, "systematic", {}),
        (tracts, "random", {"clusters": np.repeat(np.arange(20), 4)}),
        *((random_pixels(rng, count), "random", {}) for count in (12, 20, 100, 900)),
    ]:
        row = whole(values, pixels, rng.normal(0, 9, len(pixels)), design, **keys)
        assert row["estimator"] == "model-assisted"


@pytest.mark.parametrize("count", [2, 8])
def test_a_small_stratum_keeps_its_own_estimate(rng, values, count):
    pixels = random_pixels(rng, 200)
    pixels = np.r_[pixels[~EAST[*pixels.T]][:70], pixels[EAST[*pixels.T]][:count]]
    errors = rng.normal(0, 9, 70 + count) + 70 * EAST[*pixels.T]
    parts, at_plots = boxes(west=(0, 0, 42, 60), east=(42, 0, 60, 60)), values[*pixels.T]
    keys = {"strata": parts, "zones": parts, "independent": True}
    table = totals(values, pixels, at_plots + errors, at_plots, "stratified", **keys)
    assert table["mean"][2] == pytest.approx(values[EAST].mean() + errors[70:].mean())
    assert table["se_sampling"][2] == pytest.approx(pd.Series(errors[70:]).sem())
    assert table["total"][1:].sum() == pytest.approx(table["total"][0])


def test_a_model_based_total_is_corrected_for_a_clear_bias_only(rng, values):
    pixels, noise = random_pixels(rng, 200), np.resize([30.0, -30.0], 200)
    assert whole(values, pixels, noise + 1, None)["mean"] == pytest.approx(values.mean())
    row = whole(values, pixels, noise - 16, None)
    assert row["mean"] == pytest.approx(values.mean() - 16, abs=0.5)
    assert row["se_model"] > pd.Series(noise).sem()


@pytest.mark.parametrize("design", ["random", None])
def test_a_lake_without_plots_is_left_out_and_shown_apart(rng, values, design):
    pixels = random_pixels(rng, 150)
    pixels = pixels[~EAST[*pixels.T]]
    errors = rng.normal(0, 9, len(pixels))
    row = whole(values, pixels, errors, design, bands={"remote": EAST, "applicable": ~EAST})
    assert row[["area_ha", "unsampled_ha"]].tolist() == pytest.approx([226.8, 97.2], rel=1e-4)
    assert row["map_mean"] == pytest.approx(values[~EAST].mean())
    assert row["unsampled_map_mean"] == pytest.approx(values[EAST].mean())
    assert row["estimator"] == ("model-assisted" if design else "model-based")
    finished = whole(values, pixels, errors, design, bands={"applicable": ~EAST})
    assert np.isnan(finished["total"])
    assert finished["note"] == NEEDS_MASK


def test_remote_ground_stays_in_if_it_is_sampled_or_tiny(rng, values):
    pixels, errors = random_pixels(rng, 100), rng.normal(0, 9, 100)
    tiny = np.zeros_like(EAST)
    tiny[0, :5] = True
    for remote in (EAST, tiny):
        row = whole(values, pixels, errors, bands={"remote": remote, "applicable": ~remote})
        assert row["unsampled_ha"] == 0


def test_the_gaps_of_a_stratum_are_not_estimated_from_another_stratum(rng, values):
    truth = values + 300 * EAST
    pixels = random_pixels(rng, 400)
    pixels = pixels[EAST[*pixels.T] | ((pixels[:, 0] >= 10) & (np.arange(400) < 40))]
    cloudy = np.where(np.arange(SIDE)[:, None] < 10, np.nan, truth)
    strata = boxes(west=(0, 0, 42, SIDE), east=(42, 0, SIDE, SIDE))
    observed, predicted = truth[*pixels.T], cloudy[*pixels.T]
    row = totals(cloudy, pixels, observed, predicted, "stratified", strata=strata).iloc[0]
    assert row["gaps_from"] == "plots"
    assert row["mean_with_gaps"] == pytest.approx(truth.mean(), abs=3)


def test_zones_add_up_with_their_gaps_even_if_one_is_all_gap(rng, values):
    truth, pixels = values + 100 * EAST, random_pixels(rng, 100)
    cloudy = np.where(np.arange(SIDE) >= 39, np.nan, values)
    zones = boxes(clear=(0, 0, 20, SIDE), cut=(20, 0, 42, SIDE), hidden=(42, 0, SIDE, SIDE))
    observed = truth[*pixels.T] + rng.normal(0, 10, 100)
    table = totals(cloudy, pixels, observed, cloudy[*pixels.T], "random", zones=zones)
    table = table.set_index("zone")
    assert table["total_with_gaps"].drop("all").sum() == pytest.approx(table.total_with_gaps["all"])
    assert table["total_with_gaps"]["clear"] == table["total"]["clear"]
    hidden = table.loc["hidden"]
    assert hidden["mean_with_gaps_lower"] < truth[EAST].mean() < hidden["mean_with_gaps_upper"]
    assert hidden["mean_with_gaps"] == pytest.approx(truth[EAST].mean(), rel=0.05)
