import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["databases"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


# Files whose tests are all slow, as they fit many models or start many servers.
SLOW = {
    "benchmarks/test_benchmarks.py",
    "input/test_end_to_end.py",
    "input/test_object_stores.py",
    "input/test_published.py",
    "input/test_when_known.py",
    "live/test_kills.py",
    "live/test_server.py",
    "live/test_shared_store.py",
    "live/test_stateful.py",
    "live/test_stored_rows.py",
    "logic/test_input_modes.py",
    "nightly/test_append.py",
    "nightly/test_guide.py",
    "nightly/test_rankings.py",
    "nightly/test_sklearn.py",
    "product/test_docs.py",
    "product/test_drift.py",
    "product/test_graph_cases.py",
    "product/test_manual.py",
    "product/test_promises.py",
    "product/test_scale.py",
    "product/test_tasks.py",
    "product/test_workers.py",
    "ranking/test_answers.py",
    "ranking/test_promises.py",
    "ranking/test_shapes.py",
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
