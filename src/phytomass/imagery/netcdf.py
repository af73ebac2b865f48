"""List the variables and the dates of a NetCDF file."""

import datetime as dt
import re
from collections.abc import Mapping
from contextlib import suppress

from rasterio.errors import RasterioError

from phytomass.imagery import handles

_TIME_UNITS = re.compile(r"(days|hours|minutes|seconds) since (\d+)-(\d+)-(\d+)(?:[ T](\d+))?")
_REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


def variable_address(address: str, variable: str) -> str:
    return f'NETCDF:"{address}":{variable}'


def gridded_variables(address: str, even_one: bool = False) -> dict[str, list[dt.date]]:
    """Return each variable that is a map, with its dates.

    A file of one variable gives none, unless `even_one` is set.
    """
    found = {}
    with suppress(RasterioError), handles.gdal_options():  # reading the header will say why
        with handles.reopen(address) as file:
            names = [] if file.count else [name.rpartition(":")[2] for name in file.subdatasets]
            if even_one and file.count:
                names = [name for key, name in file.tags(1).items() if key == "NETCDF_VARNAME"]
        for name in names:
            with handles.reopen(variable_address(address, name)) as file:
                if not file.transform.is_identity:
                    found[name] = dates_of_bands(file.tags(), file.count)
    return found


def dates_of_bands(tags: Mapping[str, str], count: int) -> list[dt.date]:
    """Return the date of each of `count` bands, or none if the bands are not a time axis."""
    axis = tags.get("NETCDF_DIM_EXTRA", "{time}").strip("{}")
    units = _TIME_UNITS.match(tags.get(f"{axis}#units", ""))
    steps = re.findall(r"[^{},]+", tags.get(f"NETCDF_DIM_{axis}_VALUES", ""))
    calendar = tags.get(f"{axis}#calendar", "standard").lower()
    if units is None or len(steps) != count or calendar not in _REAL_CALENDARS:
        return []
    year, month, day, hour = map(int, units.groups("0")[1:])
    # The standard calendar is Julian before 1582, as in NCEP's "hours since 1-1-1".
    is_julian = year < 1582 and calendar != "proleptic_gregorian"
    shift = dt.timedelta(year // 100 - year // 400 - 2 if is_julian else 0)
    with suppress(ValueError, OverflowError):  # a climatology may count from the year 0
        start = dt.datetime(year, month, day, hour)
        return [(start + (dt.timedelta(**{units[1]: float(s)}) + shift)).date() for s in steps]
    return []
