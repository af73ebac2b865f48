"""Feature layers: functions of a window of the grid, each with the margin that it needs."""

import datetime as dt
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phytomass.core.arrays import Array, Mask, kernel
from phytomass.core.formulas import Formula
from phytomass.features.glcm_entropy import ENTROPY_AND_ASM, entropy_and_asm
from phytomass.features.glcm_moments import MOMENTS, moments
from phytomass.features.grey_levels import quantise
from phytomass.features.settings import MAX_LEVELS, MAX_RADIUS, MEASURES, checked_window
from phytomass.features.smoothing import Smoother, gaussian
from phytomass.geo.grid import Grid
from phytomass.imagery.source import Source

_STRIP_PIXELS = 30_000  # so that a formula's temporary arrays stay in the processor's cache


class FeatureLayer:
    """A raster that is read from a source, or computed from other layers."""

    @property
    def inputs(self) -> tuple["FeatureLayer", ...]:
        raise NotImplementedError

    @property
    def margin(self) -> int:
        """The number of extra pixels that it needs from its inputs on each side."""
        return 0

    @property
    def in_power(self) -> bool:
        """Whether its values are radar power, which is converted to decibels after averaging."""
        return False

    def compute(self, cache: "WindowCache", margin: int) -> Array:
        """Return float32 values for the cache's window, with `margin` extra pixels on each side.

        The array may be shared, so the caller must not change it.
        """
        raise NotImplementedError

    def physical(self, cache: "WindowCache", margin: int) -> Array:
        """Return the same values as `compute`, but with radar in decibels."""
        values = self.compute(cache, margin)
        return decibels(values) if self.in_power else values


@dataclass(frozen=True)
class BandLayer(FeatureLayer):
    """One band of a source."""

    source: str
    band: str
    radar: bool = False

    @property
    def inputs(self) -> tuple[FeatureLayer, ...]:
        return ()

    @property
    def in_power(self) -> bool:
        return self.radar

    def compute(self, cache: "WindowCache", margin: int) -> Array:
        return cache.band(self, margin)


