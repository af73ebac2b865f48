import numpy as np
import pytest

import phytomass
from tests.workflow.site import CRS, Site

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def site(tmp_path):
    return Site.make(tmp_path)


def variance(row):
    return (row[["se_sampling", "se_model", "se_field"]].astype(float).fillna(0) ** 2).sum()


@pytest.mark.parametrize("design", [{"design": "random"}, {}])
def test_a_shared_error_reaches_every_total_and_later_maps(site, design):
    exact = phytomass.run(site.study(design), site.out).totals.iloc[0]
    results = phytomass.run(site.study(design | {"shared_error": 0.1}), site.folder / "shared")
    whole = results.totals.iloc[0]
    assert np.isnan(exact["se_field"]) and whole["mean"] == exact["mean"]
    assert whole["se_field"] == pytest.approx(0.1 * whole["mean"])
    half_width = 1.645 * np.sqrt(variance(exact) + whole["se_field"] ** 2) * whole["area_ha"]
    assert whole["total_upper"] - whole["total"] == pytest.approx(half_width, rel=0.03)
    study = {"sources": site.study()["sources"]}
    later = phytomass.predict(results.folder / "model", study, site.folder / "later").totals.iloc[0]
    assert later["se_field"] == pytest.approx(0.1 * later["mean"])


def test_errors_of_single_plots_are_not_counted_twice(site):
    keys = {"x": "x", "y": "y", "crs": CRS, "target": "agb", "unit": "Mg/ha", "design": "random"}
    flat = {"path": site.folder / "image.tif"}
    rows = [
        phytomass.estimate_totals(
            flat, phytomass.read_plots(site.plots.assign(se=9.0), **keys, **more), band=1
        ).iloc[0]
        for more in ({}, {"target_se": "se"})
    ]
    assert rows[1]["se_field"] == pytest.approx(9 / np.sqrt(80))
    assert variance(rows[1]) == pytest.approx(variance(rows[0]))
