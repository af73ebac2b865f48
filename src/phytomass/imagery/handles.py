"""Open rasters, kept between reads and lent to one thread at a time."""

import os
import threading
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from urllib.parse import urlsplit

import rasterio
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader

from phytomass.core.errors import InputError
from phytomass.imagery.files import Stamp

CACHE_BYTES = 256 * 2**20  # GDAL's own default is a twentieth of the machine's memory

# Half of the files that a process may have open.
_MAX_IDLE = min(os.sysconf("SC_OPEN_MAX") // 2, 1024) if hasattr(os, "sysconf") else 256
_OPTIONS = {
    "GDAL_NUM_THREADS": "1",  # JPEG 2000 would otherwise take every core
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",  # leave nothing beside the user's archives
    "CPL_VSIL_GZIP_SAVE_INFO": "NO",  # it would outlive a replaced archive
    "GDAL_HTTP_MAX_RETRY": "8",
    "GDAL_HTTP_RETRY_DELAY": "0.25",  # seconds, doubling each time
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_TIMEOUT": "120",
}

_Key = tuple[str, Stamp, int]
_idle: OrderedDict[_Key, list[DatasetReader]] = OrderedDict()
_lock = threading.Lock()


def gdal_options() -> rasterio.Env:
    """The options under which imagery is read. They hold for the calling thread."""
    _cap_cache()
    return rasterio.Env(**_OPTIONS)


@cache
def _cap_cache() -> None:
    if "GDAL_CACHEMAX" not in os.environ:
        set_gdal_config("GDAL_CACHEMAX", min(CACHE_BYTES, get_gdal_config("GDAL_CACHEMAX")))


def is_remote(address: str) -> bool:
    return address.startswith(("http://", "https://"))


def open_afresh(address: str) -> DatasetReader:
    """Open a file that may have changed, dropping the handles kept from before."""
    with _lock:
        for key in [key for key in _idle if key[0] == address]:
            del _idle[key]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)  # the caller says it better
        return _open(_signed(address))


@contextmanager
def borrowed(address: str, version: Stamp) -> Iterator[DatasetReader]:
    """A handle for this thread alone. One that fails is not lent again."""
    key = _signed(address), version, os.getpid()
    with _lock:
        kept = _idle.get(key, [])
        dataset = kept.pop() if kept else None
        if not kept:
            _idle.pop(key, None)
    dataset = dataset or _open(key[0])
    yield dataset
    with _lock:
        _idle.setdefault(key, []).append(dataset)
        _idle.move_to_end(key)
        while sum(map(len, _idle.values())) > _MAX_IDLE:
            for stale in _idle.popitem(last=False)[1]:
                stale.close()


def _open(address: str) -> DatasetReader:
    if not is_remote(address):
        return rasterio.open(address)
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):  # ask for no sidecar files
        return rasterio.open(address)


def _signed(address: str) -> str:
    """Planetary Computer's tokens expire, so addresses are kept bare and signed when read."""
    if not is_remote(address) or not urlsplit(address).netloc.endswith(".blob.core.windows.net"):
        return address
    try:
        import planetary_computer
    except ImportError as error:
        raise InputError(
            f"{address} must be signed: pip install 'phytomass[planetary-computer]'."
        ) from error
    return str(planetary_computer.sign_url(address))
