"""Zonal sums of any raster, collected tile by tile in memory that does not grow with its size."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError
from phytomass.estimation.zones import Regions, names_by_code, partly_outside
from phytomass.geo.grid import Grid

WHOLE = -(2**40)  # the zone code of the whole population
NO_STRATUM = WHOLE
SUMS = [
    "area",  # hectares of true ground, like the next
    "mapped",
    "amount",  # the sum of area x estimate
    "squares",  # the sum of area x estimate²
    "inapplicable",  # hectares outside the area of applicability
    "at_lower_bound",  # hectares
    "pixels",  # the number that are mapped
]
PIXEL_COLUMNS = ["@zone", "@priority", "@weight", "@estimate", "@remote", "@x", "@y"]
PIXELS_OF_WHOLE, PIXELS_OF_ZONE, MIN_PIXELS_OF_ZONE, PIXELS_OF_ALL_ZONES = 2000, 300, 20, 60_000
TILES_BETWEEN_THINNINGS = 16

Columns = dict[str, Array]


@dataclass(frozen=True)
class TileSums:
    """One tile's part of the tables of `ZonalSums`, as plain arrays that can be cached."""

    sums: Columns
    plots: Columns
    pixels: Columns
    bands: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ZonalSums:
    """All that the estimators need to know of a map."""

    sums: pd.DataFrame  # `SUMS` for each `zone` and `stratum`
    remote: pd.DataFrame  # the part of `sums` that is far from every plot in feature space
    # Each `plot` in each `zone`, with the `stratum` and the `estimate` of its pixel (NaN if it is
    # unmapped), and whether that pixel is `applicable` and `remote`.
    plots: pd.DataFrame
    pixels: pd.DataFrame  # a random sample of each zone: `PIXEL_COLUMNS`, and any extra columns
    crs: str  # of the pixels' `@x` and `@y`
    bands: tuple[str, ...]  # the names of those that the map has
    zone_names: dict[int, str] | None  # by code; None if no zones were given
    stratum_names: dict[int, str] | None
    zones_partly_outside: list[int]

    @property
    def whole(self) -> pd.Series:
        """The `SUMS` of the whole population."""
        return self.sums[self.sums["zone"] == WHOLE].sum()

    @property
    def has_applicability(self) -> bool:
        return "applicable" in self.bands

    @property
    def has_remote(self) -> bool:
        return "remote" in self.bands

    @property
    def sampled_estimates(self) -> Array:
        return np.asarray(self.pixels["@estimate"].to_numpy())

    def without_remote(self) -> "ZonalSums":
        """Take the ground that is far from every plot in feature space out of the population."""
        keys = ["zone", "stratum"]
        sums = self.sums.set_index(keys).sub(self.remote.set_index(keys), fill_value=0)
        sums = sums.mask(sums["pixels"].eq(0).to_numpy()[:, None] & (sums.columns != "area"), 0.0)
        pixels, plots = self.pixels[~self.pixels["@remote"]], self.plots[~self.plots["remote"]]
        return replace(
            self, sums=sums.reset_index(), remote=self.remote[:0], plots=plots, pixels=pixels
        )


@dataclass(frozen=True, eq=False)
class ZonalAccumulator:
    zones: Regions | None = None
    strata: Regions | None = None
    # The row and column of each plot, counted from the grid's origin.
    plots: Array = field(default_factory=lambda: np.empty((0, 2), int))

    def sum_tile(
        self,
        window: Grid,
        inside: Mask,
        bands: Mapping[str, Array],
        lower_bound: float,
        extra: pd.DataFrame | None = None,
    ) -> TileSums:
        """Sum the pixels of a tile that are `inside` the population.

        `bands` has "estimate", which is NaN where it is unmapped, and may have "applicable" and
        "remote", which is 1 far from every plot in feature space. `extra` has a row for each mapped
        pixel, in order. The rows of the sampled pixels are kept for the map's replicates, and the
        estimators do not read them.
        """
        tile = _Tile(window, inside.ravel(), bands, lower_bound)
        strata = np.full(inside.size, NO_STRATUM)
        for code, members in self.strata.members(window) if self.strata else ():
            strata[members] = code
        plots, plot_pixels = self._plots_on(tile)
        sums, found, sampled = [], [], []
        for zone, members in self._zones(tile):
            for stratum in np.unique(strata[members]) if self.strata else [NO_STRATUM]:
                part = members[strata[members] == stratum]
                sums.append((zone, stratum, False, *tile.sums(part)))
                if len(remote := part[tile.remote[part]]):
                    sums.append((zone, stratum, True, *tile.sums(remote)))
            here = np.isin(plot_pixels, members)
            found.append([np.full(here.sum(), zone), plots[here], plot_pixels[here]])
            chosen = tile.sample(members, PIXELS_OF_WHOLE if zone == WHOLE else PIXELS_OF_ZONE)
            sampled.append([np.full(len(chosen), zone), chosen])
        zones, chosen = np.concatenate(sampled, axis=1)
        plot_zones, plots, under = np.concatenate(found, axis=1)
        at_plots = {
            "estimate": tile.estimate[under].astype(float),
            "applicable": ~tile.inapplicable[under],
            "remote": tile.remote[under],
        }
        return TileSums(
            _columns(pd.DataFrame(sums, columns=["zone", "stratum", "remote", *SUMS])),
            {"zone": plot_zones, "plot": plots, "stratum": strata[under]} | at_plots,
            {"@zone": zones} | tile.describe(chosen, extra),
            tuple(bands),
        )

    def merge(self, tiles: Iterable[TileSums], crs: str, outline: shapely.Geometry) -> ZonalSums:
        """Add up the tiles of a map. `outline` is that of its area, in columns and rows."""
        sums, plots, pixels = [], [], []
        for tile in tiles:
            sums.append(pd.DataFrame(tile.sums))
            plots.append(pd.DataFrame(tile.plots))
            pixels.append(pd.DataFrame(tile.pixels))
            bands = tile.bands
            if len(pixels) > TILES_BETWEEN_THINNINGS:
                pixels = [_thin(pixels)]
        if not sums:
            raise InputError("No pixel has its centre in the area. Give a larger area.")
        merged = pd.concat(sums).groupby(["zone", "stratum", "remote"], as_index=False).sum()
        remote = merged.pop("remote").astype(bool)
        return ZonalSums(
            sums=merged[~remote].reset_index(drop=True),
            remote=merged[remote].reset_index(drop=True),
            plots=pd.concat(plots).sort_values(["zone", "plot"], ignore_index=True),
            pixels=_thin(pixels),
            crs=crs,
            bands=bands,
            zone_names=names_by_code(self.zones, set(merged["zone"]) - {WHOLE}),
            stratum_names=names_by_code(self.strata, set(merged["stratum"]) - {NO_STRATUM}),
            zones_partly_outside=partly_outside(self.zones, outline),
        )

    def _zones(self, tile: "_Tile") -> Iterator[tuple[int, Array]]:
        yield WHOLE, np.flatnonzero(tile.inside)
        for zone, members in self.zones.members(tile.window) if self.zones else ():
            yield zone, members[tile.inside[members]]

    def _plots_on(self, tile: "_Tile") -> tuple[Array, Array]:
        """Return the numbers of the plots inside the population, and their pixels."""
        window = tile.window
        rows, columns = (self.plots - [window.first_row, window.first_column]).T
        near = (rows >= 0) & (rows < window.rows) & (columns >= 0) & (columns < window.columns)
        plots = np.flatnonzero(near)
        flat = rows[plots] * window.columns + columns[plots]
        return plots[tile.inside[flat]], flat[tile.inside[flat]]


