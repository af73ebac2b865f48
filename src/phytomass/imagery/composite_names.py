"""The values of the key `composite`, and the names of the bands of several composites."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from phytomass.core.errors import InputError

_CHOICES = '"median", "max-ndvi", "nearest-date" or a percentile from "p0" to "p100"'


def percentile_of(method: str) -> int | None:
    """Return the percentile that a composite takes, or None if it takes whole observations."""
    found = re.fullmatch(r"p(100|\d\d?)", method)
    return 50 if method == "median" else int(found[1]) if found else None


def methods_of(composite: str | Sequence[str]) -> tuple[str, ...]:
    return (composite,) if isinstance(composite, str) else tuple(composite)


def prefix_of(method: str) -> str:
    """Return the text before the band names of one of several composites. The median has none."""
    return "" if method == "median" else f"{method.replace('-', '')}_"


def _checked(given: Any) -> str | tuple[str, ...]:
    """Return one method as a text, and several as a tuple that starts with the median, if any."""
    methods = list(given) if isinstance(given, list | tuple) else [given]
    for method in methods or [given]:
        if method not in ("max-ndvi", "nearest-date") and percentile_of(str(method)) is None:
            raise InputError(f"{method!r} is not a composite. Choose {_CHOICES}.")
    distinct = sorted(dict.fromkeys(methods), key=lambda method: method != "median")
    if len(distinct) > 1 and "nearest-date" in distinct:
        raise InputError('"nearest-date" cannot be one of several. Give it a source of its own.')
    return tuple(distinct) if len(distinct) > 1 else str(distinct[0])


Composite = Annotated[str | tuple[str, ...], BeforeValidator(_checked)]
