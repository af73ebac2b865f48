"""The description of a feature, without its values."""

from dataclasses import dataclass
from typing import Literal

FeatureKind = Literal["optical", "radar", "elevation", "climate", "classes", "plain", "table"]
Family = Literal["band", "index", "texture", "component", "context", "column"]


@dataclass(frozen=True)
class Feature:
    """The name, source and type of one predictor.

    >>> Feature("s2_NDVI", source="s2", kind="optical", family="index").categorical
    False
    """

    name: str
    source: str
    kind: FeatureKind  # the kind of its source
    family: Family
    categorical: bool = False
