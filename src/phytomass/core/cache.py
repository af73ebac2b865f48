"""Keep finished work on disk, so that an interrupted or repeated run does not do it again."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.fingerprint import code_version, digest
from phytomass.core.storage import CACHE_TYPES, pack, unpack

Stored = TypeVar("Stored")


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears complete or not at all."""
    partial = path.with_name(path.name + ".partial")
    with partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


class Cache:
    """Values stored under a hash of everything that made them. With no folder, nothing is kept."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._asked: set[str] = set()

    def remember(self, key: str, compute: Callable[[], Stored]) -> Stored:
        if self.folder is None:
            return compute()
        key = digest(key, code_version())
        self._asked.add(key)
        path = self.folder / f"{key}.npz"
        if path.exists():
            return cast("Stored", read_stored(path))
        value = compute()
        self.folder.mkdir(parents=True, exist_ok=True)
        write_stored(path, value)
        return value

    def prune(self) -> None:
        """Delete the entries that this run has not asked for, if it asked for any."""
        for path in self.folder.iterdir() if self.folder and self._asked else []:
            if path.stem not in self._asked:
                path.unlink()


def write_stored(path: Path, value: Any) -> None:
    arrays: dict[str, Array] = {}
    layout = np.frombuffer(json.dumps(pack(value, arrays, CACHE_TYPES)).encode(), np.uint8)
    with whole_file(path) as file:
        np.savez(file, allow_pickle=False, layout=layout, **arrays)


def read_stored(path: Path) -> Any:
    with np.load(path) as arrays:
        return unpack(json.loads(arrays["layout"].tobytes()), dict(arrays), CACHE_TYPES)
