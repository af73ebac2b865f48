"""Rasters of no particular sensor, class maps and elevation models."""

import datetime as dt
from collections import defaultdict
from itertools import combinations

import numpy as np

from phytomass.core.errors import InputError, listing
from phytomass.geo.bounds import bounds_area, shared_bounds
from phytomass.geo.scale import nominal_unit_metres
from phytomass.imagery.files import Entry, day_in, without_days
from phytomass.imagery.layer import COMMON_FILLS, Layer
from phytomass.imagery.scene import Scene
from phytomass.imagery.sensors import stac
from phytomass.imagery.sensors.request import Request, is_placeholder
from phytomass.imagery.terrain import Terrain

_HEIGHTS = (-500, 9000)  # metres; all land lies between

Found = list[tuple[Entry, Layer]]


def read_plain(request: Request) -> list[Scene]:
    """Files side by side are tiles. Files of the same ground are bands or, if alike, scenes."""
    found = request.listed_layers(str) or _name_bands(request)
    scenes = []
    for scene in request.in_season(_stack_up(found)):
        request.check_border(scene)
        scenes.append(request.overridden(_without_common_fills(request, scene)))
    return scenes


def read_classes(request: Request) -> list[Scene]:
    if request.settings.catalogue:
        scenes = _searched(request, "class", "map")
    else:
        scenes = request.in_season(_stack_up(_sole_bands(request, "class")))
    if len(scenes) > 1 and request.settings.composite != "nearest-date":
        raise InputError(
            f"{listing(scene.name for scene in scenes)} are class maps of the same ground. "
            'Choose one by `path` or `dates`, or set composite = "nearest-date".'
        )
    scenes = [request.overridden(_without_common_fills(request, scene)) for scene in scenes]
    for scene in scenes:
        codes = request.sample(scene, ["class"])
        if (codes % 1).any() or (np.abs(codes) > 2**24).any():
            raise InputError(
                f"{scene.name} holds values that are not class codes, which are whole numbers "
                "up to 16 million. Export it by nearest neighbour, or leave out `sensor`."
            )
    return scenes


def read_dem(request: Request) -> list[Scene]:
    """All tiles make one surface, the first file winning where they overlap."""
    if request.settings.catalogue:
        layers = [one for s in _searched(request, "elevation", "data") for one in s.layers]
    else:
        layers = [layer for _, layer in _sole_bands(request, "elevation")]
    if request.settings.scale is None and nominal_unit_metres(layers[0].raster.frame.crs) < 1:
        raise InputError(
            f"{layers[0].raster.label} is on a grid in feet, so its heights may be too. "
            "Set scale = 0.3048 if they are, or scale = 1 if they are metres."
        )
    fills = (*COMMON_FILLS, -32767.0)
    dem = request.overridden(Terrain(request.name, tuple(layers)).recoded(fills=fills))
    heights = request.sample(dem, ["elevation"])
    if (wild := heights[(heights < _HEIGHTS[0]) | (heights > _HEIGHTS[1])]).size:
        request.warn(
            f"{layers[0].raster.label} holds elevations such as {wild[0]:g} m. "
            "Set `nodata` if that marks gaps, or `scale` if they are not metres."
        )
    return [dem]


def _searched(request: Request, band: str, asset: str) -> list[Scene]:
    """The tiles of each date in a catalogue, as one scene."""
    by_day: dict[dt.date | None, list[Layer]] = defaultdict(list)
    for _, scene in stac.search(request, {band: band, asset: band}.get):
        by_day[scene.date] += scene.layers
    return [Scene(f"the tiles of {day}", tuple(layers), day) for day, layers in by_day.items()]


def _sole_bands(request: Request, name: str) -> Found:
    """One band of each file: its only one, the one listed, or the one called `name`."""
    found = request.listed_layers(lambda _: name)
    wanted = (request.band_list or [name])[0].casefold()
    for entry in request.entries:
        raster = request.describe(entry)
        own = [band.description or str(band.index) for band in raster.bands]
        names = [name if len(own) == 1 or band.casefold() == wanted else None for band in own]
        if name not in names:
            raise InputError(
                f"{raster.label} has the bands {listing(own)}. "
                f'Say which holds the {name}, as in bands = ["{own[0]}"].'
            )
        found.append((entry, Layer.named(raster, names)))
    return found


def _name_bands(request: Request) -> Found:
    found = []
    for entry in request.entries:
        raster = request.describe(entry)
        names = request.band_names(raster)
        found.append((entry, Layer.named(raster, [n or str(i) for i, n in enumerate(names, 1)])))
    if request.settings.composite or not _are_separate_variables(found):
        return found
    request.decide("its files cover the same ground, so each is a band named after the file.")
    return [(entry, _named_after(entry, one) if _is_unnamed(one) else one) for entry, one in found]


def _are_separate_variables(found: Found) -> bool:
    """Whether unnamed bands of the same ground differ in more than their date."""
    unnamed = [(entry, layer) for entry, layer in found if _is_unnamed(layer)]
    return any(
        without_days(one.stem) != without_days(other.stem) and _clash(first, second)
        for (one, first), (other, second) in combinations(unnamed, 2)
    )


def _is_unnamed(layer: Layer) -> bool:
    return all(is_placeholder(band.description) for band in layer.raster.bands)


def _named_after(entry: Entry, layer: Layer) -> Layer:
    stem, bands = without_days(entry.stem).strip("-_. "), layer.raster.bands
    own = [stem] if len(bands) == 1 else [f"{stem}_{band.index}" for band in bands]
    return Layer.named(layer.raster, own)


def _stack_up(found: Found) -> list[Scene]:
    """As few scenes as hold the files, with no band twice over the same ground."""
    days = [day_in(entry.stem, entry.path.parent.name) for entry, _ in found]
    repeats = any(_clash(one, other) for (_, one), (_, other) in combinations(found, 2))
    if not repeats:
        shared_day = days[0] if len(set(days)) == 1 else None
        return [Scene(found[0][0].path.name, tuple(layer for _, layer in found), shared_day)]
    scenes: list[Scene] = []
    for (entry, layer), day in zip(found, days, strict=True):
        for index, scene in enumerate(scenes):
            if scene.date == day and not any(_clash(layer, other) for other in scene.layers):
                scenes[index] = Scene(scene.name, (*scene.layers, layer), day)
                break
        else:
            scenes.append(Scene(entry.path.name, (layer,), day))
    return scenes


def _clash(one: Layer, other: Layer) -> bool:
    """Whether they hold the same band over mostly the same ground."""
    if one.bands.keys().isdisjoint(other.bands):
        return False
    boxes = [layer.raster.frame.bounds_in(one.raster.frame.crs) for layer in (one, other)]
    return bounds_area(shared_bounds(boxes)) > min(map(bounds_area, boxes)) / 2


def _without_common_fills(request: Request, scene: Scene) -> Scene:
    """Where no nodata is declared, -9999 and -32768 are far likelier gaps than values."""
    bands = {name: band for layer in scene.layers for name, band in layer.bands.items()}
    bare = [name for name, band in bands.items() if band.nodata is None]
    if not bare or all(layer.raster.dtype.startswith("uint") for layer in scene.layers):
        return scene
    request.decide("its files declare no nodata, so any -9999 or -32768 is taken as a gap.")
    return scene.recoded(bare, fills=COMMON_FILLS)
