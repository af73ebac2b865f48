"""Pixels that a boundary cuts count by their share. The oracle is shapely, pixel by pixel."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

import phytomass
from phytomass.estimation.zonal import NO_STRATUM, WHOLE, ZonalAccumulator
from phytomass.geo.regions import PolygonRegions
from phytomass.mapping.population import Population
from tests.estimation.test_totals_table import GRID, SIDE
from tests.workflow.site import CRS, TRANSFORM, Site

AREA = shapely.Point(30.3, 29.6).buffer(24.2) - shapely.Point(20, 20).buffer(3.3)
WEDGE = shapely.Polygon([(0, 0), (41.7, 0), (17.2, 60), (0, 60)])
ZONES = [AREA & WEDGE, AREA - WEDGE, shapely.box(30.1, 30.1, 30.3, 30.4), shapely.box(9, 9, 70, 26)]
STRATA = [shapely.box(0, 0, 60, 40.5), WEDGE]  # they overlap, and leave a gap
VALUES = np.random.default_rng(0).uniform(0, 300, (SIDE, SIDE))
PLOTS = np.array([[30.2, 30.2], [30.9, 30.9], [20.0, 20.0], [26.0, 40.0]])


def regions(shapes):
    return PolygonRegions(tuple(map(str, range(len(shapes)))), np.array(shapes))


def summed(tile_size):
    population = Population(GRID, regions([AREA]))
    accumulator = ZonalAccumulator(regions(ZONES), regions(STRATA), PLOTS)
    tiles = (
        accumulator.sum_tile(window, inside, bands, 0, outline=AREA)
        for window in GRID.tiles(tile_size)
        for bands in [{"estimate": VALUES[window.index_in(GRID)[1:]]}]
        for inside in [population.touched(window)]
        if inside.any()
    )
    return accumulator.merge(tiles, GRID.crs, AREA)


def test_each_part_of_a_pixel_is_counted_in_its_own_zone_and_stratum():
    sums = summed(SIDE).sums.set_index(["zone", "stratum"])
    rows, columns = np.indices(VALUES.shape)
    cells = shapely.box(columns, rows, columns + 1, rows + 1)
    strata = {0: STRATA[0] - WEDGE, 1: WEDGE, NO_STRATUM: AREA - STRATA[0] - WEDGE}
    for zone, shape in {WHOLE: AREA, **dict(enumerate(ZONES))}.items():
        for code, stratum in strata.items():
            hectares = 0.09 * shapely.area(shapely.intersection(cells, shape & AREA & stratum))
            found = sums.reindex([(zone, code)], fill_value=0)[["mapped", "amount"]].iloc[0]
            expected = [hectares.sum(), (hectares * VALUES).sum()]
            assert list(found) == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_a_plot_belongs_to_the_zones_that_hold_its_position():
    plots = summed(SIDE).plots
    assert plots.groupby("plot")["zone"].agg(set).to_dict() == {
        0: {WHOLE, 1, 2},
        1: {WHOLE, 1},  # in the pixel of the tiny zone, but outside it
        3: {WHOLE, 1},  # on the lower edge of the last zone
    }


def test_the_size_of_the_tiles_does_not_matter():
    one, many = summed(SIDE), summed(7)
    for name in ("sums", "plots", "pixels"):
        tables = (getattr(each, name).reset_index(drop=True) for each in (one, many))
        pd.testing.assert_frame_equal(*tables, rtol=1e-9)


def test_a_run_covers_the_true_area_and_maps_the_centres_inside_it(tmp_path):
    site = Site.make(tmp_path)
    area = gpd.GeoSeries([AREA], crs=CRS).affine_transform(TRANSFORM.to_shapely())
    area.to_file(tmp_path / "area.gpkg")
    study = site.study(map={"area": str(tmp_path / "area.gpkg"), "tile_size": 32})
    study["plots"]["design"] = "random"
    whole = phytomass.run(study, out=tmp_path / "out", workers=1).totals.iloc[0]
    assert whole["area_ha"] == pytest.approx(area.to_crs(6933).area[0] / 1e4, rel=1e-5)
    with rasterio.open(tmp_path / "out" / "map.tif") as file:
        mapped = np.isfinite(file.read(1))
        centres = gpd.points_from_xy(*file.xy(*np.indices(file.shape).reshape(2, -1)))
    assert np.array_equal(mapped.ravel(), centres.within(area[0]))
    plots = phytomass.read_plots(**study["plots"])
    again = phytomass.estimate_totals(tmp_path / "out/map.tif", plots, area=area, independent=True)
    assert again["area_ha"][0] == pytest.approx(whole["area_ha"], rel=1e-4)
    assert again["map_mean"][0] == pytest.approx(whole["map_mean"], rel=2e-3)
