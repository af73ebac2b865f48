"""Read the named bands of one file in physical units."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, listing
from phytomass.geo.grid import Grid
from phytomass.imagery.raster import Band, Raster

PALSAR_CALIBRATION = -83.0  # dB, for JAXA's mosaics

COMMON_FILLS = (-9999.0, -32768.0)  # mark gaps in many files that declare no nodata
_LARGEST = 1e38  # larger values are infinities, or fill values near the limit of float32


@dataclass(frozen=True)
class SceneFile:
    """One file of a scene, with a name for each band that is used."""

    raster: Raster
    bands: Mapping[str, Band]
    all_zero_is_gap: bool = False  # whether pixels that are zero in every band are gaps

    @classmethod
    def named(cls, raster: Raster, names: Iterable[str | None]) -> "SceneFile":
        """Give each band of a file a name, or None to leave it out."""
        pairs = [(name, band) for name, band in zip(names, raster.bands, strict=True) if name]
        kept = [name for name, _ in pairs]
        if repeated := sorted({name for name in kept if kept.count(name) > 1}):
            raise InputError(
                f"{raster.label} has more than one band named {listing(repeated)}. "
                "Name them all, in order, with bands = [...]."
            )
        return cls(raster, dict(pairs))

    def only(self, names: Iterable[str]) -> "SceneFile":
        return replace(self, bands={name: self.bands[name] for name in names if name in self.bands})

    def read(self, names: Sequence[str], window: Grid) -> Array:
        """Read a window that is inside the raster, as float32 with NaN for gaps."""
        bands = [self.bands[name] for name in names]
        stored, gaps = self.raster.read([band.index for band in bands], window)
        values = np.empty(stored.shape, np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for band, numbers, out in zip(bands, stored, values, strict=True):
                if band.clear is None:
                    _decode(band, numbers, out)
                else:
                    _decode_quality(band.clear, numbers, out)
        if gaps is not None:
            values[:, gaps] = np.nan
        if self.all_zero_is_gap and bands[0].clear is None and not stored.all():
            values[:, self._all_zero(stored, window)] = np.nan
        return values

    def _all_zero(self, stored: Array, window: Grid) -> Mask:
        """Find the pixels that are zero in all bands, including bands that were not asked for."""
        indexes = [band.index for band in self.bands.values() if band.clear is None]
        if len(indexes) > len(stored):
            stored, _ = self.raster.read(indexes, window)
        return np.asarray(~stored.any(axis=0))


def _decode(band: Band, stored: Array, out: Array) -> None:
    out[:] = stored
    if stored.dtype.kind == "f":
        np.copyto(out, np.nan, where=np.abs(out) > _LARGEST)
    for mark in map(float, band.fills if band.nodata is None else {band.nodata, *band.fills}):
        # A Python number is compared in the array's own type, as a nodata tag must be.
        np.copyto(out, np.nan, where=stored == (int(mark) if mark.is_integer() else mark))
    if band.is_scaled:
        out *= band.scale
        out += band.offset
    if band.units:
        _to_power(band.units, out)


def _to_power(units: str, values: Array) -> None:
    if units == "dB":
        values[:] = 10 ** (values / 10)
    elif units == "DN":
        values *= values * 10 ** (PALSAR_CALIBRATION / 10)
    np.copyto(values, np.nan, where=(values <= 0) | np.isinf(values))


def _decode_quality(clear: Mask, stored: Array, out: Array) -> None:
    """Write 1 where a quality band's code is usable, and NaN elsewhere.

    The band's nodata value is ignored, because QA60 declares 0, which also means clear.
    """
    codes = np.nan_to_num(stored, posinf=0, neginf=0) if stored.dtype.kind == "f" else stored
    out[:] = np.nan
    np.copyto(out, 1, where=clear.take(codes.astype(np.uint16, copy=False), mode="clip"))
