"""Group rasters that are the tiles or the dates of one layer, for `phytomass init`."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import combinations, product
from pathlib import Path

import shapely

from phytomass.geo.projection import LONLAT
from phytomass.imagery.files import FileLocation, without_dates
from phytomass.imagery.raster import Raster

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?:[-_]?[01]\d)?(?!\d)")  # with or without a month
_TILE_NUMBER = re.compile(r"(?<![a-z])([nsew]\d+){2}|\d+[nsew](?![a-z])|\d+", re.I)
_MIN_NUMBERED_BANDS = 32  # this many files such as A00 to A63 are the bands of one source


def timeless_name(path: Path) -> str:
    """Return a file's name without its date, its year and the offsets of an export tile."""
    return _YEAR.sub("", without_dates(FileLocation(path).stem))


def group_layers(rasters: Mapping[Path, Raster], *, join_dates: bool = True) -> list[list[Path]]:
    """Return the files of each layer. They have the same bands, and names that differ by numbers.

    Files of the same ground belong together only if those numbers are dates or years.
    """

    def family(path: Path) -> Hashable:
        bands = tuple(band.description for band in rasters[path].bands)
        return _TILE_NUMBER.sub("", timeless_name(path)).strip("-_. "), bands

    def series(path: Path) -> Hashable:
        if not join_dates:
            return path.parent, FileLocation(path).stem
        return _YEAR.sub("", without_dates(str(path.parent))), timeless_name(path)

    layers = []
    for members in _grouped(rasters, family):
        parts = _grouped(members, series)
        if _are_tiles(parts, rasters) or _are_numbered_bands(parts, rasters):
            parts = [members]
        layers += parts
    return layers


def _grouped(paths: Iterable[Path], key: Callable[[Path], Hashable]) -> list[list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    return list(groups.values())


def _are_tiles(parts: list[list[Path]], rasters: Mapping[Path, Raster]) -> bool:
    """Tell whether no two parts cover mostly the same ground."""
    grids = ({rasters[path].grid.bounds_in(LONLAT) for path in part} for part in parts)
    boxes = [[shapely.box(*bounds) for bounds in part] for part in grids]
    return not any(
        one.intersection(other).area > min(one.area, other.area) / 2
        for pair in combinations(boxes, 2)
        for one, other in product(*pair)
    )


def _are_numbered_bands(parts: list[list[Path]], rasters: Mapping[Path, Raster]) -> bool:
    names = {timeless_name(part[0]) for part in parts}
    return len(names) == len(parts) >= _MIN_NUMBERED_BANDS and len(rasters[parts[0][0]].bands) == 1
