"""Check the scale, offset and processing level of optical imagery against its pixels."""

from typing import Literal

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.imagery.scene import Scene
from phytomass.imagery.scene_file import COMMON_FILLS

OffsetEvidence = Literal["absent", "present", "unclear", "no pixels"]

FILLS = (*COMMON_FILLS, 32767.0, 65535.0)  # for reflectance * 10000, which never reaches them

_MIN_PIXELS = 25
_LOWEST_MEDIAN = -0.03  # atmospheric correction can leave water slightly below zero
_BROWSER_ADVICE = (
    "For a {}-bit download from Copernicus Browser, set scale = {:.6g} and offset = 0."
)


def offset_evidence(blue: Array, red: Array, near: Array) -> OffsetEvidence:
    """Tell whether clear pixels, scaled with no offset, still hold Sentinel-2's added 0.1.

    Vegetation and water reflect only a few per cent of blue and red. So if many pixels are well
    below 0.1, the offset is absent. If there is vegetation and almost no pixel is below 0.1, it is
    present. Desert and snow give no evidence. Nor do dark pixels beside vegetation that is all too
    bright, since they may be fill, or water with a negative reflectance.
    """
    if len(red) < _MIN_PIXELS:
        return "no pixels"
    darkest = np.minimum(blue, red)
    leaves = (near - red > 0.15) & (red < 0.16)
    is_green = leaves.mean() > 0.05
    if np.mean(darkest < 0.08) > 0.05:
        return "unclear" if is_green and np.mean(darkest[leaves] < 0.09) < 0.05 else "absent"
    return "present" if is_green and np.mean(darkest < 0.095) < 0.005 else "unclear"


def stored_scale(scene: Scene, stored: Array) -> float:
    """Tell from a sample whether a scene stores reflectance, or reflectance * 10000."""
    dtype = next(file for file in scene.files if scene.bands[0] in file.bands).raster.dtype
    if dtype == "uint8":
        raise InputError(
            f"{scene.name} holds 8-bit numbers and declares no scale. "
            f"{_BROWSER_ADVICE.format(8, 1 / 255)} A picture made for display holds no "
            "reflectance: leave out `sensor` to use its numbers as they are."
        )
    if not stored.size and dtype.startswith("float"):  # all is cloud, which has the same scale
        stored = scene.only(scene.bands[:1]).sample(scene.bands[:1], patches=1)
    if any(file.raster.dtype.startswith("float") for file in scene.files):
        _check_one_scale(scene)
    return 1.0 if stored.size and np.median(stored) < 2 else 1e-4


def _check_one_scale(scene: Scene) -> None:
    """Raise InputError if only some bands were converted to reflectance."""
    sample = dict(zip(scene.bands, np.abs(scene.sample(scene.bands, patches=1)), strict=True))
    converted = [band for band, values in sample.items() if values.any() and values.max() < 2]
    if converted and any(np.median(values) > 20 for values in sample.values()):
        raise InputError(
            f"In {scene.name}, reflectance is between 0 and 1 in {listing(converted)}, but is "
            "multiplied in the other bands. Export all the bands with the same scale."
        )


def bands_to_check(scene: Scene) -> list[str]:
    """Return red and near infrared, whose values show the scaling, or else the first band."""
    return [band for band in scene.bands if band in ("red", "nir")] or [scene.bands[0]]


def check_plausible(scene: Scene, reflectance: Array) -> None:
    """Raise InputError if the typical values of a sample, by band, cannot be reflectance."""
    if not reflectance.size:
        return
    medians = np.median(reflectance, axis=1)
    typical = float(medians.max())
    # Only snow and cloud are this bright, and they are bright in visible light too.
    darkest = float(medians.min())
    too_bright = typical > (0.8 if darkest > 0.08 else 1) and darkest < typical / 2
    # Leaves are much brighter in near infrared, the last band, and are never this dark there.
    too_dark = 0 < 4 * darkest < medians[-1] < 0.05
    is_negative = darkest < _LOWEST_MEDIAN
    if too_bright or too_dark or is_negative or typical >= 1.6 or 0 < typical < 1e-3:
        typical = darkest if is_negative else typical
        band = scene.band(scene.bands[0])
        is_16_bit = too_bright and scene.files[0].raster.dtype == "uint16" and band.scale == 1e-4
        raise InputError(
            f"{scene.name} has a typical reflectance of {typical:.4g} with scale {band.scale:g} "
            f"and offset {band.offset:g}, which no land surface has. "
            "Set `scale` and `offset` so that reflectance is stored * scale + offset. "
            "If the values are not reflectance, leave out `sensor`. "
            f"{_BROWSER_ADVICE.format(16, 1 / 65535) if is_16_bit else ''}".strip()
        )


def check_atmosphere_removed(scene: Scene, bands: tuple[str, str, str, str]) -> None:
    """Raise InputError if the blue, green, red and near-infrared `bands` show scattered light.

    At the surface, leaves reflect less blue than green. At the top of the atmosphere, Rayleigh
    scattering makes blue the brightest visible band.
    """
    if not set(bands) <= set(scene.bands):
        return
    blue, green, red, near = scene.sample(bands, patches=3)
    leaves = near - red > 0.12
    bluish = (blue - red > 0.02) & (blue > green)
    if leaves.sum() >= _MIN_PIXELS and bluish[leaves].mean() > 0.8:
        raise InputError(
            f"{scene.name} seems to be a Level-1 product, not surface reflectance: its vegetation "
            "is brighter in blue than in green. Download Level-2, or leave out `sensor` to use "
            "its numbers as they are. If it is surface reflectance under haze, confirm that with "
            f"scale = {scene.band(bands[0]).scale:g}."
        )
