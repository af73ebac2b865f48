"""Replace several files of a folder as one transaction.

All old files leave before any new file arrives, so the two are never side by side. The moves are
first written to a rollback journal. They are undone at once after an error, and by the next command
after a kill.
"""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from phytomass.core.cache import read_checked, write_checked
from phytomass.core.errors import InputError
from phytomass.io.outputs import PUBLISHING_FOLDER
from phytomass.io.provenance import file_hash, stays_inside

_JOURNAL, _OLD, _NEW = (f"{PUBLISHING_FOLDER}/{name}" for name in ("journal", "old", "new"))

_Move = tuple[str, str, str | None]  # from, to, and the hash of a new file


def replace_files(
    folder: Path,
    staging: Path,
    new: Mapping[str, str | None],
    old: Mapping[str, str | None],
) -> None:
    """Move the `new` files from `staging` into `folder`, in order, or else change nothing.

    `new` gives each file's hash. `old` gives where each earlier file goes, or None to delete it.
    """
    moves: list[_Move] = [(name, to or f"{_OLD}/{name}", None) for name, to in old.items()]
    moves += [(f"{_NEW}/{name}", name, hashed) for name, hashed in new.items()]
    (folder / PUBLISHING_FOLDER).mkdir()
    try:
        staging.replace(folder / _NEW)
        write_checked(folder / _JOURNAL, json.dumps(moves).encode())
        for source, destination, _ in moves:
            _move(folder, source, destination)
        (folder / _JOURNAL).unlink()  # from here on, the new files stay
    except PermissionError as error:
        name = Path(error.filename or folder).name
        raise InputError(
            f"{name} in {folder} cannot be replaced ({error.strerror}). It may be open in another "
            "program, such as Excel or QGIS. Earlier results are intact, and no new result was "
            "written. Close the file, and run the same command again."
        ) from error
    finally:
        roll_back(folder)


def roll_back(folder: Path) -> None:
    """Undo a transaction that was not completed, if there is one, and delete its files."""
    moves: Sequence[_Move] = json.loads(read_checked(folder / _JOURNAL) or "[]")
    try:
        for source, destination, hashed in reversed(moves):
            moved = _exists(folder / destination) and not _exists(folder / source)
            # A new file that someone has since edited stays, and is later moved aside.
            unedited = moved and (hashed is None or hashed == file_hash(folder / destination))
            if unedited and stays_inside(source) and stays_inside(destination):
                _move(folder, destination, source)
        (folder / _JOURNAL).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"The results in {folder} are incomplete, because they could be neither replaced nor "
            f"restored ({error}). The missing files are in its folders {PUBLISHING_FOLDER} and "
            "previous-*. Close any program that uses the results, and run the same command again."
        ) from error
    shutil.rmtree(folder / PUBLISHING_FOLDER, ignore_errors=True)


def _move(folder: Path, source: str, destination: str) -> None:
    (folder / destination).parent.mkdir(parents=True, exist_ok=True)
    try:
        (folder / source).replace(folder / destination)
    finally:
        for name in (source, destination):
            with suppress(OSError):  # only an empty folder is removed
                for parent in Path(name).parents[:-1]:
                    (folder / parent).rmdir()


def _exists(path: Path) -> bool:
    return path.is_symlink() or path.exists()
