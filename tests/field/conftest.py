import pytest

from phytomass.core import journal


@pytest.fixture(autouse=True)
def notes():
    """What loading decided and warned of."""
    with journal.recording() as recorded:
        yield recorded


@pytest.fixture
def write(tmp_path):
    def write(text, name="plots.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write
