"""The definition of every feature, from the settings and the available sources."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from phytomass.core import journal
from phytomass.core.errors import InputError, listing
from phytomass.features.calibration import grey_limits, principal_components
from phytomass.features.descriptors import Family, Feature
from phytomass.features.layers import ContextLayer, FeatureLayer, GLCMSpec, TextureLayer
from phytomass.features.selectors import select
from phytomass.features.settings import (
    MAX_FEATURES,
    MAX_RADIUS,
    ContextSettings,
    FeatureSettings,
    TextureSettings,
)
from phytomass.features.spectral import bands, formulas, indices, radar_ratios
from phytomass.features.state import FeatureDefinition
from phytomass.geo.grid import Grid
from phytomass.imagery.source import Source


def define_features(
    sources: Mapping[str, Source], grid: Grid, settings: FeatureSettings, demands: Collection[str]
) -> tuple[FeatureDefinition, ...]:
    """Define the features in order: bands, indices, formulas, radar ratios, textures, context."""
    defined = [*bands(sources)]
    defined += indices(sources, settings.indices, "indices" in demands)
    defined += formulas(sources, settings.formulas)
    if settings.radar_ratio:
        defined += radar_ratios(sources)
    if texture := settings.texture:
        bases = select(texture.bands, defined, sources, "texture", "texture" in demands)
        _check_count(len(defined) + len(bases) * len(texture.window) * len(texture.measures))
        defined += _textures(bases, texture, sources, grid)
    if context := settings.context:
        bases = select(context.bands, defined, sources, "context", "context" in demands)
        defined += _context(bases, context, grid)
    _check_count(len(defined))
    _check_names(defined)
    return tuple(defined)


def _derived(base: Feature, suffix: str, family: Family, layer: FeatureLayer) -> FeatureDefinition:
    return FeatureDefinition(replace(base, name=f"{base.name}_{suffix}", family=family), layer)


def _textures(
    bases: Sequence[FeatureDefinition],
    settings: TextureSettings,
    sources: Mapping[str, Source],
    grid: Grid,
) -> Iterator[FeatureDefinition]:
    for name in dict.fromkeys(base.feature.source for base in bases):
        source_bases = [base for base in bases if base.feature.source == name]
        limits = grey_limits(source_bases, settings.levels, sources, grid)
        for window in dict.fromkeys(settings.window):
            glcms = {
                base.feature: GLCMSpec(base.layer, window, settings.levels, *span)
                for base, span in zip(source_bases, limits, strict=True)
            }
            if settings.components:
                yield from _components(glcms, settings, sources, grid)
                continue
            for base, glcm in glcms.items():
                for measure in dict.fromkeys(settings.measures):
                    layer = TextureLayer(glcm, measure)
                    yield _derived(base, f"{measure}_{window}", "texture", layer)


def _components(
    glcms: Mapping[Feature, GLCMSpec],
    settings: TextureSettings,
    sources: Mapping[str, Source],
    grid: Grid,
) -> Iterator[FeatureDefinition]:
    base, first = next(iter(glcms.items()))
    layers, share = principal_components(tuple(glcms.values()), settings, sources, grid)
    journal.decide(
        f"The {len(glcms) * len(settings.measures)} textures of '{base.source}' in windows of "
        f"{first.window} pixels were replaced by {len(layers)} principal components, which "
        f"explain {share:.0%} of their variance."
    )
    for number, layer in enumerate(layers, 1):
        whole_source = replace(base, name=base.source)
        yield _derived(whole_source, f"PC{number}_{first.window}", "component", layer)


def _context(
    bases: Sequence[FeatureDefinition], settings: ContextSettings, grid: Grid
) -> Iterator[FeatureDefinition]:
    width, height = grid.ground_pixel()
    sigmas = {f"{radius:g}": (radius, radius) for radius in settings.pixels}
    for radius in settings.metres:
        if radius > MAX_RADIUS * min(width, height):
            raise InputError(
                f"[features.context] metres: {radius:g} is over the limit of {MAX_RADIUS} "
                "pixels. Give a smaller radius, or set a coarser [map] resolution."
            )
        if radius < min(width, height) / 3:
            journal.warn(
                f"A context radius of {radius:g} m has almost no effect on {width:.3g} m pixels."
            )
        sigmas[f"{radius:g}m"] = (radius / height, radius / width)
    for label, sigma in sigmas.items():
        for base in bases:
            layer = ContextLayer(base.layer, sigma)
            yield _derived(base.feature, f"context_{label}", "context", layer)


def _check_count(count: int) -> None:
    if count > MAX_FEATURES:
        raise InputError(
            f"[features] asks for {count:,} features, and the limit is {MAX_FEATURES:,}. "
            "Ask for fewer bands, windows, measures or radii."
        )


def _check_names(defined: Sequence[FeatureDefinition]) -> None:
    counts = Counter(definition.feature.name for definition in defined)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"More than one feature would be named {listing(repeated)}. "
            "Rename the source, the band or the formula."
        )
