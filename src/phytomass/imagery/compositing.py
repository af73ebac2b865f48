"""Combine masked scenes, pixel by pixel, into one source of imagery."""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Literal

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, suggestion
from phytomass.geo.grid import Grid
from phytomass.imagery.handles import gdal_options
from phytomass.imagery.median import nanmedian
from phytomass.imagery.scene import Scene
from phytomass.imagery.settings import Composite
from phytomass.imagery.shading import SLOPE_BANDS, CCorrection, surface_normals
from phytomass.imagery.source import Kind

Method = Composite | Literal["month"]

_MAX_VALUES = 2**24  # in memory at once for a median: 64 MB, for any number of scenes


@dataclass(frozen=True)
class CompositeSource:
    """The implementation of `Source` for every sensor: scenes, and how to combine them."""

    name: str
    kind: Kind
    bands: tuple[str, ...]
    roles: Mapping[str, str]
    grid: Grid
    scenes: tuple[Scene, ...]
    method: Method
    max_gap_days: int
    dem: Scene | None = None
    corrections: tuple[CCorrection, ...] = ()  # one for each scene, if there is a DEM

    @property
    def files(self) -> tuple[str, ...]:
        scenes = (*self.scenes, self.dem) if self.dem else self.scenes
        rasters = {path for scene in scenes for file in scene.files for path in file.raster.files}
        return tuple(sorted(rasters.union(*(scene.metadata_files for scene in scenes))))

    @property
    def dates(self) -> tuple[dt.date, ...]:
        return tuple(sorted({scene.date for scene in self.scenes if scene.date}))

    @property
    def varies_in_time(self) -> bool:
        return self.method in ("nearest-date", "month")

    @property
    def corrected(self) -> bool:
        return self.dem is not None

    @cached_property
    def overpasses(self) -> list[list[int]]:
        """The indices of the scenes of each observation, the latest processing first."""
        groups: dict[str | int, list[int]] = {}
        for index, scene in enumerate(self.scenes):
            groups.setdefault(scene.overpass or index, []).append(index)
        return [
            sorted(group, key=lambda index: self.scenes[index].processed, reverse=True)
            for group in groups.values()
        ]

    def read(self, window: Grid, bands: Sequence[str], date: dt.date | None = None) -> Array:
        for band in set(bands).difference(self.bands):
            hint = suggestion(band, self.bands)
            raise InputError(f"Source '{self.name}' has no band '{band}'. {hint}")
        with gdal_options():
            values = self._combine(window, list(bands), date) if len(bands) else None
        return window.nan_array(len(bands)) if values is None else values

    def _combine(self, target: Grid, bands: list[str], date: dt.date | None) -> Array | None:
        if self.varies_in_time:
            return _first_valid(self._observations(self._near_date(date), target, bands))
        if len(self.overpasses) == 1:
            return _first_valid(self._observations(self.overpasses, target, bands))
        if self.method == "max-ndvi":
            ranked = [*bands, self.roles["R"], self.roles["N"]]
            distinct = list(dict.fromkeys(ranked))
            red, near = (distinct.index(band) for band in ranked[-2:])
            best = _greenest(self._observations(self.overpasses, target, distinct), red, near)
            return None if best is None else best[[distinct.index(band) for band in bands]]
        return self._median(target, bands)

    def _median(self, target: Grid, bands: list[str]) -> Array:
        """Take the median of the observations.

        A large window is split to limit memory: by band if each band is a file, and otherwise by
        area, so that each block of a file is decoded only once.
        """
        count = len(self.overpasses)
        at_once = max(_MAX_VALUES // (count * target.size), 1)
        if len(bands) > at_once and len(self.scenes[0].files[0].raster.bands) == 1:
            parts = (bands[start : start + at_once] for start in range(0, len(bands), at_once))
            return np.concatenate([self._median(target, part) for part in parts])
        if count * len(bands) * target.size > _MAX_VALUES and target.size > 1:
            out = target.nan_array(len(bands))
            for half in target.halves():
                out[half.index_in(target)] = self._median(half, bands)
            return out
        stack, seen = np.empty((count, len(bands), *target.shape), np.float32), 0
        for seen, values in enumerate(self._observations(self.overpasses, target, bands), 1):
            stack[seen - 1] = values
        return nanmedian(stack[:seen]) if seen else target.nan_array(len(bands))

    def _near_date(self, date: dt.date | None) -> list[list[int]]:
        """Return the observations within `max_gap_days`: nearest first, the earlier on a tie."""
        if date is None:
            raise InputError(
                f"Source '{self.name}' varies in time. Name the plots' `date` column, and give "
                'the date to map as [map] date; or set composite = "median".'
            )
        dated = [(day, group) for group in self.overpasses if (day := self.scenes[group[0]].date)]
        if self.method == "month":
            return self._month(date, dated)
        gaps = [(abs(day.toordinal() - date.toordinal()), day, group) for day, group in dated]
        return [group for gap, _, group in sorted(gaps) if gap <= self.max_gap_days]

    def _month(self, date: dt.date, dated: list[tuple[dt.date, list[int]]]) -> list[list[int]]:
        if groups := [group for day, group in dated if day == dt.date(date.year, date.month, 1)]:
            return groups
        raise InputError(
            f"Source '{self.name}' has no data for {date:%Y-%m}: its months run from "
            f"{self.dates[0]:%Y-%m} to {self.dates[-1]:%Y-%m}. Add the files of {date.year}."
        )

    def _observations(
        self, overpasses: list[list[int]], target: Grid, bands: list[str]
    ) -> Iterator[Array]:
        """Yield each observation that covers some of the target. Each is read only when needed."""
        normals = cache(partial(self._normals, target)) if self.dem else None
        for group in overpasses:
            parts = (self._read_scene(index, target, bands, normals) for index in group)
            if (values := _first_valid(parts)) is not None:
                yield values

    def _read_scene(
        self, index: int, target: Grid, bands: list[str], normals: Callable[[], Array] | None
    ) -> Array | None:
        values = self.scenes[index].read(target, bands, categorical=self.kind == "classes")
        if values is not None and normals:
            self.corrections[index].apply(values, bands, normals())
        return values

    def _normals(self, target: Grid) -> Array:
        slopes = self.dem.read(target, SLOPE_BANDS) if self.dem else None
        return target.nan_array(3) if slopes is None else surface_normals(slopes)


def _first_valid(candidates: Iterable[Array | None]) -> Array | None:
    """Give each pixel its first valid value, and stop reading when no gap is left."""
    out = None
    for values in candidates:
        if out is None:
            out = values
        elif values is not None:
            np.copyto(out, values, where=np.isnan(out))
        if out is not None and not np.isnan(out.min()):
            break
    return out


def _greenest(observations: Iterable[Array], red: int, near: int) -> Array | None:
    """Give each pixel all bands of the observation with the highest NDVI.

    An observation whose red or near infrared is not positive is used only if there is no other.
    """
    out = best = None
    for values in observations:
        lower = np.minimum(values[red], values[near])
        with np.errstate(divide="ignore", invalid="ignore"):
            ndvi = (values[near] - values[red]) / (values[near] + values[red])
        rank = np.where(lower > 0, ndvi, np.where(np.isnan(lower), -np.inf, -2))
        if out is None or best is None:
            out, best = values, rank
        else:
            np.copyto(out, values, where=rank > best)
            np.maximum(best, rank, out=best)
    return out
