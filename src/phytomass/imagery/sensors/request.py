"""What every sensor's reader is given, and the steps that they share."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from shapely.geometry.base import BaseGeometry

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.geo.bounds import Bounds, reproject_bounds
from phytomass.geo.projection import LONLAT
from phytomass.imagery.files import Entry, find_rasters
from phytomass.imagery.layer import Layer
from phytomass.imagery.raster import Raster, describe
from phytomass.imagery.scene import Scene
from phytomass.imagery.settings import SourceSettings

Namer = Callable[[str], str | None]  # a sensor's own name for a band, if it knows the word


@dataclass(frozen=True)
class Request:
    name: str
    settings: SourceSettings
    area: BaseGeometry | None = None  # longitude and latitude

    @cached_property
    def entries(self) -> list[Entry]:
        return find_rasters(self.settings.path or [])

    @property
    def band_files(self) -> Mapping[str, Path]:
        return self.settings.bands if isinstance(self.settings.bands, dict) else {}

    @property
    def band_list(self) -> list[str]:
        return self.settings.bands if isinstance(self.settings.bands, list) else []

    def decide(self, sentence: str) -> None:
        journal.decide(f"Source '{self.name}': {sentence}")

    def warn(self, sentence: str) -> None:
        journal.warn(f"Source '{self.name}': {sentence}")

    def describe(self, origin: Entry | str, usual_crs: str | None = None) -> Raster:
        raster = describe(origin, self.settings.crs or usual_crs)
        if (nodata := self.settings.nodata) is None:
            return raster
        return replace(raster, bands=tuple(replace(band, nodata=nodata) for band in raster.bands))

    def band_names(self, raster: Raster, namer: Namer = str) -> list[str]:
        """The file's own names; or the listed ones, if it has as many bands and needs names."""
        own, listed = [band.description for band in raster.bands], self.band_list
        meant = [None if is_placeholder(name) else namer(name) for name in own]
        well_named = all(meant) and len(set(meant)) == len(meant)
        reordered = all(own) and sorted(own) == sorted(listed)
        return listed if len(listed) == len(own) and not (well_named or reordered) else own

    def listed_layers(self, namer: Namer) -> list[tuple[Entry, Layer]]:
        """The layers of a table of bands and their files."""
        layers = []
        for band, path in self.band_files.items():
            if (name := namer(band)) is None:
                raise InputError(
                    f"'{band}' is not a band of {self.settings.sensor}. Use the product's own "
                    "band names, or leave out `sensor` to read the files as they are."
                )
            layers += [(entry, self.single_band(entry, name)) for entry in find_rasters(path)]
        return layers

    def single_band(self, origin: Entry | str, name: str) -> Layer:
        raster = self.describe(origin)
        if len(raster.bands) > 1:
            raise InputError(
                f"{raster.label} has {len(raster.bands)} bands, where only '{name}' is expected. "
                "Save that band as a file, or give a stack as `path`."
            )
        return Layer.named(raster, [name])

    def overridden(self, scene: Scene) -> Scene:
        """With the scale and offset that the study gives."""
        given = {"scale": self.settings.scale, "offset": self.settings.offset}
        return scene.recoded(**{key: value for key, value in given.items() if value is not None})

    def in_season(self, scenes: Sequence[Scene]) -> list[Scene]:
        """The scenes within `dates`."""
        if self.settings.dates is None:
            return list(scenes)
        first, last = self.settings.dates
        if undated := [scene.name for scene in scenes if scene.date is None]:
            raise InputError(
                f"`dates` cannot be applied, since {listing(undated)} has no date. "
                "Put the day in the file's name, as in 2023-08-15, or remove `dates`."
            )
        if kept := [scene for scene in scenes if scene.date and first <= scene.date <= last]:
            return kept
        days = listing(sorted({str(scene.date) for scene in scenes}))
        raise InputError(f"No scene is from {first} to {last}; they are of {days}. Widen `dates`.")

    def searched_ground(self, scene: Scene) -> Bounds | None:
        """Remote scenes are sampled only where the study lies."""
        if self.area is None or self.settings.catalogue is None:
            return None
        return reproject_bounds(self.area.bounds, LONLAT, scene.frames[0].crs)

    def sample(self, scene: Scene, bands: Sequence[str], patches: int = 3) -> Array:
        return scene.sample(bands, patches, self.searched_ground(scene))

    def check_border(self, scene: Scene) -> None:
        """Warn of a rim of zeros that no nodata value explains."""
        if any(band.nodata is not None for one in scene.layers for band in one.bands.values()):
            return
        frame = scene.frames[0]
        size = min(4, *frame.shape)
        for top in (0, frame.rows - size):
            for left in (0, frame.columns - size):
                corner = frame.window(top, left, size, size)
                values = scene.recoded(scale=1.0, offset=0.0, units="").read(corner, scene.bands)
                zero = np.zeros((1, 1), bool) if values is None else (values == 0).all(axis=0)
                if zero.all(axis=0).any() or zero.all(axis=1).any():
                    self.warn(
                        f"{scene.name} has a border of zeros in every band and declares no "
                        "nodata. They are read as values; if they are gaps, set nodata = 0."
                    )
                    return


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def is_placeholder(name: str) -> bool:
    """Whether a band's description is one that software makes up, and so says nothing."""
    return bool(re.fullmatch(r"|b[1-9]\d*|(?i:band|layer|lyr)[ _.]?\d*", name))
