"""Areas, zones and strata as sets of pixels. A pixel belongs where its centre lies."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, suggestion
from phytomass.geo.grid import Grid
from phytomass.geo.regions import PolygonRegions, clip_near_grid
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.source import Source, read_classes
from phytomass.imagery.sources import open_sources
from phytomass.io.text import folded
from phytomass.io.vectors import read_polygons

RASTER_SUFFIXES = (".tif", ".tiff", ".img", ".vrt", ".jp2")


@dataclass(frozen=True, eq=False)
class ClassRegions:
    source: Source

    def name(self, code: int) -> str:
        return str(code)

    def members(self, window: Grid) -> Iterator[tuple[int, Array]]:
        classes = pd.Series(read_classes(self.source, window).ravel())
        for code, pixels in classes.groupby(classes).indices.items():
            yield int(code), pixels


Regions = PolygonRegions | ClassRegions


def names_by_code(regions: Regions | None, found: Iterable[int]) -> dict[int, str] | None:
    """Name every polygon, or every class that was `found` on the map."""
    if regions is None:
        return None
    codes = range(len(regions.names)) if isinstance(regions, PolygonRegions) else sorted(found)
    return {code: regions.name(code) for code in codes}


def partly_outside(regions: Regions | None, outline: shapely.Geometry) -> list[int]:
    """List the polygons with over 1% of their area outside an outline, in columns and rows."""
    if not isinstance(regions, PolygonRegions):
        return []
    outside = shapely.area(shapely.difference(regions.shapes, outline))
    return [int(code) for code in np.flatnonzero(outside > 0.01 * shapely.area(regions.shapes))]


def read_regions(
    path: Path, grid: Grid, key: str, column: str | None, layer: str | None, likely: str | None
) -> Regions:
    """Named by `column`, which the study calls `key`, or else by `likely` if that exists."""
    if path.suffix.lower() in RASTER_SUFFIXES:
        settings = SourceSettings.model_validate({"sensor": "classes", "path": str(path)})
        return ClassRegions(open_sources({path.stem: settings}, area=None)[path.stem])
    polygons = read_polygons(path, layer).reset_index(drop=True)
    column = column or next((name for name in polygons if folded(name) == folded(likely)), None)
    names = _names(polygons.drop(columns=polygons.geometry.name), path, key, column)
    shapes = polygons.geometry.set_axis(names)
    if names.duplicated().any():
        shapes = gpd.GeoDataFrame(geometry=shapes).dissolve(level=0, sort=False).geometry
    return PolygonRegions.on(grid, clip_near_grid(shapes, grid))


def _names(attributes: pd.DataFrame, path: Path, key: str, column: str | None) -> pd.Series:
    column = column or _naming_column(attributes, path, key)
    if column is None:
        return pd.Series(attributes.index + 1).astype(str)
    if column not in attributes:
        raise InputError(
            f"{path} has no column '{column}' ({key}). {suggestion(column, attributes)}"
        )
    if (blank := attributes[column].isna()).any():
        raise InputError(
            f"{path}: polygon {blank.argmax() + 1} has no '{column}'. "
            f"Name it, or choose another column with {key}."
        )
    return attributes[column].convert_dtypes().astype(str).str.strip()


def _naming_column(attributes: pd.DataFrame, path: Path, key: str) -> str | None:
    full = attributes.dropna(axis=1).select_dtypes(exclude="float")
    usual = [
        name for name in full if name.casefold() in (key.split()[-1].removesuffix("_name"), "name")
    ]
    unique = [name for name in full if full[name].is_unique]
    texts = [name for name in unique if pd.api.types.is_string_dtype(full[name])]
    column = next(iter(usual + texts + unique), None)
    how = f"by its column '{column}'" if column else "by their order"
    journal.decide(f"The polygons of {path.name} are named {how}; {key} changes that.")
    return column
