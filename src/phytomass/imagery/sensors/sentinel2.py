"""Sentinel-2 Level-2A: SAFE products, folders of band files, stacks and catalogues."""

import re
from dataclasses import replace

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.imagery.scene import Scene
from phytomass.imagery.sensors import products, stac
from phytomass.imagery.sensors.reflectance import Evidence, check_plausible, offset_evidence
from phytomass.imagery.sensors.request import Request
from phytomass.imagery.sensors.safe import OFFSET, Facts, facts_beside, facts_of

_COMMON_NAMES = {
    "coastal": "B1",
    "blue": "B2",
    "green": "B3",
    "red": "B4",
    "rededge1": "B5",
    "rededge2": "B6",
    "rededge3": "B7",
    "nir": "B8",
    "nir08": "B8A",
    "nir09": "B9",
    "swir16": "B11",
    "swir22": "B12",
}
BANDS = tuple(_COMMON_NAMES.values())
SURFACE = tuple(band for band in BANDS if band not in ("B1", "B9"))  # those two are for the air
ROLES = dict(zip(("B", "G", "R", "RE1", "RE2", "RE3", "N", "N2", "S1", "S2"), SURFACE, strict=True))
CLEAR_CLASSES = (2, 4, 5, 6, 7)  # terrain shadow, vegetation, bare, water, unclassified

_PROBES: tuple[str, ...] = ("B2", "B4", "B8", "B8A")  # the bands that show the offset
_CODES = np.arange(2**16)
_SETTLE = (
    "Set offset = -0.1 if the numbers hold the 1000 added from processing baseline 04.00, or "
    "offset = 0 if not, as in Earth Engine's harmonised collection."
)


def band_name(word: str) -> str | None:
    name = _COMMON_NAMES.get(word.lower()) or re.sub(r"^B0", "B", word.upper())
    return name if name in (*BANDS, "SCL", "QA60") else None


def read(request: Request) -> list[Scene]:
    if request.settings.catalogue:
        wanted = products.fetched(request, band_name, (*SURFACE, "SCL"))
        found = [(facts_of(item), s) for item, s in stac.search(request, band_name, wanted)]
    else:
        found = [(facts_beside(entry), s) for entry, s in products.gather(request, band_name)]
    described = [(facts, _described(request, scene, facts)) for facts, scene in found]
    kept = {id(scene) for scene in request.in_season([scene for _, scene in described])}
    scaled = [_scaled(request, scene, facts) for facts, scene in described if id(scene) in kept]
    if not any(scaled):
        raise InputError(f"No scene has clear pixels by which to check the offset. {_SETTLE}")
    return [_finished(request, scene) for scene in scaled if scene]


def _described(request: Request, scene: Scene, facts: Facts) -> Scene:
    clear = np.isin(_CODES, request.settings.clear_classes or CLEAR_CLASSES)
    scene = scene.recoded(["SCL"], clear=clear).recoded(["QA60"], clear=_CODES & 0b11 << 10 == 0)
    scene = scene.only([*scene.bands, *(scene.masks if request.settings.cloud_mask else ())])
    day = facts.date or scene.date
    return replace(
        products.with_optical_gaps(scene.recoded(fills=(65535,))),  # saturated
        name=facts.name or scene.name,
        date=day,
        sun=facts.sun,
        overpass=str(day or ""),
        processed=facts.processed,
        metadata=facts.files,
    )


def _finished(request: Request, scene: Scene) -> Scene:
    """A whole product's 60 m bands are used only when they are listed."""
    is_product = scene.metadata or request.settings.catalogue
    asked = request.band_list or request.band_files
    scene = products.chosen(
        request, scene, band_name, SURFACE if is_product and not asked else BANDS
    )
    if scene.masks == ("QA60",):
        request.warn(
            "clouds are masked by QA60 alone, which marks no shadows and is empty from "
            "25 January 2022 to 28 February 2024. Export SCL with the bands."
        )
    elif not scene.masks and request.settings.cloud_mask:
        request.decide("no cloud is masked in scenes that have neither SCL nor QA60.")
    return scene


def _scaled(request: Request, scene: Scene, facts: Facts) -> Scene | None:
    """In reflectance; None for a scene too cloudy to settle a doubtful offset."""
    if not scene.bands:
        raise InputError(f"{scene.name} has a mask but no bands. Keep them in one folder.")
    tagged = scene.band(scene.bands[0])
    if tagged.is_scaled and facts.scale is None:
        facts = replace(facts, scale=tagged.scale, offset=tagged.offset or facts.offset)
    probes = [band for band in _PROBES if band in scene.bands][:3] or [scene.bands[0]]
    stored = request.sample(scene.recoded(scale=1.0, offset=0.0), probes)
    scale = request.settings.scale or facts.scale or _stored_scale(scene, stored)
    check_plausible(scene := scene.recoded(scale=scale, offset=0.0), stored * scale)
    evidence = _evidence(probes, stored * scale)
    if evidence != ("present" if facts.offset else "absent") and stored.size:
        evidence = _evidence(probes, request.sample(scene, probes, patches=16))
    if (offset := _offset(request, scene, facts, evidence)) is None:
        request.decide(f"{scene.name} is left out, having no clear pixels to check its offset by.")
        return None
    request.decide(f"in {scene.name}, reflectance = stored * {scale:g} {offset:+g}.")
    scene = scene.recoded(offset=offset, fills=(0, 65535) if offset else (65535,))
    check_plausible(scene, stored * scale + offset)
    for band, own in facts.band_offsets.items() if request.settings.offset is None else ():
        scene = scene.recoded([band], offset=own)
    return scene


def _stored_scale(scene: Scene, stored: Array) -> float:
    if not stored.size and scene.layers[0].raster.dtype.startswith("float"):
        raise InputError(
            f"{scene.name} has too few clear pixels to tell reflectance from stored numbers. "
            "Set scale = 1 for the first, or scale = 0.0001 for the second."
        )
    return 1.0 if stored.size and np.median(stored) < 2 else 1e-4


def _evidence(probes: list[str], reflectance: Array) -> Evidence:
    bands = dict(zip(probes, reflectance, strict=True))
    red = bands.get("B4", reflectance[0])
    return offset_evidence(bands.get("B2", red), red, bands.get("B8", bands.get("B8A", red)))


def _offset(request: Request, scene: Scene, facts: Facts, evidence: Evidence) -> float | None:
    given = request.settings.offset
    stated = facts.offset if given is None else given
    if stated is None or (facts.doubtful and given is None):
        if evidence == "absent":
            return 0.0
        if evidence == "no pixels":
            return None
        if evidence == "present" and facts.doubtful:
            return OFFSET
        hint = "seems to" if evidence == "present" else "may"
        raise InputError(
            f"{scene.name} {hint} hold Sentinel-2's baseline offset: it has almost no dark "
            f"pixels, and no reliable metadata. {_SETTLE}"
        )
    if evidence == ("absent" if stated else "present"):
        sign = "makes much reflectance negative" if stated else "leaves no dark pixel in vegetation"
        if given is None:
            raise InputError(f"The declared offset of {scene.name}, {stated:g}, {sign}. {_SETTLE}")
        request.warn(f"offset = {given:g} {sign} in {scene.name}. {_SETTLE}")
    return stated
