"""Read plain rasters and class maps."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from phytomass.core.errors import InputError, listing
from phytomass.imagery.files import FileLocation, date_in, without_dates
from phytomass.imagery.scene import Scene
from phytomass.imagery.scene_file import SceneFile
from phytomass.imagery.sensors import stac
from phytomass.imagery.sensors.context import SourceContext
from phytomass.imagery.sensors.fill import with_fill_as_gaps
from phytomass.imagery.sensors.spec import Catalogue, Recognition, Sensor
from phytomass.imagery.sensors.variables import are_separate_variables, is_unnamed, overlap_in_band

LocatedFiles = list[tuple[FileLocation, SceneFile]]

_YEAR_ALONE = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d|[-_][01]\d(?!\d))")  # with no month


def read_plain(context: SourceContext) -> list[Scene]:
    """Read rasters as they are.

    Files that lie side by side are tiles. Files of the same area are scenes if they hold the same
    bands, and otherwise are different bands.
    """
    found = context.open_band_table(str) or _name_bands(context)
    scenes = context.within_dates(_group_into_scenes(found))
    return [context.with_user_scaling(with_fill_as_gaps(context, scene)) for scene in scenes]


def read_classes(context: SourceContext) -> list[Scene]:
    """Read a map of class codes, and check that the codes are whole numbers."""
    if context.settings.catalogue:
        scenes = from_catalogue(context, "class", "map")
    else:
        found = one_band_per_file(context, context.locations, ["class"])
        scenes = context.within_dates(_group_into_scenes(found))
        scenes = [with_fill_as_gaps(context, scene) for scene in scenes]
    if len(scenes) > 1 and context.settings.composite != "nearest-date":
        raise InputError(
            f"{listing(scene.name for scene in scenes)} are class maps of the same area. "
            'Choose one by `path` or `dates`, or set composite = "nearest-date".'
        )
    scenes = [context.with_user_scaling(scene) for scene in scenes]
    for scene in scenes:
        codes = context.sample(scene, ["class"])
        if (codes % 1).any() or (np.abs(codes) > 2**24).any():
            raise InputError(
                f"{scene.name} holds values that are not class codes, which are whole numbers "
                "up to 16 million. Export it by nearest neighbour, or leave out `sensor`."
            )
    return scenes


def from_catalogue(context: SourceContext, band: str, asset: str) -> list[Scene]:
    """Search the catalogue, and make one scene from the tiles of each date."""
    by_day: dict[dt.date | None, list[SceneFile]] = defaultdict(list)
    for _, scene in stac.search(context, {band: band, asset: band}.get):
        by_day[scene.date] += scene.files
    return [Scene(f"the tiles of {day}", tuple(files), day) for day, files in by_day.items()]


def one_band_per_file(
    context: SourceContext, locations: Sequence[FileLocation], usual: Sequence[str]
) -> LocatedFiles:
    """Take one band of each file: its only band, the one listed, or one with a `usual` name.

    The first of the usual names becomes the band's name.
    """
    name, wanted = usual[0], [word.casefold() for word in context.band_list[:1] or usual]
    found = context.open_band_table(lambda _: name)

    def chosen(label: str, own: Sequence[str]) -> str:
        named = [band for word in wanted for band in own if band.casefold() == word]
        if len(own) > 1 and not named:
            raise InputError(
                f"{label} has the bands {listing(own)}. Name the one that holds the {name} in "
                "`bands`, as a list of one name. If none does, leave this file out of `path`."
            )
        return (named or own)[0]

    for location in locations:
        variables = dict.fromkeys(one.variable for one in locations if one.path == location.path)
        if location.variable != chosen(str(location.path), list(variables)):
            continue
        raster = context.read_header(location)
        own = [band.description or str(band.index) for band in raster.bands]
        band = chosen(raster.label, own)
        found.append(
            (location, SceneFile.named(raster, [name if b == band else None for b in own]))
        )
    return found


def _name_bands(context: SourceContext) -> LocatedFiles:
    found = []
    for location in context.locations:
        raster = context.read_header(location)
        names = context.band_names(raster)
        numbered = [name or str(number) for number, name in enumerate(names, 1)]
        found.append((location, SceneFile.named(raster, numbered)))
    if context.settings.composite or not are_separate_variables(found):
        return found
    context.decide("its files cover the same area, so each is a band named after the file.")
    return [
        (location, _named_after(location, one) if is_unnamed(one) else one)
        for location, one in found
    ]


def _named_after(location: FileLocation, file: SceneFile) -> SceneFile:
    stem, bands = without_dates(location.stem).strip("-_. "), file.raster.bands
    own = [stem] if len(bands) == 1 else [f"{stem}_{band.index}" for band in bands]
    return SceneFile.named(file.raster, own)


def _group_into_scenes(found: LocatedFiles) -> list[Scene]:
    """Group the files into few scenes, so that no scene has a band twice for one area."""
    days = [date_in(location.stem, location.path.parent.name) for location, _ in found]
    repeats = any(overlap_in_band(one, other) for (_, one), (_, other) in combinations(found, 2))
    if not repeats:
        shared_day = days[0] if len(set(days)) == 1 else None
        return [Scene(found[0][0].path.name, tuple(file for _, file in found), shared_day)]
    days = days if any(days) else _middles_of_years([location for location, _ in found])
    scenes: list[Scene] = []
    for (location, file), day in zip(found, days, strict=True):
        for index, scene in enumerate(scenes):
            overlaps = (overlap_in_band(file, other) for other in scene.files)
            if scene.date == day and not any(overlaps):
                scenes[index] = Scene(scene.name, (*scene.files, file), day)
                break
        else:
            scenes.append(Scene(location.path.name, (file,), day))
    return scenes


def _middles_of_years(locations: Sequence[FileLocation]) -> list[dt.date | None]:
    """Date yearly files, such as embeddings, to 1 July of the year in their names or folders."""
    for level in range(3):
        names = [(f.stem, f.path.parent.name, f.path.parent.parent.name)[level] for f in locations]
        years = [_YEAR_ALONE.findall(name) for name in names]
        if all(len(found) == 1 for found in years) and len({found[0] for found in years}) > 1:
            return [dt.date(int(found[0]), 7, 1) for found in years]
    return [None] * len(locations)


PLAIN = Sensor(name=None, label="a raster", kind="plain", read=read_plain, bands_from_files=True)
CLASSES = Sensor(
    name="classes",
    label="a map of classes",
    kind="classes",
    read=read_classes,
    catalogue=Catalogue(("esa-worldcover",), needs_dates=False),
    recognition=Recognition(
        product_pattern=r"[NS]\d\d[EW]\d{3}_(\d{4}|\d\d)_(C|FNF)(?![a-z])",  # JAXA's forest map
        keywords=("worldcover", "landcover", "lc", "lulc", "classes", "corine", "fnf"),
    ),
    short_name="cover",
)
