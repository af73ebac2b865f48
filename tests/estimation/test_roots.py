import numpy as np
import pytest

import phytomass
from phytomass import InputError
from tests.workflow.site import CRS, PIXEL_HA, Site, write_raster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_roots_follow_the_corrected_mass_of_each_stratum(tmp_path):
    site, strata = Site.make(tmp_path), np.tile([1] * 20 + [2] * 40, (60, 1))
    truth = np.where(strata == 1, 300.0, 100.0)
    at_plots = site.plots["row"], site.plots["column"]
    table = site.plots.assign(agb=truth[at_plots], kind=strata[at_plots])
    keys = {"x": "x", "y": "y", "crs": CRS, "target": "agb", "stratum": "kind"}
    flat = write_raster(tmp_path / "map.tif", {"agb": np.full((60, 60), 150)})
    path = write_raster(tmp_path / "strata.tif", {"kind": strata})

    def totals(ratio, unit="Mg/ha"):
        plots = phytomass.read_plots(table, **keys, unit=unit, design="stratified")
        return phytomass.estimate_totals(flat, plots, strata=path, zones=path, root_to_shoot=ratio)

    found, roots = totals({"1": 0.2, "2": 0.5}), np.array([1200 * 60, 2400 * 50]) * PIXEL_HA
    np.testing.assert_allclose(found["roots"], [roots.sum(), *roots], rtol=1e-4)
    whole = truth.sum() * PIXEL_HA + roots.sum()
    assert found["co2_with_roots"][0] == pytest.approx(whole * 0.47 * 44 / 12, rel=1e-4)
    assert totals(0.25)["roots"][0] == pytest.approx(truth.sum() * PIXEL_HA / 4, rel=1e-4)
    with pytest.raises(InputError, match="no ratio for the stratum 2"):
        totals({"1": 0.2})
    with pytest.raises(InputError, match="mass per area"):
        totals(0.25, "m3/ha")
