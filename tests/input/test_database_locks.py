"""Looking at a database file leaves it, and this process's locks on it, as they were."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from propsage.sources.databases import database_engine, is_sidecar, sqlite_application_id

TRY_TO_LOCK = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+b'), fcntl.LOCK_EX | fcntl.LOCK_NB)"


def is_locked(path):
    pytest.importorskip("fcntl")
    attempt = subprocess.run([sys.executable, "-S", "-c", TRY_TO_LOCK, path], capture_output=True, text=True)
    return "BlockingIOError" in attempt.stderr


@pytest.fixture
def open_sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop #1?.db", isolation_level=None)) as connection:
        connection.executescript("""
            PRAGMA journal_mode = WAL; PRAGMA application_id = 77;
            CREATE TABLE users (id INTEGER PRIMARY KEY); INSERT INTO users VALUES (1);
        """)
        yield connection, tmp_path / "shop #1?.db"


def test_probing_an_open_sqlite_database_keeps_its_locks(open_sqlite, tmp_path):
    _, path = open_sqlite
    assert sqlite_application_id(path) == 77  # which is still only in the log
    files = sorted(tmp_path.iterdir())
    assert [database_engine(file) for file in files] == ["sqlite", None, None]
    assert [is_sidecar(file) for file in files] == [False, True, True]
    assert is_locked(path)
    assert is_locked(f"{path}-shm")


def test_probing_a_closed_sqlite_database_changes_nothing(open_sqlite, tmp_path):
    connection, path = open_sqlite
    connection.close()
    content = path.read_bytes()
    assert sqlite_application_id(path) == 77
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == content
    path.write_bytes(content[:5000])
    assert database_engine(path) == "sqlite"


def test_probing_an_open_duckdb_database_keeps_its_lock(tmp_path):
    path = tmp_path / "shop"
    with pytest.importorskip("duckdb").connect(path):
        assert sqlite_application_id(path) is None
        assert database_engine(path) == "duckdb"
        assert is_locked(path)
    assert database_engine(path) == "duckdb"


@pytest.mark.parametrize("content", ["", "a", "a,b\n1,2\n", "a,b\n1,2\n" * 1000])
def test_other_files_are_no_databases(save, tmp_path, content):
    path = save("users.db", content)
    for other in (path, tmp_path, tmp_path / "absent"):
        assert sqlite_application_id(other) is None
        assert database_engine(other) is None
    assert list(tmp_path.iterdir()) == [path]
