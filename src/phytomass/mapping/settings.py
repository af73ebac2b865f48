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


class TotalsSettings(Settings):
    """Totals over the mapped area and its parts."""

    zones: InputPath | None = None
    """Polygons or a class raster; each zone gets a row. Polygons that share a name are one zone."""
    zone_name: str | None = None
    """The column that names the zones. By default `zone`, `name` or the first that is unique."""
    zone_layer: str | None = None
    """The layer of `zones`, where it has several."""
    strata: InputPath | None = None
    """Polygons or a class raster of the strata of a stratified design."""
    stratum_name: str | None = None
    """The column that names the strata. By default, the one named by `[plots] stratum`."""
    stratum_layer: str | None = None
    """The layer of `strata`, where it has several."""
    season_days: int = Field(45, ge=0)
    """Where the map is of one date, only plots surveyed within this many days of it correct it."""
    carbon_fraction: float = Field(0.47, gt=0, lt=1)
    """Carbon as a share of dry mass. The default is that of the IPCC (2006)."""
