"""The [sources] tables of a starter study."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from phytomass.core.errors import Problems
from phytomass.imagery.recognise import band_of_file, recognise
from phytomass.imagery.sensors.registry import SENSORS
from phytomass.workflow.scaffold.column_roles import ROLES, words
from phytomass.workflow.scaffold.toml_lines import Line, Section, unknown
from phytomass.workflow.study import UNKNOWN

Keys = dict[str, Any]

_LEAK = "Off, as it seems to hold the target: a model would only copy it."


def source_sections(rasters: Sequence[Path]) -> list[Section]:
    """A source for each sensor, and one for each plain raster."""
    problems, found = Problems(), dict[Path, Keys]()
    for path in rasters:
        with problems.gather():
            found[path] = recognise(path)
    problems.raise_any()
    groups: dict[object, dict[Path, Keys]] = {}
    for path, keys in found.items():
        keys = keys if "sensor" in keys else _as_fellow_band(path, found) or keys
        alone = keys.get("sensor") in (None, "classes")
        groups.setdefault(path if alone else keys["sensor"], {})[path] = keys
    sections: dict[str, Section] = {}
    for group in groups.values():
        path, keys = next(iter(group)), _merged(group)
        name = _unused(_name(path, keys, rasters), sections)
        leak = "sensor" not in keys and re.fullmatch(ROLES["target"], words(path.stem))
        sections[name] = Section(("sources", name), _lines(keys), _LEAK if leak else "")
    return list(sections.values())


def _as_fellow_band(path: Path, found: dict[Path, Keys]) -> Keys | None:
    """x_B4.tif could be any sensor's, but not when it lies beside x_B8A.tif."""
    for other, keys in found.items():
        named, fellow = (band_of_file(keys.get("sensor"), file.stem) for file in (path, other))
        if named and fellow and "bands" in keys and fellow[1] == named[1]:
            return {**keys, "bands": {named[0]: path}}
    return None


def _merged(group: dict[Path, Keys]) -> Keys:
    """Files of one sensor are the bands of one image or, if a band comes twice, a series."""
    keys = {key: value for each in group.values() for key, value in each.items()}
    bands = {name: file for each in group.values() for name, file in each.get("bands", {}).items()}
    if len(bands) == len(group):
        return keys | {"bands": bands}
    keys.pop("bands", None)
    return keys | {"path": list(group) if len(group) > 1 else next(iter(group))}


def _name(path: Path, keys: Keys, rasters: Sequence[Path]) -> str:
    """The sensor's, or the words that set this file's name apart from the others."""
    if sensor := keys.get("sensor"):
        return SENSORS[sensor].short_name or str(sensor)
    shared = set.intersection(*(set(words(raster.stem).split()) for raster in rasters))
    own = [word for word in words(path.stem).split() if word.isascii()]
    name = "_".join([word for word in own if word not in shared] or own)[:24].strip("_")
    return name if name[:1].isalpha() else f"raster_{name}".strip("_")


def _unused(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 2))
    return next(candidate for candidate in (name, *numbered) if candidate not in taken)


def _lines(keys: Keys) -> list[Line]:
    lines = []
    for key, value in keys.items():
        if isinstance(value, dict):
            lines += [Line(band, file, within=key) for band, file in value.items()]
        elif value == UNKNOWN:
            lines.append(unknown(key, "the raster does not declare it"))
        else:
            lines.append(Line(key, value))
    if "sensor" not in keys:
        lines.append(Line("sensor", "classes", "if its numbers are class codes", optional=True))
    return lines
