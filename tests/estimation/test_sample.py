import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from phytomass import InputError, read_plots
from phytomass.api.plots import as_plots
from phytomass.geo.grid import Grid
from phytomass.geo.regions import PolygonRegions
from phytomass.mapping.population import Population
from phytomass.training.sampling import build_sample

X0, Y0 = 500_000, 3_000_000


def stands(sides):
    boxes = [shapely.box(X0 + 500 * i, Y0, X0 + 500 * i + s, Y0 + s) for i, s in enumerate(sides)]
    return gpd.GeoDataFrame({"agb": 100.0, "factor": sides}, geometry=boxes, crs=32650)


def weights_of(frame, design="random", **where):
    plots = as_plots(frame)
    return build_sample(plots, design, **where).weights(plots.table.index)


@pytest.mark.parametrize(
    ("weight", "expected"), [("area", [0.4, 1.6]), ("factor", [2 / 3, 4 / 3]), (1, [1, 1])]
)
def test_the_key_weight(weight, expected):
    frame = read_plots(stands([100, 200]), target="agb", unit="Mg/ha", weight=weight)
    assert weights_of(frame) == pytest.approx(expected, rel=1e-4)


def test_unequal_polygons_need_a_weight_only_under_a_design():
    frame = read_plots(stands([100, 200]), target="agb", unit="Mg/ha")
    assert weights_of(frame, None) == pytest.approx([1, 1])
    with pytest.raises(InputError, match=r"\[plots\] weight"):
        weights_of(frame)


def test_circles_of_several_radii_have_equal_weights():
    table = pd.DataFrame({"x": [X0, X0 + 99], "y": Y0, "r": [8, 16], "agb": 1.0})
    frame = read_plots(table, x="x", y="y", crs=32650, radius="r", target="agb", unit="Mg/ha")
    assert weights_of(frame) == pytest.approx([1, 1])


@pytest.mark.parametrize("bad", [0, -1, np.nan])
def test_a_weight_must_be_positive(bad):
    with pytest.raises(InputError, match="weight of plot 2"):
        read_plots(pd.DataFrame({"agb": [1, 2], "w": [1, bad]}), target="agb", weight="w")


def test_visits_share_a_weight_and_unmeasured_rows_have_none():
    days = ["2023-07-01", "2023-07-09", "2023-07-01"]
    keys = {"id": "id", "date": "day", "target": "agb", "unit": "Mg/ha"}
    table = pd.DataFrame({"id": list("aab"), "day": days, "agb": 1.0})
    other = {"path": table.assign(id="c")[:1], "measured": False, **keys}
    assert weights_of(read_plots(table, join=[other], **keys)) == pytest.approx(
        [0.75, 0.75, 1.5, 0]
    )


@pytest.mark.parametrize("pixel", [30, 1])  # the second grid is too large to read whole
def test_the_weights_of_a_stratum_add_up_to_its_area(pixel):
    grid = Grid("EPSG:32650", (X0, Y0), (pixel, pixel), 3000 // pixel, 3000 // pixel)
    boxes = shapely.box([X0, X0 + 600], Y0 - 3000, [X0 + 600, X0 + 9000], Y0)
    strata = PolygonRegions.on(grid, gpd.GeoSeries(boxes, index=["a", "b"], crs=32650))
    x = X0 + np.array([100, 200, 300, 400, 2000])
    table = pd.DataFrame({"x": x, "y": Y0 - 99, "s": list("aaaab"), "agb": 1.0})
    frame = read_plots(table, x="x", y="y", crs=32650, stratum="s", target="agb", unit="Mg/ha")
    found = weights_of(frame, "stratified", population=Population(grid), strata=strata)
    assert found / 5 == pytest.approx([0.05] * 4 + [0.8], rel=1e-3)
