import numpy as np
import pandas as pd
import pytest
import shapely
from geopandas import GeoSeries

from phytomass.core.errors import InputError
from phytomass.core.journal import recording
from phytomass.features.sampling import sample_plots
from tests.features.fakes import MemorySource, optical, plan, plots_at


def sampled(source, plots, **settings):
    return sample_plots(plan(source, **settings), plots)


def test_a_plot_smaller_than_a_pixel_is_weighted_by_area():
    source = MemorySource("x", {"a": [[10, 20], [30, 40]]}, pixel=30)
    samples = sampled(source, plots_at(source.grid, [0.5], [0.5], 5, square=True))
    assert samples.values["x_a"][0] == pytest.approx(25) and samples.valid_share[0] == 1


def test_any_polygon_matches_shapelys_intersections():
    random = np.random.default_rng(0)
    source = MemorySource("x", {"a": random.random((30, 30))})
    rows, columns = np.indices((30, 30)).reshape(2, -1)
    pixels = plots_at(source.grid, rows, columns, 5, square=True).to_numpy()
    discs = plots_at(source.grid, *random.uniform(8, 22, (2, 60)), random.uniform(2, 60, 60))
    shapes = shapely.symmetric_difference(discs[:30].to_numpy(), discs[30:].to_numpy())
    shapes[::2] = shapely.reverse(shapes[::2])
    areas = shapely.area(shapely.intersection(shapes[:, None], pixels))
    expected = areas @ source.layers["a"].ravel() / areas.sum(axis=1)
    samples = sampled(source, GeoSeries(shapes, crs=discs.crs))
    np.testing.assert_allclose(samples.values["x_a"], expected, rtol=1e-6)


def test_a_stand_larger_than_a_window_is_read_in_pieces():
    values = np.random.default_rng(0).random((700, 700))
    source = MemorySource("x", {"a": values})
    samples = sampled(source, plots_at(source.grid, [349.5], [349.5], 3400, square=True))
    assert samples.values["x_a"][0] == pytest.approx(values[10:-10, 10:-10].mean())
    assert max(window.rows * window.columns for window, _, _ in source.reads) <= 512**2


def test_plots_beyond_the_edges_get_no_value():
    source = MemorySource("x", {"a": np.ones((4, 4))})
    plots = plots_at(source.grid, [1, -2, 5, 1, 1, 1e9], [1, 1, 1, -2, 5, 1])
    plots[6] = None
    samples = sampled(source, plots)
    assert samples.status.tolist() == ["used"] + ["off the rasters"] * 6
    assert samples.values["x_a"][1:].isna().all() and (samples.valid_share[1:] == 0).all()


def test_points_near_a_pixels_corners_read_that_pixel_in_any_crs():
    source = MemorySource("x", {"a": np.pad([[9]], 2)}, pixel=20)
    plots = plots_at(source.grid, [1.51, 1.51, 2.49, 2.49, 1.49], [1.51, 2.49, 1.51, 2.49, 2])
    for each in (plots, plots.to_crs("EPSG:4326")):
        assert sampled(source, each).values["x_a"].tolist() == [9, 9, 9, 9, 0]


def test_radar_is_averaged_in_power():
    layers = {"HH": [[0.1, 0.01]], "HV": [[0.01, 0.01]]}
    source = MemorySource("sar", layers, "radar", {"CO": "HH", "CROSS": "HV"})
    values = sampled(source, plots_at(source.grid, [0], [0.5], 4)).values.iloc[0]
    assert values.tolist() == pytest.approx([-12.596, -20, -7.404], abs=1e-3)


def test_aspects_either_side_of_north_average_to_north():
    aspect = np.radians([[350, 10]])
    layers = {"aspect_sin": np.sin(aspect), "aspect_cos": np.cos(aspect)}
    source = MemorySource("dem", layers, "elevation")
    values = sampled(source, plots_at(source.grid, [0], [0.5], 4)).values.iloc[0]
    assert np.arctan2(*values) == pytest.approx(0, abs=1e-6)


