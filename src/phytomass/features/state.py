"""All that a saved model keeps of its features. It holds no paths and no plot positions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from phytomass.core.arrays import Array
from phytomass.core.errors import Problems, listing
from phytomass.features.descriptors import Feature
from phytomass.features.footprint import WIDEST_FOOTPRINT
from phytomass.features.layers import FeatureLayer, Reading, decibels
from phytomass.imagery.source import Source


@dataclass(frozen=True)
class FeatureDefinition:
    feature: Feature
    layer: FeatureLayer
    divisor: FeatureLayer | None = (
        None  # for a ratio of mean powers, which is not the mean of ratios
    )

    @property
    def layers(self) -> tuple[FeatureLayer, ...]:
        return (self.layer,) if self.divisor is None else (self.layer, self.divisor)

    def finish(self, means: list[Array]) -> Array:
        """The feature, from the footprint means of its layers."""
        values = decibels(means[0]) if self.layer.in_power else means[0]
        return values if self.divisor is None else values - decibels(means[1])


@dataclass(frozen=True)
class SourceLayout:
    """What a source was when the features were planned."""

    kind: str
    bands: tuple[str, ...]
    roles: dict[str, str]

    @classmethod
    def of(cls, source: Source) -> "SourceLayout":
        return cls(source.kind, tuple(source.bands), dict(source.roles))

    def role_of(self, band: str) -> str:
        return next((role for role, filler in self.roles.items() if filler == band), "none")


@dataclass(frozen=True, eq=False)
class StackState:
    definitions: tuple[FeatureDefinition, ...]
    layouts: dict[str, SourceLayout]
    footprint: Array  # weights of the pixels round each map pixel
    pixel_size: float  # the side of a square with a pixel's ground area, in metres
    least_valid_share: float
    # By source, the keys that combine and correct other scenes as those of training were.
    source_keys: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        side = len(self.footprint)
        if self.footprint.shape != (side, side) or side % 2 == 0 or side > WIDEST_FOOTPRINT:
            raise ValueError("The footprint's weights are not an odd square.")

    def check(self, sources: Mapping[str, Source], needs: Mapping[str, Reading]) -> None:
        """Refuse sources whose bands would not mean what they meant in training."""
        problems = Problems()
        for name, need in needs.items():
            if name not in sources:
                problems.add(
                    f"The model needs a source named '{name}', with bands {listing(need.bands)}. "
                    f"Add [sources.{name}], or rename one of: {listing(sources)}."
                )
            elif fault := _mismatch(self.layouts[name], SourceLayout.of(sources[name]), need.bands):
                problems.add(f"[sources.{name}] does not suit the model: {fault}")
        problems.raise_any()


def _mismatch(then: SourceLayout, now: SourceLayout, bands: tuple[str, ...]) -> str | None:
    if then.kind != now.kind:
        return f"it is {now.kind} imagery, and was {then.kind} in training. Set the same `sensor`."
    if absent := [band for band in bands if band not in now.bands]:
        return f"it lacks the bands {listing(absent)}. It has {listing(now.bands, 20)}."
    if any(band.isdigit() for band in bands) and len(then.bands) != len(now.bands):
        return (
            f"it has {len(now.bands)} unnamed bands, and had {len(then.bands)} in training, so "
            "they cannot be matched. Give the same bands in the same order."
        )
    if changed := [band for band in bands if then.role_of(band) != now.role_of(band)]:
        return (
            f"band {changed[0]} has the role {now.role_of(changed[0])}, and had the role "
            f"{then.role_of(changed[0])} in training. Use imagery from the same sensor."
        )
    return None
