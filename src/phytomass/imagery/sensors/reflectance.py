"""Check the scale and offset of optical imagery against its pixels."""

from typing import Literal

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.imagery.scene import Scene

OffsetEvidence = Literal["absent", "present", "unclear", "no pixels"]


def offset_evidence(blue: Array, red: Array, near: Array) -> OffsetEvidence:
    """Tell whether clear pixels, scaled with no offset, still hold Sentinel-2's added 0.1.

    Vegetation and water reflect only a few per cent of blue and red. So if many pixels are well
    below 0.1, the offset is absent. If there is vegetation and almost no pixel is below 0.1, it is
    present. Desert and snow give no evidence.
    """
    if len(red) < 25:
        return "no pixels"
    darkest = np.minimum(blue, red)
    if np.mean(darkest < 0.08) > 0.05:
        return "absent"
    green_cover = np.mean((near - red > 0.15) & (red < 0.16))
    return "present" if green_cover > 0.05 and np.mean(darkest < 0.095) < 0.005 else "unclear"


def check_plausible(scene: Scene, reflectance: Array) -> None:
    """Raise InputError if the typical value of a sample cannot be a reflectance."""
    typical = float(np.median(reflectance, axis=1).max()) if reflectance.size else 0.1
    if not -0.05 < typical < 1.6 or 0 < typical < 1e-3:
        band = scene.band(scene.bands[0])
        raise InputError(
            f"{scene.name} has a typical reflectance of {typical:.4g} with scale {band.scale:g} "
            f"and offset {band.offset:g}, but reflectance lies between 0 and 1. "
            "Set `scale` and `offset` so that it is stored * scale + offset."
        )