@dataclass(frozen=True, eq=False)
class _Tile:
    """The pixels of a tile, addressed by their flat index."""

    window: Grid
    inside: Mask
    bands: Mapping[str, Array]
    lower_bound: float

    @cached_property
    def estimate(self) -> Array:
        return self.bands["estimate"].ravel()

    @cached_property
    def mapped(self) -> Mask:
        return np.asarray(np.isfinite(self.estimate))

    @cached_property
    def inapplicable(self) -> Mask:
        band = self.bands.get("applicable")
        return np.zeros_like(self.mapped) if band is None else np.asarray(band.ravel() == 0)

    @cached_property
    def remote(self) -> Mask:
        band = self.bands.get("remote")
        return np.zeros_like(self.mapped) if band is None else np.asarray(band.ravel() == 1)

    @cached_property
    def hectares(self) -> Array:
        return np.broadcast_to(self.window.pixel_areas() / 1e4, self.window.shape).ravel()

    @cached_property
    def priority(self) -> Array:
        """A random number fixed by each pixel's position, so no sample depends on the tiling."""
        rows = np.arange(self.window.rows) + self.window.first_row
        columns = np.arange(self.window.columns) + self.window.first_column
        mixed = np.add.outer(rows << 32, columns).ravel().view(np.uint64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
        return np.asarray(mixed)

    def sums(self, members: Array) -> tuple[float, ...]:
        """Return the `SUMS` of some pixels."""
        mapped = members[self.mapped[members]]
        area, estimate = self.hectares[mapped], self.estimate[mapped].astype(float)
        return (
            self.hectares[members].sum(),
            area.sum(),
            area @ estimate,
            area @ estimate**2,
            area[self.inapplicable[mapped]].sum(),
            area[self.estimate[mapped] <= self.lower_bound].sum(),
            len(mapped),
        )

    def sample(self, members: Array, size: int) -> Array:
        """Choose the mapped pixels of lowest priority, which are a simple random sample."""
        mapped = members[self.mapped[members]]
        if len(mapped) <= size:
            return mapped
        return np.asarray(mapped[np.argpartition(self.priority[mapped], size)[:size]])

    def describe(self, chosen: Array, extra: pd.DataFrame | None) -> Columns:
        x, y = self.window.centres(*np.divmod(chosen, self.window.columns))
        kept = {} if extra is None else _columns(extra.iloc[np.cumsum(self.mapped)[chosen] - 1])
        return kept | {
            "@priority": self.priority[chosen],
            "@weight": self.hectares[chosen],
            "@estimate": self.estimate[chosen],
            "@remote": self.remote[chosen],
            "@x": x,
            "@y": y,
        }


def _thin(samples: list[pd.DataFrame]) -> pd.DataFrame:
    """Keep the pixels of lowest priority in each zone. With many zones, each keeps fewer."""
    sample = pd.concat(samples).sort_values(["@zone", "@priority"], ignore_index=True)
    zones = sample["@zone"]
    each = PIXELS_OF_ALL_ZONES // max(zones.nunique(), 1)
    sizes = np.where(
        zones == WHOLE, PIXELS_OF_WHOLE, np.clip(each, MIN_PIXELS_OF_ZONE, PIXELS_OF_ZONE)
    )
    return sample[zones.groupby(zones).cumcount() < sizes]


def _columns(table: pd.DataFrame) -> Columns:
    return {name: column.to_numpy() for name, column in table.items()}
