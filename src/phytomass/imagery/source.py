"""The interface through which the rest of the package reads imagery."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

import numpy as np

from phytomass.core.arrays import Array
from phytomass.geo.grid import Grid

Kind = Literal["optical", "radar", "elevation", "climate", "classes", "plain"]


class Source(Protocol):
    """Imagery that can be read on any grid, from any thread, and can be sent to a process."""

    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> Kind: ...

    @property
    def bands(self) -> tuple[str, ...]: ...

    @property
    def roles(self) -> Mapping[str, str]:
        """The band for each role it fills: B G R RE1 RE2 RE3 N N2 S1 S2, or CO and CROSS."""

    @property
    def prefixes(self) -> tuple[str, ...]:
        """For each composite, the text to put before a band's name to read it, such as "p10_"."""

    @property
    def grid(self) -> Grid:
        """Its finest grid, north-up, covering all its scenes."""

    @property
    def files(self) -> tuple[str, ...]:
        """The files and unsigned addresses that it opens. Saved models hold their fingerprint."""

    @property
    def datasets(self) -> tuple[str, ...]:
        """The names by which GDAL opens its local rasters."""

    @property
    def dates(self) -> tuple[dt.date, ...]:
        """The dates of its scenes, where they are known."""

    @property
    def varies_in_time(self) -> bool:
        """Whether `read` needs a date."""

    @property
    def corrected(self) -> bool:
        """Whether terrain shading is removed."""

    def read(self, window: Grid, bands: Sequence[str], date: dt.date | None = None) -> Array:
        """Read float32 of shape (bands, rows, columns) in physical units; radar is in power.

        Gaps, cloud and ground beyond the edges are NaN. A pixel's value does not depend on the
        window that it is read in.
        """


def all_bands(source: Source) -> tuple[str, ...]:
    """Return the names of the bands of every composite of a source."""
    return tuple(prefix + band for prefix in source.prefixes for band in source.bands)


def read_classes(source: Source, window: Grid) -> Array:
    """Read the codes of a class map, of shape (rows, columns), with NaN for gaps."""
    return np.asarray(source.read(window, source.bands[:1])[0])
