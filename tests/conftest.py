import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real plots and imagery, which is not part of the repository."""
    folder = os.environ.get("PHYTOMASS_TEST_DATA")
    if not folder:
        pytest.skip("PHYTOMASS_TEST_DATA is not set")
    return Path(folder).resolve()
