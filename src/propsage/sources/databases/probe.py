"""Telling whether a file is a database, without dropping a lock that this process holds on it.

On POSIX systems, closing any descriptor of a file releases all the process's locks on that file. Another process may
then checkpoint or overwrite a database that this one has open. So ask `database_engine` and `is_sidecar` before opening
a user's file, and leave databases to their own drivers.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

from propsage.errors import DataError
from propsage.sources.databases.address import Address

_SIDECAR_ENDINGS = ("-wal", "-shm", "-journal", ".wal")
_DUCKDB_HEADER_BYTES = 32


def is_sidecar(path: Path) -> bool:
    """Whether a file is named as the log or lock file of a database that lies beside it."""
    return any(path.name.endswith(end) and Path(str(path).removesuffix(end)).is_file() for end in _SIDECAR_ENDINGS)


def open_descriptor(path: Path) -> int | None:
    """A descriptor on which this process already has the file open, if it has one and the system lists them."""
    listing = Path("/dev/fd")
    if not listing.is_dir():
        return None
    status = path.stat()
    for descriptor in [int(entry.name) for entry in listing.iterdir()]:
        with suppress(OSError):  # the listing's own descriptor has been closed
            if os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    return None


def _is_duckdb_header(header: bytes) -> bool:
    return header[8:12] == b"DUCK" and b"\0" in header


def _is_open_in_duckdb(path: Path) -> bool:
    """Looks through DuckDB's own descriptor, so that none has to be closed."""
    descriptor = open_descriptor(path)
    try:
        return descriptor is not None and _is_duckdb_header(os.pread(descriptor, _DUCKDB_HEADER_BYTES, 0))
    except OSError:  # open only for writing, so not by DuckDB
        return False


def _read_application_id(path: Path, options: str) -> int:
    with closing(sqlite3.connect(f"{path.as_uri()}?{options}", uri=True)) as connection:
        return int(connection.execute("PRAGMA application_id").fetchone()[0])


def sqlite_application_id(path: Path) -> int | None:
    """A SQLite database's application id, or None for anything else, such as an empty or missing file.

    The id is 0 where none was set, or where the database is too damaged to say. Only SQLite opens the file, which it
    does not change. The one thing that it may create is the index of a write-ahead log that is already there.
    """
    # To SQLite, a file of under two bytes is an empty database.
    if not path.is_file() or path.stat().st_size < 2 or is_sidecar(path) or _is_open_in_duckdb(path):
        return None
    path = path.resolve()
    try:
        application_id = _read_application_id(path, "mode=ro&immutable=1")  # takes no lock and makes no log
    except sqlite3.Error as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_CORRUPT:
            return None
        application_id = 0
    if Path(f"{path}-wal").is_file():  # an immutable read passes over the log, which may hold a newer header
        with suppress(sqlite3.Error):
            return _read_application_id(path, "mode=ro")
    return application_id


def database_engine(path: Path) -> Literal["sqlite", "duckdb"] | None:
    """The engine of a database file, or None for any other path. Raises OSError if the file cannot be read."""
    if not path.is_file() or is_sidecar(path):
        return None
    if _is_open_in_duckdb(path):
        return "duckdb"
    if sqlite_application_id(path) is not None:
        return "sqlite"
    with path.open("rb") as file:
        return "duckdb" if _is_duckdb_header(file.read(_DUCKDB_HEADER_BYTES)) else None


def database_file(address: Address, *, writing: bool) -> Path:
    """The file that an address names. It holds a database of that engine, unless it is about to be made."""
    path = Path(address.database).expanduser().absolute()
    if writing and not path.exists() and path.parent.is_dir():
        return path
    if not path.is_file():
        raise DataError(f"There is no database file {address.shown}. In a URL, an absolute path follows four slashes.")
    # DuckDB would take a CSV or Parquet file for a database in memory, and lose what was written to it.
    if path.stat().st_size and database_engine(path) != address.engine:
        raise DataError(
            f"{address.shown} is not a {address.engine} database. It may be cut short, damaged or encrypted."
        )
    return path
