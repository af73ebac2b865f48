"""Write the [sources] tables of a new study."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from phytomass.imagery.recognise import Keys, recognise_sources
from phytomass.imagery.recognise_series import undated_name
from phytomass.imagery.sensors.registry import SENSORS
from phytomass.io.text import words
from phytomass.workflow.scaffold.column_roles import ROLES
from phytomass.workflow.scaffold.toml_lines import Line, Section, unknown
from phytomass.workflow.study import UNKNOWN

_HOLDS_TARGET = (
    "This source is switched off. It seems to hold the target, which a model would only copy."
)


def source_sections(rasters: Sequence[Path]) -> list[Section]:
    """Return one source for each sensor, and one for each other layer."""
    found = recognise_sources(rasters)
    labels = [_label(files) for files, _ in found]
    sections: dict[str, Section] = {}
    for label, (_, keys) in zip(labels, found, strict=True):
        name = _unused_name(_source_name(label, keys, labels), sections)
        is_target = "sensor" not in keys and re.fullmatch(ROLES["target"], " ".join(label))
        sections[name] = Section(
            ("sources", name), _lines(keys), _HOLDS_TARGET if is_target else ""
        )
    return list(sections.values())


def _label(files: Sequence[Path]) -> list[str]:
    """Return the words that the names of a source's files share."""
    names = [words(undated_name(file) if files[1:] else file.stem).split() for file in files]
    return [word for word in names[0] if all(word in name for name in names)]


def _source_name(label: list[str], keys: Keys, labels: Sequence[list[str]]) -> str:
    """Name a source after its sensor, or after the words that distinguish its files' names."""
    if sensor := keys.get("sensor"):
        return SENSORS[sensor].short_name or str(sensor)
    shared = set.intersection(*map(set, labels))
    own = [word for word in label if word.isascii()]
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
