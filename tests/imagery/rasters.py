"""Small simulated rasters, and a short way to read them."""

import datetime as dt
import re
import tomllib

import numpy as np
import pytest
import rasterio
from affine import Affine
from scipy.io import netcdf_file

from phytomass.core import journal
from phytomass.core.errors import InputError
from phytomass.imagery.alignment import choose_grid
from phytomass.imagery.recognise import recognise_sources
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.sources import open_sources

WEST, NORTH = 500_000, 5_200_000


def write(path, values, *, pixel=10, transform=None, crs="EPSG:32633", names=(), **options):
    values = np.asarray(values)
    values = values.reshape(-1, *values.shape[-2:])
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = values.shape
    profile = {"driver": "GTiff", "count": count, "height": height, "width": width, **options}
    transform = transform or Affine(pixel, 0, WEST, 0, -pixel, NORTH)
    with rasterio.open(path, "w", dtype=values.dtype, crs=crs, transform=transform, **profile) as f:
        f.write(values)
        for index, name in enumerate(names, 1):
            f.set_band_description(index, name)
    return path


def flat(*values, size=12, dtype="uint16"):
    return np.array([np.full((size, size), value, dtype) for value in values])


def write_climate(folder, variable, year, monthly):
    """Packed as TerraClimate packs it, with no coordinate system, around 47 N 15 E."""
    days = [(dt.date(year, month, 1) - dt.date(1900, 1, 1)).days for month in range(1, 13)]
    axes = {
        "time": (days, "days since 1900-01-01 00:00:00"),
        "lat": (47.5 - (np.arange(24) + 0.5) / 24, "degrees_north"),
        "lon": (14.5 + (np.arange(24) + 0.5) / 24, "degrees_east"),
    }
    with netcdf_file(folder / f"TerraClimate_{variable}_{year}.nc", "w") as file:
        for name, (values, units) in axes.items():
            file.createDimension(name, len(values))
            axis = file.createVariable(name, "d", (name,))
            axis[:], axis.units = values, units
        packed = file.createVariable(variable, "h", tuple(axes))
        packed[:] = np.round((np.asarray(monthly) + 45) * 10)[:, None, None]
        packed.scale_factor, packed.add_offset = 0.1, -45.0
        packed._FillValue = np.int16(-32768)


def source(area=None, **keys):
    with journal.recording():
        return open_sources({"a": SourceSettings(**keys)}, area=area)["a"]


def recognise(path):
    """Return the keys of the one source that `init` finds at a path."""
    [(_, keys)] = recognise_sources([path])
    return keys


def read(opened, date=None, **grid):
    return opened.read(choose_grid([opened], **grid), opened.bands, date)


def varied(*values, size=40, dtype="uint16"):
    """Return bands that vary by 2% about these values."""
    noise = np.random.default_rng(0).normal(1, 0.02, (len(values), size, size))
    bands = np.reshape(values, (-1, 1, 1)) * noise
    return (bands if "float" in dtype else bands.round()).astype(dtype)


def medians(opened, date=None):
    return dict(zip(opened.bands, np.nanmedian(read(opened, date), axis=(1, 2)), strict=True))


def advised(case, **keys):
    """Expect a refusal, and open the source with the keys of its sentence that mentions `case`."""
    with pytest.raises(InputError, match=case) as refusal:
        source(**keys)
    sentences = re.split(r"(?<=\.) (?=[A-Z])", str(refusal.value))
    sentence = next(one for one in sentences if re.search(case, one))
    settings = re.findall(r'\w+ = (?:"[^"]+"|false|-?\d[\d.e-]*(?<!\.))', sentence)
    assert settings, sentence
    first_of_each = {setting.split()[0]: setting for setting in reversed(settings)}
    return source(**keys | tomllib.loads("\n".join(first_of_each.values())))
