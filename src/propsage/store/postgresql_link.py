"""Connections to a store's PostgreSQL. None waits for ever, and an outage is noticed and outlived."""

import logging
import socket
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, ClassVar

from propsage.errors import StoreError, StoreUnavailable
from propsage.sources.databases import Address, describe_failure
from propsage.sources.databases.postgresql import connect, driver
from propsage.sources.stores import schema_of
from propsage.store.sql import marks

_log = logging.getLogger("propsage")

QUICK_SECONDS = 2  # for a connection, or a look at the head. It is the least that libpq allows
_STATEMENT_SECONDS = 60
_WATCH_SECONDS = 0.25
_MOST_INSERTED = 8  # rows one by one. More are copied

# Tables that are emptied often look tiny to the planner, which would then scan their dead rows.
_SESSION = """
    SET search_path = {schema}; SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


class Connection:
    """One session, in which the store's schema is the only one."""

    WORDS: ClassVar = {"bytes": "BYTEA", "serial": "BIGINT", "clustered": ""}
    ERASE: ClassVar = "DELETE FROM log"

    def __init__(self, address: Address, **defaults: object) -> None:
        self.running: tuple[float, float] | None = None  # when a statement began, and the seconds that it may take
        self._connection = connect(address, application_name="propsage", **defaults)
        self._cursor = driver().RawCursor(self._connection)
        self._socket = socket.socket(fileno=socket.dup(self._connection.fileno()))

    def prepare(self, address: Address) -> None:
        self.run_script(_SESSION.format(schema=quoted(schema_of(address))), QUICK_SECONDS)

    def run(self, statement: str, parameters: Sequence[object] = (), seconds: float = _STATEMENT_SECONDS) -> list[Any]:
        with self._within(seconds):
            cursor = self._cursor.execute(_numbered(statement), parameters, binary=True)
            return cursor.fetchall() if cursor.rownumber is not None else []

    def run_script(self, statements: str, seconds: float = _STATEMENT_SECONDS) -> list[Any]:
        """Several statements in one round trip. Gives the rows of the last."""
        with self._within(seconds):
            cursor = self._cursor.execute(statements, prepare=False)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.rownumber is not None else []

    def insert(self, table: str, columns: Sequence[str], records: Sequence[Sequence[object]]) -> None:
        target = f"{table} ({', '.join(columns)})"
        if len(records) <= _MOST_INSERTED:
            for record in records:
                self.run(f"INSERT INTO {target} VALUES {marks(len(columns))}", record)
            return
        with self._within(_STATEMENT_SECONDS), self._cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for record in records:
                copy.write_row(record)

    def cut(self) -> None:
        """From another thread, make the running statement fail at once."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._connection.close()
        self._socket.close()

    @contextmanager
    def _within(self, seconds: float) -> Iterator[None]:
        self.running = time.monotonic(), seconds
        try:
            yield
        finally:
            self.running = None


class Link:
    """Makes a server's connections, and watches them from a thread of its own.

    The driver has no time limit on a statement, and a database that has frozen breaks no connection. So the thread cuts
    any that is overdue. Once a new connection fails too, the database is down: callers are refused without waiting, and
    only that thread tries again.
    """

    def __init__(self, address: Address) -> None:
        self.address = address
        self.outage: str | None = None  # what went wrong, while it lasts
        self._connections: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._cut_overdue, name="propsage-deadlines", daemon=True).start()

    def connect(self) -> Connection:
        if self.outage is None:
            try:
                return self._connect()
            except driver().Error as error:
                self._begin_outage(describe_failure(self.address, error, "reached"))
        raise StoreUnavailable(self.outage or f"{self.address.shown} is only just back. Try again.")

    def failure(self, error: Exception, action: str) -> StoreError:
        kind = StoreError if isinstance(error, driver().errors.DiskFull) else StoreUnavailable
        return kind(describe_failure(self.address, error, action))

    def close(self) -> None:
        self._closed.set()

    def _connect(self) -> Connection:
        connection = Connection(self.address, connect_timeout=QUICK_SECONDS, target_session_attrs="read-write")
        with self._lock:
            self._connections.add(connection)
        try:
            connection.prepare(self.address)
        except BaseException:
            connection.close()
            raise
        return connection

    def _begin_outage(self, reason: str) -> None:
        with self._lock:
            if self.outage is None:
                self.outage = reason
                threading.Thread(target=self._await_recovery, name="propsage-reconnection", daemon=True).start()

    def _await_recovery(self) -> None:
        if not self._closed.wait(_WATCH_SECONDS):
            _log.error("%s", self.outage)
        while not self._closed.is_set():
            with suppress(driver().Error):
                self._connect().close()
                self.outage = None
                _log.info("%s is back.", self.address.shown)
                return
            self._closed.wait(_WATCH_SECONDS)

    def _cut_overdue(self) -> None:
        while not self._closed.wait(_WATCH_SECONDS):
            with self._lock:
                connections = list(self._connections)
            for connection in connections:
                if (running := connection.running) is not None:
                    start, seconds = running
                    if time.monotonic() - start > (seconds if self.outage is None else QUICK_SECONDS):
                        connection.cut()


def quoted(name: str) -> str:
    return driver().sql.Identifier(name).as_string()


@lru_cache(maxsize=256)
def _numbered(statement: str) -> str:
    """The statement with PostgreSQL's own marks for its parameters.

    >>> _numbered("a = ? AND b = ?")
    'a = $1 AND b = $2'
    """
    first, *rest = statement.split("?")
    return first + "".join(f"${number}{part}" for number, part in enumerate(rest, 1))
