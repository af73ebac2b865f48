"""Telling what a file or folder holds, for a first study file."""

import re
from pathlib import Path
from typing import Any

from phytomass.core.errors import InputError
from phytomass.geo.projection import LONLAT
from phytomass.imagery.files import Entry, find_rasters
from phytomass.imagery.raster import Raster, describe
from phytomass.imagery.sensors import landsat, radar, sentinel2
from phytomass.imagery.sensors.products import band_in
from phytomass.imagery.sensors.request import Namer, words

_NAMES = {
    "sentinel-2": r"MSIL2A|S2[A-D]_\w+_L2A|T\d\d[A-Z]{3}_\d{8}T\d{6}_",
    "landsat": r"L[CTE]0[45789]_L2S[PR]_",
    "palsar": rf"{radar.MOSAIC_TILE.pattern}|palsar.*[\W_]H[HV](?![a-z])",
    "terraclimate": r"terraclimate.*\.nc$",
}
_WORDS = {
    "dem": {"dem", "dsm", "dtm", "srtm", "nasadem", "elevation", "hgt"},
    "classes": {"worldcover", "landcover", "lc", "lulc", "classes", "corine", "fnf"},
}
_NAMERS: dict[str, Namer] = {
    "sentinel-2": sentinel2.band_name,
    "sentinel-1": radar.polarisation,
    "palsar": radar.polarisation,
}


def recognise(path: Path) -> dict[str, Any]:
    """The keys of a [sources.NAME] table that can be told from names and headers.

    A lone band file comes back as a `bands` table, to be merged with its fellows. A missing
    coordinate system is given as "?".
    """
    entries = find_rasters(path)
    try:
        raster, missing = describe(entries[0]), {}
    except InputError:
        raster, missing = describe(entries[0], LONLAT), {"crs": "?"}
    sensor = _by_product(entries) or _by_bands(entries, raster) or _by_word(entries[0], raster)
    if sensor is None:
        return {"path": path, **missing}
    keys = {"sensor": sensor} | ({} if sensor == "terraclimate" else missing)
    is_lone_band = entries == [Entry(path)] and len(raster.bands) == 1 and sensor in _NAMERS
    if is_lone_band and (named := band_in(entries[0].stem, _NAMERS[sensor])):
        return {**keys, "bands": {named[0]: path}}
    return {**keys, "path": path}


def _by_product(entries: list[Entry]) -> str | None:
    names = [f"{entry.file.name}/{entry.member}".rstrip("/") for entry in entries]
    names += [entry.path.parent.name for entry in entries if "L2A" in entry.path.parent.name]
    found = (s for s, pattern in _NAMES.items() if any(re.search(pattern, n, re.I) for n in names))
    return next(found, None)


def _by_bands(entries: list[Entry], raster: Raster) -> str | None:
    stack = len(raster.bands) > 1
    names = [band.description for band in raster.bands] if stack else [e.stem for e in entries]

    def bands(namer: Namer) -> set[str]:
        return {found[0] for name in names if (found := band_in(name, namer))}

    optical, polarisations = bands(sentinel2.band_name), bands(radar.polarisation)
    if optical and polarisations:
        return None
    if any(name.upper().startswith("SR_B") for name in names) and bands(landsat.band_name):
        return "landsat"
    if optical & {"B8A", "B12", "SCL", "QA60"} or any(re.search(r"B0\d", n) for n in names):
        return "sentinel-2" if optical else None
    if polarisations:
        return "sentinel-1" if polarisations & {"VV", "VH"} else "palsar"
    return None


def _by_word(entry: Entry, raster: Raster) -> str | None:
    said = set(words(f"{entry.path.name} {raster.bands[0].description}".lower()))
    fitting = (sensor for sensor, hints in _WORDS.items() if said & hints)
    return next(fitting, None) if len(raster.bands) == 1 else None
