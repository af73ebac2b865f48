"""Recognise the sources among some files and folders, for `phytomass init`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from phytomass.core.errors import InputError, Problems
from phytomass.geo.projection import LONLAT
from phytomass.imagery.class_maps import SHARE, holds_classes
from phytomass.imagery.files import FileLocation, find_rasters
from phytomass.imagery.raster import Raster, read_header
from phytomass.imagery.recognise_series import group_layers
from phytomass.imagery.sensors.band_names import band_in, bands_in, name_parts
from phytomass.imagery.sensors.plain import CLASSES
from phytomass.imagery.sensors.products import check_product
from phytomass.imagery.sensors.registry import SENSORS
from phytomass.imagery.sensors.spec import Sensor

Keys = dict[str, Any]


@dataclass(frozen=True)
class _Input:
    """A file, an archive, or a folder of one product."""

    path: Path
    files: list[FileLocation]
    raster: Raster  # the header of the first file
    sensor: Sensor | None
    has_crs: bool

    @property
    def is_one_raster(self) -> bool:
        return self.files == [FileLocation(self.path)]

    def band(self, sensor: Sensor) -> tuple[str, str] | None:
        """Return the band that a file of one band is named after, and the rest of its name."""
        namer = sensor.recognition.band_name
        is_one_band = self.is_one_raster and len(self.raster.bands) == 1
        return band_in(self.files[0].stem, namer) if namer and is_one_band else None


def recognise_sources(paths: Sequence[Path]) -> list[tuple[list[Path], Keys]]:
    """Return the files of each source, and the keys of its [sources.NAME] table.

    All files of one sensor are one source. Other files are one source if they are the tiles or the
    dates of one layer. A missing coordinate system is returned as "?".
    """
    problems, inputs = Problems(), list[_Input]()
    for path in dict.fromkeys(paths):
        with problems.gather():
            inputs += _inputs(path)
    problems.raise_any()
    inputs = list({each.path: _with_sensor_of_other_band(each, inputs) for each in inputs}.values())
    groups = [group for sensor in SENSORS.values() for group in _groups(sensor, inputs)]
    order = {each.path: number for number, each in enumerate(inputs)}
    groups.sort(key=lambda group: order[group[0].path])
    return [([each.path for each in group], _keys(group, paths)) for group in groups]


def _examine(path: Path) -> _Input:
    files = find_rasters(path)
    try:
        raster, has_crs = read_header(files[0]), True
    except InputError:
        raster, has_crs = read_header(files[0], LONLAT), False
    sensor = _by_product(files) or _by_bands(files, raster) or _by_keyword(files[0], raster)
    return _Input(path, files, raster, sensor, has_crs)


def _inputs(path: Path) -> list[_Input]:
    """Examine a path. A folder that holds several layers or products is split into them."""
    whole = _examine(path)
    if not path.is_dir():
        return [whole]
    children = dict.fromkeys(path / file.file.relative_to(path).parts[0] for file in whole.files)
    loose = [file for file in whole.files if file.file.parent == path and not file.member]
    is_delivery = path.suffix == ".SAFE" or (loose and all(_by_product([file]) for file in loose))
    products = {product.name for file in whole.files if (product := _by_product([file]))}
    if is_delivery and len(products) == 1:
        return [whole]
    parts = [part for child in children for part in _inputs(child)]
    if whole.sensor and whole.sensor.kind in ("optical", "radar", "climate"):
        # Other files in the folder of one sensor are its previews and quality layers.
        others = {part.sensor.name for part in parts if part.sensor} - {whole.sensor.name}
        if not others or _is_one_product(path, loose, products):
            return [whole]
    return parts


def _is_one_product(folder: Path, loose: list[FileLocation], products: set[str | None]) -> bool:
    """Tell whether all files are named after their folder or a scene, as a product's DEM is."""
    scenes = {file.stem.rpartition("_")[0] for file in loose if _by_product([file])} - {""}
    named = (folder.name in file.stem or file.stem.startswith(tuple(scenes)) for file in loose)
    return len(products) == 1 and bool(loose) and all(named)


def _with_sensor_of_other_band(given: _Input, inputs: Sequence[_Input]) -> _Input:
    """Take a file's sensor from another band of the same image, if there is one.

    For example, x_B4.tif could come from any sensor, but x_B8A.tif shows which one it is.
    """
    for other in inputs if given.sensor is None else ():
        if other.sensor is None:
            continue
        named, other_named = given.band(other.sensor), other.band(other.sensor)
        if named and other_named and named[1] == other_named[1]:
            return replace(given, sensor=other.sensor)
    return given


