"""Convert dataclasses to JSON and plain arrays, and back. Loading runs no stored code.

A registry says under which tag and keys each class is stored. Saved models use an explicit table
(`mapping/model_format.py`), so that classes and fields can be renamed. Caches last only as long
as the code is unchanged, so they use the names in the code.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from pkgutil import resolve_name
from typing import Any, Protocol

import numpy as np

from phytomass.core.arrays import Array


@dataclass(frozen=True)
class StoredType:
    """A dataclass whose fields are JSON scalars, numeric arrays, tuples, dicts or stored types.

    Its `__post_init__` must check whatever compiled code will trust, and raise ValueError.
    """

    tag: str
    cls: type
    field_names: Mapping[str, str]  # for each stored key, the field that it fills


class Registry(Protocol):
    def by_class(self, cls: type) -> StoredType: ...

    def by_tag(self, tag: str) -> StoredType: ...


class TypeTable:
    """A registry that holds the listed types and no others."""

    def __init__(self, *types: StoredType) -> None:
        self.types = types
        self._by_class = {stored.cls: stored for stored in types}
        self._by_tag = {stored.tag: stored for stored in types}

    def by_class(self, cls: type) -> StoredType:
        if cls not in self._by_class:
            raise TypeError(f"{cls.__name__} is not in the table of stored types.")
        return self._by_class[cls]

    def by_tag(self, tag: str) -> StoredType:
        return self._by_tag[tag]


class CacheRegistry:
    """A registry of all the dataclasses of this package, under their import paths."""

    def by_class(self, cls: type) -> StoredType:
        if not (is_dataclass(cls) and cls.__module__.startswith("phytomass.")):
            raise TypeError(f"{cls.__name__} cannot be cached.")
        names = {field.name: field.name for field in fields(cls) if field.init}
        return StoredType(f"{cls.__module__}:{cls.__qualname__}", cls, names)

    def by_tag(self, tag: str) -> StoredType:
        if not tag.startswith("phytomass."):
            raise KeyError(tag)
        return self.by_class(resolve_name(tag))


CACHE_TYPES = CacheRegistry()


def pack(value: Any, arrays: dict[str, Array], registry: Registry) -> Any:
    """Return the JSON form of `value`. Its arrays go into `arrays`, and the JSON names them."""
    if isinstance(value, np.ndarray):
        name = f"array_{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": str(value)}  # JSON has no infinity
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple | list):
        return [pack(item, arrays, registry) for item in value]
    if isinstance(value, dict):
        return {"items": [pack(item, arrays, registry) for item in value.items()]}
    stored = registry.by_class(type(value))
    packed = {
        key: pack(getattr(value, name), arrays, registry)
        for key, name in stored.field_names.items()
    }
    return {"type": stored.tag, "fields": packed}


def unpack(packed: Any, arrays: Mapping[str, Array], registry: Registry) -> Any:
    """Rebuild the value that `pack` was given. Sequences come back as tuples."""
    match packed:
        case list():
            return tuple(unpack(item, arrays, registry) for item in packed)
        case {"array": name}:
            return arrays[name]
        case {"number": text}:
            return float(text)
        case {"items": items}:
            return dict(unpack(items, arrays, registry))
        case dict():
            stored = registry.by_tag(packed["type"])
            given = packed["fields"].items()
            return stored.cls(
                **{stored.field_names[key]: unpack(item, arrays, registry) for key, item in given}
            )
    return packed
