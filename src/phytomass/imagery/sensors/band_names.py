"""Find a sensor's band in the name of a file, or in the description of a band."""

import re
from collections.abc import Sequence

from phytomass.imagery.sensors.spec import BandNamer

RESOLUTION = re.compile(r"_([126]0)m$")

# After a band's name, these mark a quantity that is computed from it. The first three lines are
# the texture measures of Earth Engine and SNAP.
_DERIVED = re.compile(
    r"asm|contrast|corr|var|idm|savg|svar|sent|ent|dvar|dent|imcorr[12]|maxcorr|diss|inertia"
    r"|shade|prom|glcm\w*|texture|entropy|homogeneity|dissimilarity|energy|correlation"
    r"|variance|std|stdev|stddev|sd|cv|iqr|count|ratio|diff|difference|trend|edge",
    re.I,
)
_OPERATOR = re.compile(r"minus|plus|over|div|by|times|x", re.I)


def name_parts(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def band_in(name: str, namer: BandNamer) -> tuple[str, str] | None:
    """Return the last band in a name such as T33TWM_B04_10m, and the rest of the name.

    Return None for a derived quantity, such as B8_contrast or VV_VH.
    """
    parts = name_parts(RESOLUTION.sub("", name).replace("VV+VH_", "").replace("HH+HV_", ""))
    for end in range(len(parts), 0, -1):
        for start in (max(end - 2, 0), end - 1):  # QA_PIXEL is two words
            band = namer("_".join(parts[start:end]))
            if not band or any(map(_DERIVED.fullmatch, parts[end : end + 1])):
                continue
            if _follows_another_band(parts[:start], parts[end - 1], namer):
                return None
            if not any(map(_DERIVED.fullmatch, parts[end + 1 :][-1:])) or parts[-1] == "edge":
                return band, "_".join(parts[:start] + parts[end:])
    return None


def bands_in(names: Sequence[str], namer: BandNamer) -> set[str]:
    """Return the bands that these names mention."""
    return {found[0] for name in names if (found := band_in(name, namer))}


def _follows_another_band(before: Sequence[str], word: str, namer: BandNamer) -> bool:
    """Tell whether `word` is the second band of a ratio or a difference. B4_red is one band."""
    others = [other for other in before if not _OPERATOR.fullmatch(other)][-1:]
    return any(
        namer(other) not in (None, namer(word)) and other.isalpha() == word.isalpha()
        for other in others
    )
