"""The options of one source of imagery."""

import datetime as dt
from typing import Literal, Self

from pydantic import Field, model_validator

from phytomass.core.errors import InputError
from phytomass.core.settings import InputPath, Settings

Sensor = Literal["sentinel-2", "landsat", "palsar", "sentinel-1", "dem", "terraclimate", "classes"]
Composite = Literal["median", "max-ndvi", "nearest-date"]

_SENSORS_OF_KEY = {
    "platform": ("landsat",),
    "clear_classes": ("sentinel-2",),
    "units": ("palsar", "sentinel-1"),
}


class SourceSettings(Settings):
    """Where a source's files are, and whatever they do not say of themselves."""

    sensor: Sensor | None = None
    """The product that the files hold. Omit it for a plain raster, which is read as it is."""

    path: InputPath | list[InputPath] | None = None
    """A file, folder, archive or glob, or a list of them."""

    bands: dict[str, InputPath] | list[str] | None = None
    """In place of `path`, a table of band names and their files. Or a list: the bands to use,
    or names for all the bands of a stack, in order."""

    catalogue: str | None = None
    """In place of `path`, a STAC API to search: earth-search, planetary-computer, or an address."""

    collection: str | None = None
    """The catalogue's collection. By default, the usual one for the sensor."""

    max_cloud: float = Field(60, ge=0, le=100)
    """The cloudiest scene to take from a catalogue, in per cent."""

    dates: tuple[dt.date, dt.date] | None = None
    """The first and last day of the scenes to use."""

    composite: Composite | None = None
    """How scenes are combined. By default the recipe's choice, which is usually the median."""

    max_gap_days: int = Field(30, ge=0, le=36_500)
    """For nearest-date: the most days between a scene and the date that it stands for."""

    cloud_mask: bool = True
    """Whether to apply the product's quality layers: SCL, QA60, QA_PIXEL or the PALSAR mask."""

    clear_classes: list[int] | None = Field(None, min_length=1)
    """The Sentinel-2 scene classes (SCL) that count as clear. By default 2, 4, 5, 6 and 7."""

    terrain_correction: bool | None = None
    """Whether to C-correct terrain shading, using the study's DEM. By default as the recipe."""

    sun_elevation: float | None = Field(None, gt=0, le=90)
    """Degrees above the horizon, for scenes whose files give none."""

    sun_azimuth: float | None = Field(None, ge=-180, le=360)
    """Degrees clockwise from north, for scenes whose files give none."""

    scale: float | None = Field(None, gt=0)
    """Physical value = stored * scale + offset. Overrides what the files declare."""

    offset: float | None = None
    """In physical units: -0.1 for Sentinel-2 numbers that hold the added 1000, and otherwise 0."""

    nodata: float | None = Field(None, allow_inf_nan=True)
    """The stored value that marks gaps. Overrides what the files declare."""

    crs: str | None = None
    """The coordinate system of files that declare none."""

    units: Literal["dB", "power", "DN"] | None = None
    """What radar files hold; DN is PALSAR's amplitude. By default it is told from the pixels."""

    platform: Literal[4, 5, 7, 8, 9] | None = None
    """Which Landsat numbered the bands, where neither file names nor band names tell."""

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        origins = [self.path is not None, isinstance(self.bands, dict), self.catalogue is not None]
        if sum(origins) != 1 or self.path == [] or self.bands in ([], {}):
            raise InputError(
                "Say where the imagery is, in one way: `path`, a table of `bands` and their "
                "files, or a `catalogue` to search."
            )
        if self.collection and not self.catalogue:
            raise InputError("`collection` belongs to a STAC search: give its `catalogue` too.")
        return self

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.dates and self.dates[0] > self.dates[1]:
            raise InputError("`dates` runs backwards: give the first day, then the last.")
        if (self.sun_elevation is None) != (self.sun_azimuth is None):
            raise InputError("Give both `sun_elevation` and `sun_azimuth`, or neither.")
        for key, sensors in _SENSORS_OF_KEY.items():
            if getattr(self, key) is not None and self.sensor not in sensors:
                raise InputError(f"`{key}` needs `sensor` to be {' or '.join(sensors)}.")
        return self
