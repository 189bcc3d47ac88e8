"""Real data, and files to read."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def published() -> Path:
    if not (folder := os.environ.get("PROPSAGE_DATA")):
        pytest.skip("set PROPSAGE_DATA to the folder of published data sets")
    return Path(folder)


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
