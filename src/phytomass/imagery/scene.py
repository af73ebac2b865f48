"""One view of the ground, in any number of files, read on any lattice."""

import datetime as dt
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil, floor
from typing import Any, Self

import numpy as np

from phytomass.core.arrays import Array
from phytomass.geo.bounds import Bounds, outer_bounds, shared_bounds
from phytomass.geo.grid import Grid
from phytomass.geo.warping import warp
from phytomass.imagery.layer import Layer
from phytomass.imagery.raster import Band

_PATCH, _PATCHES_A_SIDE = 128, 8


@dataclass(frozen=True)
class AlignedMosaic:
    """Files that share a lattice. They are joined before resampling, so tiles have no seams."""

    frame: Grid
    parts: tuple[tuple[Layer, Grid], ...]  # each layer, and where it lies

    @cached_property
    def bands(self) -> frozenset[str]:
        return frozenset(name for layer, _ in self.parts for name in layer.bands)

    def read(self, names: Sequence[str], block: Grid) -> Array:
        out = block.nan_array(len(names))
        filled: set[int] = set()
        for layer, frame in self.parts:
            slots = [slot for slot, name in enumerate(names) if name in layer.bands]
            if slots and (part := block.intersection(frame)):
                own = part.shifted(-frame.first_row, -frame.first_column)
                values = layer.read([names[slot] for slot in slots], own)
                if values.shape == out.shape and len(self.parts) == 1:
                    return values
                view = out[part.index_in(block)]
                for slot, band in zip(slots, values, strict=True):
                    np.copyto(view[slot], band, where=slot not in filled or np.isnan(view[slot]))
                filled.update(slots)
        return out


