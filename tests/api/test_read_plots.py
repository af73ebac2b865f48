import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from phytomass import InputError, read_plots
from phytomass.api.plots import as_plots
from phytomass.core import journal
from phytomass.core.target import NO_LOWER_BOUND

TABLE = pd.DataFrame(
    {
        "plot": ["007", "B", "C", "D", "E"],
        "lon": [10.1, 10.2, 10.3, None, 10.5],
        "lat": [50.1, 50.2, 50.3, None, 50.5],
        "agb": [120.0, None, 80.0, 60.0, 40.0],
        "ndvi": [0.8, 0.7, 0.6, 0.5, 0.4],
        "soil": ["sand", "clay", None, "clay", "sand"],
        "status": ["done", "done", "done", "done", "planned"],
        "day": ["2020-06-01", "2020-06-02", None, "2020-06-04", "2020-06-05"],
    }
)
PLACE = {"x": "lon", "y": "lat", "crs": 4326}
KEYS = {"id": "plot", "target": "agb", "unit": "Mg/ha"}
STATUSES = ["used", "no target", "used", "no coordinates", "filtered out"]


@pytest.fixture(autouse=True)
def notes():
    with journal.recording() as recorded:
        yield recorded


@pytest.fixture
def plots():
    more = {"radius": 15, "date": "day", "keep": {"status": "done"}, "design": "random"}
    return read_plots(TABLE, predictors=["ndvi", "soil"], **KEYS, **PLACE, **more)


def test_every_plot_gets_a_row_a_status_and_a_footprint(plots):
    assert list(plots) == ["id", "x", "y", "target", "status", "date", "ndvi", "soil", "geometry"]
    assert plots["status"].tolist() == STATUSES
    assert plots.to_crs(6933).area[0] == pytest.approx(np.pi * 15**2, rel=1e-4)
    assert json.loads(json.dumps(plots.attrs, allow_nan=False)) == {
        "target": "agb",
        "unit": "Mg/ha",
        "lower_bound": 0,
        "design": "random",
        "outliers": None,
        "predictors": ["ndvi", "soil"],
        "unequal_polygons": False,
    }


def test_reordered_plots_come_back_exactly(plots):
    shuffled = plots.iloc[[4, 2, 0, 3, 1]]
    back, expected = as_plots(shuffled), pd.DataFrame(shuffled).reset_index(drop=True)
    pd.testing.assert_frame_equal(back.table, expected[list(back.table)], check_exact=True)
    pd.testing.assert_frame_equal(back.predictors, expected[["ndvi", "soil"]])
    assert (back.target.name, back.target.unit.label) == ("agb", "Mg/ha")
    assert back.footprints[2].equals(plots.geometry[0])


def test_the_geometry_wins_over_stale_coordinates(plots):
    back = as_plots(plots.to_crs(32632))
    centre = gpd.GeoSeries.from_xy([10.1], [50.1], crs=4326).to_crs(32632)[0]
    assert back.table.loc[0, ["x", "y"]].tolist() == pytest.approx([centre.x, centre.y], abs=0.01)


def test_a_merge_loses_the_unit_but_not_the_statuses(plots):
    merged = pd.DataFrame({"id": TABLE["plot"], "slope": 1.0}).merge(plots)
    with pytest.raises(InputError, match="unit="):
        as_plots(merged)
    back = as_plots(merged, unit="Mg/ha")
    assert back.table["status"].tolist() == STATUSES and back.crs.to_epsg() == 4326


def test_a_merge_cannot_hide_the_statuses(plots):
    with pytest.raises(InputError, match="back to 'status'"):
        as_plots(plots.merge(TABLE, left_on="id", right_on="plot"), target="target", unit="Mg/ha")


def test_the_recorded_unit_belongs_to_the_recorded_target_only(plots):
    assert as_plots(plots, target="agb", unit="t/ha").target.unit.label == "t/ha"
    with pytest.raises(InputError, match="read in Mg/ha"):
        as_plots(plots, unit="kg/ha")
    other = as_plots(plots, target="ndvi")
    assert (other.target.unit.label, list(other.predictors)) == ("", ["soil"])
    assert other.table["status"][1] == "used"


def test_a_plain_frame_keeps_its_own_status_and_x_to_itself():
    points = gpd.points_from_xy([10.1, 10.2, 10.3], [50.1, 50.2, 50.3], crs=4326)
    frame = gpd.GeoDataFrame(TABLE[:3].assign(x=5.0), geometry=points).set_axis([9, 9, 4])
    back = as_plots(frame, target="agb")
    assert back.table["status"].tolist() == ["used", "no target", "used"]
    assert back.table["x"].to_dict() == {0: 10.1, 1: 10.2, 2: 10.3}
    assert len(as_plots(frame[["geometry"]], need_target=False).table) == 3
    with pytest.raises(InputError, match="target="):
        as_plots(frame)


def test_a_predictor_cannot_take_the_place_of_a_status():
    plots = read_plots(TABLE, predictors="status", **KEYS)
    assert plots["status"][0] == "used" and plots.geometry.isna().all()
    assert as_plots(plots).predictors["status_predictor"][0] == "done"


def test_plots_need_no_target():
    plots = read_plots(TABLE, **PLACE)
    assert plots.attrs["target"] is None
    assert (as_plots(plots, need_target=False).table["status"] == "used").sum() == 4
    with pytest.raises(InputError, match="target="):
        as_plots(plots)


def test_a_tree_list_is_enough():
    trees = pd.DataFrame({"p": ["A", "A", "B"], "d": [10, 20, 40]})
    keys = {"plot": "p", "diameter": "d", "diameter_unit": "cm", "area": 100, "equation": "D"}
    assert as_plots(read_plots(trees={"path": trees, **keys})).table["target"].tolist() == [3, 4]


def test_a_change_may_be_negative_once_that_is_declared():
    table = pd.DataFrame({"change": [-80.0, 12.0]})
    with pytest.raises(InputError, match="allow_negative = true"):
        read_plots(table, target="change")
    plots = read_plots(table, target="change", allow_negative=True)
    back = as_plots(plots)
    assert plots.attrs["lower_bound"] is None and back.target.lower_bound == NO_LOWER_BOUND
    assert back.table["target"].tolist() == [-80, 12]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"traget": "agb"}, "Did you mean 'target'"),
        ({"outliers": 0}, r"\[plots\] outliers"),
        ({"trees": {"path": TABLE}}, r"\[trees\] plot is missing"),
    ],
)
def test_bad_keys_get_a_plain_message(keys, message):
    with pytest.raises(InputError, match=message):
        read_plots(TABLE, **keys)
