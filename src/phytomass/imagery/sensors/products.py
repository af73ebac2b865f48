"""Sorting a sensor's band files and stacks into scenes, by their names."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from phytomass.core.errors import InputError, listing
from phytomass.imagery.files import Entry, day_in
from phytomass.imagery.layer import Layer
from phytomass.imagery.scene import Scene
from phytomass.imagery.sensors.request import Namer, Request, is_placeholder, words

_AUXILIARY = re.compile(
    r"(^|[_-])(TCI|AOT|WVP|PVI|MSK|ST|SR_QA|SR_CLOUD|SR_ATMOS|visual|thumbnail|preview|date|linci)"
    r"([_-]|$)",
    re.I,
)
_RESOLUTION = re.compile(r"_([126]0)m$")


def band_in(name: str, namer: Namer) -> tuple[str, str] | None:
    """The last band mentioned in a name such as T33TWM_B04_10m, and the rest of the name."""
    parts = words(_RESOLUTION.sub("", name))
    for end in range(len(parts), 0, -1):
        for start in (max(end - 2, 0), end - 1):  # QA_PIXEL is two words
            if band := namer("_".join(parts[start:end])):
                return band, "_".join(parts[:start] + parts[end:])
    return None


def is_auxiliary(entry: Entry) -> bool:
    """Whether it is a part of a product that holds neither a band nor a mask that we use."""
    return bool(_AUXILIARY.search(entry.stem))


def gather(request: Request, namer: Namer) -> list[tuple[Entry, Scene]]:
    """Each scene, with one of its files by which to find its metadata."""
    groups: dict[tuple[str, str], list[tuple[Entry, Layer]]] = defaultdict(list)
    listed = request.listed_layers(namer)
    one_scene = len(listed) == len(request.band_files)
    for entry, layer in listed:
        groups[("", "") if one_scene else _scene_key(entry, layer, namer)].append((entry, layer))
    strays = []
    for entry in _finest(request.entries):
        if found := _layer(request, entry, namer):
            groups[_scene_key(entry, found, namer)].append((entry, found))
        elif not is_auxiliary(entry):
            strays.append(entry.path.name)
    if not groups:
        raise InputError(
            f"No {request.settings.sensor} band is named in {listing(strays) or 'the files'}. Name "
            "a stack's bands in order with bands = [...], or give a table of bands and files."
        )
    if strays:
        request.warn(f"{listing(strays)} left out: no {request.settings.sensor} band is named.")
    return [(group[0][0], _scene(request, key[1], group)) for key, group in groups.items()]


def chosen(request: Request, scene: Scene, namer: Namer, order: Sequence[str]) -> Scene:
    """The listed bands, or else all of `order`, with the quality layers if they are wanted."""
    listed = [namer(name) or name for name in request.band_list]
    names = [name for name in order if name in (listed or order)]
    is_stack = any(len(layer.raster.bands) == len(listed) for layer in scene.layers)
    sought = [name for name in listed if name in order or not is_stack]
    missing = [name for name in sought if name not in (*scene.bands, *scene.masks)]
    if missing or not set(names) & set(scene.bands):
        raise InputError(
            f"{scene.name} lacks {listing(missing or names)}. Add the files, or change `bands`."
        )
    scene = scene.only([*names, *(scene.masks if request.settings.cloud_mask else ())])
    return replace(scene, order=tuple(order))


def fetched(request: Request, namer: Namer, usual: Sequence[str]) -> Callable[[str], bool]:
    """Which of a catalogue item's bands to open."""
    return lambda band: band in usual or band in map(namer, request.band_list)


def _finest(entries: Sequence[Entry]) -> list[Entry]:
    """A SAFE product repeats bands at 10, 20 and 60 m."""
    best: dict[object, Entry] = {}
    for entry in sorted(entries, key=lambda entry: entry.path.name):
        repeated = _RESOLUTION.search(entry.stem)
        best.setdefault((_folder(entry), entry.stem[:-4]) if repeated else entry, entry)
    return sorted(best.values())


def _folder(entry: Entry) -> str:
    return re.sub(r"[/\\]R[126]0m$", "", str(entry.path.parent))


def _layer(request: Request, entry: Entry, namer: Namer) -> Layer | None:
    if is_auxiliary(entry) and (len(request.entries) > 1 and not _says_band(entry, namer)):
        return None
    raster = request.describe(entry)

    def meaning(text: str) -> str | None:
        return named[0] if (named := band_in(text, namer)) else None

    texts = request.band_names(raster, meaning)
    if texts is not request.band_list:
        texts = ["" if is_placeholder(text) else text for text in texts]
    elif len(texts) == 1 and len({other.stem for other in request.entries}) > 1:
        texts = [""]  # among many files, a list of one band picks and does not name
    names = [meaning(text) for text in texts]
    if len(names) == 1:
        names = [meaning(entry.stem) or names[0]]
    if not any(names):
        return None
    if foreign := [text or "unnamed" for text, name in zip(texts, names, strict=True) if not name]:
        request.decide(f"bands that are not the sensor's are left out: {listing(foreign)}.")
    return Layer.named(raster, names)


def _says_band(entry: Entry, namer: Namer) -> bool:
    """Masks such as MSK_DETFOO_B04 and the thermal ST_B6 mention bands without being them."""
    return bool(band_in(entry.stem, namer)) and not re.search(r"^MSK_|_ST_B\d+$", entry.stem)


def _scene_key(entry: Entry, layer: Layer, namer: Namer) -> tuple[str, str]:
    named = band_in(entry.stem, namer) if len(layer.raster.bands) == 1 else None
    return _folder(entry), named[1] if named else entry.stem


def _scene(request: Request, name: str, group: list[tuple[Entry, Layer]]) -> Scene:
    path = group[0][0].path
    days = {day_in(entry.stem, entry.path.parent.name) for entry, _ in group}
    layers = tuple(layer for _, layer in group)
    name = name or (request.name if request.band_files else path.parent.name)
    return Scene(name, layers, days.pop() if len(days) == 1 else None)


def with_optical_gaps(scene: Scene) -> Scene:
    """Earth Engine writes masked pixels as zero in every band, and declares no nodata."""
    return replace(scene, layers=tuple(replace(one, blank_is_gap=True) for one in scene.layers))
