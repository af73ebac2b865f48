"""Mapping one tile: a pure task of the model, the sources and a window."""

import datetime as dt
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array, Mask
from phytomass.core.bands import MAP_BANDS
from phytomass.core.columns import EAST, NORTH, STRATUM
from phytomass.estimation.zonal import TileSums, ZonalAccumulator
from phytomass.features.stack import FeatureStack
from phytomass.geo.grid import Grid
from phytomass.geo.projection import LocalProjection
from phytomass.imagery.source import Source, read_classes
from phytomass.io.geotiff import encode_tile
from phytomass.mapping.population import Population
from phytomass.mapping.saved_model import SavedModel

NODE_METRES = 2000  # over this distance, a change of projection is linear to within centimetres


@dataclass(frozen=True)
class ColumnLink:
    """A column of the model is `feature * scale + offset`."""

    feature: str
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Tile:
    geotiff: bytes | None  # None where nothing is mapped
    sums: TileSums | None = None
    unclassified_ha: float = 0.0  # where the mask has no class
    unseen_class_pixels: int = 0  # where a predictor has a class that no plot had


@dataclass(frozen=True, eq=False)
class TileTask:
    model: SavedModel
    stack: FeatureStack
    population: Population
    date: dt.date | None = None
    strata: Source | None = None  # for a model fitted per stratum
    links: dict[str, ColumnLink] = field(default_factory=dict)  # for a model fitted on a table
    accumulator: ZonalAccumulator | None = None
    frame: LocalProjection | None = None  # of positions, for a distance term and for totals

    def __call__(self, window: Grid) -> Tile:
        inside, unclassified = self.population.pixels(window)
        unclassified_ha = (
            (unclassified * window.pixel_areas()).sum() / 1e4 if unclassified.any() else 0
        )
        if not inside.any():
            return Tile(None, None, unclassified_ha)
        mapped, inputs = self._inputs(window, inside)
        bands = np.full((len(MAP_BANDS), *window.shape), np.nan, np.float32)
        if len(inputs):
            for band, values in zip(bands, self.model.predict(inputs), strict=True):
                band[mapped] = values
        sums = None
        if self.accumulator:
            named, lowest = dict(zip(MAP_BANDS, bands, strict=True)), self.model.target.lower_bound
            # Keeping the inputs of the sampled pixels saves computing them again for the totals.
            sums = self.accumulator.sum_tile(window, inside, named, lowest, extra=inputs)
        geotiff = encode_tile(bands, window) if len(inputs) else None
        return Tile(geotiff, sums, unclassified_ha, self.model.fitted.unknown_class(inputs).sum())

    def _inputs(self, window: Grid, inside: Mask) -> tuple[Mask, pd.DataFrame]:
        """The pixels that can be mapped, and a row of model inputs for each."""
        rows, columns = (np.flatnonzero(inside.any(axis=axis)) for axis in (1, 0))
        crop = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        part = window.window(int(rows[0]), int(columns[0]), *inside[crop].shape)
        values, covered = self.stack.compute(part, self.date)
        layers = {f.name: layer for f, layer in zip(self.stack.features, values, strict=True)}
        for column, link in self.links.items():
            layers[column] = layers[link.feature] * link.scale + link.offset
        if self.frame:
            layers[EAST], layers[NORTH] = self._ground_positions(part, self.frame)
        if self.strata:
            layers[STRATUM] = read_classes(self.strata, part)
        mapped = inside.copy()
        mapped[crop] &= covered
        kept = slice(None) if mapped[crop].all() else np.flatnonzero(mapped[crop])
        table = {name: layer.ravel()[kept] for name, layer in layers.items()}
        return mapped, pd.DataFrame(table, copy=False)

    def _ground_positions(self, window: Grid, frame: LocalProjection) -> Array:
        """Projected at the nodes of a lattice that all tiles share, and interpolated between."""
        step = int(np.clip(NODE_METRES / max(self.population.grid.ground_pixel()), 1, 64))
        rows, down = _lattice(window.first_row, window.rows, step)
        columns, across = _lattice(window.first_column, window.columns, step)
        x, y = window.centres(*np.meshgrid(rows, columns, indexing="ij"))
        nodes = frame.project(x.ravel(), y.ravel(), window.crs).T.reshape(2, *x.shape)
        return np.asarray(down @ nodes @ across.T)


@dataclass(frozen=True, eq=False)
class FeatureTask:
    stack: FeatureStack
    date: dt.date | None

    def __call__(self, window: Grid) -> Tile:
        values, covered = self.stack.compute(window, self.date)
        return Tile(encode_tile(values, window) if covered.any() else None)


def _lattice(first: int, count: int, step: int) -> tuple[Array, Array]:
    """Nodes along one axis of a window, and each pixel's linear weights on them."""
    nodes = np.arange(first // step * step, first + count - 1 + step, step) - first
    return nodes, np.maximum(1 - np.abs(np.arange(count)[:, None] - nodes) / step, 0)
