"""Map one tile. It is a pure task of the model, the sources and a window."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array, Mask
from phytomass.core.bands import MAP_BANDS
from phytomass.core.columns import EAST, NORTH, STRATUM
from phytomass.estimation.zonal import TileSums, ZonalAccumulator
from phytomass.features.stack import FeatureStack
from phytomass.geo.grid import Grid
from phytomass.geo.pixel_positions import pixel_positions
from phytomass.geo.projection import LocalProjection
from phytomass.imagery.source import Source, read_classes
from phytomass.io.geotiff import encode_tile
from phytomass.mapping.population import Population
from phytomass.mapping.saved_model import SavedModel

MAX_TILE_VALUES = 2**25  # feature values in one tile

# Gives what `FeatureStack.compute` would give for a window.
Computed = Callable[[Grid], tuple[Sequence[Array], Mask]]


@dataclass(frozen=True)
class ColumnLink:
    """A column of the model is `feature * scale + offset`."""

    feature: str
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Tile:
    geotiff: bytes | None  # None if no pixel is mapped
    sums: TileSums | None = None
    unclassified_ha: float = 0.0  # where the mask has no class
    unknown_class_pixels: int = 0  # where a predictor has a class that no plot had


@dataclass(frozen=True, eq=False)
class TileTask:
    model: SavedModel
    stack: FeatureStack
    population: Population
    date: dt.date | None = None
    strata: Source | None = None  # for a model that was fitted per stratum
    links: dict[str, ColumnLink] = field(default_factory=dict)  # for one fitted on a table
    projection: LocalProjection | None = None  # for the spatial term and for totals
    accumulator: ZonalAccumulator = field(default_factory=ZonalAccumulator)

    @property
    def tags(self) -> dict[str, str]:
        """The metadata of the map."""
        tags = {"target": self.model.target.name, "interval_level": str(self.model.intervals.level)}
        tags["interval_support"] = f"the mean over {self.model.support}"
        return tags | ({"date": str(self.date)} if self.date else {})

    def __call__(self, window: Grid, computed: Computed | None = None) -> Tile:
        inside, unclassified = self.population.pixels(window)
        unclassified_ha = (
            (unclassified * window.pixel_areas()).sum() / 1e4 if unclassified.any() else 0
        )
        touched = inside | self.population.touched(window)
        if not touched.any():
            return Tile(None, None, unclassified_ha)
        bands, inputs = self._predict(window, touched, computed)
        # Keeping the inputs of the sampled pixels saves computing them again for the totals.
        sums = self.accumulator.sum_tile(
            window, touched, bands, self.model.target.lower_bound, inputs, self.population.outline
        )
        # The totals count every part of the area. The map has the pixels whose centres are in it.
        shown = np.where(inside, _stacked(bands), np.nan)
        geotiff = encode_tile(shown, window) if np.isfinite(shown[0]).any() else None
        return Tile(geotiff, sums, unclassified_ha, self.model.fitted.unknown_class(inputs).sum())

    def bands(self, window: Grid) -> Array:
        """Return the map in a window, with shape (bands, rows, columns)."""
        return _stacked(self._predict(window, self.population.pixels(window)[0])[0])

    def _predict(
        self, window: Grid, inside: Mask, computed: Computed | None = None
    ) -> tuple[dict[str, Array], pd.DataFrame]:
        """Return each band, and the model's inputs at the mapped pixels."""
        names = [*MAP_BANDS, "remote"]
        bands = {band: np.full(window.shape, np.nan, np.float32) for band in names}
        mapped, inputs = (
            self._inputs(window, inside, computed) if inside.any() else (inside, pd.DataFrame())
        )
        if len(inputs):
            for band, values in self.model.predict_for_totals(inputs).items():
                bands[band][mapped] = values
        return bands, inputs

    def _inputs(
        self, window: Grid, inside: Mask, computed: Computed | None
    ) -> tuple[Mask, pd.DataFrame]:
        """Return the pixels that can be mapped, and a row of model inputs for each."""
        rows, columns = (np.flatnonzero(inside.any(axis=axis)) for axis in (1, 0))
        crop = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        part = window.window(int(rows[0]), int(columns[0]), *inside[crop].shape)
        values, covered = computed(part) if computed else self.stack.compute(part, self.date)
        layers = {f.name: layer for f, layer in zip(self.stack.features, values, strict=True)}
        for column, link in self.links.items():
            layers[column] = layers[link.feature] * link.scale + link.offset
        if self.projection:
            layers[EAST], layers[NORTH] = pixel_positions(
                part, self.population.grid, self.projection
            )
        if self.strata:
            layers[STRATUM] = read_classes(self.strata, part)
        mapped = inside.copy()
        mapped[crop] &= covered
        kept = slice(None) if mapped[crop].all() else np.flatnonzero(mapped[crop])
        table = {name: layer.ravel()[kept] for name, layer in layers.items()}
        return mapped, pd.DataFrame(table, copy=False)


@dataclass(frozen=True, eq=False)
class FeatureTask:
    stack: FeatureStack
    date: dt.date | None

    def __call__(self, window: Grid) -> Tile:
        values, covered = self.stack.compute(window, self.date)
        return Tile(encode_tile(values, window) if covered.any() else None)


def tile_size(stack: FeatureStack, largest: int) -> int:
    """Return the side of a tile, which is made smaller if there are very many features."""
    size = largest
    while size**2 * len(stack.features) > MAX_TILE_VALUES and size > 64:
        size //= 2
    return size


def _stacked(bands: dict[str, Array]) -> Array:
    return np.stack([bands[name] for name in MAP_BANDS])
