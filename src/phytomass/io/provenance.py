"""The record of which study wrote which files. It is kept with the files, in run.json."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

_FILE_MANAGERS_OWN = {".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class Provenance:
    study: Mapping[str, Sequence[str]]  # what distinguishes it from other studies
    inputs_key: str = ""  # it changes with any input or setting
    applied_model: str | None = None  # for `predict`, the SHA-256 of model.json
    files: Mapping[str, str | None] = field(default_factory=dict)  # SHA-256, by relative path
    plots_key: str = ""  # the `inputs_key` of the `plots` command, which reads no imagery

    @classmethod
    def read(cls, record: Path) -> Self | None:
        """Return None if the record is missing, is from release 0.1.0, or has been changed."""
        try:
            document = json.loads(record.read_bytes())
            unchanged = document.pop("checksum") == _checksum(document)
            found = cls(**document["provenance"])
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return None
        return found if unchanged and all(map(stays_inside, found.files)) else None

    def is_of_study(self, study: Mapping[str, Sequence[str]]) -> bool:
        """Tell whether `study` is this one. Items may be added or removed, but not exchanged."""
        pairs = ((set(items), set(self.study.get(key, ()))) for key, items in study.items())
        return all(new <= old or old <= new for new, old in pairs)

    def write(self, record: Path, details: Mapping[str, Any]) -> None:
        document = {**details, "provenance": asdict(self)}
        text = json.dumps(
            document | {"checksum": _checksum(document)}, indent=2, ensure_ascii=False
        )
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(text, encoding="utf-8")


def read_details(record: Path) -> dict[str, Any]:
    """Return the details that `Provenance.write` was given."""
    document = json.loads(record.read_bytes())
    return {key: value for key, value in document.items() if key not in ("provenance", "checksum")}


def file_hash(path: Path) -> str | None:
    """Return the SHA-256 of a file, or None if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def file_hashes(folder: Path) -> dict[str, str | None]:
    """Return the SHA-256 of every file in a folder and its subfolders."""
    return {name: file_hash(folder / name) for name in sorted(files_under(folder, ["."]))}


def files_under(folder: Path, names: Iterable[str]) -> set[str]:
    """List the files that have these names or are inside them, relative to `folder`.

    A link counts as a file, so that nothing outside the folder is ever moved.
    """
    found = set()
    for path in (folder / name for name in names):
        if path.is_dir() and (path == folder or not path.is_symlink()):
            inside = (child.relative_to(folder).as_posix() for child in path.iterdir())
            found |= files_under(folder, inside)
        elif (path.exists() or path.is_symlink()) and path.name not in _FILE_MANAGERS_OWN:
            found.add(path.relative_to(folder).as_posix())
    return found


def stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _checksum(document: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document).encode()).hexdigest()
