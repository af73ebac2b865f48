"""Read TerraClimate: its monthly NetCDF files, and GeoTIFFs such as Earth Engine's exports."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.geo.grid import Grid
from phytomass.geo.projection import LONLAT
from phytomass.imagery.files import FileLocation
from phytomass.imagery.netcdf import dates_of_bands
from phytomass.imagery.raster import Band, Raster
from phytomass.imagery.scene import AlignedMosaic, Scene
from phytomass.imagery.scene_file import SceneFile
from phytomass.imagery.sensors.band_names import band_in, bands_in
from phytomass.imagery.sensors.context import SourceContext
from phytomass.imagery.sensors.fill import with_fill_as_gaps
from phytomass.imagery.sensors.spec import Recognition, Sensor

# For each variable: the unit of Earth Engine's numbers, and the largest possible monthly value.
_VARIABLES = {
    "tmax": (0.1, 70),
    "tmin": (0.1, 80),
    "pdsi": (0.01, 45),
    "soil": (0.1, 1000),
    "aet": (0.1, 400),
    "pet": (0.1, 500),
    "def": (0.1, 500),
    "srad": (0.1, 550),
    "vap": (0.001, 15),
    "vpd": (0.01, 12),
    "ws": (0.01, 30),
    "ppt": (1.0, np.inf),
    "q": (1.0, np.inf),
    "swe": (1.0, np.inf),
}
_EARTH_ENGINE_NAMES = {"tmmx": "tmax", "tmmn": "tmin", "pr": "ppt", "ro": "q", "vs": "ws"}
_EXTREMES = ("tmax", "tmin")
_MONTH = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])(?:[-_.]?\d\d)?(?!\d)")
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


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


def variable_name(word: str) -> str | None:
    name = _EARTH_ENGINE_NAMES.get(word.lower(), word.lower())
    return name if name in _VARIABLES else None


def read(context: SourceContext) -> list[Scene]:
    if context.band_table:
        raise InputError("Give TerraClimate's files by `path`; their variables name the bands.")
    months: dict[dt.date | None, list[SceneFile]] = defaultdict(list)
    for location in context.locations:
        if location.variable and not variable_name(location.variable):
            continue  # such as station_influence
        for month, file in _monthly_bands(context, location):
            months[month].append(file)
    if not months:
        raise InputError(_no_variable(str(context.locations[0].path)))
    if None in months:
        _check_undated(months)
    scenes = [
        MonthlyClimate(f"{month:%Y-%m}" if month else context.name, tuple(files), month)
        for month, files in months.items()
    ]
    scaled = _in_physical_units(context, context.within_dates(scenes))
    return [context.with_user_scaling(scene) for scene in scaled]


def _monthly_bands(
    context: SourceContext, location: FileLocation
) -> list[tuple[dt.date | None, SceneFile]]:
    """Return each band of a file that holds a variable, with its month if that is known."""
    raster = context.read_header(location)
    whole = SceneFile(raster, {str(band.index): band for band in raster.bands})
    if not _is_netcdf(raster):
        whole = with_fill_as_gaps(context, Scene("", (whole,))).files[0]
    names = [_variable(band.description) for band in raster.bands]
    if not any(names):
        tagged = (key.partition("#")[0] for key in raster.tags if "#" in key)
        name = next(filter(None, map(variable_name, tagged)), None) or _variable(location.stem)
        if name is None:
            raise InputError(_no_variable(raster.label))
        names = [name] * len(names)
    return [
        (month, whole.only([key]).renamed({key: name}))
        for key, name, month in zip(whole.bands, names, _months(location, raster), strict=True)
        if name
    ]


def _is_netcdf(raster: Raster) -> bool:
    return raster.files[0].lower().endswith(".nc")


def _variable(name: str) -> str | None:
    return found[0] if (found := band_in(name, variable_name)) else None


def _no_variable(label: str) -> str:
    return (
        f"{label} holds no TerraClimate variable. Use files such as "
        "TerraClimate_ppt_2022.nc, or leave out `sensor` to read it as it is."
    )


def _months(location: FileLocation, raster: Raster) -> Sequence[dt.date | None]:
    """Return each band's month, from the time axis, the band's name or the file's name."""
    if days := dates_of_bands(raster.tags, len(raster.bands)):
        return [day.replace(day=1) for day in days]
    year = _YEAR.search(location.stem)
    if year and len(raster.bands) == 12 and not any(band.description for band in raster.bands):
        return [dt.date(int(year[0]), month, 1) for month in range(1, 13)]

    def month_of(band: Band) -> dt.date | None:
        for name in (band.description, location.stem):
            if len(found := set(_MONTH.findall(name))) == 1:  # two months are a period
                year, month = found.pop()
                return dt.date(int(year), int(month), 1)
        return None

    return [month_of(band) for band in raster.bands]


