"""The lines of a starter study, and how they are written as TOML."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phytomass.core.errors import listing
from phytomass.workflow.study import UNKNOWN


@dataclass(frozen=True)
class Line:
    key: str
    value: Any
    comment: str = ""
    optional: bool = False  # written as a comment, for the user to take up
    within: str = ""  # the table that holds the key, as in bands.B4


@dataclass(frozen=True)
class Section:
    keys: tuple[str, ...]
    lines: list[Line]
    off_because: str = ""  # if so, the whole section is written as a comment

    @property
    def heading(self) -> str:
        return f"[{'.'.join(map(_key, self.keys))}]"


def unknown(key: str, need: str, candidates: Iterable[str] = ()) -> Line:
    names = listing(candidates, most=12)
    return Line(key, UNKNOWN, f"{need}. Candidates: {names}" if names else need)


def as_toml(sections: Sequence[Section], folder: Path) -> str:
    """The sections, with their paths relative to `folder`."""
    return "\n".join(_section(section, folder) for section in sections)


def _section(section: Section, folder: Path) -> str:
    lines = [section.heading, *(_line(line, folder) for line in section.lines)]
    if section.off_because:
        lines = [f"# {line}" for line in (section.off_because, *lines)]
    return "".join(f"{line}\n" for line in lines)


def _line(line: Line, folder: Path) -> str:
    key = f"{line.within}.{_key(line.key)}".removeprefix(".")
    text = f"{'# ' * line.optional}{key} = {_value(line.value, folder)}"
    comment = "".join(letter if letter.isprintable() else " " for letter in line.comment)
    return f"{text}  # {comment}" if comment else text


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _quoted(key)


def _value(value: Any, folder: Path) -> str:
    match value:
        case Path():
            return _quoted(_relative(value, folder))
        case str():
            return _quoted(value)
        case list() | tuple():
            return f"[{', '.join(_value(item, folder) for item in value)}]"
        case _:
            return str(value).lower()  # numbers, booleans and dates


def _quoted(text: str) -> str:
    """TOML's escapes are JSON's, and one more."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _relative(path: Path, folder: Path) -> str:
    # Folders are resolved, as ".." leaves a linked one by its real parent. File names stay.
    path = path.absolute().parent.resolve() / path.name
    if path.drive != folder.resolve().drive:
        return path.as_posix()
    return Path(os.path.relpath(path, folder.resolve())).as_posix()
