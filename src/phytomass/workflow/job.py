"""One command at work: its folder, its threads, its journal and its clock."""

import datetime as dt
import json
import platform
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from phytomass.core.errors import InputError
from phytomass.core.fingerprint import library_versions
from phytomass.core.journal import Journal, recording
from phytomass.imagery.handles import reading_rasters
from phytomass.io.results_folder import ResultsFolder
from phytomass.io.table_files import write_csv
from phytomass.mapping.training_fingerprint import file_fingerprint
from phytomass.workflow.results import Results
from phytomass.workflow.study import Study

Folder = str | PathLike[str] | None

RETURNED = ("plots", "features", "predictions", "metrics", "totals")


@dataclass(eq=False)
class Job:
    command: str
    study: Study
    workers: int
    scheduler: str | None
    journal: Journal
    seconds: dict[str, float] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    folder: ResultsFolder = field(init=False)
    inputs: Collection[str] = field(init=False)

    @classmethod
    @contextmanager
    def start(
        cls, command: str, study: Study, workers: int | None, scheduler: str | None = None
    ) -> Iterator["Job"]:
        if workers is not None and workers < 1:
            raise InputError(f"workers is {workers}. Give 1 or more.")
        # Tasks share the threads; a library that started its own would also change the rounding.
        with recording() as journal, threadpool_limits(1), ExitStack() as restore:
            restore.enter_context(reading_rasters())
            job = cls(command, study, workers or cpu_count(), scheduler, journal)
            restore.callback(pyarrow.set_cpu_count, pyarrow.cpu_count())
            pyarrow.set_cpu_count(job.workers)
            yield job

    @contextmanager
    def writing(
        self, out: Folder, inputs: Collection[str], outputs: Collection[str]
    ) -> Iterator[None]:
        """Claim the folder, unless one of `outputs` there is among the `inputs`."""
        beside = self.study.path.parent if self.study.path else Path()
        path = beside / "results" if out is None else Path(out).expanduser()
        ResultsFolder(path).refuse_to_replace(outputs, inputs)
        with ResultsFolder.claim(path) as self.folder:
            self.inputs = inputs
            yield

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = round(time.perf_counter() - start, 2)

    def finish(
        self,
        summary: Collection[str],
        key: str,
        record: str = "run.json",
        companions: Collection[str] | None = None,
    ) -> Results:
        """Write the tables and the record of the run, and publish all that is staged."""
        staging = self.folder.staging
        for name, table in self.tables.items():
            write_csv(table, staging / f"{name}.csv")
        (staging / record).write_text(self._record(), encoding="utf-8")
        files = tuple(sorted(file.name for file in staging.iterdir()))
        self.folder.refuse_to_replace(files, self.inputs)
        self.folder.publish(record, key, companions)
        return Results(
            self.folder.path,
            tuple(summary),
            tuple(self.journal.warnings),
            tuple(self.journal.decisions),
            files,
            **{name: self.tables.get(name) for name in RETURNED},
        )

    def _record(self) -> str:
        record = {
            "command": self.command,
            "finished": dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
            "study": json.loads(self.study.model_dump_json(exclude_none=True)),
            "versions": {"python": platform.python_version(), **library_versions()},
            "inputs": {file: file_fingerprint(file) for file in self.inputs},
            "decisions": self.journal.decisions,
            "warnings": self.journal.warnings,
            "workers": self.workers,
            "seconds": self.seconds,
        }
        return json.dumps(record, indent=2, ensure_ascii=False)
