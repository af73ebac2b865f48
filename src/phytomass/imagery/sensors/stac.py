"""Search STAC catalogues, and read the metadata of their items."""

import datetime as dt
from collections.abc import Callable, Mapping
from typing import Any

from phytomass.core.errors import InputError, listing
from phytomass.core.parallel import thread_map
from phytomass.imagery.files import date_in
from phytomass.imagery.handles import is_remote
from phytomass.imagery.scene import Scene
from phytomass.imagery.sensors.context import SourceContext
from phytomass.imagery.sensors.spec import BandNamer, Catalogue

Item = Mapping[str, Any]

CATALOGUES = {
    "earth-search": "https://earth-search.aws.element84.com/v1",
    "planetary-computer": "https://planetarycomputer.microsoft.com/api/stac/v1",
}
MAX_ITEMS = 1000
RETRIES, BACKOFF_SECONDS, TIMEOUT_SECONDS = 8, 0.25, 60

_CONNECTIONS = 4  # headers are fetched in parallel, because most of the time is spent waiting


def search(
    context: SourceContext, namer: BandNamer, wanted: Callable[[str], bool] = bool
) -> list[tuple[Item, Scene]]:
    """Return each item in the study's area and dates, with a scene of its `wanted` bands."""
    items = sorted(_items(context), key=lambda item: str(item["id"]))
    context.decide(f"the catalogue gave {listing((item['id'] for item in items), MAX_ITEMS)}.")

    def open_item(item: Item) -> tuple[Item, Scene]:
        assets = _assets(item, namer, wanted)
        files = tuple(context.open_single_band(href, band) for band, href in assets.items())
        return item, Scene(item["id"], files, date_of(item), sun_angles_of(item))

    return thread_map(open_item, items, _CONNECTIONS)


def date_of(item: Item) -> dt.date | None:
    properties = item["properties"]
    return date_in(properties.get("datetime") or properties.get("start_datetime") or "")


def sun_angles_of(item: Item) -> tuple[float, float] | None:
    """Return the sun's elevation and azimuth in degrees, if the item gives them."""
    properties = item["properties"]
    if {"view:sun_elevation", "view:sun_azimuth"} <= properties.keys():
        return properties["view:sun_elevation"], properties["view:sun_azimuth"]
    if {"s2:mean_solar_zenith", "s2:mean_solar_azimuth"} <= properties.keys():
        return 90 - properties["s2:mean_solar_zenith"], properties["s2:mean_solar_azimuth"]
    return None


def _assets(item: Item, namer: BandNamer, wanted: Callable[[str], bool]) -> dict[str, str]:
    assets = {
        band: str(asset["href"])
        for key, asset in item["assets"].items()
        if (band := namer(key)) and wanted(band)
    }
    if not assets:
        raise InputError(
            f"Item {item['id']} has none of the sensor's bands, only {listing(item['assets'])}. "
            "Check `sensor`, `collection` and `bands`."
        )
    if unreadable := [href for href in assets.values() if not is_remote(href)]:
        raise InputError(
            f"Item {item['id']} links to {unreadable[0]}, and only open http(s) links are read. "
            "Use another catalogue, or download the scenes and give their `path`."
        )
    return assets


def _query(context: SourceContext, catalogue: Catalogue) -> dict[str, Any]:
    settings = context.settings
    if context.area is None:
        raise InputError(
            "A catalogue search needs an area. Give plots with positions, or a [map] area."
        )
    if settings.dates is None and catalogue.needs_dates:
        raise InputError("A catalogue search needs `dates`, as in [2023-06-01, 2023-09-30].")
    west, south, east, north = context.area.buffer(1e-3).bounds  # room for texture windows
    query: dict[str, Any] = {
        "collections": [settings.collection] if settings.collection else [*catalogue.collections],
        "bbox": (west, south, east - 360 if east > 180 else east, north),
    }
    if settings.dates and catalogue.uses_dates:
        query["datetime"] = "{}T00:00:00Z/{}T23:59:59Z".format(*settings.dates)
    return query


def _items(context: SourceContext) -> list[Item]:
    assert context.sensor.catalogue, "open_sources refuses a catalogue for other sensors"
    settings, query = context.settings, _query(context, context.sensor.catalogue)
    address = CATALOGUES.get(str(settings.catalogue), str(settings.catalogue))
    if not is_remote(address):
        raise InputError(f"`catalogue` must be {listing(CATALOGUES)} or an http(s) address.")
    items = [
        item
        for item in _fetch(address, query)
        if (item["properties"].get("eo:cloud_cover") or 0) <= settings.max_cloud
    ]
    if not items:
        raise InputError(
            f"{address} has no scene of {listing(query['collections'])} for this area. "
            "Widen `dates`, raise `max_cloud`, or check `collection`."
        )
    if len(items) > MAX_ITEMS:
        raise InputError(f"The search finds over {MAX_ITEMS} scenes. Narrow `dates` or the area.")
    return items


def _fetch(address: str, query: dict[str, Any]) -> list[Item]:
    """Run the search. The caller filters by cloud cover, because not every server can."""
    from pystac import STACError, STACTypeError
    from pystac_client import Client
    from pystac_client.exceptions import APIError
    from pystac_client.stac_api_io import StacApiIO
    from pystac_client.warnings import DoesNotConformTo
    from urllib3 import Retry

    busy = 429, 500, 502, 503, 504
    retry = Retry(
        RETRIES, backoff_factor=BACKOFF_SECONDS, status_forcelist=busy, allowed_methods=None
    )
    connection = StacApiIO(max_retries=retry, timeout=TIMEOUT_SECONDS)
    try:
        client = Client.open(address, stac_io=connection, timeout=TIMEOUT_SECONDS)
        found = client.search(**query, limit=100, max_items=10 * MAX_ITEMS).items_as_dicts()
        items = {i["id"]: {key: i[key] for key in ("id", "properties", "assets")} for i in found}
    except (APIError, DoesNotConformTo, STACError, STACTypeError, KeyError, ValueError) as error:
        raise InputError(
            f"The search of {address} failed ({error}). "
            "Check the address and the connection, or try again later."
        ) from error
    if len(items) == 10 * MAX_ITEMS:
        raise InputError("The search finds too many scenes to list. Narrow `dates` or the area.")
    return list(items.values())
