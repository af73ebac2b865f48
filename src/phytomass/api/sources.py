"""Sources of imagery as Python callers give them: paths, xarray objects or tables of keys."""

import shutil
import weakref
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, ClassVar, Self

import geopandas as gpd
import numpy as np
import shapely

from phytomass.core.errors import InputError
from phytomass.io.xarray_rasters import Labelled, write_geotiffs
from phytomass.mapping.settings import ImagerySettings
from phytomass.recipes import with_recipe

SourceLike = str | PathLike[str] | Labelled | list[Any] | Mapping[str, Any]


class TemporaryFiles:
    """Files that stand for objects in memory, so that one set of readers serves both.

    The files are deleted when nothing refers to this object any longer or, once it has been
    pickled, when Python exits.
    """

    _pickled: ClassVar[set["TemporaryFiles"]] = set()

    def __init__(self) -> None:
        self._folder: str | None = None

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A Dask worker may read the files after this process has dropped its lazy map.
        self._pickled.add(self)
        return TemporaryFiles, ()

    def raster_path(self, value: Any) -> Any:
        """Write an xarray object to files and return their paths. Return other values as is."""
        if isinstance(value, Labelled):
            return write_geotiffs(value, self._new_folder())
        if isinstance(value, np.ndarray) and value.ndim > 1:
            raise InputError("A NumPy array has no coordinates. Give an xarray object or a path.")
        if isinstance(value, list | tuple) and any(isinstance(one, Labelled) for one in value):
            raise InputError(
                "Give one xarray object, not a list. Combine bands or tiles with xarray.merge, "
                'and dates with xarray.concat(..., "time").'
            )
        return value

    def polygons_path(self, value: Any) -> Any:
        """Write polygons to a file and return its path. Return other values as is."""
        if isinstance(value, shapely.Geometry | Labelled):
            raise InputError(
                "area must be a path or polygons with a CRS, as in "
                "geopandas.GeoSeries([polygon], crs=...). For a raster of classes, use mask."
            )
        if not isinstance(value, gpd.GeoDataFrame | gpd.GeoSeries):
            return value
        if value.crs is None:
            raise InputError("The polygons have no CRS. Give them one with .set_crs(...).")
        path = self._new_folder() / "polygons.gpkg"
        value.geometry.to_file(path, index=False)
        return path

    def _new_folder(self) -> Path:
        if self._folder is None:
            self._folder = mkdtemp(prefix="phytomass-")
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        return Path(mkdtemp(dir=self._folder))


def imagery_settings(
    sources: Mapping[str, SourceLike],
    files: TemporaryFiles,
    *,
    recipe: str,
    features: Mapping[str, Any],
    map_keys: Mapping[str, Any],
) -> ImagerySettings:
    """Check the arguments as the same keys of a study would be checked."""
    if not isinstance(sources, Mapping) or isinstance(sources, Labelled) or not sources:
        raise InputError(
            'Give each source a name, as in {"landsat": "scene.tif"} or {"landsat": array}.'
        )
    if isinstance(map_keys.get("mask"), Labelled | gpd.GeoDataFrame | gpd.GeoSeries):
        raise InputError(
            "Give polygons as area=. Give a raster of classes as one of the sources, and name it "
            'in the mask, as in mask={"source": "cover", "keep": [1]}.'
        )
    map_keys = {**map_keys, "area": files.polygons_path(map_keys.get("area"))}
    given = {
        "sources": {name: _source_keys(name, source, files) for name, source in sources.items()},
        "features": with_recipe({"recipe": recipe, "features": features})["features"],
        "map": _crs_as_text(map_keys),
        "required_features": list(features),
    }
    return ImagerySettings.parse(given)


def as_keys(source: SourceLike) -> dict[str, Any]:
    """Return the keys of a source. A path or an xarray object becomes the key `path`."""
    if isinstance(source, Mapping) and not isinstance(source, Labelled):
        return dict(source)
    return {"path": source}


def _source_keys(name: str, source: SourceLike, files: TemporaryFiles) -> dict[str, Any]:
    keys = as_keys(source)
    try:
        if "path" in keys:
            keys["path"] = files.raster_path(keys["path"])
        if isinstance(keys.get("bands"), Mapping):
            keys["bands"] = {
                band: _band_path(value, files) for band, value in keys["bands"].items()
            }
    except InputError as error:
        raise InputError(f"Source '{name}': {error}") from None
    return _crs_as_text(keys)


def _band_path(band: Any, files: TemporaryFiles) -> Any:
    if not isinstance(band, Labelled):
        return band
    if band.sizes.get("time", 1) > 1:
        raise InputError(
            "An array in `bands` can have only one date. For several dates, put the bands in one "
            "xarray Dataset, and give that as `path`."
        )
    return files.raster_path(band)[0]


def _crs_as_text(keys: dict[str, Any]) -> dict[str, Any]:
    """Replace a CRS object by its text, which is what a study file would have."""
    return keys | {"crs": keys["crs"].to_wkt()} if hasattr(keys.get("crs"), "to_wkt") else keys
