"""Tell whether plain files of the same area are different variables, or scenes of one."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from phytomass.core.errors import InputError
from phytomass.geo.bounds import mostly_overlap
from phytomass.imagery.files import FileLocation, date_in, without_dates, without_years
from phytomass.imagery.scene import Scene
from phytomass.imagery.scene_file import SceneFile
from phytomass.imagery.sensors.context import is_placeholder

# Earth Engine, GIS programs and lidar tools give these names to a result, whatever it measures.
_GENERIC_NAME = re.compile(
    r"nd|constant|classification|remapped|mean|median|sum|min|max|first|last|mode|count|index"
    r"|value|data|band_data|gray|z|v1|idx|avg|sd|std|stddev|variance|p\d{1,3}|pc\d+",
    re.I,
)


@dataclass(frozen=True)
class _Candidate:
    location: FileLocation
    file: SceneFile

    @cached_property
    def name(self) -> str:
        return without_dates(self.location.stem)

    @cached_property
    def folder(self) -> str:
        """The folder's name without its numbers. A dated file's folder does not count."""
        return "" if self.day else re.sub(r"\d", "", self.location.path.parent.name)

    @cached_property
    def day(self) -> dt.date | None:
        return date_in(self.location.stem, self.location.path.parent.name)

    @cached_property
    def usual_range(self) -> tuple[float, ...]:
        """The 10th and 90th percentiles of the first band."""
        sample = Scene("", (self.file,)).sample([*self.file.bands][:1], patches=1)
        return tuple(np.percentile(sample, [10, 90])) if sample.size else (-np.inf, np.inf)

    def resembles(self, other: "_Candidate") -> bool:
        lows, highs = zip(self.usual_range, other.usual_range, strict=True)
        return max(lows) <= min(highs)


def are_separate_variables(found: Sequence[tuple[FileLocation, SceneFile]]) -> bool:
    """Tell whether any two files of one area and band name hold different variables.

    Raise InputError if their band's name says that they do not, but their values say that they do.
    """
    pairs = combinations([_Candidate(*pair) for pair in found], 2)
    return any(
        (one.name != other.name or one.folder != other.folder)
        and overlap_in_band(one.file, other.file)
        and _differ(one, other)
        for one, other in pairs
    )


def _differ(one: _Candidate, other: _Candidate) -> bool:
    if one.name == other.name:  # only their folders differ
        if is_unnamed(one.file) and not one.resembles(other):
            raise InputError(_ambiguous(one, other))
        return False
    if all(is_placeholder(b.description) for c in (one, other) for b in c.file.raster.bands):
        return True
    if without_years(one.name) == without_years(other.name):
        return False
    on_two_days = len({one.day, other.day} - {None}) == 2
    if is_unnamed(one.file) and is_unnamed(other.file):
        return not (on_two_days and one.resembles(other))
    band, *more = one.file.bands
    in_both_names = all(band.casefold() in each.name.casefold() for each in (one, other))
    if more or in_both_names or on_two_days or one.resembles(other):
        return False
    raise InputError(_ambiguous(one, other))


def _ambiguous(one: _Candidate, other: _Candidate) -> str:
    band = next(iter(one.file.bands))
    return (
        f"{one.location.path} and {other.location.path} both have the band '{band}', "
        'but their values differ. If they are scenes of one variable, set composite = "median". '
        "If they are different variables, replace `path` with a table of `bands` and their files."
    )


def is_unnamed(file: SceneFile) -> bool:
    """Tell whether the bands have only names that software gives to any result."""
    names = (band.description for band in file.raster.bands)
    generic = all(is_placeholder(name) or _GENERIC_NAME.fullmatch(name) for name in names)
    return generic and not file.raster.variable


def overlap_in_band(one: SceneFile, other: SceneFile) -> bool:
    """Tell whether two files hold the same band for mostly the same area."""
    if one.bands.keys().isdisjoint(other.bands):
        return False
    boxes = [file.raster.grid.bounds_in(one.raster.grid.crs) for file in (one, other)]
    return mostly_overlap(*boxes)
