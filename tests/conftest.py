import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["databases"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


# Files whose tests are all slow, mostly as they fit many models.
SLOW = {
    "benchmarks/test_benchmarks.py",
    "input/test_published.py",
    "input/test_when_known.py",
    "live/test_stored_rows.py",
    "nightly/test_append.py",
    "nightly/test_guide.py",
    "nightly/test_sklearn.py",
    "product/test_docs.py",
    "product/test_drift.py",
    "product/test_graph_cases.py",
    "product/test_manual.py",
    "product/test_promises.py",
    "product/test_tasks.py",
    "product/test_workers.py",
    "ranking/test_promises.py",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if f"{item.path.parent.name}/{item.path.name}" in SLOW:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def real_data():
    if "PROPSAGE_DATA" not in os.environ:
        pytest.skip("set PROPSAGE_DATA to the folder of public data sets")
    return Path(os.environ["PROPSAGE_DATA"])
