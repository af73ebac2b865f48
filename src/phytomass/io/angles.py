"""Parse longitudes and latitudes that have minutes, seconds or a hemisphere letter."""

import re
from dataclasses import dataclass

_PART = r"\d{1,2}(?:[.,]\d+)?"
_ANGLE = re.compile(
    rf"""(?P<before>[NSEW])?\s*(?P<sign>[-−+])?\s*
    (?P<degrees>\d{{1,3}}(?:[.,]\d+)?)
    (?:(?:\s*[°º˚d:]\s*|\s+)(?P<minutes>{_PART})
        (?:(?:\s*['’′´:]\s*|\s+)(?P<seconds>{_PART}))?
    )?
    \s*[°º˚'’′´"”″]{{0,2}}\s*(?P<after>[NSEW])?""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Angle:
    degrees: float  # negative to the south and west
    hemisphere: str  # N, S, E, W, or "" if the text has no letter


def read_angle(text: str) -> Angle | None:
    """Parse a text such as 60°30'15"W, S 3 15.5 or 15.0106E. Return None if it is not an angle."""
    if not (found := _ANGLE.fullmatch(text)):
        return None
    written = [part for part in found.group("degrees", "minutes", "seconds") if part]
    parts = [float(part.replace(",", ".")) for part in written]
    hemisphere = f"{found['before'] or ''}{found['after'] or ''}".upper()
    minus = found["sign"] in ("-", "−")
    if len(hemisphere) > 1 or (minus and hemisphere in ("N", "E")):
        return None
    if any(part >= 60 for part in parts[1:]) or not all(part.isdigit() for part in written[:-1]):
        return None
    size = sum(part / 60**position for position, part in enumerate(parts))
    return Angle(-size if minus or hemisphere in ("S", "W") else size, hemisphere)