@dataclass(frozen=True)
class Scene:
    name: str
    layers: tuple[Layer, ...]
    date: dt.date | None = None
    sun: tuple[float, float] | None = None  # elevation and azimuth in degrees
    overpass: str = ""  # scenes that share one are parts or versions of a single observation
    processed: str = ""  # sorts by the time of processing
    metadata: tuple[str, ...] = ()  # the other files that its values depend on
    order: tuple[str, ...] = ()  # of the sensor's bands

    @cached_property
    def bands(self) -> tuple[str, ...]:
        held = self._names(quality=False)
        return tuple(name for name in self.order or held if name in held)

    @cached_property
    def masks(self) -> tuple[str, ...]:
        return self._names(quality=True)

    def _names(self, quality: bool) -> tuple[str, ...]:
        bands = (pair for layer in self.layers for pair in layer.bands.items())
        return tuple({name: None for name, band in bands if (band.clear is not None) == quality})

    @cached_property
    def sheets(self) -> tuple[AlignedMosaic, ...]:
        groups: list[list[tuple[Layer, Grid]]] = []
        for layer in self.layers:
            frame = layer.raster.frame
            for group in groups:
                if shift := frame.offset_in(group[0][1]):
                    group.append(
                        (layer, group[0][1].with_edges(0, 0, *frame.shape).shifted(*shift))
                    )
                    break
            else:
                groups.append([(layer, frame)])
        return tuple(
            AlignedMosaic(_around([f for _, f in group]), tuple(group)) for group in groups
        )

    @cached_property
    def frames(self) -> list[Grid]:
        """The extents of its bands, the finest first."""
        frames = [sheet.frame for sheet in self.sheets if not sheet.bands <= set(self.masks)]
        return sorted(frames, key=lambda frame: round(float(np.prod(frame.ground_pixel())), 2))

    def bounds(self, crs: str) -> Bounds:
        return outer_bounds([frame.bounds_in(crs) for frame in self.frames])

    def band(self, name: str) -> Band:
        return next(layer.bands[name] for layer in self.layers if name in layer.bands)

    def only(self, names: Iterable[str]) -> Self:
        wanted = list(names)
        layers = (layer.only(wanted) for layer in self.layers)
        return replace(self, layers=tuple(layer for layer in layers if layer.bands))

    def recoded(self, names: Iterable[str] | None = None, /, **changes: Any) -> Self:
        """Change how bands are decoded: by default, all but the quality layers."""
        wanted = set(self.bands if names is None else names)

        def recode(layer: Layer) -> Layer:
            bands = {n: replace(b, **changes) for n, b in layer.bands.items() if n in wanted}
            return replace(layer, bands={**layer.bands, **bands})

        return replace(self, layers=tuple(map(recode, self.layers)))

    def read(self, target: Grid, names: Sequence[str], categorical: bool = False) -> Array | None:
        """Masked, then resampled. None where the scene has nothing to show."""
        out = None
        for sheet in self.sheets:
            slots = [slot for slot, name in enumerate(names) if self._holds(sheet, name)]
            reader = partial(self._read_native, sheet, [names[slot] for slot in slots])
            for values in warp(sheet.frame, target, reader, len(slots), categorical):
                if out is None and len(slots) == len(names):
                    out = values
                    continue
                out = target.nan_array(len(names)) if out is None else out
                for slot, band in zip(slots, values, strict=True):
                    np.copyto(out[slot], band, where=np.isnan(out[slot]))
        return out

    def _holds(self, sheet: AlignedMosaic, name: str) -> bool:
        return name in sheet.bands

    def _read_native(self, sheet: AlignedMosaic, names: Sequence[str], block: Grid) -> Array | None:
        if not self.masks or names[0] in self.masks:
            return sheet.read(names, block)
        clear = self.read(block, self.masks, categorical=True)
        if clear is None or np.isnan(clear := clear.prod(axis=0)).all():
            return None
        values = sheet.read(names, block)
        values *= clear
        return values

    def patches(self, within: Bounds | None = None) -> Iterator[Grid]:
        """A fixed sample of blocks, spread evenly from the first. They cover a small scene.

        `within` is in the coordinates of the finest frame.
        """
        frame = _cropped(self.frames[0], within)
        top, left, bottom, right = frame.edges
        rows, columns = _spans(top, bottom), _spans(left, right)
        blocks = [frame.with_edges(t, left, b, r) for t, b in rows for left, r in columns]
        golden = (np.arange(len(blocks)) * 0.6180339887 + 0.5) % 1
        return (blocks[rank] for rank in golden.argsort().argsort())

    def sample(self, names: Sequence[str], patches: int, within: Bounds | None = None) -> Array:
        """The (bands, pixels) valid in all bands, from the first patches that have plenty."""
        found = [np.empty((len(names), 0), np.float32)]
        for patch in self.patches(within):
            if (values := self.read(patch, names)) is not None:
                found.append(values[:, np.isfinite(values).all(axis=0)])
            if sum(part.shape[1] for part in found) >= patches * _PATCH**2 * 0.75:
                break
        return np.concatenate(found, axis=1)


def _around(frames: Sequence[Grid]) -> Grid:
    edges = outer_bounds([frame.edges for frame in frames])
    return frames[0].with_edges(*map(int, edges))


def _cropped(frame: Grid, bounds: Bounds | None) -> Grid:
    if bounds is None or not (bounds := shared_bounds([bounds, frame.bounds])):
        return frame
    rows, columns = frame.indices(*np.meshgrid(bounds[::2], bounds[1::2]))
    block = floor(rows.min()), floor(columns.min()), ceil(rows.max()), ceil(columns.max())
    return frame.intersection(frame.with_edges(*block)) or frame


def _spans(start: int, stop: int) -> list[tuple[int, int]]:
    count = min(ceil((stop - start) / _PATCH), _PATCHES_A_SIDE)
    edges = np.linspace(start, stop, count + 1).astype(int).tolist()
    margins = [max(edges[i + 1] - edges[i] - _PATCH, 0) for i in range(count)]
    return [(edges[i] + m // 2, edges[i + 1] - (m + 1) // 2) for i, m in enumerate(margins)]
