"""Read the metadata of a Sentinel-2 product from its XML files or its STAC item."""

import datetime as dt
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from xml.etree import ElementTree

from phytomass.core.errors import InputError
from phytomass.imagery.files import FileLocation, date_in
from phytomass.imagery.sensors import stac
from phytomass.imagery.sensors.band_files import BROWSER

OFFSET = -0.1  # of reflectance, from processing baseline 04.00

_BAND_IDS = ("B1", "B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B9", "B10", "B11", "B12")


@dataclass(frozen=True)
class ProductMetadata:
    name: str = ""
    date: dt.date | None = None
    sun: tuple[float, float] | None = None
    processed: str = ""
    scale: float | None = None
    offset: float | None = None
    band_offsets: Mapping[str, float] = field(default_factory=dict)
    offset_unreliable: bool = False  # this provider is known to misreport the offset
    paths: tuple[str, ...] = ()  # the files that it was read from


def metadata_near(location: FileLocation) -> ProductMetadata:
    """Read the metadata of a band file's SAFE product, or else of a STAC item in its folder."""
    folders = [parent.name for parent in location.path.parents]
    up = folders.index("GRANULE") + 1 if "GRANULE" in folders[:4] else 0
    if location.nearby(r"MTD_MSIL1C\.xml", up):
        raise InputError(f"{location.path.parents[up]} is Level-1C. Download the Level-2A product.")
    for product in location.nearby(r"MTD_MSIL2A\.xml", up):
        return _from_xml(product, location.nearby(r"MTD_TL\.xml", max(up - 2, 0)))
    items = [(file, item) for file in location.nearby(r".*\.json") if (item := _item_in(file))]
    for file, item in items:
        linked = {str(asset.get("href")).rpartition("/")[2] for asset in item["assets"].values()}
        alone = len(items) == 1 and date_in(location.stem) in (None, stac.date_of(item))
        if alone or location.path.name in linked or item["id"] in location.stem:
            return metadata_of_item(item, (str(file.file),))
    # Copernicus Browser removes the offset.
    return ProductMetadata(offset=0.0 if BROWSER.search(location.stem) else None)


def metadata_of_item(item: stac.Item, paths: tuple[str, ...] = ()) -> ProductMetadata:
    """Read the metadata of a STAC item.

    `raster:bands` is ignored, because Earth Search lists an offset there that it has already
    removed.
    """
    properties = item["properties"]
    stated = str(properties.get("s2:processing_baseline") or properties.get("processing:version"))
    baseline = re.match(r"N?0?(\d)\.?\d", stated)
    flags = [value for key, value in properties.items() if key.endswith(":boa_offset_applied")]
    offset = 0.0 if any(flags) else baseline and (OFFSET if int(baseline[1]) >= 4 else 0.0)
    return ProductMetadata(
        name=item["id"],
        date=stac.date_of(item),
        sun=stac.sun_angles_of(item),
        processed=str(properties.get("s2:generation_time", item["id"])),
        offset=offset,
        offset_unreliable=bool(flags and offset),
        paths=paths,
    )


def _item_in(file: FileLocation) -> stac.Item | None:
    try:
        item = json.loads(file.read())
    except ValueError as error:
        raise InputError(f"{file.path} is not valid JSON. Download it again.") from error
    return item if isinstance(item, dict) and {"id", "properties", "assets"} <= set(item) else None


def _from_xml(product: FileLocation, tiles: list[FileLocation]) -> ProductMetadata:
    try:
        root = ElementTree.fromstring(product.read())
        quantification = float(root.findtext(".//{*}BOA_QUANTIFICATION_VALUE", "10000"))
        offsets = {
            _BAND_IDS[int(element.attrib["band_id"])]: float(element.text or "") / quantification
            for element in root.iterfind(".//{*}BOA_ADD_OFFSET")
        }
        return ProductMetadata(
            name=root.findtext(".//{*}PRODUCT_URI", ""),
            date=date_in(root.findtext(".//{*}PRODUCT_START_TIME", "")),
            sun=_sun(tiles[0]) if tiles else None,
            processed=root.findtext(".//{*}GENERATION_TIME", ""),
            scale=1 / quantification,
            offset=offsets.get("B4", 0.0),
            band_offsets=offsets,
            paths=tuple(str(location.file) for location in (product, *tiles)),
        )
    except (ElementTree.ParseError, ValueError, LookupError, ZeroDivisionError) as error:
        raise InputError(
            f"The metadata of {product.path.parent} is damaged ({error}). Download it again."
        ) from error


def _sun(tile: FileLocation) -> tuple[float, float] | None:
    angles = ElementTree.fromstring(tile.read()).find(".//{*}Mean_Sun_Angle")
    if angles is None:
        return None
    zenith, azimuth = (float(angles.findtext(f"{{*}}{a}_ANGLE", "")) for a in ("ZENITH", "AZIMUTH"))
    return 90 - zenith, azimuth
