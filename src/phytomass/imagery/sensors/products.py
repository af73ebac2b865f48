"""Refuse products whose band names resemble a sensor's, but mean something else."""

import re
from collections.abc import Sequence

from phytomass.core.errors import InputError
from phytomass.imagery.files import FileLocation

_AS_THEY_ARE = "or leave out `sensor` to use its numbers as they are"
_LANDSAT = r"(?<![A-Z])L[CTEO]0[45789]_L[12]|Landsat_[\d-]+_|\bSR_B\d"
_SENTINEL_2 = r"MSIL(1C|2A)|S2[A-D]_\w+_L(1C|2A)|T\d\d[A-Z]{3}_\d{8}T\d{6}_|(\b|_)B(8A|12)(\b|_)"


def check_product(sensor: str | None, files: Sequence[FileLocation], bands: Sequence[str]) -> None:
    """Raise InputError if the names of a scene's files and bands belong to another product."""
    path = files[0].path
    names = " ".join([*(file.stem for file in files), *bands])

    def mentions(pattern: str, text: str = names) -> bool:
        return bool(re.search(pattern, text, re.I))

    def has_band(pattern: str) -> bool:
        return mentions(rf"(?<![A-Z\d])(?<!ST_)(?:{pattern})(?![A-Z\d])", " ".join(bands) or names)

    if sensor not in ("sentinel-2", "landsat"):
        return
    is_landsat = sensor == "landsat"
    has_hls_mask = has_band("Fmask|QA" if mentions("HLS") else "Fmask")
    if mentions(r"HLS[._]?[LS]30" if is_landsat else r"HLS[._]?L30") or has_hls_mask:
        own_mask = " If the Fmask is your own, apply it to the bands and remove it."
        raise InputError(
            f'{path} is an HLS product, which has its own bands. Set sensor = "hls".'
            f"{'' if mentions('HLS') else own_mask}"
        )
    if mentions(_SENTINEL_2 if is_landsat else _LANDSAT):
        other = "sentinel-2" if is_landsat else "landsat"
        raise InputError(f'{path} is not a product of {sensor}. Set sensor = "{other}".')
    # Level-2 processing drops the panchromatic and cirrus bands.
    # Collection 1 kept the Level-1 name for its surface reflectance.
    is_level_1 = mentions(r"L[CTEOM]0\d_L1|L[CTEM]\d{14}") and not mentions("sr_band")
    if is_landsat and (is_level_1 or has_band("B0?[89]|VCID")):
        raise InputError(
            f"{path} is a Level-1 product, not surface reflectance. "
            f"Download Collection 2 Level-2, {_AS_THEY_ARE}."
        )
    place = f"{path.parent.name} {path.name}"
    if not is_landsat and not (has_band("SCL") or mentions("L2A|HLS", place)):
        # Level-2A band files end in their resolution, as in B04_10m.jp2.
        named = mentions(r"L1C|T\d\d[A-Z]{3}_\d{8}T\d{6}_B\w\w\.jp2$", place)
        if named or has_band("B10"):
            raise InputError(
                f"{path} is Level-1C, not surface reflectance. Download Level-2A, {_AS_THEY_ARE}."
            )