def _groups(sensor: Sensor, inputs: Sequence[_Input]) -> list[list[_Input]]:
    own = {i.path: i for i in inputs if (i.sensor.name if i.sensor else None) == sensor.name}
    if sensor.kind not in ("plain", "classes"):
        return [list(own.values())] if own else []
    rasters = {path: each.raster for path, each in own.items()}
    groups = []
    for layer in group_layers(rasters, join_dates=sensor is not CLASSES):
        if sensor is CLASSES or not _looks_like_classes([own[path] for path in layer]):
            groups.append([own[path] for path in layer])
            continue
        for tiles in group_layers({path: rasters[path] for path in layer}, join_dates=False):
            groups.append([replace(own[path], sensor=CLASSES) for path in tiles])
    return groups


def _looks_like_classes(layer: list[_Input]) -> bool:
    if all(len(each.files) == 1 for each in layer):
        with suppress(InputError):  # the run reports a damaged file
            return holds_classes([each.raster for each in layer], layer[0].path.stem)
    return False


def _keys(group: list[_Input], given: Sequence[Path]) -> Keys:
    """Join files as the bands of one image, or as a series if a band repeats."""
    sensor = group[0].sensor or SENSORS[None]
    keys: Keys = {"sensor": sensor.name} if sensor.name else {}
    if not (sensor.default_crs or all(each.has_crs for each in group)):
        keys["crs"] = "?"
    unwanted = sensor.recognition.atmosphere_bands
    table = {named[0]: each.path for each in group if (named := each.band(sensor))}
    if len(table) == len(group):
        return keys | {"bands": {b: f for b, f in table.items() if b not in unwanted} or table}
    files = {file for each in group for file in each.files}
    folders = (path for path in given if path.is_dir() and group[0].path.is_relative_to(path))
    whole = next((path for path in folders if set(find_rasters(path)) == files), None)
    keys["path"] = whole or ([each.path for each in group] if group[1:] else group[0].path)
    held = _shared_bands(group, sensor) if unwanted else []
    if set(held) & set(unwanted) and (wanted := [band for band in held if band not in unwanted]):
        with suppress(InputError):  # another product is refused by the run, and has other bands
            names = [band.description for band in group[0].raster.bands]
            check_product(sensor.name, sorted(files), names)
            keys["bands"] = wanted
    return keys


def _shared_bands(group: list[_Input], sensor: Sensor) -> list[str]:
    """Return the bands that every stack has, or that the band files are named after."""
    namer = sensor.recognition.band_name or str
    loose = [f.stem for each in group if len(each.raster.bands) == 1 for f in each.files]
    stacks = [[band.description for band in each.raster.bands] for each in group]
    held = [bands_in(names, namer) for names in (loose, *stacks) if len(names) > 1]
    shared = set.intersection(*held) if held else set()
    known = (*sensor.roles[0].values(), *sensor.recognition.atmosphere_bands)
    return [band for band in known if band in shared]


def _by_product(files: list[FileLocation]) -> Sensor | None:
    names = [f"{one.file.name}/{one.member}".rstrip("/") for one in files]
    folders = {one.path.parent.name for one in files}
    for sensor in SENSORS.values():
        pattern, marker = sensor.recognition.product_pattern, sensor.recognition.folder_marker
        marked = [folder for folder in folders if marker and marker in folder]
        if pattern and any(re.search(pattern, name, re.I) for name in (*names, *marked)):
            return sensor
    return None


def _by_bands(files: list[FileLocation], raster: Raster) -> Sensor | None:
    is_stack = len(raster.bands) > 1
    names = [band.description for band in raster.bands] if is_stack else [f.stem for f in files]
    kinds = {
        sensor.kind
        for sensor in SENSORS.values()
        if (namer := sensor.recognition.band_name) and bands_in(names, namer)
    }
    if len(kinds) > 1:  # optical and radar bands together are no sensor's product
        return None
    for sensor in SENSORS.values():
        if (matches := sensor.recognition.matches_bands) and matches(names):
            return sensor
    return None


def _by_keyword(file: FileLocation, raster: Raster) -> Sensor | None:
    if len(raster.bands) > 1:
        return None
    name = f"{file.path.name} {raster.bands[0].description}".lower()
    found = set(name_parts(name))
    sensor = next((s for s in SENSORS.values() if found.intersection(s.recognition.keywords)), None)
    return None if sensor is CLASSES and SHARE.search(name) else sensor


def is_named_land_cover(file: FileLocation, raster: Raster) -> bool:
    """Tell whether the name of a class map shows it to be of land cover, and not of soil, say."""
    return (_by_product([file]) or _by_keyword(file, raster)) is CLASSES
