"""List everything that a raster, a vector layer or a table is read from.

Every cache key and every key of a command's inputs comes from `files_key`.
"""

import html
import os
import posixpath
import re
import tarfile
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from phytomass.core.fingerprint import digest, stamp
from phytomass.io.archives import GZIP_SUFFIXES, check_gzip, check_members, read_member
from phytomass.io.dataset_names import locate, sidecar_names, without_subdataset

Name = str | os.PathLike[str]

_VIRTUAL = re.compile(rb"<(VRTDataset|OGRVRTDataSource|GDALTileIndexDataset)")
_SOURCE = re.compile(r"<(?:SourceFilename|SourceDataset|SrcDataSource)([^>]*)>([^<]+)<", re.I)
_RELATIVE = re.compile(r"""relativeToVRT=["'](1|true|yes)""", re.I)
_TILE_INDEX = re.compile(r"^GTI:|\.gti\.(gpkg|fgb|parquet)$", re.I)
# The readers of a dataset explain these errors, so listing its files ignores them.
_UNREADABLE = (OSError, EOFError, KeyError, RuntimeError, zlib.error, zipfile.BadZipFile)


def files_key(datasets: Iterable[Name]) -> str:
    """Return a text that changes when a file of these datasets is written, added or removed."""
    # A link's own name counts too, because the date and the band are read from it.
    return digest([(Path(file).name, stamp(file)) for file in dataset_files(datasets)])


def dataset_files(datasets: Iterable[Name]) -> list[str]:
    """List the files of these datasets and of all that they refer to. An address stays as it is."""
    files: list[str] = []
    for name in with_references(datasets):
        files += map(str, _with_sidecars(place[0])) if (place := locate(name)) else [name]
    return list(dict.fromkeys(files))


def referenced_files(datasets: Iterable[str]) -> list[str]:
    """List only the files behind the VRTs and tile indexes among these datasets."""
    return dataset_files(source for name in datasets for source in _references(name))


def with_references(datasets: Iterable[Name]) -> list[str]:
    """Add the datasets that VRTs and tile indexes (GTI) refer to, at any depth."""
    names, found = [os.fspath(dataset) for dataset in datasets], dict[str, str]()
    for name in names:  # the list grows during the loop
        if (normal := os.path.normpath(name)) not in found:
            found[normal] = name
            names += _references(name)
    return list(found.values())


def refuse_damaged_archives(datasets: Iterable[Name]) -> None:
    """Check the CRC of each member of an archive that these datasets are read from."""
    members = defaultdict[Path, set[str]](set)
    for path, member in filter(None, map(locate, with_references(datasets))):
        if path.suffix.lower() in GZIP_SUFFIXES:
            check_gzip(path)
        elif path.suffix.lower() in (".zip", ".kmz"):
            file = PurePosixPath(posixpath.normpath(member))
            members[path] |= {str(file), *(str(file.parent / n) for n in sidecar_names(file))}
    for path, used in members.items():
        check_members(path, used)


def _with_sidecars(path: Path) -> list[Path]:
    if path.suffix.lower() == ".adf":  # an Esri grid is the whole folder
        path = path.parent
    if path.is_dir():
        files = path.rglob("*") if path.suffix.lower() == ".zarr" else path.glob("*")
        return sorted(file for file in files if file.is_file() and file.suffix != ".lock")
    sidecars = filter(Path.is_file, map(path.with_name, sidecar_names(path)))
    # A program that only reads a GeoPackage may leave an empty -wal file.
    return [path, *(file for file in sidecars if file.stat().st_size)]


def _references(name: str) -> list[str]:
    """Return the datasets that a VRT or a tile index names."""
    if (place := locate(name)) is None:
        return []
    path, member = place
    if _TILE_INDEX.search(name):
        return _tiles(without_subdataset(name), None, path.parent)
    xml = _xml(path, member)
    if index := _element(xml, "IndexDataset"):
        index = _beside(path.parent, index)
        return [index, *_tiles(index, _element(xml, "LocationField"), path.parent)]
    folder = os.path.dirname(name if member else path)  # noqa: PTH120 (Path spoils "/vsizip//")
    sources = ((tag, html.unescape(text).strip()) for tag, text in _SOURCE.findall(xml))
    return [_relative(folder, text) if _RELATIVE.search(tag) else text for tag, text in sources]


def _xml(path: Path, member: str) -> str:
    """Return the text of a VRT or of a tile index, or "" for any other file."""
    with suppress(*_UNREADABLE, tarfile.TarError):
        if member.lower().endswith(".vrt"):
            return read_member(path, posixpath.normpath(member)).decode(errors="replace")
        if not member and path.is_file():
            with path.open("rb") as file:
                if _VIRTUAL.search(start := file.read(1024)):
                    return (start + file.read()).decode(errors="replace")
    return ""


def _element(xml: str, tag: str) -> str | None:
    match = re.search(f"<{tag}>([^<]+)<", xml)
    return html.unescape(match[1]).strip() if match else None


def _relative(folder: str, source: str) -> str:
    file = without_subdataset(source)
    return source.replace(file, os.path.join(folder, file), 1)  # noqa: PTH118


def _tiles(index: str, column: str | None, folder: Path) -> list[str]:
    """Return the rasters that the layers of a tile index list."""
    tiles: list[str] = []
    with suppress(DataSourceError, DataLayerError), warnings.catch_warnings(action="ignore"):
        for layer, _ in pyogrio.list_layers(index):
            metadata = pyogrio.read_info(index, layer=layer)["layer_metadata"] or {}
            table = pyogrio.read_dataframe(index, layer=layer, read_geometry=False)
            tiles += filter(
                None, table.get(column or metadata.get("LOCATION_FIELD", "location"), ())
            )
    return [_beside(folder, tile) for tile in tiles]


def _beside(folder: Path, name: str) -> str:
    """Look for a dataset in the folder of its tile index first, as GDAL does."""
    beside = _relative(str(folder), name)
    return beside if locate(beside) else name
