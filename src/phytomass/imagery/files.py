"""Finding files, in folders and archives alike."""

import datetime as dt
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath

from phytomass.core.errors import InputError
from phytomass.io.outputs import OUTPUTS, WORK_FOLDER

Stamp = tuple[int, ...]


_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_RASTERS = {".tif", ".tiff", ".jp2", ".vrt", ".img", ".nc", ".hgt", ".asc", ".bil", ".bsq", ".dat"}
_EXPORT_TILE = re.compile(r"-\d{10}-\d{10}$")  # Earth Engine's row and column offsets
_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")


def stamp(file: Path) -> Stamp:
    """Changes whenever the file does."""
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass(frozen=True, order=True)
class Entry:
    """A file on disk, or a member of the archive `file`."""

    file: Path
    member: str = ""

    @property
    def path(self) -> Path:
        """As if the archive were a folder."""
        return self.file / self.member

    @property
    def stem(self) -> str:
        """The name without its extension, alike for all the tiles of an Earth Engine export."""
        return _EXPORT_TILE.sub("", self.path.stem)

    @property
    def address(self) -> str:
        """What GDAL opens."""
        if not self.member:
            return str(self.file)
        system = "vsizip" if _is_zip(self.file) else "vsitar"
        return f"/{system}/{self.file}/{PurePosixPath(self.member)}"

    def nearby(self, pattern: str, up: int = 0) -> list["Entry"]:
        """The files whose names match, in this folder or that many folders above it."""
        folder = self.path.parents[up]
        entries = _members(self.file) if self.member else map(Entry, sorted(folder.iterdir()))
        named = (entry for entry in entries if re.fullmatch(pattern, entry.path.name, re.I))
        return [entry for entry in named if entry.path.parent == folder]

    def read(self) -> bytes:
        with _readable(self.file):
            if not self.member:
                return self.file.read_bytes()
            if _is_zip(self.file):
                return zipfile.Path(self.file, self.member).read_bytes()
            with tarfile.open(self.file) as archive:
                stream = archive.extractfile(self.member)
                return stream.read() if stream else b""


def find_rasters(paths: Path | Sequence[Path]) -> list[Entry]:
    """Every raster that files, folders, archives and globs lead to, once each and in order."""
    found: dict[Entry, None] = {}
    for path in [paths] if isinstance(paths, Path) else paths:
        if path.is_file() and not _is_archive(path):
            found[Entry(path)] = None
            continue
        entries = [
            e for match in _matches(path) for e in _contents(match) if not _is_result(e.file)
        ]
        headers = {entry.path.with_suffix("") for entry in entries if entry.path.suffix == ".hdr"}
        rasters = [e for e in entries if e.path.suffix.lower() in _RASTERS or e.path in headers]
        if not rasters:
            raise InputError(f"{path} holds no raster. Point at GeoTIFF or JPEG 2000 imagery.")
        found |= dict.fromkeys(rasters)
    return list(found)


def day_in(*names: str) -> dt.date | None:
    """The first date written in these names, as in 20230815 or 2023-08-15."""
    for name in names:
        for year, _, month, day in _DAY.findall(name):
            with suppress(ValueError):
                return dt.date(int(year), int(month), int(day))
    return None


def without_days(name: str) -> str:
    return _DAY.sub("", name)


def _is_result(file: Path) -> bool:
    """An earlier map that lies among the imagery would hand a model its own answers."""
    folder = file.parent.parent if file.parent.name.startswith("previous-") else file.parent
    return file.name in OUTPUTS and (folder / WORK_FOLDER).is_dir()


def _matches(path: Path) -> list[Path]:
    if path.exists():
        return [path]
    root = next(parent for parent in path.parents if parent.exists())
    with suppress(ValueError):  # a malformed pattern matches nothing
        if matches := sorted(root.glob(str(path.relative_to(root)))):
            return matches
    raise InputError(f"Nothing is at {path}. Paths are relative to the study file.")


def _contents(path: Path) -> Iterator[Entry]:
    if path.name.startswith(".") and path.name != "..":
        return
    if path.is_dir():
        with _readable(path):
            children = sorted(path.iterdir())
        for child in children:
            yield from _contents(child)
    elif _is_archive(path):
        yield from _members(path)
    else:
        yield Entry(path)


def _is_archive(file: Path) -> bool:
    return file.name.lower().endswith(_ARCHIVES)


def _is_zip(file: Path) -> bool:
    return file.suffix.lower() == ".zip"


def _members(archive: Path) -> list[Entry]:
    with _readable(archive):
        return _listing(archive, stamp(archive))


@lru_cache(maxsize=256)
def _listing(file: Path, _version: Stamp) -> list[Entry]:
    if _is_zip(file):
        with zipfile.ZipFile(file) as zipped:
            names = [member.filename for member in zipped.infolist() if not member.is_dir()]
    else:
        with tarfile.open(file) as tarred:
            names = [member.name for member in tarred if member.isfile()]
    return [Entry(file, name) for name in sorted(names) if not Path(name).name.startswith(".")]


@contextmanager
def _readable(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError) as error:
        raise InputError(f"Cannot read {file} ({error}). Copy or download it again.") from error
