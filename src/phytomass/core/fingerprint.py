"""Keys for caches, which change whenever a value or a file does."""

import hashlib
import json
import re
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.storage import CACHE_TYPES, pack


def digest(*values: Any) -> str:
    """Hash tables, and anything that a cache can store."""
    arrays: dict[str, Array] = {}
    hashed = hashlib.sha256(
        json.dumps(pack([_plain(v) for v in values], arrays, CACHE_TYPES)).encode()
    )
    for array in arrays.values():
        hashed.update(f"{array.dtype}{array.shape}".encode())
        hashed.update(np.ascontiguousarray(array).tobytes())
    return hashed.hexdigest()[:32]


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return [*map(str, value.dtypes.items())], pd.util.hash_pandas_object(value).to_numpy()
    return value


def stamp(file: str | Path) -> object:
    """Return a value that changes with any write to a file. An address stands for itself."""
    if not (path := Path(file)).is_file():
        return str(file)
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cache
def library_versions() -> dict[str, str]:
    """Return the versions of phytomass and of its installed dependencies."""
    needed = (re.split(r"[^\w-]", line)[0] for line in metadata.requires("phytomass") or ())
    versions = {}
    for name in ["phytomass", *sorted(needed)]:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@cache
def code_version() -> str:
    """Return a text that changes with any edit to this package or upgrade of its libraries."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest(library_versions(), [source.read_text(encoding="utf-8") for source in sources])
