"""Overlay the area, the zones and the strata on one tile, with exact shares of its pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from phytomass.core.arrays import Array, Mask
from phytomass.estimation.zones import ClassRegions, Regions
from phytomass.geo.grid import Grid
from phytomass.geo.regions import MIN_SHARE, PolygonRegions, holds, overlap, pixel_shares


@dataclass(frozen=True, eq=False)
class Cover:
    """Some ground in a tile: the part of `shape` that is in the `pixels`."""

    shape: shapely.Geometry  # in columns and rows from the grid's origin
    pixels: Array  # flat indices, in ascending order
    shares: Array  # of each pixel
    plots: Array  # the plots on this ground, by their numbers in the overlay

    def only(self, pixels: Mask, plots: Mask) -> "Cover":
        return Cover(self.shape, self.pixels[pixels], self.shares[pixels], self.plots[plots])


@dataclass(frozen=True, eq=False)
class Overlay:
    """Polygons are intersected before they are measured, because their edges often coincide."""

    window: Grid
    inside: Mask  # the flat pixels that are at least partly in the population
    outline: shapely.Geometry  # of the area, within the window
    strata: Regions | None
    positions: Array  # the fractional row and column of each plot in the window

    @cached_property
    def plot_pixels(self) -> Array:
        rows, columns = (np.floor(self.positions).astype(int) - self.window.edges[:2]).T
        return np.asarray(rows * self.window.columns + columns)

    @cached_property
    def whole(self) -> Cover:
        return self._cover(self.outline, np.flatnonzero(self.inside[self.plot_pixels]))

    def zones(self, regions: Regions | None) -> Iterator[tuple[int, Cover]]:
        """Yield the code and the ground of each zone in the tile. Zones may overlap."""
        if isinstance(regions, PolygonRegions):
            for code, part in regions.parts_in(self.outline):
                yield code, self._cover(part, self.whole.plots)
        elif regions:
            yield from self._by_class(self.whole, regions.classes(self.window))

    def by_stratum(self, zone: Cover) -> Iterator[tuple[int | None, Cover]]:
        """Split a zone by stratum. Ground in no stratum comes last, with no code and no plots."""
        parts = [(code, part) for code, part in self._stratum_parts(zone) if len(part.pixels)]
        yield from parts
        rest = zone.shares.copy()
        for _, part in parts:
            rest[np.searchsorted(zone.pixels, part.pixels)] -= part.shares
        if (left := rest > 10 * MIN_SHARE).any():
            yield None, Cover(zone.shape, zone.pixels[left], rest[left], zone.plots[:0])

    def _stratum_parts(self, zone: Cover) -> Iterator[tuple[int, Cover]]:
        if isinstance(self.strata, ClassRegions):
            yield from self._by_class(zone, self._stratum_classes)
        for code, stratum in self._stratum_shapes:
            shape = overlap(zone.shape, stratum)
            if shape is zone.shape:
                yield code, zone
            elif not shape.is_empty:
                part = self._cover(shape, zone.plots)
                yield code, part.only(np.isin(part.pixels, zone.pixels), part.plots >= 0)

    @cached_property
    def _stratum_classes(self) -> Array:
        return self.strata.classes(self.window)  # type: ignore[union-attr]

    @cached_property
    def _stratum_shapes(self) -> list[tuple[int, shapely.Geometry]]:
        """The strata within the outline. Ground that is in several belongs to the last."""
        if not isinstance(self.strata, PolygonRegions):
            return []
        parts = dict(self.strata.parts_in(self.outline))
        shapes = np.array(list(parts.values()), object)
        index = shapely.STRtree(shapes)
        for position, code in enumerate(list(parts)):
            near = index.query(shapes[position], predicate="intersects")
            if len(later := shapes[near[near > position]]):
                parts[code] = parts[code].difference(shapely.union_all(later))
        return list(parts.items())

    def _cover(self, shape: shapely.Geometry, plots: Array) -> Cover:
        cover = Cover(shape, *pixel_shares(shape, self.window), plots)
        return cover.only(self.inside[cover.pixels], holds(shape, self.positions[plots]))

    def _by_class(self, cover: Cover, classes: Array) -> Iterator[tuple[int, Cover]]:
        values, at_plots = classes[cover.pixels], classes[self.plot_pixels[cover.plots]]
        for code, members in pd.Series(values).groupby(values).indices.items():
            yield int(code), cover.only(members, at_plots == code)
