"""Find the bands of STAC items, and tell which items are complete."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from urllib.parse import urljoin

from phytomass.imagery.handles import is_remote
from phytomass.imagery.sensors.spec import BandNamer

Item = Mapping[str, Any]

# The Copernicus Data Space offers a band at several resolutions, as in B04_10m and B04_20m.
_KEY = re.compile(r"(.*?)(?:[_-](\d+)m)?", re.S)


def band_links(item: Item, namer: BandNamer, catalogue: str) -> dict[str, str]:
    """Return the absolute link to the finest asset of each band."""
    own = [str(link.get("href")) for link in item["links"] if link.get("rel") == "self"]
    base = urljoin(f"{catalogue.rstrip('/')}/", own[0] if own else "")
    links: dict[str, tuple[int, str]] = {}
    for key, asset in item["assets"].items():
        name, metres = _KEY.fullmatch(key).groups("0")  # type: ignore[union-attr]
        if (band := namer(name)) and asset.get("href"):
            found = int(metres), _link(asset, base)
            links[band] = min(links.get(band, found), found, key=lambda pair: pair[0])
    return {band: link for band, (_, link) in links.items()}


def _link(asset: Mapping[str, Any], base: str) -> str:
    """Return an http(s) link if the asset has one, as its own or as an alternate."""
    copies = [asset, *(asset.get("alternate") or {}).values()]
    links = [urljoin(base, str(copy["href"])) for copy in copies if copy.get("href")]
    return next(filter(is_remote, links), links[0])


def usual_bands(
    held: Sequence[Collection[str]], roles: Sequence[Mapping[str, str]], optional: Collection[str]
) -> set[str]:
    """Return the bands with a role that any item has, in the polarisation that most items have."""
    counts = Counter(band for bands in held for band in bands if band not in optional)
    choices = [[band for band in choice.values() if band in counts] for choice in roles]
    return set(max(choices, key=lambda bands: sum(counts[band] for band in bands)))
