"""Group rasters that are the tiles or the dates of one layer, for `phytomass init`."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import combinations, product
from pathlib import Path

from phytomass.geo.bounds import mostly_overlap
from phytomass.geo.projection import LONLAT
from phytomass.imagery.files import FileLocation, without_years
from phytomass.imagery.raster import Raster

_TILE_NUMBER = re.compile(r"(?<![a-z])([nsew]\d+){2}|\d+[nsew](?![a-z])|\d+", re.I)
_MIN_NUMBERED_BANDS = 32  # this many files such as A00 to A63 are the bands of one source


def undated_name(path: Path) -> str:
    """Return a file's name without its date, its year and the offsets of an export tile."""
    return without_years(FileLocation(path).stem)


def group_layers(rasters: Mapping[Path, Raster], *, join_dates: bool = True) -> list[list[Path]]:
    """Return the files of each layer. They have the same bands, and names that differ by numbers.

    Files of the same ground belong together only if those numbers are dates or years.
    """

    def family(path: Path) -> Hashable:
        bands = tuple(band.description for band in rasters[path].bands)
        return _TILE_NUMBER.sub("", undated_name(path)).strip("-_. "), bands

    def series(path: Path) -> Hashable:
        if not join_dates:
            return path.parent, FileLocation(path).stem
        return without_years(str(path.parent)), undated_name(path)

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
    bounds = [{rasters[path].grid.bounds_in(LONLAT) for path in part} for part in parts]
    return not any(
        mostly_overlap(*boxes) for pair in combinations(bounds, 2) for boxes in product(*pair)
    )


def _are_numbered_bands(parts: list[list[Path]], rasters: Mapping[Path, Raster]) -> bool:
    names = {undated_name(part[0]) for part in parts}
    return len(names) == len(parts) >= _MIN_NUMBERED_BANDS and len(rasters[parts[0][0]].bands) == 1
