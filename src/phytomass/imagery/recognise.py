"""Recognise the sensor of a file or folder, for `phytomass init`."""

import re
from pathlib import Path
from typing import Any

from phytomass.core.errors import InputError
from phytomass.geo.projection import LONLAT
from phytomass.imagery.files import FileLocation, find_rasters
from phytomass.imagery.raster import Raster, read_header
from phytomass.imagery.sensors.band_names import band_in, bands_in, words
from phytomass.imagery.sensors.registry import SENSORS
from phytomass.imagery.sensors.spec import Sensor


def recognise(path: Path) -> dict[str, Any]:
    """Return the keys of a [sources.NAME] table that follow from file names and headers.

    The file of a single band is returned as a `bands` table, which the caller can merge with the
    other bands. A missing coordinate system is returned as "?".
    """
    files = find_rasters(path)
    try:
        raster, missing = read_header(files[0]), {}
    except InputError:
        raster, missing = read_header(files[0], LONLAT), {"crs": "?"}
    sensor = _by_product(files) or _by_bands(files, raster) or _by_keyword(files[0], raster)
    if sensor is None:
        return {"path": path, **missing}
    keys = {"sensor": sensor.name, **({} if sensor.default_crs else missing)}
    is_one_band = files == [FileLocation(path)] and len(raster.bands) == 1
    if is_one_band and (named := band_of_file(sensor.name, files[0].stem)):
        return {**keys, "bands": {named[0]: path}}
    return {**keys, "path": path}


def band_of_file(sensor: str | None, stem: str) -> tuple[str, str] | None:
    """Return the sensor's band that a file's name mentions, and the rest of the name."""
    namer = SENSORS[sensor].recognition.band_name
    return band_in(stem, namer) if namer else None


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
    found = set(words(f"{file.path.name} {raster.bands[0].description}".lower()))
    return next((s for s in SENSORS.values() if found.intersection(s.recognition.keywords)), None)
