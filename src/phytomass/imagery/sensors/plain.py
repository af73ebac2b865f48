"""Read plain rasters, class maps and elevation models."""

import datetime as dt
from collections import defaultdict
from itertools import combinations

import numpy as np

from phytomass.core.errors import InputError, listing
from phytomass.geo.bounds import bounds_area, shared_bounds
from phytomass.geo.scale import nominal_unit_metres
from phytomass.imagery.files import FileLocation, date_in, without_dates
from phytomass.imagery.scene import Scene
from phytomass.imagery.scene_file import COMMON_FILLS, SceneFile
from phytomass.imagery.sensors import stac
from phytomass.imagery.sensors.context import SourceContext, is_placeholder
from phytomass.imagery.sensors.spec import Catalogue, Recognition, Sensor
from phytomass.imagery.terrain import Terrain

_HEIGHTS = (-500, 9000)  # metres; the lowest and highest land

LocatedFiles = list[tuple[FileLocation, SceneFile]]


def read_plain(context: SourceContext) -> list[Scene]:
    """Read rasters as they are.

    Files that lie side by side are tiles. Files of the same area are scenes if they hold the same
    bands, and otherwise are different bands.
    """
    found = context.open_band_table(str) or _name_bands(context)
    scenes = []
    for scene in context.within_dates(_group_into_scenes(found)):
        context.check_border(scene)
        scenes.append(context.with_user_scaling(_without_common_fills(context, scene)))
    return scenes


def read_classes(context: SourceContext) -> list[Scene]:
    """Read a map of class codes, and check that the codes are whole numbers."""
    if context.settings.catalogue:
        scenes = _from_catalogue(context, "class", "map")
    else:
        scenes = context.within_dates(_group_into_scenes(_one_band_per_file(context, "class")))
    if len(scenes) > 1 and context.settings.composite != "nearest-date":
        raise InputError(
            f"{listing(scene.name for scene in scenes)} are class maps of the same area. "
            'Choose one by `path` or `dates`, or set composite = "nearest-date".'
        )
    scenes = [context.with_user_scaling(_without_common_fills(context, scene)) for scene in scenes]
    for scene in scenes:
        codes = context.sample(scene, ["class"])
        if (codes % 1).any() or (np.abs(codes) > 2**24).any():
            raise InputError(
                f"{scene.name} holds values that are not class codes, which are whole numbers "
                "up to 16 million. Export it by nearest neighbour, or leave out `sensor`."
            )
    return scenes


def read_dem(context: SourceContext) -> list[Scene]:
    """Join all tiles into one surface. Where they overlap, the first file is used."""
    if context.settings.catalogue:
        files = [one for s in _from_catalogue(context, "elevation", "data") for one in s.files]
    else:
        files = [file for _, file in _one_band_per_file(context, "elevation")]
    if context.settings.scale is None and nominal_unit_metres(files[0].raster.grid.crs) < 1:
        raise InputError(
            f"{files[0].raster.label} is on a grid in feet, so its heights may be too. "
            "Set scale = 0.3048 if they are, or scale = 1 if they are metres."
        )
    fills = (*COMMON_FILLS, -32767.0)
    dem = context.with_user_scaling(Terrain(context.name, tuple(files)).with_decoding(fills=fills))
    heights = context.sample(dem, ["elevation"])
    if (implausible := heights[(heights < _HEIGHTS[0]) | (heights > _HEIGHTS[1])]).size:
        context.warn(
            f"{files[0].raster.label} holds elevations such as {implausible[0]:g} m. "
            "Set `nodata` if that marks gaps, or `scale` if they are not metres."
        )
    return [dem]


def _from_catalogue(context: SourceContext, band: str, asset: str) -> list[Scene]:
    """Search the catalogue, and make one scene from the tiles of each date."""
    by_day: dict[dt.date | None, list[SceneFile]] = defaultdict(list)
    for _, scene in stac.search(context, {band: band, asset: band}.get):
        by_day[scene.date] += scene.files
    return [Scene(f"the tiles of {day}", tuple(files), day) for day, files in by_day.items()]


def _one_band_per_file(context: SourceContext, name: str) -> LocatedFiles:
    """Take one band of each file: its only band, the one listed, or the one called `name`."""
    found = context.open_band_table(lambda _: name)
    wanted = (context.band_list or [name])[0].casefold()
    for location in context.locations:
        raster = context.read_header(location)
        own = [band.description or str(band.index) for band in raster.bands]
        names = [name if len(own) == 1 or band.casefold() == wanted else None for band in own]
        if name not in names:
            raise InputError(
                f"{raster.label} has the bands {listing(own)}. "
                f'Say which holds the {name}, as in bands = ["{own[0]}"].'
            )
        found.append((location, SceneFile.named(raster, names)))
    return found


