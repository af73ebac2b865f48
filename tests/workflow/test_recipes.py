"""Each published recipe, from simulated rasters to a map and totals, checked against the truth."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import phytomass
from tests.workflow.site import PIXEL_HA, Site, read_map, write_raster

SIDE = 40
DAYS = ["2021-06-01", "2022-06-01"]
# The reflectance of each band at the mean biomass, and its relative change per standard deviation.
BANDS = {
    "B2": (0.03, -0.05),
    "B3": (0.05, -0.05),
    "B4": (0.04, -0.15),
    "B5": (0.09, -0.08),
    "B8": (0.30, 0.12),
    "B11": (0.15, -0.10),
}

# Every step of a recipe runs, with far fewer trees, trials and folds.
TREES = {"n_estimators": 25}
BOOSTED = {"n_estimators": 25, "learning_rate": 0.15}
QUICK = {
    "clrx": {
        "selection": {
            "vsurf": {
                "threshold_trees": 50,
                "threshold_forests": 3,
                "interpretation_trees": 25,
                "interpretation_forests": 2,
                "prediction_trees": 25,
                "prediction_forests": 2,
            }
        },
        "model": {
            "parameters": {"forest": TREES}
            | dict.fromkeys(["catboost", "lightgbm", "xgboost"], BOOSTED)
        },
        "tuning": {
            "grid": {
                "catboost": {"max_depth": [3]},
                "lightgbm": {"min_child_samples": [5, 15]},
                "forest": {"max_features": [0.33]},
                "xgboost": {"max_depth": [2]},
            }
        },
        "validation": {"also": ["spatial"]},
    },
    "regression-kriging": {
        "selection": {"parameters": {"forest": TREES}},
        "model": {"parameters": {"forest": TREES}},
        "validation": {"most_folds": 3},
    },
    "rf-adaboost": {
        "model": {
            "parameters": {
                "forest": TREES,
                "adaboost": {"n_estimators": 10},
                "adaboost-forest": {"n_estimators": 5, "n_trees": 10},
            }
        }
    },
    "grassland-rfe": {
        "selection": {"step": 0.5, "folds": 2, "parameters": {"forest": TREES}},
        "model": {
            "parameters": {"forest": TREES, "gradient-boosting": BOOSTED, "xgboost": BOOSTED}
        },
    },
    "bo-xgboost": {
        "selection": {"step": 0.7, "folds": 2},
        "model": {"parameters": {"forest": TREES, "xgboost": BOOSTED}},
        "tuning": {
            "trials": 3,
            "grid": {
                "svr": {"C": [1.0, 10.0]},
                "knn": {"n_neighbors": [3, 10]},
                "neural-network": {"alpha": [10.0]},
                "xgboost": {"max_depth": [2, 3]},
            },
        },
    },
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A site with two optical scenes, radar and terrain. Only its noise changes between years."""
    site = Site.make(tmp_path_factory.mktemp("recipes"), count=100, side=SIDE)
    site.plots["date"] = np.resize(DAYS, len(site.plots))
    random = np.random.default_rng(1)

    shape = site.truth.shape

    def noisy_truth():
        return (site.truth - site.truth.mean()) / site.truth.std() + random.normal(0, 0.4, shape)

    for day in DAYS:
        bands = {
            name: mean * np.exp(slope * noisy_truth()) for name, (mean, slope) in BANDS.items()
        }
        write_raster(site.folder / f"s2_{day}.tif", bands)
    write_raster(site.folder / "radar.tif", {"VV": -8 + noisy_truth(), "VH": -14 + noisy_truth()})
    hills = gaussian_filter(random.normal(size=shape), 4)
    write_raster(site.folder / "dem.tif", {"elevation": 500 + 20 * hills / hills.std()})
    return site


def study_of(site, recipe):
    sun = {"sun_elevation": 60, "sun_azimuth": 150}
    sources = {
        "s2": {"sensor": "sentinel-2", "path": site.folder / "s2_*.tif", "offset": 0, **sun},
        "s1": {"sensor": "sentinel-1", "path": site.folder / "radar.tif", "units": "dB"},
        "dem": {"sensor": "dem", "path": site.folder / "dem.tif"},
    }
    sections = {"model": {}} | QUICK[recipe]
    for name, keys in {"validation": {"folds": 3}, "tuning": {"folds": 2}}.items():
        sections[name] = keys | sections.get(name, {})
    plots = {"date": "date", "design": "random"}
    return site.study(plots, recipe=recipe, sources=sources, **sections)


@pytest.mark.parametrize("recipe", QUICK)
def test_a_published_recipe_finds_the_true_map_and_total(site, recipe, tmp_path):
    results = phytomass.run(study_of(site, recipe), tmp_path, workers=1)
    estimate, lower, upper, _ = read_map(tmp_path)
    rmse = np.sqrt(np.mean((estimate - site.truth) ** 2))
    whole = results.totals.iloc[0]
    assert rmse < 0.4 * site.truth.std()  # better than any one band, whose noise is 0.4 of it
    assert results.metrics.query("headline")["rmse"].item() == pytest.approx(rmse, rel=0.4)
    assert 0.8 < np.mean((lower <= site.truth) & (site.truth <= upper)) < 0.99

    assert whole["estimator"] == "model-assisted"
    standard_error = rmse / np.sqrt(whole["n_plots"])
    assert whole["mean"] == pytest.approx(site.truth.mean(), abs=3 * standard_error)
    assert whole["total"] == pytest.approx(site.truth.sum() * PIXEL_HA, rel=0.04)
    assert (
        1 < (whole["mean_upper"] - whole["mean"]) / standard_error < 3
    )  # the t quantile is about 1.7
