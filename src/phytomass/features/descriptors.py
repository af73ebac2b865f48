"""What a model may know about a feature, apart from its values."""

from dataclasses import dataclass
from typing import Literal

from phytomass.core.storage import storable

FeatureKind = Literal["optical", "radar", "elevation", "climate", "classes", "plain", "table"]
Family = Literal["band", "index", "texture", "component", "context", "column"]


@storable
@dataclass(frozen=True)
class Feature:
    name: str
    source: str
    kind: FeatureKind  # of its source
    family: Family
    categorical: bool = False
