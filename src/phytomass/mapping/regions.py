"""Areas, zones and strata as sets of pixels. A pixel belongs where its centre lies."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from rasterio.features import rasterize

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.errors import InputError, suggestion
from phytomass.field.text import folded
from phytomass.field.vectors import read_polygons
from phytomass.imagery.frame import is_geographic, unit_metres
from phytomass.imagery.grid import Grid
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.source import Source
from phytomass.imagery.sources import open_sources

RASTER_SUFFIXES = (".tif", ".tiff", ".img", ".vrt", ".jp2")
TIE_BREAK = 1e-6  # pixels; a centre on a shared edge then belongs to one side only
NEAR = 2e6  # metres round a grid, within which its projection can be trusted


@dataclass(frozen=True, eq=False)
class PolygonRegions:
    names: tuple[str, ...]
    shapes: Array  # in columns and rows from the grid's origin

    @classmethod
    def on(cls, grid: Grid, polygons: gpd.GeoSeries) -> "PolygonRegions":
        """One region for each polygon, named by its index."""
        (x, y), (width, height) = grid.origin, grid.pixel
        to_pixels = [1 / width, 0, 0, -1 / height, TIE_BREAK - x / width, TIE_BREAK + y / height]
        to_grid = partial(grid.project, crs=polygons.crs)
        shapes = gpd.GeoSeries(shapely.transform(divided(polygons), to_grid, interleaved=False))
        shapes = shapes.affine_transform(to_pixels).make_valid()
        return cls(tuple(map(str, polygons.index)), shapes.to_numpy())

    def name(self, code: int) -> str:
        return self.names[code]

    def members(self, window: Grid) -> Iterator[tuple[int, Array]]:
        """Each region that has pixels in the window, with their flat indices."""
        frame = pixel_box(window)
        for code in np.sort(self._index.query(frame)):
            part = shapely.clip_by_rect(self.shapes[code], *frame.bounds)
            if part.area > 0:
                yield int(code), _pixels_inside(part, window)

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)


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
    return PolygonRegions.on(grid, _near(shapes, grid))


def read_classes(source: Source, window: Grid) -> Array:
    return np.asarray(source.read(window, source.bands[:1])[0])


def divided(polygons: gpd.GeoSeries) -> Array:
    """With long edges cut short, since straight lines bend in another system."""
    shapes = polygons.to_numpy()
    return np.asarray(shapely.segmentize(shapes, np.maximum(shapely.length(shapes) / 64, 1e-9)))


def pixel_box(window: Grid) -> shapely.Polygon:
    left, top = window.first_column, window.first_row
    return shapely.box(left, top, left + window.columns, top + window.rows)


def _near(polygons: gpd.GeoSeries, grid: Grid) -> gpd.GeoSeries:
    """Without the far side of the world, which a projection turns inside out."""
    crs = polygons.crs.to_wkt()
    (west, south, east, north), margin = grid.frame.bounds(crs), NEAR / unit_metres(crs)
    if not np.isfinite([west, south, east, north]).all():
        return polygons
    turns = np.array([-360, 0, 360] if is_geographic(crs) else [0])
    boxes = shapely.box(
        west + turns - margin, south - margin, east + turns + margin, north + margin
    )
    return polygons.intersection(shapely.union_all(boxes))


def _pixels_inside(shape: shapely.Geometry, window: Grid) -> Array:
    left, top = np.floor(shape.bounds[:2]).astype(int)
    right, bottom = np.ceil(shape.bounds[2:]).astype(int)
    polygons = [part for part in shapely.get_parts(shape) if part.area > 0]
    # Doubled, because rasterio warns of a transform that might be the identity.
    doubled = shapely.transform(polygons, lambda points: 2 * points)
    transform = Affine(2, 0, 2 * left, 0, 2, 2 * top)
    inside = rasterize(doubled, (bottom - top, right - left), transform=transform, dtype="uint8")
    rows, columns = np.nonzero(inside)
    return np.asarray(
        (rows + top - window.first_row) * window.columns + columns + left - window.first_column
    )


def _names(attributes: pd.DataFrame, path: Path, key: str, column: str | None) -> pd.Series:
    column = column or _naming_column(attributes, path, key)
    if column is None:
        return pd.Series(attributes.index + 1).astype(str)
    if column not in attributes:
        raise InputError(
            f"{path} has no column '{column}' ([totals] {key}). {suggestion(column, attributes)}"
        )
    if (blank := attributes[column].isna()).any():
        raise InputError(
            f"{path}: polygon {blank.argmax() + 1} has no '{column}'. "
            f"Name it, or choose another column with [totals] {key}."
        )
    return attributes[column].convert_dtypes().astype(str).str.strip()


def _naming_column(attributes: pd.DataFrame, path: Path, key: str) -> str | None:
    full = attributes.dropna(axis=1).select_dtypes(exclude="float")
    usual = [name for name in full if name.casefold() in (key.removesuffix("_name"), "name")]
    unique = [name for name in full if full[name].is_unique]
    texts = [name for name in unique if pd.api.types.is_string_dtype(full[name])]
    column = next(iter(usual + texts + unique), None)
    how = f"by its column '{column}'" if column else "by their order"
    journal.decide(f"The polygons of {path.name} are named {how}; [totals] {key} changes that.")
    return column
