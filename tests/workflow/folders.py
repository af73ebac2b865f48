"""A study that runs quickly, and ways to inspect and to interrupt a results folder."""

from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

from phytomass.io import publishing


class Killed(BaseException):
    pass


def quick_study(site, plots=None, **sections):
    quick = {
        "model": {"learner": "ridge"},
        "validation": {"strategy": "random", "folds": 2},
    }
    return site.study(plots, **quick | sections)


def contents(folder):
    files = [f for f in folder.rglob("*") if f.is_file() and ".phytomass" not in f.parts]
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def current(folder):
    """The outputs, without those moved aside, and without the records, which hold the time."""
    records = ("run.json", "prediction.json", "assessment.json")
    return {
        name: content
        for name, content in contents(folder).items()
        if "previous-" not in name and not name.endswith(records)
    }


def moved_aside(folder):
    """The contents of each previous-* folder."""
    return [contents(previous) for previous in sorted(folder.rglob("previous-*"))]


@contextmanager
def killed_at_rename(number):
    """Stop before that rename of a work file or an output. As after a kill, nothing is undone."""
    renames, rename = count(1), Path.replace

    def replace(source, destination):
        if next(renames) >= number:
            patch.setattr(publishing, "roll_back", lambda folder: None)
            raise Killed
        return rename(source, destination)

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        patch.setattr(Path, "replace", replace)
        yield
