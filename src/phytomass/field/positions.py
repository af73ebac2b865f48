"""Read the positions of plots, and check them against their coordinate system."""

from functools import partial

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS
from pyproj.exceptions import ProjError

from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError
from phytomass.field.row_crs import crs_column, parse_crs, row_systems
from phytomass.field.settings import PlotFileSettings
from phytomass.geo.projection import LONLAT, transformer
from phytomass.io.input_table import InputTable
from phytomass.io.vectors import POLYGONS, declared_crs, repaired

EARTH_ENGINE_SHAPES = ".geo"
# Degrees allowed outside a CRS's area of use. Some countries use one UTM zone far beyond it.
_LONGITUDE_MARGIN, _LATITUDE_MARGIN = 15, 10


def read_shapes(table: InputTable, settings: PlotFileSettings) -> gpd.GeoSeries | None:
    """Read points or polygons with a CRS. A plot, or a whole table, without them gives None."""
    if settings.x is not None and settings.y is not None:
        shapes = _points(table, settings.x, settings.y)
        if column := crs_column(table, settings):
            return _in_one_crs(shapes, table, column, settings)
    elif table.shapes is not None:
        shapes = table.shapes.reset_index(drop=True)
    elif table.has(EARTH_ENGINE_SHAPES):
        shapes = earth_engine_shapes(table)
    else:
        return None
    shapes = _points_and_polygons(shapes, table)
    if shapes.isna().all() and settings.x is None:
        return None
    given = None if settings.crs is None else parse_crs(settings.crs)
    shapes = shapes.set_crs(_crs(declared_crs(shapes), given, table.name), allow_override=True)
    _check_range(shapes, table)
    return shapes


def centres(shapes: gpd.GeoSeries) -> tuple[Array, Array]:
    """Return x and y of each centroid or, if that is outside its shape, of a point inside."""
    geometries = shapes.to_numpy()
    points, spread = geometries.copy(), shapely.get_type_id(geometries) > shapely.GeometryType.POINT
    points[spread] = shapely.centroid(geometries[spread])
    spread[spread] = ~shapely.intersects(geometries[spread], points[spread])
    points[spread] = shapely.point_on_surface(geometries[spread])
    return shapely.get_x(points), shapely.get_y(points)


def earth_engine_shapes(table: InputTable) -> gpd.GeoSeries:
    """Read the GeoJSON column, which is in longitude and latitude unless it names a CRS."""
    texts = table.column(EARTH_ENGINE_SHAPES).astype(str).fillna("").str.strip()
    shapes = shapely.from_geojson(texts.to_numpy(dtype=object), on_invalid="ignore")
    complaint = "is not GeoJSON. Export it again, or name the columns x and y."
    table.refuse(shapely.is_missing(shapes) & (texts != "").to_numpy(), complaint, ".geo")
    return gpd.GeoSeries(shapes, crs=None if texts.str.contains('"crs"').any() else LONLAT)


def _points(table: InputTable, east: str, north: str) -> gpd.GeoSeries:
    readers = {
        "x": (east, partial(table.coordinates, hemispheres="EW")),
        "y": (north, partial(table.coordinates, hemispheres="NS")),
    }
    x, y = table.read_columns(readers).to_numpy().T
    return gpd.GeoSeries(np.where(np.isnan(x + y), None, shapely.points(x, y)))


def _in_one_crs(
    points: gpd.GeoSeries, table: InputTable, column: str, settings: PlotFileSettings
) -> gpd.GeoSeries:
    """Give each point its row's CRS. If rows differ, convert all to longitude and latitude."""
    systems = row_systems(table, column, settings, centres(points)[1])
    if not systems:
        raise InputError(f"{table.name} has no coordinates in the columns x and y. Name others.")
    common = systems[0][0] if len(systems) == 1 else LONLAT
    merged = points.to_numpy().copy()
    for crs, rows in systems:
        part = points[rows].set_crs(_crs(None, crs, table.name))
        _check_range(part, table.subset(part.index))
        merged[rows] = part.to_crs(common).to_numpy()
    return gpd.GeoSeries(merged, crs=common)


