"""What a model may know about a feature, apart from its values."""

from dataclasses import dataclass
from typing import Literal

FeatureKind = Literal["optical", "radar", "elevation", "climate", "classes", "plain", "table"]
Family = Literal["band", "index", "texture", "component", "context", "column"]


@dataclass(frozen=True)
class Feature:
    name: str
    source: str
    kind: FeatureKind  # of its source
    family: Family
    categorical: bool = False
