"""Layers: functions of a window of the grid, each with the margin that it needs round it."""

import datetime as dt
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phytomass.core.arrays import Array, Mask, kernel
from phytomass.core.formulas import Formula
from phytomass.features.glcm_entropy import disorder
from phytomass.features.glcm_moments import moments
from phytomass.features.settings import MAX_LEVELS, MEASURES, WIDEST_RADIUS, checked_window
from phytomass.features.smoothing import Smoother, gaussian
from phytomass.features.texture import DISORDER, MOMENTS, quantise
from phytomass.geo.grid import Grid
from phytomass.imagery.source import Source

_STRIP_PIXELS = 30_000  # so that a formula's temporary arrays stay in the processor's cache


class FeatureLayer:
    @property
    def inputs(self) -> tuple["FeatureLayer", ...]:
        raise NotImplementedError

    @property
    def margin(self) -> int:
        """How many pixels of its inputs it looks at on each side."""
        return 0

    @property
    def in_power(self) -> bool:
        """Whether its values are radar power, which becomes decibels only after averaging."""
        return False

    def compute(self, canvas: "WindowCache", margin: int) -> Array:
        """Float32 values on the canvas's window and `margin` pixels round it. Not to be altered."""
        raise NotImplementedError

    def physical(self, canvas: "WindowCache", margin: int) -> Array:
        values = self.compute(canvas, margin)
        return decibels(values) if self.in_power else values


@dataclass(frozen=True)
class BandLayer(FeatureLayer):
    source: str
    band: str
    radar: bool = False

    @property
    def inputs(self) -> tuple[FeatureLayer, ...]:
        return ()

    @property
    def in_power(self) -> bool:
        return self.radar

    def compute(self, canvas: "WindowCache", margin: int) -> Array:
        return canvas.band(self, margin)


