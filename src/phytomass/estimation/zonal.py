"""What totals need to know of a map, gathered tile by tile."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array, Mask
from phytomass.estimation.zones import Regions
from phytomass.geo.grid import Grid

WHOLE = -(2**40)  # the zone code of the whole population, and the stratum code of no stratum
SUMS = ["area", "mapped", "amount", "squares", "inapplicable", "zero", "pixels"]
SAMPLE_OF_WHOLE, SAMPLE_OF_ZONE, SAMPLE_OF_ZONES = 2000, 300, 60_000

Columns = dict[str, Array]


@dataclass(frozen=True)
class ZonalSums:
    """Tables as columns. Each has a `zone`; areas are hectares of true ground."""

    sums: Columns  # by zone and stratum
    plots: Columns  # the `plot`s on mapped pixels, with their `stratum`
    sample: Columns  # model inputs at the mapped pixels of lowest `@priority` in each `@zone`


@dataclass(frozen=True, eq=False)
class ZonalAccumulator:
    zones: Regions | None = None
    strata: Regions | None = None
    # The row and column of each plot, counted from the grid's origin.
    plots: Array = field(default_factory=lambda: np.empty((0, 2), int))

    def tally(self, window: Grid, inside: Mask, bands: Array, inputs: pd.DataFrame) -> ZonalSums:
        """`inputs` has a row for each mapped pixel, in order."""
        pixels = _Pixels(window, inside.ravel(), bands.reshape(len(bands), -1))
        strata = np.full(inside.size, WHOLE)
        for code, members in self.strata.members(window) if self.strata else ():
            strata[members] = code
        plots, plot_pixels = self._plots_on(pixels)
        sums, found, sampled = [], [], []
        for zone, members in self._zones(pixels):
            for stratum in np.unique(strata[members]) if self.strata else [WHOLE]:
                sums.append((zone, stratum, *pixels.sums(members[strata[members] == stratum])))
            here = np.isin(plot_pixels, members)
            found.append([np.full(here.sum(), zone), plots[here], strata[plot_pixels[here]]])
            chosen = pixels.sample(members, SAMPLE_OF_WHOLE if zone == WHOLE else SAMPLE_OF_ZONE)
            sampled.append([np.full(len(chosen), zone), chosen])
        zone_codes, chosen = np.concatenate(sampled, axis=1)
        sample = inputs.iloc[np.cumsum(pixels.mapped)[chosen] - 1].assign(
            **{"@zone": zone_codes, "@priority": pixels.priority[chosen]},
            **{"@weight": pixels.hectares[chosen], "@estimate": pixels.bands[0, chosen]},
        )
        rows, columns = np.divmod(chosen, window.columns)
        sample["@row"], sample["@column"] = rows + window.first_row, columns + window.first_column
        return ZonalSums(
            _columns(pd.DataFrame(sums, columns=["zone", "stratum", *SUMS])),
            dict(zip(["zone", "plot", "stratum"], np.concatenate(found, axis=1), strict=True)),
            _columns(sample),
        )

    def _zones(self, pixels: "_Pixels") -> Iterator[tuple[int, Array]]:
        yield WHOLE, np.flatnonzero(pixels.inside)
        for zone, members in self.zones.members(pixels.window) if self.zones else ():
            yield zone, members[pixels.inside[members]]

    def _plots_on(self, pixels: "_Pixels") -> tuple[Array, Array]:
        window = pixels.window
        rows, columns = (self.plots - [window.first_row, window.first_column]).T
        near = (rows >= 0) & (rows < window.rows) & (columns >= 0) & (columns < window.columns)
        plots = np.flatnonzero(near)
        flat = rows[plots] * window.columns + columns[plots]
        return plots[pixels.mapped[flat]], flat[pixels.mapped[flat]]


@dataclass(frozen=True, eq=False)
class _Pixels:
    """A tile, flattened."""

    window: Grid
    inside: Mask
    bands: Array

    @cached_property
    def mapped(self) -> Mask:
        return np.asarray(np.isfinite(self.bands[0]))

    @cached_property
    def hectares(self) -> Array:
        return np.broadcast_to(self.window.pixel_areas() / 1e4, self.window.shape).ravel()

    @cached_property
    def priority(self) -> Array:
        """A random number fixed by a pixel's place, so that no sample depends on the tiling."""
        rows = np.arange(self.window.rows) + self.window.first_row
        columns = np.arange(self.window.columns) + self.window.first_column
        mixed = np.add.outer(rows << 32, columns).ravel().view(np.uint64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
        return np.asarray(mixed)

    def sums(self, members: Array) -> tuple[float, ...]:
        mapped = members[self.mapped[members]]
        area, estimate = self.hectares[mapped], self.bands[0, mapped].astype(float)
        flagged = area[self.bands[3, mapped] == 0].sum(), area[estimate == 0].sum()
        moments = area.sum(), area @ estimate, area @ estimate**2
        return self.hectares[members].sum(), *moments, *flagged, len(mapped)

    def sample(self, members: Array, size: int) -> Array:
        mapped = members[self.mapped[members]]
        if len(mapped) <= size:
            return mapped
        return np.asarray(mapped[np.argpartition(self.priority[mapped], size)[:size]])


def merge(tallies: Iterable[ZonalSums]) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The sums, plots and sample of a whole map, in memory that does not grow with its size."""
    sums, plots, samples = [], [], []
    for tally in tallies:
        sums.append(pd.DataFrame(tally.sums))
        plots.append(pd.DataFrame(tally.plots))
        samples.append(pd.DataFrame(tally.sample))
        if len(samples) > 16:
            samples = [_thinned(samples)]
    return (
        pd.concat(sums).groupby(["zone", "stratum"], as_index=False).sum(),
        pd.concat(plots).sort_values(["zone", "plot"], ignore_index=True),
        _thinned(samples),
    )


def _thinned(samples: list[pd.DataFrame]) -> pd.DataFrame:
    sample = pd.concat(samples).sort_values(["@zone", "@priority"], ignore_index=True)
    zones = sample["@zone"]
    each = np.clip(SAMPLE_OF_ZONES // max(zones.nunique(), 1), 20, SAMPLE_OF_ZONE)
    return sample[zones.groupby(zones).cumcount() < np.where(zones == WHOLE, SAMPLE_OF_WHOLE, each)]


def _columns(table: pd.DataFrame) -> Columns:
    return {name: column.to_numpy() for name, column in table.items()}