def _check_undated(months: dict[dt.date | None, list[SceneFile]]) -> None:
    """Allow one image without a date, such as a long-term mean, if it is the only one."""
    layers = [(file.raster.grid, *file.bands) for file in months[None]]
    if len(months) > 1 or len(set(layers)) < len(layers):
        raise InputError(
            f"Nothing shows which month {months[None][0].raster.label} holds. Put the month in "
            "the name of each file or band, as in 2023-07, or leave out `sensor`."
        )


def _in_physical_units(context: SourceContext, scenes: list[Scene]) -> list[Scene]:
    """Apply Earth Engine's scale factors to the variables whose values show that they need them."""
    if context.settings.units not in (None, "DN"):
        raise InputError('For TerraClimate, `units` can only be "DN". Change or remove the key.')
    samples: dict[str, list[Array]] = defaultdict(list)
    for scene in scenes:
        for file in scene.files:
            for name in _unscaled(file):
                samples[name].append(Scene("", (file,)).sample([name], patches=1)[0])
    if context.settings.scale is not None or not samples:
        return scenes
    values = {name: np.concatenate(parts) for name, parts in samples.items()}
    stored = list(values) if context.settings.units else _stored_variables(scenes, values)
    for name in stored:
        scale = _VARIABLES[name][0]
        context.decide(f"{name} is stored as in Earth Engine, and is multiplied by {scale:g}.")

    def scaled(file: SceneFile) -> SceneFile:
        names = set(_unscaled(file)).intersection(stored)
        bands = {name: replace(file.bands[name], scale=_VARIABLES[name][0]) for name in names}
        return replace(file, bands={**file.bands, **bands})

    return [replace(scene, files=tuple(map(scaled, scene.files))) for scene in scenes]


def _unscaled(file: SceneFile) -> list[str]:
    """Return the variables of a file that may need a scale factor which it does not declare."""
    bands = {} if _is_netcdf(file.raster) else file.bands
    return [name for name, band in bands.items() if not band.is_scaled and _VARIABLES[name][0] != 1]


def _stored_variables(scenes: Sequence[Scene], values: dict[str, Array]) -> list[str]:
    """Return the variables that hold Earth Engine's stored numbers.

    Those are whole numbers. A mean of them is not, but it is often too large to be physical.
    """
    too_large = {n for n, v in values.items() if np.abs(v).max(initial=0) > _VARIABLES[n][1]}
    whole = {name for name, v in values.items() if v.any() and not (v % 1).any()}
    if too_large - whole:
        return list(values)
    if whole or not any(v.any() for v in values.values()):
        return sorted(whole)
    files = [file for scene in scenes for file in scene.files]
    names = " ".join(b.description or f.raster.label for f in files for b in f.bands.values())
    if re.search(r"(?<![a-z])(tmax|tmin|ppt|ws)(?![a-z])", names):  # not Earth Engine's names
        return []
    raise InputError(
        f"The units of {listing(values)} in {files[0].raster.label} are not clear. If the values "
        "are physical, such as degrees Celsius, set scale = 1. If they are Earth Engine's stored "
        'numbers, such as tenths of a degree, set units = "DN".'
    )


def _matches_bands(names: Sequence[str]) -> bool:
    """Tell whether all names are variables, and one is TerraClimate's alone."""
    known = all(map(_variable, names)) and len(bands_in(names, variable_name)) > 1
    return known and bool(re.search(r"tmm[xn]|pdsi", " ".join(names)))


TERRACLIMATE = Sensor(
    name="terraclimate",
    label="TerraClimate",
    kind="climate",
    read=read,
    keys=("units",),
    recognition=Recognition(product_pattern=r"terraclimate", matches_bands=_matches_bands),
    default_crs=LONLAT,
    bands_from_files=True,
)
