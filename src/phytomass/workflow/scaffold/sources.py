"""Write the [sources] tables of a new study."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from phytomass.core.errors import Problems
from phytomass.imagery.recognise import band_of_file, recognise
from phytomass.imagery.sensors.registry import SENSORS
from phytomass.io.text import words
from phytomass.workflow.scaffold.column_roles import ROLES
from phytomass.workflow.scaffold.toml_lines import Line, Section, unknown
from phytomass.workflow.study import UNKNOWN

Keys = dict[str, Any]

_HOLDS_TARGET = (
    "This source is switched off. It seems to hold the target, which a model would only copy."
)


def source_sections(rasters: Sequence[Path]) -> list[Section]:
    """Return one source for each sensor, and one for each plain raster."""
    problems, found = Problems(), dict[Path, Keys]()
    for path in rasters:
        with problems.gather():
            found[path] = recognise(path)
    problems.raise_any()
    groups: dict[object, dict[Path, Keys]] = {}
    for path, keys in found.items():
        keys = keys if "sensor" in keys else _keys_from_other_band(path, found) or keys
        alone = keys.get("sensor") in (None, "classes")
        groups.setdefault(path if alone else keys["sensor"], {})[path] = keys
    sections: dict[str, Section] = {}
    for group in groups.values():
        path, keys = next(iter(group)), _merge_files(group)
        name = _unused_name(_source_name(path, keys, rasters), sections)
        is_target = "sensor" not in keys and re.fullmatch(ROLES["target"], words(path.stem))
        sections[name] = Section(
            ("sources", name), _lines(keys), _HOLDS_TARGET if is_target else ""
        )
    return list(sections.values())


def _keys_from_other_band(path: Path, found: dict[Path, Keys]) -> Keys | None:
    """Take a file's sensor from another band of the same image, if there is one.

    For example, x_B4.tif could come from any sensor, but x_B8A.tif shows which one it is.
    """
    for other, keys in found.items():
        named, other_named = (band_of_file(keys.get("sensor"), file.stem) for file in (path, other))
        if named and other_named and "bands" in keys and other_named[1] == named[1]:
            return {**keys, "bands": {named[0]: path}}
    return None


def _merge_files(group: dict[Path, Keys]) -> Keys:
    """Join one sensor's files as the bands of one image, or as a series if a band repeats."""
    keys = {key: value for each in group.values() for key, value in each.items()}
    bands = {name: file for each in group.values() for name, file in each.get("bands", {}).items()}
    if len(bands) == len(group):
        return keys | {"bands": bands}
    keys.pop("bands", None)
    return keys | {"path": list(group) if len(group) > 1 else next(iter(group))}


def _source_name(path: Path, keys: Keys, rasters: Sequence[Path]) -> str:
    """Name a source after its sensor, or after the words that distinguish its file's name."""
    if sensor := keys.get("sensor"):
        return SENSORS[sensor].short_name or str(sensor)
    shared = set.intersection(*(set(words(raster.stem).split()) for raster in rasters))
    own = [word for word in words(path.stem).split() if word.isascii()]
    name = "_".join([word for word in own if word not in shared] or own)[:24].strip("_")
    return name if name[:1].isalpha() else f"raster_{name}".strip("_")


def _unused_name(name: str, taken: Collection[str]) -> str:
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
        lines.append(Line("sensor", "classes", "if the pixels hold class codes", optional=True))
    return lines
