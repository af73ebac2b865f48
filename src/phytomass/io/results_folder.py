"""The results folder. Outputs are staged, and are moved into it only when all are complete."""

import datetime as dt
import posixpath
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from phytomass.core import journal
from phytomass.core.cache import Cache, remove
from phytomass.core.errors import InputError, listing
from phytomass.core.fingerprint import code_version
from phytomass.io.earlier_results import EarlierResults
from phytomass.io.outputs import PUBLISHING_FOLDER, RECORDS, WORK_FOLDER, Output, output_path
from phytomass.io.provenance import Provenance, file_hash, file_hashes, read_details
from phytomass.io.publishing import replace_files, roll_back


@dataclass(frozen=True)
class ResultsFolder:
    path: Path
    subfolder: str = ""  # for the outputs of one of several targets

    @classmethod
    @contextmanager
    def claim(cls, path: Path) -> Iterator["ResultsFolder"]:
        """Lock the folder against other runs. Failures to write become input errors."""
        folder = cls(path.absolute())
        try:
            (path / WORK_FOLDER).mkdir(parents=True, exist_ok=True)
            with FileLock(path / WORK_FOLDER / "lock", blocking=False):
                roll_back(folder.path)
                remove(folder.staging)
                folder.staging.mkdir()
                try:
                    yield folder
                finally:
                    remove(folder.staging)
        except Timeout:
            raise InputError(
                f"Another run is writing to {path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"The results cannot be written to {path}: {error}. Earlier results are intact. "
                "Free some disk space or choose another --out, and run again to resume."
            ) from error

    @classmethod
    def roll_back_parent_of(cls, output: Path) -> None:
        """Undo a killed command's publishing in the folder that holds `output`, to read it."""
        for folder in output.absolute().parents:
            if (folder / PUBLISHING_FOLDER).is_dir():
                with cls.claim(folder):
                    return

    @property
    def staging(self) -> Path:
        return self.path / WORK_FOLDER / "staging" / self.subfolder

    def staged(self, output: Output) -> Path:
        """Return where to write an output until it is published."""
        return self.staging / output.name

    def cache(self, stage: str) -> Cache:
        return Cache(self.path / WORK_FOLDER / f"{stage} {self.subfolder}".rstrip())

    def tile_folder(self, key: str) -> Path:
        """Return the folder for this run's tiles, and delete the tiles of other keys."""
        current = self.path / WORK_FOLDER / "tiles" / self.subfolder / f"{key}-{code_version()}"
        for stale in set(current.parent.glob("*")) - {current}:
            remove(stale)
        return current

    def refuse_to_replace(self, outputs: Collection[str], inputs: Collection[str]) -> None:
        targets = {(self.path / name).resolve() for name in outputs}
        for file in inputs:
            if targets & {Path(file).resolve(), *Path(file).resolve().parents}:
                raise InputError(f"A result would replace the input {file}. Choose another --out.")

    def publish(
        self,
        record: str,
        origin: Provenance,
        inputs: Collection[str],
        details: Callable[[], Mapping[str, Any]],
    ) -> None:
        """Move every staged file into place, with a `record` of its provenance, or move none.

        Only files that the same study wrote, and that nobody has changed, are replaced. Other files
        that are in the way, or that would contradict the new ones, are moved aside. `details` gives
        the rest of the record, once the warning about those files is in the journal.

        After a longer run on the same inputs, only the outputs that it lacks are published.
        """
        new = file_hashes(self.staging)
        earlier = EarlierResults(self.path, record, replace(origin, files=dict(new)))
        if longer := earlier.longer_run():
            intact = earlier.intact_outputs()
            new = {name: hashed for name, hashed in new.items() if output_path(name) not in intact}
            origin, details = longer, partial(read_details, self.path / record)
            earlier = EarlierResults(self.path, record, replace(origin, files=dict(new)))
        listed = replace(origin, files=earlier.still_valid() | new)
        deleted, aside = earlier.files_to_remove(inputs)
        previous = self._unused_name(posixpath.dirname(record))
        if aside:
            journal.warn(
                "Some earlier files were edited, or came from another study or from other inputs. "
                f"They were moved to {self.path / previous}: {listing(aside, most=20)}."
            )
        # Results that are moved aside keep their provenance, as a copy if the record stays.
        for name in {earlier.record_of(name) for name in aside} - set(aside):
            if name is not None:
                (copy := self.staging / previous / name).parent.mkdir(parents=True, exist_ok=True)
                new[f"{previous}/{name}"] = file_hash(shutil.copyfile(self.path / name, copy))
        listed.write(self.staging / record, details())
        new[record] = file_hash(self.staging / record)
        old = dict.fromkeys(deleted) | {name: f"{previous}/{name}" for name in aside}
        # The record leaves first and arrives last, so it is never beside an incomplete result.
        in_order = sorted(old, key=lambda name: name not in RECORDS)
        replace_files(self.path, self.staging, new, {name: old[name] for name in in_order})
        remove(self.path / WORK_FOLDER / "tiles")

    def _unused_name(self, subfolder: str) -> str:
        """Name a folder for earlier files. A confidential study's is in its private folder."""
        name = posixpath.join(subfolder, f"previous-{dt.datetime.now():%Y%m%d-%H%M%S}")
        names = (f"{name}-{number}" for number in count(1))
        return next(name for name in names if not (self.path / name).exists())
