"""Read TerraClimate's monthly NetCDF files. There is one for each variable and year."""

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
from phytomass.imagery.raster import Raster
from phytomass.imagery.scene import AlignedMosaic, Scene
from phytomass.imagery.scene_file import SceneFile
from phytomass.imagery.sensors.context import SourceContext
from phytomass.imagery.sensors.spec import Recognition, Sensor

_VARIABLES = "pdsi|soil|ppt|tmax|tmin|aet|pet|def|q|swe|srad|vap|vpd|ws"
_EXTREMES = ("tmax", "tmin")


@dataclass(frozen=True)
class MonthlyClimate(Scene):
    """One month. If it has `tmax` and `tmin`, it also has their mean, `tmean`."""

    def _names(self, quality: bool) -> tuple[str, ...]:
        names = super()._names(quality)
        return (*names, "tmean") if set(_EXTREMES) <= set(names) else names

    def only(self, names: Iterable[str]) -> Self:
        return super().only([*names, *_EXTREMES])

    def _has_band(self, mosaic: AlignedMosaic, name: str) -> bool:
        return mosaic.bands.issuperset(_EXTREMES if name == "tmean" else [name])

    def _read_native(self, mosaic: AlignedMosaic, names: Sequence[str], window: Grid) -> Array:
        parts = (mosaic.read(_EXTREMES if name == "tmean" else [name], window) for name in names)
        return np.array([part.mean(axis=0) for part in parts])


def read(context: SourceContext) -> list[Scene]:
    if context.band_table:
        raise InputError("Give TerraClimate's files by `path`; their variables name the bands.")
    months: dict[dt.date, list[SceneFile]] = defaultdict(list)
    for location in context.locations:
        raster = context.read_header(location)
        name = _variable(raster)
        for month, band in zip(_months(raster), raster.bands, strict=True):
            months[month].append(SceneFile(raster, {name: band}))
    scenes = [
        MonthlyClimate(f"{month:%Y-%m}", tuple(files), month) for month, files in months.items()
    ]
    return [context.with_user_scaling(scene) for scene in context.within_dates(scenes)]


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


TERRACLIMATE = Sensor(
    name="terraclimate",
    label="TerraClimate",
    kind="climate",
    read=read,
    recognition=Recognition(product_pattern=r"terraclimate.*\.nc$"),
    default_crs=LONLAT,
    bands_from_files=True,
)
