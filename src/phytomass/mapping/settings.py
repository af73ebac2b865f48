"""Options for the map and for its totals."""

import datetime as dt

from pydantic import Field

from phytomass.core.settings import InputPath, Settings


class MaskSettings(Settings):
    """Limits the map and its totals to some classes of a source, which is then no predictor."""

    source: str
    """The name of a source of classes."""
    keep: tuple[int, ...] = Field(min_length=1)
    """The classes to map."""


class MapSettings(Settings):
    """Where and when to map."""

    area: InputPath | None = None
    """A vector file of polygons. By default, all the ground that the sources share."""
    layer: str | None = None
    """The layer of `area`, where it has several."""
    mask: MaskSettings | None = None
    """The classes to map, as in `{ source = "cover", keep = [10] }`."""
    crs: str | int | None = None
    """The system of the grid. By default, that of the finest predictor source."""
    resolution: float | None = Field(None, gt=0)
    """The side of a pixel in metres. By default, that of the finest predictor source."""
    aggregate: float | None = Field(None, gt=0)
    """Also write `map_aggregated.tif`, the mean estimate in blocks of this many metres."""
    date: dt.date | None = None
    """The day mapped, for sources that vary in time. By default, the middle survey date."""
    tile_size: int = Field(512, ge=16, le=4096)
    """Pixels along the side of one task. It changes memory and speed, never the map."""
