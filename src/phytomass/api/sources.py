"""Sources of imagery as Python callers give them: paths, xarray objects or tables of keys."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import geopandas as gpd

from phytomass.core.errors import InputError
from phytomass.io.xarray_rasters import Labelled, write_geotiffs
from phytomass.mapping.settings import ImagerySettings
from phytomass.recipes import with_recipe

SourceLike = str | PathLike[str] | Labelled | list[Any] | Mapping[str, Any]


class TemporaryFiles:
    """Files that stand for objects in memory, so that one set of readers serves both.

    The files are deleted when nothing refers to this object any longer.
    """

    def __init__(self) -> None:
        self._folder: TemporaryDirectory[str] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return TemporaryFiles, ()  # a copy in another process must not delete the files

    def path_of(self, value: Any) -> Any:
        """Write a raster or polygons to a file and return its path. Return other values as is."""
        if isinstance(value, Labelled):
            return write_geotiffs(value, self._new_folder())
        if isinstance(value, gpd.GeoDataFrame | gpd.GeoSeries):
            if value.crs is None:
                raise InputError("The polygons have no CRS. Give them one with .set_crs(...).")
            path = self._new_folder() / "polygons.gpkg"
            value.geometry.to_file(path, index=False)
            return path
        return value

    def _new_folder(self) -> Path:
        self._folder = self._folder or TemporaryDirectory(
            prefix="phytomass-", ignore_cleanup_errors=True
        )
        return Path(mkdtemp(dir=self._folder.name))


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
    map_keys = {key: files.path_of(value) for key, value in map_keys.items()}
    given = {
        "sources": {name: _source_keys(name, source, files) for name, source in sources.items()},
        "features": with_recipe({"recipe": recipe, "features": features})["features"],
        "map": _crs_as_text(map_keys),
        "required_features": list(features),
    }
    return ImagerySettings.parse(given)


def _source_keys(name: str, source: SourceLike, files: TemporaryFiles) -> dict[str, Any]:
    is_keys = isinstance(source, Mapping) and not isinstance(source, Labelled)
    keys: dict[str, Any] = dict(source) if is_keys else {"path": source}  # type: ignore[arg-type]
    try:
        if "path" in keys:
            keys["path"] = files.path_of(keys["path"])
        if isinstance(keys.get("bands"), Mapping):
            keys["bands"] = {
                band: files.path_of(value)[0] if isinstance(value, Labelled) else value
                for band, value in keys["bands"].items()
            }
    except InputError as error:
        raise InputError(f"Source '{name}': {error}") from None
    return _crs_as_text(keys)


def _crs_as_text(keys: dict[str, Any]) -> dict[str, Any]:
    return keys | {"crs": keys["crs"].to_wkt()} if hasattr(keys.get("crs"), "to_wkt") else keys