@dataclass(frozen=True)
class IndexLayer(FeatureLayer):
    text: str
    variables: tuple[str, ...]
    bands: tuple[BandLayer, ...]  # one for each variable

    @property
    def inputs(self) -> tuple[FeatureLayer, ...]:
        return self.bands

    @cached_property
    def _formula(self) -> Formula:
        return Formula(self.text, self.variables)

    def compute(self, canvas: "WindowCache", margin: int) -> Array:
        bands = [band.physical(canvas, margin) for band in self.bands]
        values: Array = np.empty(bands[0].shape, np.float32)
        step = max(_STRIP_PIXELS // values.shape[1], 1)
        for row in range(0, len(values), step):
            strips = zip(self.variables, (band[row : row + step] for band in bands), strict=True)
            values[row : row + step] = self._formula.evaluate(dict(strips))
        return values


@dataclass(frozen=True)
class Cooccurrence:
    """A layer cut into grey levels between fixed limits, and the window to count pairs in."""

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
    pairs: Cooccurrence
    measure: str

    @property
    def inputs(self) -> tuple[FeatureLayer, ...]:
        return (self.pairs.base,)

    @property
    def margin(self) -> int:
        return self.pairs.window // 2

    def compute(self, canvas: "WindowCache", margin: int) -> Array:
        return canvas.texture(self.pairs, self.measure, margin)


@dataclass(frozen=True)
class ComponentLayer(FeatureLayer):
    """A weighted sum of the same measures of several layers."""

    pairs: tuple[Cooccurrence, ...]
    measures: tuple[str, ...]
    weights: tuple[float, ...]  # measures vary fastest
    offset: float

    def __post_init__(self) -> None:
        if len(self.weights) != len(self.inputs) or not set(self.measures) <= set(MEASURES):
            raise ValueError("A component's weights do not match its textures.")

    @cached_property
    def inputs(self) -> tuple[FeatureLayer, ...]:
        return tuple(TextureLayer(pairs, name) for pairs in self.pairs for name in self.measures)

    def compute(self, canvas: "WindowCache", margin: int) -> Array:
        total = np.full(canvas.window.padded(margin).shape, self.offset, np.float32)
        for layer, weight in zip(self.inputs, self.weights, strict=True):
            _add_scaled(layer.compute(canvas, margin).ravel(), np.float32(weight), total.ravel())
        return total


@dataclass(frozen=True)
class ContextLayer(FeatureLayer):
    base: FeatureLayer
    sigma: tuple[float, float]  # pixels down and across

    def __post_init__(self) -> None:
        if not all(0 < sigma <= WIDEST_RADIUS for sigma in self.sigma):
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

    def compute(self, canvas: "WindowCache", margin: int) -> Array:
        base = self.base.compute(canvas, margin + self.margin)
        return canvas.smoother(self.sigma, self.margin).mean(base)


@dataclass(frozen=True)
class Reading:
    """What some layers need from one source."""

    bands: tuple[str, ...]
    margin: int


def readings(layers: Iterable[FeatureLayer]) -> dict[str, Reading]:
    """What to read from each source, in the order that the layers first use them."""
    needs: dict[str, Reading] = {}

    def visit(layer: FeatureLayer, margin: int) -> None:
        if isinstance(layer, BandLayer):
            known = needs.get(layer.source, Reading((), 0))
            bands = known.bands if layer.band in known.bands else (*known.bands, layer.band)
            needs[layer.source] = Reading(bands, max(known.margin, margin))
        for inner in layer.inputs:
            visit(inner, margin + layer.margin)

    for layer in layers:
        visit(layer, 0)
    return needs


class WindowCache:
    """The bands round one window, and the work that layers on it have in common."""

    def __init__(
        self,
        sources: Mapping[str, Source],
        needs: Mapping[str, Reading],
        window: Grid,
        date: dt.date | None = None,
    ) -> None:
        self.window = window
        self._needs = needs
        self._bands = {
            name: sources[name].read(window.padded(need.margin), need.bands, date)
            for name, need in needs.items()
        }
        self._grey: dict[tuple[Cooccurrence, int], Array] = {}
        self._textures: dict[tuple[Cooccurrence, int, str], Array] = {}
        self._smoothers: dict[tuple[float, float], Smoother] = {}

    def band(self, layer: BandLayer, margin: int) -> Array:
        need = self._needs[layer.source]
        return _cropped(
            self._bands[layer.source][need.bands.index(layer.band)], need.margin - margin
        )

    def covered(self, source: str, margin: int = 0) -> Mask:
        """Where every band needed from a source has a value."""
        bands = _cropped(self._bands[source], self._needs[source].margin - margin)
        gaps: Mask = np.isnan(bands[0])
        for band in bands[1:]:
            gaps |= np.isnan(band)
        return ~gaps

    def texture(self, pairs: Cooccurrence, measure: str, margin: int) -> Array:
        if (pairs, margin, measure) not in self._textures:
            grey = self._grey_levels(pairs, margin + pairs.window // 2)
            if measure in DISORDER:
                planes = zip(DISORDER, disorder(grey, pairs.window, pairs.levels), strict=True)
            else:
                planes = zip(MOMENTS, moments(grey, pairs.window), strict=True)
            self._textures.update({(pairs, margin, name): plane for name, plane in planes})
        return self._textures[pairs, margin, measure]

    def smoother(self, sigma: tuple[float, float], reach: int) -> Smoother:
        if sigma not in self._smoothers:
            down, across = (gaussian(pixels, reach) for pixels in sigma)
            self._smoothers[sigma] = Smoother(down[:, None], across[None, :])
        return self._smoothers[sigma]

    def _grey_levels(self, pairs: Cooccurrence, margin: int) -> Array:
        if (pairs, margin) not in self._grey:
            values = pairs.base.physical(self, margin)
            self._grey[pairs, margin] = quantise(values, pairs.low, pairs.high, pairs.levels)
        return self._grey[pairs, margin]


def decibels(power: Array) -> Array:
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
