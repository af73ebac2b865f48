"""Read vector files: GeoPackage, shapefile, GeoJSON and other formats of GDAL."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS
from shapely.errors import ShapelyError

from phytomass.core.errors import InputError, listing, suggestion

SUFFIXES = {".gpkg", ".shp", ".geojson", ".json", ".fgb", ".kml", ".kmz", ".gml", ".gpx", ".zip"}
SUFFIXES |= {".gdb", ".sqlite", ".tab", ".mif", ".dbf"}
POLYGONS = ["Polygon", "MultiPolygon"]


def read_layer(path: Path, layer: str | None = None) -> pd.DataFrame:
    """Read a layer, as a GeoDataFrame if it has shapes. If there are several, it must be named."""
    with _readable(path):
        return gpd.read_file(path, layer=_choose_layer(path, layer))


def read_polygons(path: Path, layer: str | None = None) -> gpd.GeoDataFrame:
    """Read valid polygons with a CRS, such as the area to map or the zones for totals."""
    return valid_polygons(read_layer(Path(path), layer), path)


def valid_polygons(shapes: pd.DataFrame, path: Path | str) -> gpd.GeoDataFrame:
    """Repair a table of polygons, or refuse it. Messages call it `path`."""
    if not isinstance(shapes, gpd.GeoDataFrame) or shapes.empty:
        raise InputError(f"{path} holds no shapes. Give a layer of polygons.")
    if declared_crs(shapes.geometry) is None:
        raise InputError(
            f"{path} has no CRS. Restore its .prj file, or assign the CRS in a GIS and save it."
        )
    shapes = shapes.set_geometry(repaired(shapes.geometry))
    wrong = ~shapes.geom_type.isin(POLYGONS) | shapes.is_empty
    if wrong.any():
        raise InputError(
            f"{path}, row {listing(shapes.index[wrong] + 1)}: not a polygon. Give polygons only."
        )
    return shapes


def declared_crs(shapes: gpd.GeoSeries) -> CRS | None:
    """Return the CRS, or None if it is missing or is a GeoPackage's placeholder for none."""
    crs: CRS | None = shapes.crs
    if crs is None or crs.name.lower().startswith("undefined"):
        return None
    return crs if crs.is_geographic or crs.is_projected else None


def repaired(shapes: gpd.GeoSeries) -> gpd.GeoSeries:
    """Drop Z values, repair outlines that cross themselves, and merge overlapping parts."""
    shapes = shapes.force_2d()
    broken = ~shapes.isna() & ~shapes.is_valid
    shapes[broken] = shapes[broken].make_valid(method="structure", keep_collapsed=False)
    return shapes


def layer_names(path: Path) -> list[str]:
    # QGIS stores its styles in a table, which is not a layer of data.
    with _readable(path):
        return [name for name, _ in pyogrio.list_layers(path) if name != "layer_styles"]


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (DataSourceError, DataLayerError, ShapelyError, UnicodeError) as error:
        raise InputError(
            f"{path} is not a readable vector file ({error}). Save it again as a GeoPackage."
        ) from None


def _choose_layer(path: Path, layer: str | None) -> str:
    names = layer_names(path)
    if layer is not None and layer not in names:
        raise InputError(f"{path} has no layer '{layer}'. {suggestion(layer, names)}")
    if layer is None and len(names) != 1:
        raise InputError(
            f"{path} has {len(names)} layers: {listing(names, most=20)}. "
            "Name one with the key layer."
        )
    return layer or names[0]
