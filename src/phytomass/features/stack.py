"""One engine for the features of plots and of map tiles."""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from geopandas import GeoSeries

from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, listing
from phytomass.features.descriptors import Feature
from phytomass.features.footprint import footprint_weights
from phytomass.features.layers import FeatureLayer, WindowCache, readings
from phytomass.features.planning import define_features
from phytomass.features.settings import FeatureSettings
from phytomass.features.smoothing import Smoother
from phytomass.features.state import SourceLayout, StackState
from phytomass.geo.grid import Grid
from phytomass.imagery.source import Source

_SAME_SCALE = 1.25  # the most that pixel sizes may differ by, for neighbourhoods to compare


class FeatureStack:
    """Features bound to sources and a grid. Safe to share between threads, and to pickle."""

    def __init__(self, state: StackState, sources: Mapping[str, Source], grid: Grid) -> None:
        """Bind saved features to imagery, matching sources and bands by name."""
        self.state, self.grid = state, grid
        self.needs = readings(layer for each in state.definitions for layer in each.layers)
        state.check(sources, self.needs)
        self.sources = {name: sources[name] for name in self.needs}
        self._check_scale()

    @classmethod
    def plan(
        cls,
        sources: Mapping[str, Source],
        grid: Grid,
        settings: FeatureSettings,
        *,
        footprint: GeoSeries | None = None,
        demands: Collection[str] | None = None,
    ) -> "FeatureStack":
        """Choose the features, and estimate once what they need from the image and the plots.

        `demands` are the keys of `settings` that the user wrote, by default all. What the sources
        cannot supply is an error under those keys, and is left out with a note under the others.
        """
        demanded = FeatureSettings.model_fields if demands is None else demands
        state = StackState(
            definitions=define_features(sources, grid, settings, demanded),
            layouts={name: SourceLayout.of(source) for name, source in sources.items()},
            footprint=footprint_weights(footprint, grid),
            pixel_size=grid.pixel_size(),
            least_valid_share=settings.least_valid_share,
        )
        return cls(state, sources, grid)

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(definition.feature for definition in self.state.definitions)

    @property
    def varies_in_time(self) -> bool:
        return any(source.varies_in_time for source in self.sources.values())

    def subset(self, names: Sequence[str]) -> "FeatureStack":
        """These features in this order. It reads and computes only what they need."""
        by_name = {definition.feature.name: definition for definition in self.state.definitions}
        if unknown := [name for name in names if name not in by_name]:
            raise InputError(f"The sources give no features named {listing(unknown)}.")
        kept = tuple(by_name[name] for name in names)
        return FeatureStack(replace(self.state, definitions=kept), self.sources, self.grid)

    def canvas(self, window: Grid, date: dt.date | None = None) -> WindowCache:
        """Read what the features need on a window."""
        return WindowCache(self.sources, self.needs, window, date)

    def compute(self, window: Grid, date: dt.date | None = None) -> tuple[Array, Mask]:
        """Float32 of shape (features, rows, columns), and where every needed band has a value.

        Each pixel has the features of a plot centred on it. Outside the mask they are NaN.
        """
        reach = len(self.state.footprint) // 2
        canvas = self.canvas(window.padded(reach), date)
        covered = np.ones(window.shape, bool)
        for name in self.sources:
            covered &= canvas.covered(name, -reach)
        values = np.empty((len(self.state.definitions), *window.shape), np.float32)
        if covered.any():
            self._fill(values, canvas)
        if not covered.all():
            np.copyto(values, np.nan, where=~covered)
        return values, covered

    def _fill(self, values: Array, canvas: WindowCache) -> None:
        smoother = Smoother(self.state.footprint)

        def averaged(layer: FeatureLayer, categorical: bool) -> Array:
            pixels = layer.compute(canvas, 0)
            if self.state.footprint.size == 1:
                return pixels
            return smoother.commonest(pixels) if categorical else smoother.mean(pixels)

        for plane, definition in zip(values, self.state.definitions, strict=True):
            means = [averaged(layer, definition.feature.categorical) for layer in definition.layers]
            plane[:] = definition.finish(means)

    def _check_scale(self) -> None:
        if self.state.footprint.size == 1 and not any(n.margin for n in self.needs.values()):
            return
        then, now = self.state.pixel_size, self.grid.pixel_size()
        if max(then / now, now / then) > _SAME_SCALE:
            raise InputError(
                f"The model's features describe neighbourhoods of {then:.3g} m pixels, and this "
                f"imagery is read at {now:.3g} m. Set [map] resolution = {then:.3g}."
            )
