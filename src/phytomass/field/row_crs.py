"""Read the coordinate system of each row, from a column of UTM zones or of CRS codes."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from pyproj import CRS
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import UTMConversion
from pyproj.exceptions import CRSError

from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, listing
from phytomass.field.settings import PlotFileSettings
from phytomass.geo.projection import LONLAT
from phytomass.io.input_table import InputTable
from phytomass.io.text import as_code, as_labels, words

_ZONE = re.compile(
    r"(?:utm)? ?(?:zone)? ?(?P<number>\d{1,2}) ?(?P<letter>north|south|[c-hj-np-x])?"
)
_ZONE_HEADER = re.compile(r"utm|zon[ae]|huso|fuso|fuseau")
_CRS_HEADER = re.compile(r"epsg|crs|srid")
_BAND_S = (3.54e6, 4.44e6)  # the northings of latitude band S, from 32 to 40 degrees north


def parse_crs(text: str | int) -> CRS:
    try:
        return CRS.from_user_input(int(text) if str(text).isdecimal() else text)
    except CRSError:
        raise InputError(
            f"crs = '{text}' is not a known coordinate system. Give a code such as \"EPSG:4326\"."
        ) from None


def crs_column(table: InputTable, settings: PlotFileSettings) -> str | None:
    """Return the column that gives each row's coordinate system, if there is one."""
    if settings.utm_zone is not None:
        return settings.utm_zone
    return settings.crs if isinstance(settings.crs, str) and table.has(settings.crs) else None


def row_systems(
    table: InputTable, column: str, settings: PlotFileSettings, northing: Array
) -> list[tuple[CRS, Mask]]:
    """Return each coordinate system in the column, with the located rows that use it."""
    labels, located = table.classes(column), ~np.isnan(northing)
    table.refuse(located & (labels == ""), f"'{column}' is blank. Fill it in on every row.")
    rows = {label: located & (labels == label) for label in labels[located].unique()}
    if settings.utm_zone is None:
        return [(parse_crs(label.removesuffix(".0")), chosen) for label, chosen in rows.items()]
    base = parse_crs(settings.crs or LONLAT)
    zones = {label: _zone(label) for label in rows}
    has_bands = any(
        zone and zone[1] not in ("", "n", "s", "north", "south") for zone in zones.values()
    )
    systems = []
    for label, chosen in rows.items():
        try:
            systems.append((_utm(zones[label], base, has_bands, northing[chosen]), chosen))
        except InputError as error:
            table.refuse(chosen, str(error), column)
    return systems


def refuse_unused_systems(table: InputTable, crs: CRS, unused: Collection[str]) -> None:
    """Refuse a column that gives some rows another UTM zone or CRS than `crs`."""
    if not crs.is_projected:
        return
    for column in unused:
        labels = [label for label in as_labels(table.column(column), as_code).categories if label]
        if not 0 < len(labels) <= 60:
            continue
        if _holds_other_zones(column, labels, crs):
            key = "utm_zone"
        elif _holds_other_codes(column, labels):
            key = "crs"
        else:
            continue
        raise InputError(
            f"{table.name}: the column '{column}' holds {listing(labels)}, but every position was "
            f'read in {crs.name}. Set {key} = "{column}". If the positions were already converted '
            f'to one CRS, set ignore_columns = ["{column}"].'
        )


def _zone(label: str) -> tuple[int, str] | None:
    found = _ZONE.fullmatch(as_code(label))
    if not found or not 1 <= int(found["number"]) <= 60:
        return None
    return int(found["number"]), found["letter"] or ""


def _utm(zone: tuple[int, str] | None, base: CRS, has_bands: bool, northing: Array) -> CRS:
    """Return a zone's CRS, on the datum of `base`. Its letter is a hemisphere or latitude band."""
    if zone is None:
        raise InputError("is not a UTM zone. Write it as 33N or 33S.")
    number, letter = zone
    if not letter and not base.utm_zone:
        raise InputError(
            "has no hemisphere. Write it as 33N or 33S, or set crs to one of the zones, such as "
            '"EPSG:32633" in the north or "EPSG:32733" in the south.'
        )
    in_band_s = letter == "s" and pd.Series(northing).between(*_BAND_S).all()
    if not letter or (in_band_s and not has_bands and base.utm_zone):
        north = str(base.utm_zone).endswith("N")
    elif in_band_s and not has_bands:
        raise InputError(
            "is ambiguous, because S means south, and is also a latitude band in the north. "
            f"Write it as {number} north or {number} south."
        )
    else:
        north = in_band_s or letter == "north" or (letter not in ("s", "south") and letter >= "n")
    hemisphere = "N" if north else "S"
    datum = base.geodetic_crs or base
    name = f"{datum.name} / UTM zone {number}{hemisphere}"
    made = ProjectedCRS(UTMConversion(str(number), hemisphere), name, geodetic_crs=datum)
    return CRS.from_epsg(code) if (code := made.to_epsg()) else CRS(made.to_wkt())


def _holds_other_zones(column: str, labels: list[str], crs: CRS) -> bool:
    zones = [zone for label in labels if (zone := _zone(label))]
    if not crs.utm_zone or len(zones) < len(labels):
        return False
    offsets = {abs(number - int(crs.utm_zone[:-1])) for number, _ in zones}
    named, lettered = _ZONE_HEADER.search(words(column)), all(letter for _, letter in zones)
    if named and lettered:
        letters, own = {letter for _, letter in zones}, crs.utm_zone[-1].casefold()
        return max(offsets) > 0 or (letters == {"n", "s"}) or (letters == {"n"} and own == "s")
    return bool(named or (lettered and 0 in offsets)) and 0 < max(offsets) <= 3


def _holds_other_codes(column: str, labels: list[str]) -> bool:
    prefix = "(epsg:)?" if _CRS_HEADER.search(words(column)) else "epsg:"
    return len(labels) > 1 and all(re.fullmatch(rf"{prefix}\d{{4,5}}", label) for label in labels)
