"""Group a sensor's band files and stacks into scenes, by their names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from phytomass.core.errors import InputError, listing
from phytomass.imagery.files import FileLocation, date_in, find_rasters
from phytomass.imagery.scene import Scene
from phytomass.imagery.scene_file import SceneFile
from phytomass.imagery.sensors.band_names import RESOLUTION, band_in, name_parts
from phytomass.imagery.sensors.context import SourceContext, is_placeholder
from phytomass.imagery.sensors.products import check_product
from phytomass.imagery.sensors.spec import BandNamer

_AUXILIARY = re.compile(
    r"(^|[_.-])(TCI|AOT|WVP|PVI|MSK|ST|SR_QA|SR_CLOUD|SR_ATMOS|visual|thumbnail|preview|date|linci"
    r"|ls_map|inc_map|mask|[SV][AZ]A)([_-]|$)|_RTC\d\d_G_.*_(dem|area|rgb)$|^HLS.*\.B(09|10)$",
    re.I,
)
# Copernicus Browser and EO Browser start each name with a period. Only "Raw" files are bands.
BROWSER = re.compile(r"^(\d{4}-\d\d-\d\d-\d\d[_:]\d\d_){2}|_\(Raw\)")
_BROWSER_SCALES = {"uint8": 1 / 255, "uint16": 1 / 65535}


def _is_auxiliary(location: FileLocation) -> bool:
    """Tell whether a file is a part of a product that we do not use, such as a preview."""
    return bool(_AUXILIARY.search(location.stem))


def group_into_scenes(context: SourceContext, namer: BandNamer) -> list[tuple[FileLocation, Scene]]:
    """Return each scene, with one of its files, near which its metadata can be sought."""
    groups: dict[tuple[str, str], list[tuple[FileLocation, SceneFile]]] = defaultdict(list)
    _check_products(context, namer)
    listed = [(one, _as_delivered(one, file)) for one, file in context.open_band_table(namer)]
    one_scene = len(listed) == len(context.band_table)
    for location, file in listed:
        key = ("", "") if one_scene else _scene_key(location, file, namer)
        groups[key].append((location, file))
    unrecognised = []
    for location in _finest(context.locations):
        if found := _open_file(context, location, namer):
            groups[_scene_key(location, found, namer)].append((location, found))
        elif not _is_auxiliary(location):
            unrecognised.append(location.path.name)
    sensor = context.sensor.name
    if not groups:
        raise InputError(
            f"No {sensor} band is named in {listing(unrecognised) or 'the files'}. Name "
            "a stack's bands in order with bands = [...], or give a table of bands and files. "
            "If the files are another product, change or remove `sensor`."
        )
    if unrecognised:
        context.warn(f"files that name no {sensor} band are left out: {listing(unrecognised)}.")
    return [(group[0][0], _make_scene(context, key[1], group)) for key, group in groups.items()]


def select_bands(
    context: SourceContext, scene: Scene, namer: BandNamer, order: Sequence[str]
) -> Scene:
    """Keep the listed bands, or else all of `order`, and the quality bands if they are wanted."""
    listed = [_meaning(name, namer) or name for name in context.band_list]
    names = [name for name in order if name in (listed or order)]
    is_stack = any(len(file.raster.bands) == len(listed) for file in scene.files)
    sought = [name for name in listed if name in order or not is_stack]
    missing = [name for name in sought if name not in (*scene.bands, *scene.masks)]
    if missing or not set(names) & set(scene.bands):
        raise InputError(
            f"{scene.name} lacks {listing(missing or names)}. Add the files, or change `bands`."
        )
    scene = scene.only([*names, *(scene.masks if context.settings.cloud_mask else ())])
    return replace(scene, order=tuple(order))


def _check_products(context: SourceContext, namer: BandNamer) -> None:
    """Check the file names of each scene against the sensor's product."""
    locations = [*context.locations, *find_rasters(list(context.band_table.values()))]
    scenes: dict[tuple[str, str], list[FileLocation]] = defaultdict(list)
    for location in locations:
        if _is_band_file(location, namer) and (named := band_in(location.stem, namer)):
            scenes[_folder(location), named[1]].append(location)
    for location in locations:  # further bands of those scenes, such as B10 or Fmask
        scenes.get((_folder(location), "_".join(name_parts(location.stem)[:-1])), []).append(
            location
        )
    for files in scenes.values():
        check_product(context.sensor.name, files, [])


