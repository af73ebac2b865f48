"""PALSAR mosaics and Sentinel-1, as backscattered power."""

import datetime as dt
import re
from collections import defaultdict

import numpy as np

from phytomass.core.errors import InputError, listing
from phytomass.imagery.layer import COMMON_FILLS, Layer
from phytomass.imagery.scene import Scene
from phytomass.imagery.sensors import products, stac
from phytomass.imagery.sensors.request import Request

BANDS = ("HH", "HV", "VV", "VH")
ROLES = ({"CO": "HH", "CROSS": "HV"}, {"CO": "VV", "CROSS": "VH"})
MOSAIC_TILE = re.compile(r"[NS]\d\d[EW]\d{3}_(\d{4}|\d\d)(?!\d)")

_USABLE = (1, 4, 50, 255)  # land and water; 1 to 4 are for gaps filled from ScanSAR
_UNUSABLE = (0, 2, 3, 100, 150)  # no data, layover and shadow


def polarisation(word: str) -> str | None:
    name = word.upper().removeprefix("SL_")
    return name if name in BANDS else None


def palsar_band(word: str) -> str | None:
    return "mask" if word.lower() in ("mask", "qa") else polarisation(word)


def read(request: Request) -> list[Scene]:
    is_palsar = request.settings.sensor == "palsar"
    namer = palsar_band if is_palsar else polarisation
    if request.settings.catalogue:
        found = [scene for _, scene in stac.search(request, namer)]
        # A swath's box can meet the area where its pixels do not.
        scenes = [one for one in found if request.sample(one, one.bands[:1]).size] or found
    else:
        scenes = [scene for _, scene in products.gather(request, namer)]
    scenes = request.in_season(_yearly(scenes) if is_palsar else scenes)
    usable = np.isin(np.arange(2**16), _USABLE)
    masked = (scene.recoded(["mask"], clear=usable) for scene in scenes)
    return [_in_power(request, products.chosen(request, scene, namer, BANDS)) for scene in masked]


def _yearly(scenes: list[Scene]) -> list[Scene]:
    """The tiles of one year's mosaic are one scene, dated the middle of that year."""
    years: dict[int, list[Layer]] = defaultdict(list)
    others = []
    for scene in scenes:
        if tile := MOSAIC_TILE.search(scene.name):
            years[2000 + int(tile[1]) % 100] += scene.layers
        else:
            others.append(scene)
    mosaics = [Scene(f"the {y} mosaic", tuple(years[y]), dt.date(y, 7, 1)) for y in years]
    return [*mosaics, *others]


def _in_power(request: Request, scene: Scene) -> Scene:
    scene = request.overridden(scene).recoded(fills=COMMON_FILLS)
    units = request.settings.units or _units(request, scene)
    request.decide(f"{scene.name} is read as {units}, and averaged as power.")
    if units == "dB":
        request.check_border(scene)
    if scene.masks:
        _report_unknown_codes(request, scene)
    return scene.recoded(units=units, **({"fills": (0, 1)} if units == "DN" else {}))


def _units(request: Request, scene: Scene) -> str:
    """Over land, decibels are negative, power is under one, and amplitude is in the hundreds."""
    is_palsar = request.settings.sensor == "palsar"
    layer = next(layer for layer in scene.layers if scene.bands[0] in layer.bands)
    if is_palsar and layer.raster.dtype == "uint16" and not scene.band(scene.bands[0]).is_scaled:
        return "DN"
    values = request.sample(scene.recoded(fills=(0, *COMMON_FILLS)), scene.bands[:1])
    typical = float(np.median(values)) if values.size else np.nan
    if -50 < typical < 0:
        return "dB"
    if 0 < typical < 1.5:
        return "power"
    if is_palsar and typical > 100:
        return "DN"
    found = f"has values around {typical:.4g}" if values.size else "has no pixels to judge by"
    raise InputError(
        f"{scene.name} {found}, so it is not evidently calibrated backscatter. "
        'Set units = "dB" or "power", with `scale` if it is stored in hundredths, say.'
    )


def _report_unknown_codes(request: Request, scene: Scene) -> None:
    codes = request.sample(scene.only(["mask"]).recoded(["mask"], clear=None), ["mask"])
    if unknown := np.setdiff1d(codes, (*_USABLE, *_UNUSABLE)).astype(int).tolist():
        request.warn(f"the mask of {scene.name} has unknown codes, left out: {listing(unknown)}.")
