import numpy as np
import pytest

import phytomass
from tests.workflow.site import CRS, Site, write_boxes, write_raster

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


def test_a_zone_with_few_plots_keeps_the_error_of_its_own_species(site):
    rows = site.plots["row"]
    zones = {"north": (0, 0, 28, 60), "south": (28, 0, 56, 60), "strip": (56, 0, 60, 60)}
    trees = site.plots[["plot"]].assign(D=site.plots["agb"] ** (3 / 7) * 10)
    trees["sp"] = np.select([rows < 28, rows < 56], ["a", "b"], "c")
    keys = {"path": trees, "plot": "plot", "species": "sp", "diameter": "D", "diameter_unit": "cm"}
    keys |= {"area": 323, "equation": "zeng", "wood_density": dict.fromkeys("abc", 0.5)}
    keys["errors"] = {"equation": 0, "wood_density": 0.05}
    plots = phytomass.read_plots(
        site.plots, id="plot", x="x", y="y", crs=CRS, design="random", trees=keys
    )
    truth = write_raster(site.folder / "truth.tif", {"agb": site.truth})
    zones = write_boxes(site.folder / "zones.gpkg", zones)
    strip = phytomass.estimate_totals(truth, plots, zones=zones).set_index("zone").loc["strip"]
    assert strip["estimator"] == "eblup"
    assert strip["se_field"] / strip["mean"] == pytest.approx(0.1, rel=0.08)