def _finest(locations: Sequence[FileLocation]) -> list[FileLocation]:
    """Keep only the finest copy of each band. A SAFE product repeats bands at 10, 20 and 60 m."""
    best: dict[object, FileLocation] = {}
    for location in sorted(locations, key=lambda location: location.path.name):
        repeated = RESOLUTION.search(location.stem)
        best.setdefault((_folder(location), location.stem[:-4]) if repeated else location, location)
    return sorted(best.values())


def _folder(location: FileLocation) -> str:
    return re.sub(r"[/\\]R[126]0m$", "", str(location.path.parent))


def _open_file(
    context: SourceContext, location: FileLocation, namer: BandNamer
) -> SceneFile | None:
    among_others = len(context.locations) > 1
    if among_others and _is_auxiliary(location) and not _is_band_file(location, namer):
        return None
    if BROWSER.search(location.stem) and "(Raw)" not in location.stem:
        return None
    raster = context.read_header(location)
    if BROWSER.search(location.stem) and len(raster.bands) == 2:  # with the optional dataMask
        raster = replace(raster, bands=raster.bands[:1], alpha=2)
    texts = context.band_names(raster, lambda text: _meaning(text, namer))
    if texts is not context.band_list:
        texts = ["" if is_placeholder(text) else text for text in texts]
    elif len(texts) == 1 and len({other.stem for other in context.locations}) > 1:
        texts = [""]  # with many files, a list of one band selects that band and renames nothing
    names = _stack_bands(texts, namer, context.band_list)
    if len(names) == 1 and not raster.variable:
        names = [_meaning(location.stem, namer) or names[0]]
    if not any(names):
        return None
    if len(names) > 1:
        check_product(context.sensor.name, [location], texts)
    if foreign := [text or "unnamed" for text, name in zip(texts, names, strict=True) if not name]:
        context.decide(
            f"bands that are not the sensor's are left out: {listing(foreign)}. To use them, list "
            "them as the `bands` of a second source that has no `sensor`."
        )
    return _as_delivered(location, SceneFile.named(raster, names))


def _meaning(text: str, namer: BandNamer) -> str | None:
    return found[0] if (found := band_in(text, namer)) else None


def _stack_bands(texts: Sequence[str], namer: BandNamer, listed: Sequence[str]) -> list[str | None]:
    """Name a stack's bands. Of several that mention one band, prefer the listed or the plain one.

    For example, B8 is preferred to B8_p90.
    """
    names = [_meaning(text, namer) for text in texts]
    ranks = [0 if text in listed else 1 if namer(text) else 2 for text in texts]
    best = {name: rank for rank, name in sorted(zip(ranks, map(str, names), strict=True))[::-1]}
    return [
        name if rank == best[str(name)] else None for name, rank in zip(names, ranks, strict=True)
    ]


def _as_delivered(location: FileLocation, file: SceneFile) -> SceneFile:
    """Scale a Browser download, whose integers stretch the range 0 to 1 over their whole type."""
    scale = _BROWSER_SCALES.get(file.raster.dtype)
    if scale is None or not BROWSER.search(location.stem):
        return file
    return replace(file, bands={n: replace(band, scale=scale) for n, band in file.bands.items()})


def _is_band_file(location: FileLocation, namer: BandNamer) -> bool:
    """Tell whether a file holds a band. MSK_DETFOO_B04 and the thermal ST_B6 only mention one."""
    return bool(band_in(location.stem, namer)) and not re.search(r"^MSK_|_ST_B\d+$", location.stem)


def _scene_key(location: FileLocation, file: SceneFile, namer: BandNamer) -> tuple[str, str]:
    named = band_in(location.stem, namer) if len(file.raster.bands) == 1 else None
    return _folder(location), named[1] if named else location.stem


def _make_scene(
    context: SourceContext, name: str, group: list[tuple[FileLocation, SceneFile]]
) -> Scene:
    path = group[0][0].path
    days = {date_in(location.stem, location.path.parent.name) for location, _ in group}
    files = tuple(file for _, file in group)
    name = name or (context.name if context.band_table else path.parent.name)
    return Scene(name, files, days.pop() if len(days) == 1 else None)


def with_optical_gaps(scene: Scene) -> Scene:
    """Read pixels that are zero in every band as gaps, which is how Earth Engine writes them."""

    def with_gaps(file: SceneFile) -> SceneFile:
        measured = tuple(band for band in file.bands.values() if band.clear is None)
        return replace(file, blanks=(0,), blank_layers=(replace(file.raster, bands=measured),))

    return replace(scene, files=tuple(map(with_gaps, scene.files)))