def _points_and_polygons(shapes: gpd.GeoSeries, table: InputTable) -> gpd.GeoSeries:
    shapes = repaired(shapes)
    shapes[shapes.is_empty] = None
    single = (shapes.geom_type == "MultiPoint") & (shapes.count_geometries() == 1)
    shapes[single] = shapes[single].get_geometry(0)
    wrong = ~shapes.isna() & ~shapes.geom_type.isin(["Point", *POLYGONS])
    table.refuse(wrong.to_numpy(), "the shape is neither a point nor a polygon. Redraw it as one.")
    return shapes


def _crs(declared: CRS | None, given: CRS | None, name: str) -> CRS:
    crs = given or declared
    if crs is None:
        raise InputError(
            f"The coordinates in {name} have no CRS. Set the key crs: "
            '"EPSG:4326" for GPS longitude and latitude, or the code of your map grid.'
        )
    if declared and not _same(crs, declared):
        raise InputError(
            f"{name} declares its CRS as {declared.name}, but the key crs says {crs.name}. "
            "Remove the key, or correct the file."
        )
    try:
        transformer(crs, LONLAT)
    except ProjError:
        raise InputError(
            f"The crs {crs.name} cannot be converted to longitude and latitude. Give another."
        ) from None
    if not (crs.is_geographic or crs.is_projected):
        raise InputError(
            f"The crs {crs.name} is neither geographic nor projected. Give the CRS of x and y."
        )
    return crs


def _same(first: CRS, second: CRS) -> bool:
    """Compare two CRSs. A shapefile's text can differ from the EPSG text for the same code."""
    if first.equals(second, ignore_axis_order=True):
        return True
    return first.to_epsg() is not None and first.to_epsg() == second.to_epsg()


def _check_range(shapes: gpd.GeoSeries, table: InputTable) -> None:
    crs, (x, y) = shapes.crs, centres(shapes)
    known = ~np.isnan(x)
    if not known.any():
        raise InputError(f"{table.name} has no coordinates in the columns x and y. Name others.")
    if crs.is_projected and (np.abs(x[known]) <= 180).all() and (np.abs(y[known]) <= 90).all():
        raise InputError(
            f"The coordinates in {table.name} look like degrees, but {crs.name} is a map grid. "
            'For longitude and latitude, set crs = "EPSG:4326".'
        )
    table.refuse(
        (x == 0) & (y == 0), "the position 0, 0 is what a GPS records when it has none. Clear it."
    )
    outside = known & ~_possible(x, y, crs)
    if outside.any():
        swapped = _possible(y[outside], x[outside], crs).all()
        remedy = (
            "x and y look swapped: x is the longitude or easting."
            if swapped
            else "Correct the position, or the key crs."
        )
        place = f"x = {x[outside][0]:.10g}, y = {y[outside][0]:.10g}"
        table.refuse(outside, f"{place} is out of range for {crs.name}. {remedy}")


def _possible(x: Array, y: Array, crs: CRS) -> Mask:
    """Flag the positions that are on Earth, and in or near the area of use of the CRS."""
    longitude, latitude = (x, y) if crs.is_geographic else transformer(crs, LONLAT).transform(x, y)
    possible = (np.abs(longitude) <= 180) & (np.abs(latitude) < 89.9)
    if crs.is_projected and crs.area_of_use is not None:
        west, south, east, north = crs.area_of_use.bounds
        span = east - west if east > west else east - west + 360
        beyond_west = (np.where(possible, longitude, 0) - west + _LONGITUDE_MARGIN) % 360
        possible &= beyond_west <= span + 2 * _LONGITUDE_MARGIN
        possible &= (latitude >= south - _LATITUDE_MARGIN) & (latitude <= north + _LATITUDE_MARGIN)
    return np.asarray(possible)
