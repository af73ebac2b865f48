"""Publishing is all or nothing, wherever it is killed."""

import shutil
from itertools import count

from phytomass.io.provenance import Provenance
from phytomass.io.results_folder import ResultsFolder
from tests.workflow.folders import contents, current, killed_at_rename, moved_aside

OLD = dict.fromkeys(["map.tif", "totals.csv", "model/model.json", "figures/a.svg"], b"old")
NEW = dict.fromkeys(["map.tif", "totals.csv", "model/model.json", "figures/b.svg"], b"new")
MINE = {"figures/mine.svg": b"mine", "totals.csv": b"edited"}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def publish(path, files):
    with ResultsFolder.claim(path) as folder:
        write(folder.staging, files)
        folder.publish("run.json", Provenance({}, repr(files)), (), dict)


def test_a_kill_at_any_rename_never_mixes_results_and_is_undone(tmp_path, recwarn):
    publish(tmp_path, OLD)
    write(tmp_path, MINE)
    before = contents(tmp_path)
    for number in count(1):
        with killed_at_rename(number):
            publish(tmp_path, NEW)
            break
        left = contents(tmp_path)
        results = {left[name] for name in OLD | NEW if name in left}
        assert not {b"old", b"new"} <= results
        assert "run.json" not in left or before.items() <= left.items()
        shutil.rmtree(tmp_path / ".phytomass")
        ResultsFolder.roll_back_parent_of(tmp_path / "model")
        assert contents(tmp_path) == before
    assert number > len(OLD) + len(NEW)
    assert current(tmp_path) == NEW
    assert moved_aside(tmp_path) == [MINE]
