"""The uncertainty that a finished map states, read at the plots."""

import re
from dataclasses import dataclass, replace

import geopandas as gpd
import pandas as pd
from scipy import stats

from phytomass.api.map_raster import MapRaster
from phytomass.core import journal
from phytomass.core.errors import InputError

_SE_NAME = re.compile(r"(.*[_ ])?(se|sd|std|stdev|stddev|standard[_ ](error|deviation))", re.I)


@dataclass(frozen=True, eq=False)
class StatedUncertainty:
    """A standard error, or the two limits of an interval. It is empty if the map states neither."""

    bands: dict[str, MapRaster]  # "se", or "lower" and "upper"
    level: float

    @classmethod
    def find(
        cls, raster: MapRaster, given: dict[str, MapRaster], level: float | None, default: float
    ) -> "StatedUncertainty":
        """Use the bands that are `given`, or else look for the usual names among the map's own."""
        if given and set(given) not in ({"se"}, {"lower", "upper"}):
            raise InputError("Give the map's uncertainty as se alone, or as both lower and upper.")
        bands = given or _usual_bands(raster)
        if "lower" in bands and level is None:
            level = float(raster.tags.get("interval_level", 0)) or None
            if level is None:
                journal.warn(
                    f"The map does not give the level of its intervals, so {100 * default:g}% is "
                    "assumed. If that is wrong, give the true one with --level."
                )
        return cls(bands, level or default)

    def at_plots(self, footprints: gpd.GeoSeries, predicted: pd.Series) -> pd.DataFrame:
        """Return `lower`, `upper` and `se`, which are NaN where the map does not state them."""
        means = {name: band.plot_means(footprints) for name, band in self.bands.items()}
        table = pd.DataFrame(means, predicted.index, ["lower", "upper", "se"], dtype=float)
        if (table["se"] < 0).any() or (table["lower"] > table["upper"]).any():
            raise InputError(
                "At some plots, the map's standard error is negative or its lower limit is above "
                "its upper limit. Check which band is which, and give any missing nodata value."
            )
        if "se" not in self.bands:
            return table
        half_width = stats.norm.ppf((1 + self.level) / 2) * table["se"]
        return table.assign(lower=predicted - half_width, upper=predicted + half_width)


def _usual_bands(raster: MapRaster) -> dict[str, MapRaster]:
    names = {name.casefold(): name for name in raster.source.bands if name != raster.band}
    if "lower" in names and "upper" in names:
        return {end: replace(raster, band=names[end]) for end in ("lower", "upper")}
    # In a file of several variables, a band such as "height_se" belongs to another one.
    prefixes = ("", raster.band.casefold())
    matches = [match for name in names if (match := _SE_NAME.fullmatch(name))]
    own = [names[m[0]] for m in matches if (m[1] or " ")[:-1] in prefixes or len(names) == 1]
    if len(own) != 1:
        return {}
    journal.decide(f"The band '{own[0]}' is taken as the map's standard error.")
    return {"se": replace(raster, band=own[0])}
