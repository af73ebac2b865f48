"""Read PALSAR mosaics and Sentinel-1 as backscattered power."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from phytomass.core.errors import InputError, listing
from phytomass.imagery.scene import Scene
from phytomass.imagery.scene_file import COMMON_FILLS, SceneFile
from phytomass.imagery.sensors import band_files, stac
from phytomass.imagery.sensors.context import SourceContext
from phytomass.imagery.sensors.spec import BandNamer, Catalogue, Recognition, Sensor

BANDS = ("HH", "HV", "VV", "VH")
_HORIZONTAL = {"CO": "HH", "CROSS": "HV"}
_VERTICAL = {"CO": "VV", "CROSS": "VH"}
MOSAIC_TILE = re.compile(r"[NS]\d\d[EW]\d{3}_(\d{4}|\d\d)(?!\d)")

_USABLE = (1, 4, 50, 255)  # land and water; 1 to 4 are for gaps filled from ScanSAR
_UNUSABLE = (0, 2, 3, 100, 150)  # no data, layover and shadow


def polarisation(word: str) -> str | None:
    name = word.upper().removeprefix("SL_")
    return name if name in BANDS else None


def palsar_band(word: str) -> str | None:
    return "mask" if word.lower() in ("mask", "qa") else polarisation(word)


def read_palsar(context: SourceContext) -> list[Scene]:
    scenes = context.within_dates(_merge_yearly_tiles(_find_scenes(context, palsar_band)))
    usable = np.isin(np.arange(2**16), _USABLE)
    masked = (scene.with_decoding(["mask"], clear=usable) for scene in scenes)
    selected = (band_files.select_bands(context, scene, palsar_band, BANDS) for scene in masked)
    return [_in_power(context, scene, may_be_dn=True) for scene in selected]


def read_sentinel1(context: SourceContext) -> list[Scene]:
    scenes = context.within_dates(_find_scenes(context, polarisation))
    selected = (band_files.select_bands(context, scene, polarisation, BANDS) for scene in scenes)
    return [_in_power(context, scene, may_be_dn=False) for scene in selected]


def _find_scenes(context: SourceContext, namer: BandNamer) -> list[Scene]:
    if not context.settings.catalogue:
        return [scene for _, scene in band_files.group_into_scenes(context, namer)]
    found = [scene for _, scene in stac.search(context, namer)]
    # The bounding box of a swath can overlap the area even if its pixels do not.
    return [scene for scene in found if context.sample(scene, scene.bands[:1]).size] or found


def _merge_yearly_tiles(scenes: list[Scene]) -> list[Scene]:
    """Make one scene, dated 1 July, from the tiles of each year's mosaic."""
    years: dict[int, list[SceneFile]] = defaultdict(list)
    others = []
    for scene in scenes:
        if tile := MOSAIC_TILE.search(scene.name):
            years[2000 + int(tile[1]) % 100] += scene.files
        else:
            others.append(scene)
    mosaics = [Scene(f"the {y} mosaic", tuple(years[y]), dt.date(y, 7, 1)) for y in years]
    return [*mosaics, *others]


def _in_power(context: SourceContext, scene: Scene, may_be_dn: bool) -> Scene:
    scene = context.with_user_scaling(scene).with_decoding(fills=COMMON_FILLS)
    units = context.settings.units or _detect_units(context, scene, may_be_dn)
    context.decide(f"{scene.name} is read as {units}, and averaged as power.")
    if units == "dB":
        context.check_border(scene)
    if scene.masks:
        _report_unknown_codes(context, scene)
    return scene.with_decoding(units=units, **({"fills": (0, 1)} if units == "DN" else {}))


def _detect_units(context: SourceContext, scene: Scene, may_be_dn: bool) -> str:
    """Tell the units from the values.

    Over land, decibels are negative, power is below one, and PALSAR's digital numbers (DN) are in
    the hundreds or more.
    """
    file = next(file for file in scene.files if scene.bands[0] in file.bands)
    if may_be_dn and file.raster.dtype == "uint16" and not scene.band(scene.bands[0]).is_scaled:
        return "DN"
    values = context.sample(scene.with_decoding(fills=(0, *COMMON_FILLS)), scene.bands[:1])
    typical = float(np.median(values)) if values.size else np.nan
    if -50 < typical < 0:
        return "dB"
    if 0 < typical < 1.5:
        return "power"
    if may_be_dn and typical > 100:
        return "DN"
    found = f"has values around {typical:.4g}" if values.size else "has no valid pixels"
    raise InputError(
        f"{scene.name} {found}, so its units are not clear. "
        'Set units = "dB" or "power". Also set `scale` if the values are stored multiplied, '
        "for example scale = 0.01 for hundredths."
    )


def _report_unknown_codes(context: SourceContext, scene: Scene) -> None:
    codes = context.sample(scene.only(["mask"]).with_decoding(["mask"], clear=None), ["mask"])
    if unknown := np.setdiff1d(codes, (*_USABLE, *_UNUSABLE)).astype(int).tolist():
        context.warn(
            f"the mask of {scene.name} has unknown codes, read as gaps: {listing(unknown)}."
        )


def _matches_sentinel1(names: Sequence[str]) -> bool:
    return bool(band_files.bands_in(names, polarisation) & {"VV", "VH"})


def _matches_palsar(names: Sequence[str]) -> bool:
    return bool(band_files.bands_in(names, polarisation)) and not _matches_sentinel1(names)


PALSAR = Sensor(
    name="palsar",
    label="PALSAR",
    kind="radar",
    read=read_palsar,
    roles=(_HORIZONTAL, _VERTICAL),
    keys=("units",),
    catalogue=Catalogue(("alos-palsar-mosaic",)),
    recognition=Recognition(
        product_pattern=rf"{MOSAIC_TILE.pattern}|palsar.*[\W_]H[HV](?![a-z])",
        matches_bands=_matches_palsar,
        band_name=polarisation,
    ),
    yearly=True,
)
SENTINEL_1 = Sensor(
    name="sentinel-1",
    label="Sentinel-1",
    kind="radar",
    read=read_sentinel1,
    roles=(_VERTICAL, _HORIZONTAL),
    keys=("units",),
    catalogue=Catalogue(("sentinel-1-rtc",)),
    recognition=Recognition(matches_bands=_matches_sentinel1, band_name=polarisation),
    short_name="s1",
)
