"""TerraClimate's monthly NetCDF files, one for each variable and year."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.geo.grid import Grid
from phytomass.geo.projection import LONLAT
from phytomass.imagery.layer import Layer
from phytomass.imagery.raster import Raster
from phytomass.imagery.scene import AlignedMosaic, Scene
from phytomass.imagery.sensors.request import Request

_VARIABLES = "pdsi|soil|ppt|tmax|tmin|aet|pet|def|q|swe|srad|vap|vpd|ws"
_EXTREMES = ("tmax", "tmin")


@dataclass(frozen=True)
class Month(Scene):
    """Has `tmean`, the mean of the daily extremes of temperature, where it has both."""

    def _names(self, quality: bool) -> tuple[str, ...]:
        names = super()._names(quality)
        return (*names, "tmean") if set(_EXTREMES) <= set(names) else names

    def only(self, names: Iterable[str]) -> Self:
        return super().only([*names, *_EXTREMES])

    def _holds(self, sheet: AlignedMosaic, name: str) -> bool:
        return sheet.bands.issuperset(_EXTREMES if name == "tmean" else [name])

    def _read_native(self, sheet: AlignedMosaic, names: Sequence[str], block: Grid) -> Array:
        parts = (sheet.read(_EXTREMES if name == "tmean" else [name], block) for name in names)
        return np.array([part.mean(axis=0) for part in parts])


def read(request: Request) -> list[Scene]:
    if request.band_files:
        raise InputError("Give TerraClimate's files by `path`; their variables name the bands.")
    months: dict[dt.date, list[Layer]] = defaultdict(list)
    for entry in request.entries:
        raster = request.describe(entry, LONLAT)
        name = _variable(raster)
        for month, band in zip(_months(raster), raster.bands, strict=True):
            months[month].append(Layer(raster, {name: band}))
    scenes = [Month(f"{month:%Y-%m}", tuple(layers), month) for month, layers in months.items()]
    return [request.overridden(scene) for scene in request.in_season(scenes)]


def _variable(raster: Raster) -> str:
    for key in raster.tags:
        if found := re.match(rf"({_VARIABLES})#", key, re.I):
            return found[1].lower()
    if found := re.search(rf"_({_VARIABLES})_[^/\\]*$", raster.label, re.I):
        return found[1].lower()
    raise InputError(
        f"{raster.label} holds no TerraClimate variable. Use files such as "
        "TerraClimate_ppt_2022.nc, or leave out `sensor` to read it as it is."
    )


def _months(raster: Raster) -> list[dt.date]:
    since = re.match(r"days since (\d+)-(\d+)-(\d+)", raster.tags.get("time#units", ""))
    offsets = re.findall(r"[^{},]+", raster.tags.get("NETCDF_DIM_time_VALUES", ""))
    if since is None or len(offsets) != len(raster.bands):
        raise InputError(
            f"{raster.label} has no `time` axis in days. Use TerraClimate's NetCDF files, "
            "or leave out `sensor` to read it as it is."
        )
    start = dt.date(*map(int, since.groups()))
    return [(start + dt.timedelta(float(days))).replace(day=1) for days in offsets]
