"""Landsat 4-9 Collection 2 Level-2: folders, tars, stacks and catalogues.

Bands are named by colour, since Landsat 8 renumbered them.
"""

import re
from dataclasses import replace

import numpy as np

from phytomass.core.errors import InputError
from phytomass.imagery.files import Entry
from phytomass.imagery.scene import Scene
from phytomass.imagery.sensors import products, stac
from phytomass.imagery.sensors.reflectance import check_plausible
from phytomass.imagery.sensors.request import Request

ROLES = {"B": "blue", "G": "green", "R": "red", "N": "nir", "S1": "swir1", "S2": "swir2"}
SURFACE = tuple(ROLES.values())
BANDS = ("coastal", *SURFACE)
SCALE, OFFSET = 2.75e-5, -0.2
PRODUCT = re.compile(r"L[CTEO]0([45789])_(L[12]\w\w)_\d{6}_(\d{8})_(\d{8})_(\d\d)_(?:T1|T2|RT)")

_OLI = dict(zip(("B1", "B2", "B3", "B4", "B5", "B6", "B7"), BANDS, strict=True))
_TM = dict(zip(("B1", "B2", "B3", "B4", "B5", "B7"), SURFACE, strict=True))
_COMMON_NAMES = {"nir08": "nir", "swir16": "swir1", "swir22": "swir2"} | {b: b for b in BANDS}
_MASKS = ("QA_PIXEL", "QA_RADSAT")
_FETCHED = (*SURFACE, *_MASKS)
_CODES = np.arange(2**16)


def band_name(word: str) -> str | None:
    """Numbered bands keep their numbers until the satellite is known."""
    name = re.sub(r"^(SR_)?B0?", "B", word.upper())
    known = name in (*_OLI, *_MASKS, "ST_B6", "ST_B10")
    return name if known else _COMMON_NAMES.get(word.lower())


def read(request: Request) -> list[Scene]:
    if request.settings.catalogue:
        found = stac.search(request, band_name, products.fetched(request, band_name, _FETCHED))
        scenes = [_coloured(request, scene, _OLI, SURFACE) for _, scene in found]
    else:
        scenes = [_described(request, *pair) for pair in products.gather(request, band_name)]
    return [_scaled(request, scene) for scene in request.in_season(scenes)]


def _described(request: Request, entry: Entry, scene: Scene) -> Scene:
    product = PRODUCT.search(entry.stem)
    if re.match(r"L[CTEM]\d{14}", entry.stem) or (product and product[2].startswith("L1")):
        raise InputError(
            f"{entry.path} is a Level-1 product, not surface reflectance. Download Collection 2 "
            "Level-2, or leave out `sensor` to use its numbers as they are."
        )
    numbering = _numbering(request, entry, scene)
    asked = request.band_list or request.band_files
    scene = _coloured(request, scene, numbering, SURFACE if product and not asked else BANDS)
    if product is None:
        return scene
    scene = replace(scene, processed=product[4])
    for file in entry.nearby(rf"{product[0]}_MTL\.txt"):
        return _with_metadata(scene, file, numbering)
    return scene


def _numbering(request: Request, entry: Entry, scene: Scene) -> dict[str, str]:
    named = re.search(r"(?<![A-Z])L[CTEO]0([45789])(?!\d)", entry.stem)
    if platform := request.settings.platform or (named and int(named[1])):
        return _OLI if platform >= 8 else _TM
    held = set(scene.bands)
    six = scene.band("B6").description.upper() if "B6" in held else ""
    if "ST_B10" in held or "SR_B6" in six or not held & set(_OLI):
        return _OLI
    if "ST_B6" in held or held - set(_MASKS) == set(_TM):
        return _TM
    raise InputError(
        f"Nothing tells which Landsat took {scene.name}, and B4 is red on 8 and 9 but near "
        "infrared on 4, 5 and 7. Set `platform`, as in platform = 8."
    )


def _coloured(
    request: Request, scene: Scene, numbering: dict[str, str], usual: tuple[str, ...]
) -> Scene:
    def colour(word: str) -> str | None:
        name = band_name(word) or ""
        return numbering.get(name, name) or None

    layers = [
        replace(layer, bands={numbering.get(name, name): b for name, b in layer.bands.items()})
        for layer in scene.layers
    ]
    scene = replace(scene, layers=tuple(layers), overpass=str(scene.date or ""))
    scene = scene.recoded(["QA_PIXEL"], clear=_CODES & 0b111111 == 0)  # fill, cloud, shadow, snow
    saturated = sum(1 << int(number[1]) - 1 for number in numbering)
    scene = scene.recoded(["QA_RADSAT"], clear=_CODES & saturated == 0)
    if "QA_PIXEL" not in scene.masks and request.settings.cloud_mask:
        request.decide("no cloud is masked in scenes that have no QA_PIXEL.")
    order = BANDS if request.band_list else usual
    return products.with_optical_gaps(products.chosen(request, scene, colour, order))


def _with_metadata(scene: Scene, file: Entry, numbering: dict[str, str]) -> Scene:
    """The MTL repeats its scaling keys for Level 1, so only the Level-2 group is read."""
    text = file.read().decode("ascii", "replace")
    group = re.search(r"GROUP = LEVEL2_SURFACE_REFLECTANCE_PARAMETERS(.*?)END_GROUP", text, re.S)
    number = r" = (-?\d+\.?\d*(?:[eE][-+]?\d+)?)"
    for kind, band, value in re.findall(
        rf"REFLECTANCE_(MULT|ADD)_BAND_(\d){number}", group[1] if group else ""
    ):
        change = {"scale" if kind == "MULT" else "offset": float(value)}
        scene = scene.recoded([numbering.get(f"B{band}", "")], **change)
    angles = dict(re.findall(rf"SUN_(ELEVATION|AZIMUTH){number}", text))
    sun = (float(angles["ELEVATION"]), float(angles["AZIMUTH"])) if len(angles) == 2 else None
    return replace(scene, sun=sun, metadata=(str(file.file),))


def _scaled(request: Request, scene: Scene) -> Scene:
    probes: list[str] = [band for band in ("red", "nir") if band in scene.bands] or [scene.bands[0]]
    if not scene.band(probes[0]).is_scaled:
        scale = request.settings.scale or _stored_scale(request, scene, probes)
        scene = scene.recoded(scale=scale, offset=OFFSET if np.isclose(scale, SCALE) else 0.0)
    scene = request.overridden(scene)
    band = scene.band(probes[0])
    scene = scene.recoded(fills=(0, 65535)) if band.offset else scene
    check_plausible(scene, request.sample(scene, probes))
    request.decide(f"reflectance = stored * {band.scale:g} {band.offset:+g}.")
    return scene


def _stored_scale(request: Request, scene: Scene, probes: list[str]) -> float:
    """Collection 2 stores a reflectance of zero as 7273."""
    stored = request.sample(scene, probes)
    if not stored.size or np.percentile(stored, 10) > 6000:
        return SCALE
    if np.median(stored) < 2:
        return 1.0
    raise InputError(
        f"{scene.name} holds numbers around {np.median(stored):.0f}, which are neither reflectance "
        "nor Collection 2's. Set `scale` and `offset`: 0.0001 and 0 for reflectance * 10000."
    )
