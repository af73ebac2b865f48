"""The unit-level EBLUP, against the R package JoSAE and against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from phytomass import InputError, eblup

KEYS = {"target": "y", "area": "area", "predictors": ["a", "b"]}


@pytest.fixture
def simulated():
    """Plots in 24 areas, and a 25th area that has none."""
    rng = np.random.default_rng(0)
    areas = pd.DataFrame(rng.uniform(0, 9, (25, 2)), columns=["a", "b"]).assign(area=range(25))
    plots = areas.iloc[rng.integers(24, size=160)].reset_index(drop=True)
    plots[["a", "b"]] += rng.normal(0, 2, (160, 2))
    errors = rng.normal(0, 8, 25)[plots["area"]] + rng.normal(0, 10, 160)
    return plots.assign(y=50 + 4 * plots["a"] - plots["b"] + errors), areas


def test_norway_matches_josae(data):
    folder = data / "norway-small-areas"
    areas = pd.read_csv(folder / "domains.csv").rename(columns=lambda c: c.removesuffix(".bar"))
    keys = {"target": "biomass.ha", "area": "domain.ID", "predictors": "mean.canopy.ht"}
    table = eblup(pd.read_csv(folder / "plots.csv"), areas, **keys)
    oracle = pd.read_csv(folder / "oracle.csv", index_col="domain.ID")
    assert table.index.equals(oracle.index)
    assert np.allclose(table[["mean", "se"]], oracle[["eblup", "eblup_se_prasad_rao"]], atol=2e-3)
    variances = table.attrs["area_variance"], table.attrs["plot_variance"]
    assert variances == pytest.approx([106.164, 2485.85], rel=1e-4)


def test_the_fit_matches_statsmodels(simulated):
    plots, areas = simulated
    oracle = smf.mixedlm("y ~ a + b", plots, groups="area").fit(method="bfgs", gtol=1e-8)
    effects = pd.Series({name: each.iloc[0] for name, each in oracle.random_effects.items()})
    table = eblup(plots, areas, **KEYS)
    expected = oracle.predict(areas) + effects.reindex(areas["area"], fill_value=0)
    assert np.allclose(table["mean"], expected, rtol=1e-5)
    assert np.allclose(list(table.attrs["coefficients"].values()), oracle.fe_params, rtol=1e-4)
    assert table.attrs["area_variance"] == pytest.approx(oracle.cov_re.iloc[0, 0], rel=1e-3)
    assert table["n_plots"][24] == 0
    assert table["se"].idxmax() == 24


def test_weighted_estimates_add_up_to_the_regression_estimator(simulated):
    """You and Rao (2002) show this for weights that add up to the size of each area."""
    plots, areas = simulated
    plots["w"] = np.random.default_rng(1).uniform(1, 9, len(plots))
    table = eblup(plots, areas, weight="w", **KEYS)
    coefficients = list(table.attrs["coefficients"].values())
    sizes = plots.groupby("area")["w"].sum().reindex(areas["area"], fill_value=0)
    synthetic, fitted = (np.insert(t[["a", "b"]], 0, 1, 1) @ coefficients for t in (areas, plots))
    expected = sizes @ synthetic + plots["w"] @ (plots["y"] - fitted)
    assert sizes @ table["mean"] == pytest.approx(expected)


def test_the_order_of_rows_and_the_origin_of_a_predictor_do_not_matter(simulated):
    plots, areas = (table.assign(a=table["a"] + 5e6)[::-1] for table in simulated)
    table = eblup(plots, areas.set_index("area"), **KEYS)
    pd.testing.assert_frame_equal(table[::-1], eblup(*simulated, **KEYS), rtol=1e-5)


def test_an_area_variance_of_zero_is_reported(simulated):
    plots, areas = simulated
    plots["y"] -= plots.groupby("area")["y"].transform("mean")
    with pytest.warns(UserWarning, match="estimated as 0"):
        assert eblup(plots, areas, **KEYS | {"predictors": []})["se"].gt(0).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p, a: (p, a.drop(columns="b")), "areas has no column 'b'"),
        (lambda p, a: (p, a[1:]), "lacks 0"),
        (lambda p, a: (p, pd.concat([a, a[:1]])), "repeats 0"),
        (lambda p, a: (p.assign(y=p["y"].mask(p.index == 3)), a), "not a number in the rows 3"),
        (lambda p, a: (p.assign(b=2 * p["a"]), a), "b is constant or follows"),
        (lambda p, a: (p.drop_duplicates("area"), a), "too few"),
    ],
)
def test_bad_tables_are_named(simulated, change, message):
    with pytest.raises(InputError, match=message):
        eblup(*change(*simulated), **KEYS)
