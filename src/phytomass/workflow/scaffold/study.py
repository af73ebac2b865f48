"""Inspect the user's files, and write a first study file."""

from collections.abc import Sequence
from pathlib import Path

from phytomass.core import journal
from phytomass.core.errors import InputError, Problems
from phytomass.workflow.scaffold.mask import map_section
from phytomass.workflow.scaffold.plots import field_sections
from phytomass.workflow.scaffold.sources import source_sections
from phytomass.workflow.scaffold.toml_lines import Section, as_toml

_HEADER = "# Paths are relative to this file. A line that starts with # is ignored.\n\n"


def write_study(plots: Path, rasters: Sequence[Path], study: Path) -> list[str]:
    """Write a commented study, and return what the user must still fill in."""
    if study.exists():
        raise InputError(f"{study} exists already. Move it, or name another file with --study.")
    problems, sections = Problems(), list[Section]()
    with journal.recording():  # these notes are discarded, since the run will repeat them
        with problems.gather():
            sections += field_sections(plots, has_rasters=bool(rasters))
        with problems.gather():
            sections += source_sections(rasters)
        problems.raise_any()
        sections += [map_section(sections)] if rasters else []
    _create(study, _HEADER + as_toml(sections, study.parent))
    return [
        f"{section.heading} {line.within}{'.' * bool(line.within)}{line.key}: {line.comment}"
        for section in sections
        for line in section.lines
        if line.is_unknown and not section.off_because
    ]


def _create(study: Path, text: str) -> None:
    try:
        content = text.encode()
        study.parent.mkdir(parents=True, exist_ok=True)
        with study.open("xb") as file:
            file.write(content)
    except (OSError, UnicodeError) as error:
        raise InputError(f"{study} cannot be written ({error}). Choose another place.") from None
