"""List the variables and the dates of a NetCDF file."""

import datetime as dt
import re
from collections.abc import Mapping
from contextlib import suppress

from rasterio.errors import RasterioError

from phytomass.core.errors import InputError
from phytomass.imagery import handles

_TIME_UNITS = re.compile(r"(days|hours|minutes|seconds) since (\d+)-(\d+)-(\d+)(?:[ T](\d+))?")
_REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")
_NO_LEAP_CALENDARS = ("noleap", "365_day")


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
    if units is None or len(steps) != count:
        return []
    if calendar not in (*_REAL_CALENDARS, *_NO_LEAP_CALENDARS):
        raise InputError(
            f"The dates of a NetCDF file are in the calendar '{calendar}', which cannot be read. "
            "Convert it to the standard calendar, or save the dates that you need as GeoTIFF."
        )
    year, month, day, hour = map(int, units.groups("0")[1:])
    with suppress(ValueError, OverflowError):  # a climatology may count from the year 0
        start = dt.datetime(year, month, day, hour)
        return [_date_after(start, dt.timedelta(**{units[1]: float(s)}), calendar) for s in steps]
    return []


def _date_after(start: dt.datetime, elapsed: dt.timedelta, calendar: str) -> dt.date:
    if calendar in _NO_LEAP_CALENDARS:
        new_year = dt.datetime(2001, 1, 1)  # any year of 365 days
        years, rest = divmod(start.replace(year=2001) - new_year + elapsed, dt.timedelta(365))
        return (new_year + rest).date().replace(year=start.year + years)
    if start.year < 1582 and calendar != "proleptic_gregorian":
        # The standard calendar is Julian before 1582, as in NCEP's "hours since 1-1-1".
        elapsed += dt.timedelta(start.year // 100 - start.year // 400 - 2)
    return (start + elapsed).date()
