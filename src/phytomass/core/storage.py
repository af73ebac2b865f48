"""Frozen dataclasses to JSON and plain arrays, and back. Loading runs no stored code.

The names of storable classes and of their fields are the file format: changing one needs a new
format version and a migration.
"""

from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from phytomass.core.arrays import Array

Class = TypeVar("Class", bound=type)

_STORABLE: dict[str, type] = {}


def storable(cls: Class) -> Class:
    """Admit a dataclass whose fields are JSON scalars, numeric arrays, tuples, dicts or storables.

    Check in `__post_init__` whatever compiled code will trust, and raise ValueError.
    """
    if _STORABLE.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"Two storable classes are named {cls.__name__}.")
    return cls


def pack(value: Any, arrays: dict[str, Array]) -> Any:
    """The JSON form of `value`. Its arrays are moved into `arrays`, and referred to by name."""
    if isinstance(value, np.ndarray):
        name = f"array_{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple | list):
        return [pack(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"items": [pack(item, arrays) for item in value.items()]}
    if type(value) in _STORABLE.values():
        given = {f.name: pack(getattr(value, f.name), arrays) for f in fields(value) if f.init}
        return {"type": type(value).__name__, "fields": given}
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"{type(value).__name__} is not storable.")


def unpack(packed: Any, arrays: dict[str, Array]) -> Any:
    """The inverse of `pack`. Sequences come back as tuples."""
    if isinstance(packed, list):
        return tuple(unpack(item, arrays) for item in packed)
    if not isinstance(packed, dict):
        return packed
    if "array" in packed:
        return arrays[packed["array"]]
    if "items" in packed:
        return dict(unpack(packed["items"], arrays))
    given = {name: unpack(item, arrays) for name, item in packed["fields"].items()}
    return _STORABLE[packed["type"]](**given)
