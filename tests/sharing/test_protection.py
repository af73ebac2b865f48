"""The rules that hold for every study: the size of cells, and the choice of zones."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter

from phytomass.estimation.zonal import WHOLE
from phytomass.geo.grid import Grid
from phytomass.sharing.cells import Cells
from phytomass.sharing.tables import _safe_zones, _synthetic, shared_metrics, whole_totals
from tests.workflow.site import CRS, TRANSFORM

GRID = Grid.from_transform(CRS, TRANSFORM, (200, 300))


@pytest.mark.parametrize("forest_share", [1, 0.5, 0.1])
def test_every_position_shares_its_centre_with_enough_mapped_ground(forest_share):
    field = gaussian_filter(np.random.default_rng(0).normal(size=GRID.shape), 6)
    mapped = field <= np.quantile(field, forest_share)
    centres = Cells(GRID, mapped, mapped, 1112).centres(np.argwhere(mapped) + 0.5)
    _, counts = np.unique(np.column_stack(centres), axis=0, return_counts=True)
    assert counts.min() >= 1112
    assert counts.mean() < 2 * 1112


def test_an_island_of_applicable_ground_is_hidden():
    applicable = np.zeros(GRID.shape, bool)
    applicable[:, :100] = applicable[50:55, 250:255] = True
    shown = Cells(GRID, np.ones(GRID.shape, bool), applicable, 1112).mostly_applicable(GRID)
    assert shown[:, :70].all()
    assert not shown[:, 130:].any()


@pytest.mark.parametrize(("remainder", "safe"), [(0, [0, 1]), (2, [0]), (150, [0, 1])])
def test_the_whole_area_minus_its_zones_is_never_a_small_area(remainder, safe):
    hectares = pd.Series({WHOLE: 700 + remainder, 0: 400, 1: 300})
    assert _safe_zones(hectares, None, 100, 0) == safe


def test_subsets_of_plots_small_gaps_and_unknown_columns_are_left_out():
    metrics = pd.DataFrame({"validation": ["knndm", "knndm, stratum = bog"], "x": 1})
    assert shared_metrics(metrics).to_dict("list") == {"validation": ["knndm"]}
    totals = pd.DataFrame({"area_ha": [900], "unmapped_ha": 2, "total_with_gaps": 1, "x": 1})
    assert list(whole_totals(totals, 100)) == ["area_ha", "unmapped_ha"]
    assert "total_with_gaps" in whole_totals(totals, 1)
    assert whole_totals(totals, 1000).empty


@pytest.mark.parametrize(("unsampled_ha", "lakeside"), [(0, 5000), (100, np.nan)])
def test_a_synthetic_total_does_not_count_ground_that_totals_leave_out(unsampled_ha, lakeside):
    rows = pd.DataFrame({"zone": ["inland", "lakeside"], "unit": "", "total_unit": "", "date": ""})
    sums = pd.DataFrame({"area": 50, "mapped": 50, "amount": 5000, "inapplicable": [1, 15]})
    whole = pd.DataFrame({"mean": [100], "area_ha": 900, "unsampled_ha": unsampled_ha})
    found = _synthetic(rows, sums, whole.assign(total=9e4, carbon=np.nan, co2=np.nan))
    np.testing.assert_allclose(found["total"], [5000, lakeside])
