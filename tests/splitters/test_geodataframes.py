import geopandas as gpd
import numpy as np
import pytest
import shapely
import sklearn
from pyproj import Geod
from scipy.spatial.distance import pdist
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from phytomass.core.columns import predictors
from phytomass.core.errors import InputError
from phytomass.core.journal import recording
from phytomass.splitters import KNNDM, Holdout, LeaveOneOut, RandomFolds, SpatialFolds
from phytomass.splitters.locations import ground_locations
from phytomass.splitters.prediction_points import points_in_shapes
from tests.splitters.test_splitters import LATTICE, clustered, held_out_distances

UTM, CORNER = "EPSG:32633", np.array([500_000, 7_700_000])  # at 69° north
SPLITTERS = [RandomFolds(), SpatialFolds(), KNNDM(5), LeaveOneOut(), Holdout()]


def on_earth(points, **columns):
    return gpd.GeoDataFrame(columns, geometry=shapely.points(np.asarray(points) + CORNER), crs=UTM)


def partition(splitter, X):
    return sorted(test.tolist() for _, test in splitter.split(X))


def test_distances_are_geodesic_even_across_the_antimeridian():
    lon, lat = np.array([179.9, -179.8, 179.95]), np.array([65.0, 65.1, 64.8])
    plots = gpd.GeoSeries(shapely.points(lon, lat), crs=4326)
    a, b = np.triu_indices(3, 1)
    geodesic = Geod(ellps="WGS84").inv(lon[a], lat[a], lon[b], lat[b])[2]
    assert pdist(ground_locations(plots)) == pytest.approx(geodesic, rel=1e-4)


@pytest.mark.parametrize("crs", [UTM, 4326, 3857])
@pytest.mark.parametrize("radius", [0, 15])
def test_any_crs_and_shape_gives_the_folds_of_the_reserved_columns(crs, radius):
    X = clustered()
    plots = on_earth(X)
    if radius:
        plots.geometry = plots.buffer(radius)
    plots = plots.to_crs(crs)
    assert partition(SpatialFolds(), plots) == partition(SpatialFolds(), X)
    targets = on_earth(LATTICE).to_crs(4326)
    expected = partition(KNNDM(5, prediction_points=LATTICE), X)
    assert partition(KNNDM(5, prediction_points=targets), plots) == expected


def test_knndm_matches_the_distances_of_a_polygon():
    X = clustered()
    area = gpd.GeoSeries([shapely.box(*CORNER, *CORNER + 1e4)], crs=UTM).to_crs(4326)
    splits = KNNDM(prediction_points=area).split(on_earth(X))
    found = np.concatenate(
        [KNNDM(prediction_points=X.values[b]).map_distances(X.values[a]) for a, b in splits]
    )
    expected = held_out_distances(KNNDM(prediction_points=LATTICE), X)
    assert np.median(found) == pytest.approx(np.median(expected), rel=0.2)


def test_distant_polygons_are_sampled_by_area_and_overlaps_count_once():
    small, large = shapely.box(0, 0, 10, 10), shapely.box(1e6, 1e6, 1e6 + 30, 1e6 + 10)
    points = points_in_shapes(np.array([small, small, large, None]))
    assert shapely.intersects_xy(small | large, points).all()
    assert shapely.intersects_xy(small, points).mean() == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("splitter", SPLITTERS)
def test_group_column_concentric_plots_and_missing_geometry(splitter):
    points = clustered(10, 6).to_numpy().copy()
    points[59] = points[0]
    group = [f"g{row // 2}" if row < 50 else None for row in range(60)]
    plots = on_earth(points, group=group)
    plots.geometry = plots.buffer(np.linspace(5, 20, 60))
    plots.loc[[2, 4, 5, 52, 53], "geometry"] = [None, None, None, None, shapely.Polygon()]
    plots = plots.to_crs(4326).set_axis(np.arange(60)[::-1])
    with recording() as journal:
        folds = splitter.labels(plots)
    assert np.array_equal(folds[:50:2], folds[1:50:2]) and folds[0] == folds[59]
    spatial = isinstance(splitter, SpatialFolds | KNNDM)
    assert ["(4 of 60)" in warning for warning in journal.warnings] == [True] * spatial
    if isinstance(splitter, LeaveOneOut):
        assert len(set(folds)) == 25 + 9


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("splitter", SPLITTERS)
def test_searches_and_scores_run_with_fewer_groups_than_folds(splitter, routing):
    X = on_earth(clustered(4, 5), ndvi=np.linspace(0, 1, 20))
    y, groups = 3 * X["ndvi"], np.arange(20) // 5
    model = make_pipeline(make_column_transformer(("passthrough", ["ndvi"])), Ridge(1e-9))
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(model, {"ridge__alpha": [10, 1e-9]}, cv=splitter)
        search.fit(X, y, groups=groups)
    assert search.n_splits_ == (1 if isinstance(splitter, Holdout) else 4)
    assert search.best_params_ == {"ridge__alpha": 1e-9}
    assert cross_val_score(model, X, y, groups=groups, cv=splitter) == pytest.approx(1)


def test_geometry_is_not_a_predictor():
    assert list(predictors(on_earth([[0, 0]], ndvi=[0.5]))) == ["ndvi"]


def test_unusable_coordinates_are_refused():
    X = clustered(4, 5)
    plots = on_earth(X)
    no_crs = plots.set_crs(None, allow_override=True)
    assert RandomFolds().get_n_splits(no_crs) == 5
    for splitter, data, message in [
        (SpatialFolds(), no_crs, "set_crs"),
        (SpatialFolds(), no_crs.set_crs(4326), "in degrees"),
        (SpatialFolds(), gpd.GeoDataFrame(geometry=[None] * 9), "need the coordinates"),
        (KNNDM(prediction_points=LATTICE), plots, "as a GeoSeries"),
        (KNNDM(prediction_points=plots), X, "X has none"),
        (KNNDM(prediction_points=plots[:0]), plots, "is empty"),
    ]:
        with pytest.raises(InputError, match=message):
            splitter.labels(data)
