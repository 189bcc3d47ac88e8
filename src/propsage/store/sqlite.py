"""A store in a SQLite file: opening it to read or to write.

Only SQLite ever opens the file. Closing any other descriptor of it would drop this process's locks.
"""

import os
import secrets
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock

from propsage.errors import StoreError, argument
from propsage.sources.stores import APPLICATION_ID
from propsage.store import format_1
from propsage.store.log import Bookmark, Log, Transaction
from propsage.store.sql import FORMAT, create_tables, marks
from propsage.store.sql_log import Descriptions, SqlLog

_BUSY_MILLISECONDS = 5000
_TURN_POLL_SECONDS = 0.0002


class _Sqlite:
    WORDS: ClassVar = {"bytes": "BLOB", "serial": "INTEGER", "clustered": "WITHOUT ROWID"}
    # Rows of `log` are only ever appended, overwritten with as many bytes, or all deleted. SQLite then never moves one
    # between pages, which would leave copies that `secure_delete` misses, and that only a VACUUM could clear.
    ERASE: ClassVar = "UPDATE log SET readable = FALSE, content = zeroblob(length(content))"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def run(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        return self._connection.execute(statement, parameters).fetchall()

    def insert(self, table: str, columns: Sequence[str], records: Sequence[Sequence[object]]) -> None:
        self._connection.executemany(
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES {marks(len(columns))}", records
        )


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
            connection = stack.enter_context(closing(_connect_to_read(path)))
            connection.execute("BEGIN")
            if _format_of(connection, path) == 1:
                converted = stack.enter_context(closing(sqlite3.connect(":memory:")))
                format_1.convert(connection, _Sqlite(converted))
                connection = converted
            yield SqlLog(_Sqlite(connection))
    except sqlite3.Error as error:
        raise StoreError(f"{path} cannot be read: {error}.") from None


class SqliteStore:
    """The one server of a store, which it makes or converts as needed. A second one is refused.

    That server's workers open it `as_worker`, and take turns to write.
    """

    is_remote = False
    is_up = True

    def __init__(self, path: Path, *, as_worker: bool = False) -> None:
        self.path = path.resolve()  # so that every name for the file leads to the same lock
        self.is_shared = as_worker
        self._mutex = threading.Lock()
        self._turn = FileLock(self.path.with_name(f"{self.path.name}.turn")) if as_worker else None
        self._epoch: int | None = secrets.randbits(63)
        self._descriptions: dict[int, Descriptions] = {}
        self._idle_readers: list[sqlite3.Connection] = []
        try:
            with ExitStack() as stack:
                if not as_worker:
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
        if is_new or _format_of(connection, self.path) == 1:
            with self._transaction():
                if is_new:
                    create_tables(_Sqlite(connection))
                else:
                    format_1.convert(connection, _Sqlite(connection))
                    format_1.drop_tables(connection)
                connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {FORMAT}")
        connection.execute("PRAGMA journal_mode = WAL")

    def head(self) -> Bookmark:
        with self.reading() as log:
            return log.head()

    @contextmanager
    def reading(self) -> Iterator[Log]:
        try:
            try:
                connection = self._idle_readers.pop()
            except IndexError:
                connection = _connect_to_read(self.path)
            try:
                with connection:
                    connection.execute("BEGIN")
                    yield SqlLog(_Sqlite(connection), cache=self._descriptions)
            finally:
                self._idle_readers.append(connection)
        except sqlite3.Error as error:
            raise StoreError(f"{self.path.name} cannot be read: {error}.") from None

    @contextmanager
    def writing(self, *, slow: bool = False) -> Iterator[Transaction]:
        with self._mutex:
            with self._transaction():
                log = SqlLog(_Sqlite(self._connection), epoch=self._epoch, cache=self._descriptions)
                yield log
                log.save_head()
            self._epoch = log.epoch

    def scrub(self) -> bool:
        """Empty the write-ahead log, which holds pages from before the deletions. It waits for no reader."""
        with self._mutex, self._taking_turn(), self._refusing():
            self._connection.execute("PRAGMA busy_timeout = 0")
            try:
                return not self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                self._connection.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")

    def close(self) -> None:
        with self._mutex:
            while self._idle_readers:  # the writer closes last, and so removes the write-ahead log
                self._idle_readers.pop().close()
            self._opened.close()

    def _taking_turn(self) -> AbstractContextManager[object]:
        """SQLite's own wait for its lock sleeps ever longer, up to a tenth of a second."""
        return nullcontext() if self._turn is None else self._turn.acquire(poll_interval=_TURN_POLL_SECONDS)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._taking_turn(), self._refusing(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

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


def _connect_to_read(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{path.resolve().as_uri()}?mode=ro", uri=True, isolation_level=None, check_same_thread=False
    )