def test_a_plot_takes_the_class_with_the_largest_share():
    source = MemorySource("cover", {"class": [[50, 10, 50, 80]]}, "classes")
    plots = plots_at(source.grid, [0, 0, 0], [0.4, 0.5, 2.6], 4)
    assert sampled(source, plots).values["cover_class"].tolist() == [50, 10, 80]


def test_a_plot_needs_data_on_half_its_footprint():
    full = MemorySource("full", {"a": np.ones((1, 2))})
    gappy = MemorySource("gappy", {"a": [[3, np.nan]]})
    plots = plots_at(full.grid, [0, 0, 0], [0.3, 0.5, 0.7], 4, square=True).set_axis([7, 3, 5])
    samples = sample_plots(plan(full, gappy), plots)
    assert samples.status.to_dict() == {7: "used", 3: "used", 5: "no data in gappy"}
    assert samples.valid_share.tolist() == pytest.approx([0.75, 0.5, 0.25])
    np.testing.assert_array_equal(samples.values["gappy_a"], [3, 3, np.nan])


def test_each_plot_is_read_on_its_own_date_and_fixed_sources_once():
    fixed = MemorySource("fixed", {"a": np.ones((5, 5))})
    changing = MemorySource("changing", {"a": np.zeros((5, 5))}, varies_in_time=True)
    dates = pd.Series(pd.to_datetime(["2022-01-05", "2022-02-01", "2022-01-05", None]))
    samples = sample_plots(plan(fixed, changing), plots_at(fixed.grid, range(4), range(4)), dates)
    np.testing.assert_array_equal(samples.values["changing_a"], [5, 32, 5, np.nan])
    assert samples.status[3] == "no date"
    assert (len(fixed.reads), len(changing.reads)) == (1, 2)


def test_near_plots_share_a_read_and_far_ones_do_not():
    source = MemorySource("x", {"a": np.broadcast_to(np.arange(9000.0), (9000, 9000))})
    columns = np.random.default_rng(0).integers(0, 50, 900) + np.repeat([0, 4000, 8900], 300)
    samples = sampled(source, plots_at(source.grid, columns[::-1], columns))
    np.testing.assert_array_equal(samples.values["x_a"], columns)
    assert len(source.reads) == 3


def test_workers_do_not_change_the_numbers():
    source = optical((600, 600))
    plots = plots_at(source.grid, *np.random.default_rng(0).uniform(0, 599, (2, 300)), 20)
    stack = plan(source, indices=["NDVI"])
    one, three = (sample_plots(stack, plots, workers=workers).values for workers in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)


def test_when_no_plot_can_be_used_the_error_says_why():
    source = MemorySource("x", {"a": [[1, np.nan]]})
    plots = plots_at(source.grid, [0], [0]).to_crs("EPSG:4326")
    with pytest.raises(InputError, match="swapped"):
        sampled(source, GeoSeries.from_xy(plots.y, plots.x, crs=plots.crs))
    with pytest.raises(InputError, match="off the rasters of x"):
        sampled(source, plots.translate(1, 1))
    with pytest.raises(InputError, match=r"no data in x \(1\)"):
        sampled(source, plots_at(source.grid, [0], [1]))


def test_unequal_stands_give_the_map_a_disc_of_bounded_size():
    source = MemorySource("x", {"a": np.ones((9, 9))})
    for radii, pixels, warnings in [([10, 40, 60], 50.3, 0), ([200, 400, 900], 100, 1)]:
        with recording() as journal:
            weights = plan(
                source, footprint=plots_at(source.grid, [4] * 3, [4] * 3, radii)
            ).state.footprint
        assert 1 / weights.max() == pytest.approx(pixels, rel=0.01)
        assert "differ in size" in journal.decisions[0] and len(journal.warnings) == warnings
