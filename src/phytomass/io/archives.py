"""Check archives before they are read.

Limits on expansion keep a small file from using up memory or time. CRCs are checked here because
GDAL does not check them, and reads damaged values without an error.
"""

import gzip
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

from phytomass.core.errors import InputError
from phytomass.core.fingerprint import stamp

MAX_MEMBERS = 100_000
MAX_RATIO = 100  # of expanded to packed size; it applies above the following sizes
TABLE_BYTES = 200 * 10**6  # tables and vector files are read whole
METADATA_BYTES = 50 * 10**6
IMAGERY_BYTES = 4 * 10**9  # rasters are read one window at a time
GZIP_SUFFIXES = (".gz", ".tgz")
_CHUNK_BYTES = 2**24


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


def read_member(archive: Path, member: str) -> bytes:
    """Read a small file from a zip or tar archive."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            return read_limited(zipped.open(member), archive / member)
    with tarfile.open(archive) as tarred:
        stream = tarred.extractfile(member)
        return read_limited(stream, archive / member) if stream else b""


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


def check_members(archive: Path, used: Collection[str]) -> None:
    """Raise InputError if a `used` member of a zip file, or one in a `used` folder, is damaged."""
    intact = _intact_members(archive, stamp(archive))
    with _refusing_damage(archive), zipfile.ZipFile(archive) as zipped:
        paths = {
            each: PurePosixPath(each.filename.replace("\\", "/")) for each in zipped.infolist()
        }
        members = [
            member
            for member, path in paths.items()
            if member.filename not in intact and any(str(p) in used for p in (path, *path.parents))
        ]
        check_expansion(archive, (member.file_size for member in members), IMAGERY_BYTES)
        for member in members:
            # Python cannot unpack Deflate64 or an encrypted member, which is not damage.
            with suppress(RuntimeError), zipped.open(member) as stream:
                while stream.read(_CHUNK_BYTES):
                    pass
            intact.add(member.filename)


def check_gzip(archive: Path) -> None:
    """Raise InputError if a gzip file is damaged. It has one CRC for all of its content."""
    if not (intact := _intact_members(archive, stamp(archive))):
        with _refusing_damage(archive), gzip.open(archive) as stream:
            chunks = iter(lambda: stream.read(_CHUNK_BYTES), b"")
            check_expansion(archive, map(len, chunks), IMAGERY_BYTES)
        intact.add(archive.stem)


@lru_cache(maxsize=4096)
def _intact_members(_archive: Path, _version: object) -> set[str]:
    """Return the set that records which members of this version have passed their check."""
    return set()


@contextmanager
def _refusing_damage(archive: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{archive} is damaged ({error}). Copy or download it again.") from error
