"""A store in a SQLite file: opening it to read or to write.

Only SQLite ever opens the file. Closing any other descriptor of it would drop this process's locks.
"""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path

from propsage.errors import StoreError, argument
from propsage.sources.stores import APPLICATION_ID
from propsage.store import format_1
from propsage.store.log import Log, Transaction
from propsage.store.sqlite_log import FORMAT, SqliteLog, create_tables

_BUSY_MILLISECONDS = 5000


def _format_of(connection: sqlite3.Connection, path: Path) -> int:
    (application_id,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if application_id != APPLICATION_ID:
        raise StoreError(f"{path} is a database, but not a store of live rows. Choose another {argument('store')}.")
    if version > FORMAT:
        raise StoreError(f"{path} has format {version}, and this propsage reads up to {FORMAT}. Upgrade propsage.")
    return int(version)


@contextmanager
def reading(path: Path) -> Iterator[Log]:
    """One consistent view, beside which a server may go on writing. Format 1 is converted in memory."""
    try:
        with ExitStack() as stack:
            address = f"{path.resolve().as_uri()}?mode=ro"
            connection = stack.enter_context(closing(sqlite3.connect(address, uri=True, isolation_level=None)))
            connection.execute("BEGIN")
            if _format_of(connection, path) == 1:
                converted = stack.enter_context(closing(sqlite3.connect(":memory:")))
                format_1.convert(connection, converted)
                connection = converted
            yield SqliteLog(connection)
    except sqlite3.Error as error:
        raise StoreError(f"{path} cannot be read: {error}.") from None


class SqliteStore:
    """The one writer of a store, which it makes or converts as needed. A second one is refused."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()  # so that every name for the file leads to the same lock
        self._mutex = threading.Lock()
        try:
            with ExitStack() as stack:
                self._lock_out_others(stack)
                self._connection = stack.enter_context(closing(_connect(self.path)))
                self._prepare()
                self._opened = stack.pop_all()
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{path} cannot be opened: {getattr(error, 'strerror', error)}.") from None

    def _lock_out_others(self, stack: ExitStack) -> None:
        """Lock a file beside the store until the process ends. A lock on the store itself would keep `fit` out."""
        if self.path.is_file() and self.path.stat().st_nlink > 1:
            raise StoreError(f"{self.path} has a hard link, through which SQLite would lose rows. Serve a copy.")
        lock = stack.enter_context(closing(_connect(self.path.with_name(f"{self.path.name}.lock"))))
        try:
            lock.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise StoreError(
                f"{self.path} is in use by another server. Stop it, or choose another {argument('store')}."
            ) from None

    def _prepare(self) -> None:
        """Make a new store's tables, or convert format 1. Either is one transaction, so a failure changes nothing."""
        connection = self._connection
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
        is_new = connection.execute("SELECT 1 FROM sqlite_master").fetchone() is None
        if is_new:
            with self.writing():
                create_tables(connection)
        elif _format_of(connection, self.path) == 1:
            with self.writing():
                format_1.convert(connection, connection)
        connection.execute("PRAGMA journal_mode = WAL")

    def reading(self) -> AbstractContextManager[Log]:
        return reading(self.path)

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        with self._mutex, self._refusing(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield SqliteLog(self._connection)

    def scrub(self) -> bool:
        """Empty the write-ahead log, which holds pages from before the deletions. It waits for no reader."""
        with self._mutex, self._refusing():
            self._connection.execute("PRAGMA busy_timeout = 0")
            try:
                return not self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                self._connection.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")

    def close(self) -> None:
        with self._mutex:
            self._opened.close()

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise StoreError(f"{self.path.name} cannot be written: {error}. Check the disk's free space.") from None


def _connect(path: Path) -> sqlite3.Connection:
    # Users' rows are for their owner's eyes, and SQLite gives its own files beside the store the same mode.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    return sqlite3.connect(path, _BUSY_MILLISECONDS / 1000, isolation_level=None, check_same_thread=False)
