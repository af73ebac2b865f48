"""Find the file on disk in one of GDAL's names, and the names of the sidecars of a file."""

import re
from contextlib import suppress
from pathlib import Path, PurePath

_REMOTE = re.compile(r"(https?|ftp)://|/vsi(curl|s3|gs|az|adls|oss|swift|webhdfs)")
_PREFIXES = re.compile(r"^(/vsi(zip|tar|gzip|7z|rar)/\{?|/vsisubfile/[\d_]+,|vrt://)+")
# As in NETCDF:"climate.nc":tmax or GTIFF_DIR:2:scene.tif. One letter before a colon is a drive.
_SUBDATASET = re.compile(r'(?!vrt:)\w{2,}:(?:\d+:)?(?:"([^"]+)"|((?:\w:(?=[\\/]))?[^:]+))')

# These sidecars replace the extension of the main file.
_SHAPEFILE = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_MAPINFO = (".dat", ".map", ".id", ".mid")
_OF_A_TABLE = {".shp": _SHAPEFILE, ".dbf": _SHAPEFILE, ".tab": _MAPINFO, ".mif": _MAPINFO}
_OF_A_TABLE |= {".gml": (".xsd", ".gfs"), ".csv": (".csvt", ".prj")}
_OF_A_RASTER = (".hdr", ".prj", ".aux", ".tab", ".wld")
_APPENDED = (".aux.xml", ".aux", ".msk", ".ovr", ".hdr", "-wal")


def without_subdataset(name: str) -> str:
    """Return the file in the name of a subdataset. Other names stay as they are."""
    match = None if _REMOTE.search(name) else _SUBDATASET.match(name)
    return match[1] or match[2] if match else name


def locate(name: str) -> tuple[Path, str] | None:
    """Return a dataset's file or folder, and its member if that is an archive.

    Return None if the dataset is not on disk.
    """
    if _REMOTE.search(name):
        return None
    with suppress(OSError):  # a name may be too long for a path
        if Path(name).exists():
            return Path(name), ""
        plain = _PREFIXES.sub("", without_subdataset(name))
        inner = Path(plain.partition("?")[0].replace("}/", "/"))
        if inner.exists():
            return inner, ""
        for archive in filter(Path.is_file, inner.parents):
            return archive, inner.relative_to(archive).as_posix()
    return None


def sidecar_names(file: PurePath) -> list[str]:
    """Return the names that the sidecars of a file may have, in lower and in upper case."""
    suffix = file.suffix.lower()
    world_files = f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w"
    parts = [(file.stem, end) for end in _OF_A_TABLE.get(suffix, _OF_A_RASTER + world_files)]
    parts += [(file.name, end) for end in _APPENDED]
    return [start + cased for start, end in parts for cased in (end, end.upper())]
