"""The results folder. Outputs are staged, and are moved into it only when all are complete."""

import datetime as dt
import json
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from phytomass.core import journal
from phytomass.core.cache import Cache, whole_file
from phytomass.core.errors import InputError
from phytomass.core.fingerprint import code_version
from phytomass.io.outputs import WORK_FOLDER, Output, last_stage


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
                shutil.rmtree(folder.staging, ignore_errors=True)
                folder.staging.mkdir()
                try:
                    yield folder
                finally:
                    shutil.rmtree(folder.staging, ignore_errors=True)
        except Timeout:
            raise InputError(
                f"Another run is writing to {path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"The results cannot be written to {path}: {error}. Earlier results are intact. "
                "Free some disk space or choose another --out, and run again to resume."
            ) from error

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
            shutil.rmtree(stale)
        return current

    def refuse_to_replace(self, outputs: Collection[str], inputs: Collection[str]) -> None:
        targets = {(self.path / name).resolve() for name in outputs}
        for file in inputs:
            if targets & {Path(file).resolve(), *Path(file).resolve().parents}:
                raise InputError(f"A result would replace the input {file}. Choose another --out.")

    def publish(self, author: str, key: str, companions: Collection[str] | None = None) -> None:
        """Move what was staged into place, and leave nothing there that contradicts it.

        An author replaces its own earlier outputs. Other files in the way are set aside, as are
        earlier outputs made from other inputs: all of them, or only the `companions` named.
        """
        staged, mark = sorted(file.name for file in self.staging.iterdir()), [author, key]
        earlier = {name: by for name, by in self._manifest().items() if (self.path / name).exists()}
        current = {name for name, by in earlier.items() if by == mark}
        if current.issuperset(staged) and last_stage(current) > last_stage(staged):
            return  # a longer command has already written these, and more fully
        own = {name for name, by in earlier.items() if by[0] == author}
        in_the_way = [name for name in staged if name not in own and (self.path / name).exists()]
        related = own if companions is None else earlier.keys() & companions
        self._set_aside(in_the_way + sorted(related - current - set(staged)))
        self._record(earlier | {name: [author, ""] for name in staged})
        for name in staged:
            self._replace(name)
        self._record(earlier | dict.fromkeys(staged, mark))
        shutil.rmtree(self.path / WORK_FOLDER / "tiles", ignore_errors=True)

    def _replace(self, name: str) -> None:
        if (self.path / name).is_dir():
            (self.path / name).replace(self.staging / f"{name}.old")
        (self.staging / name).replace(self.path / name)
        # Statistics that a GIS cached for the old raster would be taken for the new one's.
        (self.path / f"{name}.aux.xml").unlink(missing_ok=True)

    def _set_aside(self, names: Collection[str]) -> None:
        for name in names:
            (self.path / name).replace(self._aside / name)
        if names:
            journal.warn(f"Earlier files ({', '.join(names)}) were moved to {self._aside}.")

    @cached_property
    def _aside(self) -> Path:
        prefix = f"previous-{dt.datetime.now():%Y%m%d-%H%M%S}-"
        return Path(tempfile.mkdtemp(prefix=prefix, dir=self.path))

    def _manifest(self) -> dict[str, list[str]]:
        file = self.path / WORK_FOLDER / "outputs.json"
        return dict(json.loads(file.read_bytes())) if file.exists() else {}

    def _record(self, manifest: dict[str, list[str]]) -> None:
        with whole_file(self.path / WORK_FOLDER / "outputs.json") as file:
            file.write(json.dumps(manifest).encode())
