"""The feature stack, which computes the features of both plots and map tiles."""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from geopandas import GeoSeries

from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, listing
from phytomass.features.descriptors import Feature
from phytomass.features.footprint import footprint_weights
from phytomass.features.layers import FeatureLayer, WindowCache, source_needs
from phytomass.features.planning import define_features
from phytomass.features.settings import FeatureSettings
from phytomass.features.smoothing import Smoother
from phytomass.features.state import SourceLayout, StackState
from phytomass.geo.grid import Grid
from phytomass.imagery.source import Source

_MAX_PIXEL_SIZE_RATIO = 1.25  # beyond this ratio of pixel sizes, neighbourhoods are not comparable


class FeatureStack:
    """Features bound to sources and a grid. A stack is thread-safe and can be pickled."""

    def __init__(self, state: StackState, sources: Mapping[str, Source], grid: Grid) -> None:
        """Bind saved features to imagery, matching sources and bands by name."""
        self.state, self.grid = state, grid
        self.needs = source_needs(layer for each in state.definitions for layer in each.layers)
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
        """Define the features, and estimate their parameters once from the image and the plots.

        `demands` are the keys of `settings` that the user wrote, by default all of them. If the
        sources cannot supply a feature that one of those keys asks for, it is an error. For other
        keys, the feature is left out and the decision is recorded in the journal.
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

    @property
    def margin(self) -> int:
        """The largest number of extra pixels that a feature needs on each side of a window."""
        return max((need.margin for need in self.needs.values()), default=0)

    def subset(self, names: Sequence[str]) -> "FeatureStack":
        """Return a stack that reads and computes only the named features, in the order given."""
        by_name = {definition.feature.name: definition for definition in self.state.definitions}
        if unknown := [name for name in names if name not in by_name]:
            raise InputError(f"The sources give no features named {listing(unknown)}.")
        kept = tuple(by_name[name] for name in names)
        return FeatureStack(replace(self.state, definitions=kept), self.sources, self.grid)

    def read(self, window: Grid, date: dt.date | None = None) -> WindowCache:
        """Read the bands that the features need for a window."""
        return WindowCache(self.sources, self.needs, window, date)

    def compute(self, window: Grid, date: dt.date | None = None) -> tuple[Array, Mask]:
        """Compute the features of every pixel of a window, as if a plot were centred on it.

        Return float32 values with shape (features, rows, columns), and a mask of the pixels at
        which every needed band has a value. The values are NaN outside the mask.
        """
        radius = self.state.footprint_radius
        cache = self.read(window.padded(radius), date)
        covered = np.ones(window.shape, bool)
        for name in self.sources:
            covered &= cache.covered(name, -radius)
        values = np.empty((len(self.state.definitions), *window.shape), np.float32)
        if covered.any():
            self._fill(values, cache)
        if not covered.all():
            np.copyto(values, np.nan, where=~covered)
        return values, covered

    def _fill(self, values: Array, cache: WindowCache) -> None:
        smoother = Smoother(self.state.footprint)

        def averaged(layer: FeatureLayer, categorical: bool) -> Array:
            pixels = layer.compute(cache, 0)
            if self.state.footprint.size == 1:
                return pixels
            return smoother.majority_class(pixels) if categorical else smoother.mean(pixels)

        for plane, definition in zip(values, self.state.definitions, strict=True):
            means = [averaged(layer, definition.feature.categorical) for layer in definition.layers]
            plane[:] = definition.finish(means)

    def _check_scale(self) -> None:
        if self.state.footprint.size == 1 and not self.margin:
            return
        trained, given = self.state.pixel_size, self.grid.pixel_size()
        if max(trained / given, given / trained) > _MAX_PIXEL_SIZE_RATIO:
            raise InputError(
                f"The model's features describe neighbourhoods of {trained:.3g} m pixels, and this "
                f"imagery is read at {given:.3g} m. Set [map] resolution = {trained:.3g}."
            )
