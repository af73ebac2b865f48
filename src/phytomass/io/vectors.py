"""Read vector files: GeoPackage, shapefile, GeoJSON and other formats of GDAL."""

import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import geopandas as gpd
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS
from shapely.errors import ShapelyError

from phytomass.core.errors import InputError, listing, suggestion
from phytomass.io.archives import checked_names
from phytomass.io.dataset_files import refuse_damaged_archives

SUFFIXES = {".gpkg", ".shp", ".geojson", ".json", ".fgb", ".kml", ".kmz", ".gml", ".gpx", ".zip"}
SUFFIXES |= {".gdb", ".sqlite", ".tab", ".mif", ".dbf"}
POLYGONS = ["Polygon", "MultiPolygon"]

# The main file of a dataset in a zip file. A geodatabase is a folder.
_ZIPPED_DATASET = re.compile(r".*\.(shp|gpkg|geojson|fgb|kml|gml|tab|mif)$|.*\.gdb(?=/)", re.I)


def read_layer(path: Path, layer: str | None = None) -> pd.DataFrame:
    """Read a layer, as a GeoDataFrame if it has shapes. If there are several, it must be named."""
    with _readable(path):
        layers = _layers(path)
        dataset, name = layers[_choose_layer(path, list(layers), layer)]
        refuse_damaged_archives([dataset])
        return gpd.read_file(dataset, layer=name)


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
    mixed = shapes.geom_type == "GeometryCollection"
    shapes.loc[mixed, shapes.active_geometry_name] = shapes.geometry[mixed].map(_polygons_in)
    wrong = ~shapes.geom_type.isin(POLYGONS) | shapes.is_empty
    if wrong.any():
        raise InputError(
            f"{path}, row {listing(shapes.index[wrong] + 1)}: not a polygon. Give polygons only."
        )
    return shapes


def _polygons_in(shape: shapely.Geometry) -> shapely.Geometry:
    """Merge the polygons of a collection. Clipping in a GIS leaves lines and points beside them."""
    if shape.geom_type == "GeometryCollection":
        return shapely.union_all([_polygons_in(part) for part in shape.geoms])
    return shape if shape.geom_type in POLYGONS else shapely.Polygon()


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
    with _readable(path):
        return list(_layers(path))


def _layers(path: Path) -> dict[str, tuple[Path | str, str]]:
    """Return the dataset of each layer, and its name there.

    In a zip file, layers that share a name are called by their dataset's path, as in 2023/plots.
    """
    found = [
        (member, dataset, name)
        for member, dataset in _datasets(path).items()
        for name, _ in pyogrio.list_layers(dataset)
        if name != "layer_styles"  # QGIS stores its styles in this table
    ]
    counts = Counter(name for _, _, name in found)
    return {
        name if counts[name] == 1 else _qualified(member, name): (dataset, name)
        for member, dataset, name in found
    }


def _qualified(member: str, name: str) -> str:
    file = PurePosixPath(member)
    return str(file.parent / name if file.suffix.lower() == ".shp" else file / name)


def _datasets(path: Path) -> dict[str, Path | str]:
    """Return the vector files in any folder of a zip file, or else the file itself."""
    if path.suffix.lower() not in (".zip", ".kmz"):
        return {"": path}
    names = checked_names(path, "Unpack it, and give the path of the file inside.")
    found = (_ZIPPED_DATASET.match(name) for name in names if not re.search(r"(^|/)\._", name))
    members = sorted({match[0] for match in found if match})
    if not members or path.suffix.lower() == ".kmz":
        return {"": path}
    return {member: f"/vsizip/{path.absolute()}/{member}" for member in members}


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (
        DataSourceError,
        DataLayerError,
        ShapelyError,
        UnicodeError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(
            f"{path} is not a readable vector file ({error}). Save it again as a GeoPackage."
        ) from None


def _choose_layer(path: Path, names: list[str], layer: str | None) -> str:
    if layer is not None and layer not in names:
        raise InputError(f"{path} has no layer '{layer}'. {suggestion(layer, names)}")
    if layer is None and len(names) != 1:
        raise InputError(
            f"{path} has {len(names)} layers: {listing(names, most=20)}. "
            "Name one with the key layer."
        )
    return layer or names[0]
