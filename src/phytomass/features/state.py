"""The part of a feature stack that is saved with a model. It has no paths or plot positions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from phytomass.core.arrays import Array
from phytomass.core.errors import Problems, listing
from phytomass.features.descriptors import Feature
from phytomass.features.footprint import MAX_FOOTPRINT_SIDE
from phytomass.features.layers import FeatureLayer, SourceNeeds, decibels
from phytomass.imagery.source import Source, all_bands
from phytomass.imagery.sources import MIN_SEASONAL_SCENES


@dataclass(frozen=True)
class FeatureDefinition:
    """A feature, and the layers from which it is computed."""

    feature: Feature
    layer: FeatureLayer
    # A radar ratio is the ratio of two mean powers, which differs from the mean of the ratios.
    divisor: FeatureLayer | None = None

    @property
    def layers(self) -> tuple[FeatureLayer, ...]:
        return (self.layer,) if self.divisor is None else (self.layer, self.divisor)

    def finish(self, means: list[Array]) -> Array:
        """Compute the feature from the footprint means of its layers."""
        values = decibels(means[0]) if self.layer.in_power else means[0]
        return values if self.divisor is None else values - decibels(means[1])


@dataclass(frozen=True)
class SourceLayout:
    """The kind, bands and band roles that a source had when the features were planned."""

    kind: str
    bands: tuple[str, ...]
    roles: dict[str, str]
    composite_days: int = 0  # with a scene, if the source has several composites

    @classmethod
    def of(cls, source: Source) -> "SourceLayout":
        days = len(source.dates) if len(source.prefixes) > 1 else 0
        return cls(source.kind, all_bands(source), dict(source.roles), days)

    def role_of(self, band: str) -> str:
        return next((role for role, name in self.roles.items() if name == band), "none")


@dataclass(frozen=True, eq=False)
class StackState:
    """All that is needed to compute the same features from other imagery."""

    definitions: tuple[FeatureDefinition, ...]
    layouts: dict[str, SourceLayout]
    footprint: Array  # weights of the pixels around each map pixel
    pixel_size: float  # the side of a square with a pixel's ground area, in metres
    least_valid_share: float
    # For each source, the settings used in training to composite and correct its scenes.
    source_keys: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        side = len(self.footprint)
        if self.footprint.shape != (side, side) or side % 2 == 0 or side > MAX_FOOTPRINT_SIDE:
            raise ValueError("The footprint's weights must be a square array with an odd side.")

    @property
    def footprint_radius(self) -> int:
        """The number of pixels that the footprint extends on each side of its central pixel."""
        return len(self.footprint) // 2

    def check(self, sources: Mapping[str, Source], needs: Mapping[str, SourceNeeds]) -> None:
        """Raise InputError if the sources' bands differ from those used in training."""
        problems = Problems()
        for name, need in needs.items():
            if name not in sources:
                problems.add(
                    f"The model needs a source named '{name}', with bands {listing(need.bands)}. "
                    f"Add [sources.{name}], or rename one of: {listing(sources)}."
                )
            elif fault := _mismatch(self.layouts[name], SourceLayout.of(sources[name]), need.bands):
                problems.add(f"[sources.{name}] does not match the model: {fault}")
        problems.raise_any()


def _mismatch(trained: SourceLayout, given: SourceLayout, bands: tuple[str, ...]) -> str | None:
    if trained.kind != given.kind:
        return (
            f"it is {given.kind} imagery, and was {trained.kind} in training. "
            "Set the same `sensor`."
        )
    if absent := [band for band in bands if band not in given.bands]:
        if all(band.partition("_")[2] in given.bands for band in absent):
            composites = dict.fromkeys(band.partition("_")[0] for band in absent)
            return (
                f"the model uses the composites {listing(composites)}, which these scenes do not "
                "give. Give as many scenes as in training, from the same seasons, and no other "
                '`composite`. Or fit the model again with composite = "median".'
            )
        return f"it lacks the bands {listing(absent)}. It has {listing(given.bands, 20)}."
    if (
        0
        < given.composite_days
        < (least := min(trained.composite_days // 2 + 1, MIN_SEASONAL_SCENES))
    ):
        return (
            f"it has scenes of {given.composite_days} days, and had {trained.composite_days} in "
            "training. The percentiles of so few scenes are too close to the median. Give scenes "
            f'of at least {least} days, or fit the model again with composite = "median".'
        )
    if any(band.isdigit() for band in bands) and len(trained.bands) != len(given.bands):
        return (
            f"it has {len(given.bands)} unnamed bands, and had {len(trained.bands)} in training, "
            "so they cannot be matched. Give the same bands in the same order."
        )
    if changed := [band for band in bands if trained.role_of(band) != given.role_of(band)]:
        return (
            f"band {changed[0]} has the role {given.role_of(changed[0])}, and had the role "
            f"{trained.role_of(changed[0])} in training. Use imagery from the same sensor."
        )
    return None