@dataclass(frozen=True)
class IndexLayer(FeatureLayer):
    """A formula of bands, such as a spectral index."""

    text: str
    variables: tuple[str, ...]
    bands: tuple[BandLayer, ...]  # one for each variable

    @property
    def inputs(self) -> tuple[FeatureLayer, ...]:
        return self.bands

    @cached_property
    def _formula(self) -> Formula:
        return Formula(self.text, self.variables)

    def compute(self, cache: "WindowCache", margin: int) -> Array:
        bands = [band.physical(cache, margin) for band in self.bands]
        values: Array = np.empty(bands[0].shape, np.float32)
        step = max(_STRIP_PIXELS // values.shape[1], 1)
        for row in range(0, len(values), step):
            strips = zip(self.variables, (band[row : row + step] for band in bands), strict=True)
            values[row : row + step] = self._formula.evaluate(dict(strips))
        return values


@dataclass(frozen=True)
class GLCMSpec:
    """How to build a GLCM: the layer, the window size, and the grey levels with their limits."""

    base: FeatureLayer
    window: int
    levels: int
    low: float
    high: float

    def __post_init__(self) -> None:
        checked_window(self.window)
        if not (2 <= self.levels <= MAX_LEVELS and math.isfinite(self.high - self.low)):
            raise ValueError("The grey levels of a texture are out of range.")


@dataclass(frozen=True)
class TextureLayer(FeatureLayer):
    """One GLCM texture measure."""

    glcm: GLCMSpec
    measure: str

    @property
    def inputs(self) -> tuple[FeatureLayer, ...]:
        return (self.glcm.base,)

    @property
    def margin(self) -> int:
        return self.glcm.window // 2

    def compute(self, cache: "WindowCache", margin: int) -> Array:
        return cache.texture(self.glcm, self.measure, margin)


@dataclass(frozen=True)
class ComponentLayer(FeatureLayer):
    """A principal component: a weighted sum of the same GLCM measures of several layers."""

    glcms: tuple[GLCMSpec, ...]
    measures: tuple[str, ...]
    weights: tuple[float, ...]  # measures vary fastest
    offset: float

    def __post_init__(self) -> None:
        if len(self.weights) != len(self.inputs) or not set(self.measures) <= set(MEASURES):
            raise ValueError("A component's weights do not match its textures.")

    @cached_property
    def inputs(self) -> tuple[FeatureLayer, ...]:
        return tuple(TextureLayer(glcm, name) for glcm in self.glcms for name in self.measures)

    def compute(self, cache: "WindowCache", margin: int) -> Array:
        total = np.full(cache.window.padded(margin).shape, self.offset, np.float32)
        for layer, weight in zip(self.inputs, self.weights, strict=True):
            _add_scaled(layer.compute(cache, margin).ravel(), np.float32(weight), total.ravel())
        return total


@dataclass(frozen=True)
class ContextLayer(FeatureLayer):
    """A layer smoothed by a Gaussian filter."""

    base: FeatureLayer
    sigma: tuple[float, float]  # the standard deviation in rows and in columns

    def __post_init__(self) -> None:
        if not all(0 < sigma <= MAX_RADIUS for sigma in self.sigma):
            raise ValueError("The radius of a context layer is out of range.")

    @property
    def inputs(self) -> tuple[FeatureLayer, ...]:
        return (self.base,)

    @property
    def margin(self) -> int:
        return math.ceil(3 * max(self.sigma))

    @property
    def in_power(self) -> bool:
        return self.base.in_power

    def compute(self, cache: "WindowCache", margin: int) -> Array:
        base = self.base.compute(cache, margin + self.margin)
        return cache.smoother(self.sigma, self.margin).mean(base)


@dataclass(frozen=True)
class SourceNeeds:
    """The bands, and the margin in pixels, that some layers need from one source."""

    bands: tuple[str, ...]
    margin: int


def source_needs(layers: Iterable[FeatureLayer]) -> dict[str, SourceNeeds]:
    """Return what to read from each source, in the order in which the layers first use them."""
    needs: dict[str, SourceNeeds] = {}

    def visit(layer: FeatureLayer, margin: int) -> None:
        if isinstance(layer, BandLayer):
            known = needs.get(layer.source, SourceNeeds((), 0))
            bands = known.bands if layer.band in known.bands else (*known.bands, layer.band)
            needs[layer.source] = SourceNeeds(bands, max(known.margin, margin))
        for inner in layer.inputs:
            visit(inner, margin + layer.margin)

    for layer in layers:
        visit(layer, 0)
    return needs


class WindowCache:
    """The bands of one window and its margin, and the intermediate results that layers share."""

    def __init__(
        self,
        sources: Mapping[str, Source],
        needs: Mapping[str, SourceNeeds],
        window: Grid,
        date: dt.date | None = None,
    ) -> None:
        self.window = window
        self._needs = needs
        self._bands = {
            name: sources[name].read(window.padded(need.margin), need.bands, date)
            for name, need in needs.items()
        }
        self._grey: dict[tuple[GLCMSpec, int], Array] = {}
        self._textures: dict[tuple[GLCMSpec, int, str], Array] = {}
        self._smoothers: dict[tuple[float, float], Smoother] = {}

    def band(self, layer: BandLayer, margin: int) -> Array:
        need = self._needs[layer.source]
        return _cropped(
            self._bands[layer.source][need.bands.index(layer.band)], need.margin - margin
        )

    def covered(self, source: str, margin: int = 0) -> Mask:
        """Return a mask of the pixels at which every needed band of a source has a value."""
        bands = _cropped(self._bands[source], self._needs[source].margin - margin)
        gaps: Mask = np.isnan(bands[0])
        for band in bands[1:]:
            gaps |= np.isnan(band)
        return ~gaps

    def texture(self, glcm: GLCMSpec, measure: str, margin: int) -> Array:
        if (glcm, margin, measure) not in self._textures:
            grey = self._grey_levels(glcm, margin + glcm.window // 2)
            if measure in ENTROPY_AND_ASM:
                planes = zip(
                    ENTROPY_AND_ASM, entropy_and_asm(grey, glcm.window, glcm.levels), strict=True
                )
            else:
                planes = zip(MOMENTS, moments(grey, glcm.window), strict=True)
            self._textures.update({(glcm, margin, name): plane for name, plane in planes})
        return self._textures[glcm, margin, measure]

    def smoother(self, sigma: tuple[float, float], radius: int) -> Smoother:
        if sigma not in self._smoothers:
            down, across = (gaussian(pixels, radius) for pixels in sigma)
            self._smoothers[sigma] = Smoother(down[:, None], across[None, :])
        return self._smoothers[sigma]

    def _grey_levels(self, glcm: GLCMSpec, margin: int) -> Array:
        if (glcm, margin) not in self._grey:
            values = glcm.base.physical(self, margin)
            self._grey[glcm, margin] = quantise(values, glcm.low, glcm.high, glcm.levels)
        return self._grey[glcm, margin]


def decibels(power: Array) -> Array:
    """Convert radar power to decibels. Power that is zero or negative becomes NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        level: Array = np.log10(power)
    level *= 10
    level[np.isinf(level)] = np.nan
    return level


def _cropped(values: Array, margin: int) -> Array:
    return values[..., margin:-margin, margin:-margin] if margin else values


@kernel()
def _add_scaled(values: Array, weight: np.float32, total: Array) -> None:
    for i in range(total.size):
        total[i] += weight * values[i]
