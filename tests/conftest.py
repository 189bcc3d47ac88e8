import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["databases"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if "PROPSAGE_DATA" not in os.environ:
        pytest.skip("set PROPSAGE_DATA to the folder of public data sets")
    return Path(os.environ["PROPSAGE_DATA"])
