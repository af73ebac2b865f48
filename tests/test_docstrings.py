"""The examples in the docstrings run, and print what they show.

They are taken from the installed package. With `--doctest-modules src`, pytest would import a
second copy of it, and numba would compile every kernel twice.
"""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import phytomass

PACKAGE = Path(phytomass.__file__).parent
MODULES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    outcome = doctest.testmod(import_module(name), optionflags=flags, verbose=False)
    assert outcome.attempted > 0
    assert outcome.failed == 0
