"""Limit how far an archive may expand, so that a small file cannot use up memory or time."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from phytomass.core.errors import InputError

MAX_MEMBERS = 100_000
MAX_RATIO = 100  # of expanded to packed size; it applies above the following sizes
TABLE_BYTES = 200 * 10**6  # tables and vector files are read whole
METADATA_BYTES = 50 * 10**6
IMAGERY_BYTES = 4 * 10**9  # rasters are read one window at a time


def check_expansion(
    archive: Path, sizes: Iterable[int], always_allowed: int, remedy: str = "Unpack it first."
) -> None:
    """Raise InputError as soon as the members' sizes, in bytes, add up to more than the limit."""
    limit, total = max(always_allowed, MAX_RATIO * archive.stat().st_size), 0
    for count, size in enumerate(sizes, 1):
        if (total := total + size) > limit:
            raise InputError(
                f"{archive} expands to more than {limit / 1e6:,.0f} MB, which is the limit for a "
                f"file of its size. {remedy}"
            )
        if count > MAX_MEMBERS:
            raise InputError(f"{archive} holds more than {MAX_MEMBERS:,} files. {remedy}")


def read_limited(stream: IO[bytes], path: Path) -> bytes:
    """Read a file of metadata from an archive, or raise InputError if it is too large for one."""
    content = stream.read(METADATA_BYTES + 1)
    if len(content) > METADATA_BYTES:
        raise InputError(
            f"{path} expands to more than {METADATA_BYTES / 1e6:.0f} MB, which is the limit for "
            "metadata. Unpack the archive, and remove that file."
        )
    return content


def checked_names(archive: Path, remedy: str) -> list[str]:
    """Return the names in a zip file of tables or vectors, after checking its expanded size."""
    with zipfile.ZipFile(archive) as zipped:
        sizes = (member.file_size for member in zipped.infolist())
        check_expansion(archive, sizes, TABLE_BYTES, remedy)
        return zipped.namelist()
