"""Plots in the gaps of a source that the final model does not use, on a simulated site."""

import numpy as np
import pytest

import phytomass
from tests.workflow.site import SIDE, Site, read_map, write_raster

EAST = np.broadcast_to(np.arange(SIDE) >= SIDE // 2, (SIDE, SIDE))
FOREST = {"parameters": {"forest": {"n_estimators": 20}}}
SELECTION = {"method": "top-k", "most": 2, "importance": "impurity", **FOREST}


@pytest.fixture
def site(tmp_path):
    """The east is richer than the image shows, and there a useless source has no data."""
    site = Site.make(tmp_path, count=160)
    site.truth = site.truth + 70 * EAST
    site.plots["agb"] = site.truth[site.plots["row"], site.plots["column"]]
    noise = np.where(EAST, np.nan, np.random.default_rng(1).random((SIDE, SIDE)))
    write_raster(tmp_path / "other.tif", {"noise": noise}, nodata=np.nan)
    return site


def study_of(site, **sections):
    study = site.study({"design": "random"}, validation={"strategy": "random", "folds": 3})
    study["sources"]["other"] = {"path": str(site.folder / "other.tif")}
    return study | sections


@pytest.mark.filterwarnings("ignore:.*80 plots")
@pytest.mark.parametrize(
    ("sections", "status"),
    [
        ({"model": {"feature_sets": {"image": ["image_*"]}, **FOREST}}, "used"),
        ({"model": FOREST, "selection": SELECTION}, "test only"),
    ],
)
def test_they_score_the_map_and_calibrate_its_intervals(site, sections, status):
    study = study_of(site, **sections)
    found = phytomass.run(study, site.out, workers=1)
    estimate, lower, upper, _ = read_map(site.out)
    assert set(found.plots["status"][site.plots["column"] >= SIDE // 2]) == {status}
    assert found.metrics["n"][0] == found.totals["n_plots"][0] == 160
    true_rmse = np.sqrt(np.mean((estimate - site.truth) ** 2))
    assert found.metrics["rmse"][0] == pytest.approx(true_rmse, rel=0.15)
    assert np.mean((lower <= site.truth) & (site.truth <= upper)) > 0.85

    plots = phytomass.read_plots(**study["plots"])
    features = phytomass.extract_features(plots, study["sources"], recipe="rf")
    scored = phytomass.cross_validate(
        "rf", features, plots, settings=sections, workers=1, **study["validation"]
    )
    assert scored.metrics["rmse"][0] == pytest.approx(found.metrics["rmse"][0])
    assert np.allclose(scored.predictions["observed"].sort_index(), site.plots["agb"])
