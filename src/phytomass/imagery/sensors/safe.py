"""What a Sentinel-2 product's XML or STAC item says of it."""

import datetime as dt
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from xml.etree import ElementTree

from phytomass.core.errors import InputError
from phytomass.imagery.files import Entry, day_in
from phytomass.imagery.sensors import stac

OFFSET = -0.1  # of reflectance, from processing baseline 04.00

_BAND_IDS = ("B1", "B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B9", "B10", "B11", "B12")


@dataclass(frozen=True)
class Facts:
    name: str = ""
    date: dt.date | None = None
    sun: tuple[float, float] | None = None
    processed: str = ""
    scale: float | None = None
    offset: float | None = None
    band_offsets: Mapping[str, float] = field(default_factory=dict)
    doubtful: bool = False  # whether this provider's word on the offset is known to fail
    files: tuple[str, ...] = ()


def facts_beside(entry: Entry) -> Facts:
    """From the SAFE product that holds a band file, or else from a STAC item in its folder."""
    folders = [parent.name for parent in entry.path.parents]
    up = folders.index("GRANULE") + 1 if "GRANULE" in folders[:4] else 0
    if entry.nearby(r"MTD_MSIL1C\.xml", up):
        raise InputError(f"{entry.path.parents[up]} is Level-1C. Download the Level-2A product.")
    for product in entry.nearby(r"MTD_MSIL2A\.xml", up):
        return _from_xml(product, entry.nearby(r"MTD_TL\.xml", max(up - 2, 0)))
    items = [(file, item) for file in entry.nearby(r".*\.json") if (item := _item_in(file))]
    for file, item in items:
        linked = {str(asset.get("href")).rpartition("/")[2] for asset in item["assets"].values()}
        alone = len(items) == 1 and day_in(entry.stem) in (None, stac.day_of(item))
        if alone or entry.path.name in linked or item["id"] in entry.stem:
            return facts_of(item, (str(file.file),))
    return Facts()


def facts_of(item: stac.Item, files: tuple[str, ...] = ()) -> Facts:
    """`raster:bands` is not heeded: Earth Search lists an offset there that it has removed."""
    properties = item["properties"]
    stated = str(properties.get("s2:processing_baseline") or properties.get("processing:version"))
    baseline = re.match(r"N?0?(\d)\.?\d", stated)
    flags = [value for key, value in properties.items() if key.endswith(":boa_offset_applied")]
    offset = 0.0 if any(flags) else baseline and (OFFSET if int(baseline[1]) >= 4 else 0.0)
    return Facts(
        name=item["id"],
        date=stac.day_of(item),
        sun=stac.sun_of(item),
        processed=str(properties.get("s2:generation_time", item["id"])),
        offset=offset,
        doubtful=bool(flags and offset),
        files=files,
    )


def _item_in(file: Entry) -> stac.Item | None:
    try:
        item = json.loads(file.read())
    except ValueError as error:
        raise InputError(f"{file.path} is not valid JSON. Download it again.") from error
    return item if isinstance(item, dict) and {"id", "properties", "assets"} <= set(item) else None


def _from_xml(product: Entry, tiles: list[Entry]) -> Facts:
    try:
        root = ElementTree.fromstring(product.read())
        quantum = float(root.findtext(".//{*}BOA_QUANTIFICATION_VALUE", "10000"))
        offsets = {
            _BAND_IDS[int(element.attrib["band_id"])]: float(element.text or "") / quantum
            for element in root.iterfind(".//{*}BOA_ADD_OFFSET")
        }
        return Facts(
            name=root.findtext(".//{*}PRODUCT_URI", ""),
            date=day_in(root.findtext(".//{*}PRODUCT_START_TIME", "")),
            sun=_sun(tiles[0]) if tiles else None,
            processed=root.findtext(".//{*}GENERATION_TIME", ""),
            scale=1 / quantum,
            offset=offsets.get("B4", 0.0),
            band_offsets=offsets,
            files=tuple(str(entry.file) for entry in (product, *tiles)),
        )
    except (ElementTree.ParseError, ValueError, LookupError, ZeroDivisionError) as error:
        raise InputError(
            f"The metadata of {product.path.parent} is damaged ({error}). Download it again."
        ) from error


def _sun(tile: Entry) -> tuple[float, float] | None:
    angles = ElementTree.fromstring(tile.read()).find(".//{*}Mean_Sun_Angle")
    if angles is None:
        return None
    zenith, azimuth = (float(angles.findtext(f"{{*}}{a}_ANGLE", "")) for a in ("ZENITH", "AZIMUTH"))
    return 90 - zenith, azimuth
