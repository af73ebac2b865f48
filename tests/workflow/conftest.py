import pytest

from tests.workflow.site import Site


@pytest.fixture
def site(tmp_path):
    return Site.make(tmp_path)
