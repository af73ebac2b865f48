import pytest

from tests.pipeline.site import Site


@pytest.fixture
def site(tmp_path):
    return Site.make(tmp_path)