def _name_bands(context: SourceContext) -> LocatedFiles:
    found = []
    for location in context.locations:
        raster = context.read_header(location)
        names = context.band_names(raster)
        numbered = [name or str(number) for number, name in enumerate(names, 1)]
        found.append((location, SceneFile.named(raster, numbered)))
    if context.settings.composite or not _are_separate_variables(found):
        return found
    context.decide("its files cover the same area, so each is a band named after the file.")
    return [
        (location, _named_after(location, one) if _is_unnamed(one) else one)
        for location, one in found
    ]


def _are_separate_variables(found: LocatedFiles) -> bool:
    """Tell whether overlapping files with unnamed bands have names that differ beyond a date."""
    unnamed = [(location, file) for location, file in found if _is_unnamed(file)]
    return any(
        without_dates(one.stem) != without_dates(other.stem) and _overlap_in_band(first, second)
        for (one, first), (other, second) in combinations(unnamed, 2)
    )


def _is_unnamed(file: SceneFile) -> bool:
    return all(is_placeholder(band.description) for band in file.raster.bands)


def _named_after(location: FileLocation, file: SceneFile) -> SceneFile:
    stem, bands = without_dates(location.stem).strip("-_. "), file.raster.bands
    own = [stem] if len(bands) == 1 else [f"{stem}_{band.index}" for band in bands]
    return SceneFile.named(file.raster, own)


def _group_into_scenes(found: LocatedFiles) -> list[Scene]:
    """Group the files into few scenes, so that no scene has a band twice for one area."""
    days = [date_in(location.stem, location.path.parent.name) for location, _ in found]
    repeats = any(_overlap_in_band(one, other) for (_, one), (_, other) in combinations(found, 2))
    if not repeats:
        shared_day = days[0] if len(set(days)) == 1 else None
        return [Scene(found[0][0].path.name, tuple(file for _, file in found), shared_day)]
    scenes: list[Scene] = []
    for (location, file), day in zip(found, days, strict=True):
        for index, scene in enumerate(scenes):
            overlaps = (_overlap_in_band(file, other) for other in scene.files)
            if scene.date == day and not any(overlaps):
                scenes[index] = Scene(scene.name, (*scene.files, file), day)
                break
        else:
            scenes.append(Scene(location.path.name, (file,), day))
    return scenes


def _overlap_in_band(one: SceneFile, other: SceneFile) -> bool:
    """Tell whether two files hold the same band for mostly the same area."""
    if one.bands.keys().isdisjoint(other.bands):
        return False
    boxes = [file.raster.grid.bounds_in(one.raster.grid.crs) for file in (one, other)]
    return bounds_area(shared_bounds(boxes)) > min(map(bounds_area, boxes)) / 2


def _without_common_fills(context: SourceContext, scene: Scene) -> Scene:
    """Read -9999 and -32768 as gaps in bands that declare no nodata value."""
    bands = {name: band for file in scene.files for name, band in file.bands.items()}
    without_nodata = [name for name, band in bands.items() if band.nodata is None]
    if not without_nodata or all(file.raster.dtype.startswith("uint") for file in scene.files):
        return scene
    context.decide("its files declare no nodata, so any -9999 or -32768 is read as a gap.")
    return scene.with_decoding(without_nodata, fills=COMMON_FILLS)


PLAIN = Sensor(name=None, label="a raster", kind="plain", read=read_plain, bands_from_files=True)
CLASSES = Sensor(
    name="classes",
    label="a map of classes",
    kind="classes",
    read=read_classes,
    catalogue=Catalogue(("esa-worldcover",), needs_dates=False),
    recognition=Recognition(
        keywords=("worldcover", "landcover", "lc", "lulc", "classes", "corine", "fnf")
    ),
    short_name="cover",
)
DEM = Sensor(
    name="dem",
    label="an elevation model",
    kind="elevation",
    read=read_dem,
    catalogue=Catalogue(("cop-dem-glo-30",), needs_dates=False, uses_dates=False),
    recognition=Recognition(keywords=("dem", "dsm", "dtm", "srtm", "nasadem", "elevation", "hgt")),
)
