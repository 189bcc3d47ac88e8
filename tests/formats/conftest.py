import tarfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def format_1(tmp_path_factory):
    """The folder of cases that make_format_1.py made. Tests that write take a copy."""
    folder = tmp_path_factory.mktemp("format_1")
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder
