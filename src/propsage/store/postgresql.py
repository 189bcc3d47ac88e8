"""A store in a schema of a PostgreSQL database, which any number of servers share.

A writer locks the head's row until it commits. That is the only coordination: PostgreSQL orders the writers, and makes
what they wrote durable.
"""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from propsage.errors import StoreError, StoreUnavailable
from propsage.sources.databases import Address, describe_failure
from propsage.sources.databases.postgresql import driver
from propsage.sources.stores import HEAD_TABLE, schema_of
from propsage.store.log import Bookmark, Log, Transaction
from propsage.store.postgresql_link import QUICK_SECONDS, Connection, Link, quoted
from propsage.store.sql import FORMAT, READ_HEAD, Head, create_tables
from propsage.store.sql_log import Descriptions, SqlLog

_STALLED_SECONDS = 10  # a writer that is silent for this long loses its turn
_SLOW_SECONDS = 600  # or this long, if it may be giving every stored row a new identity

_BEGIN_READING = (
    f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0; {READ_HEAD}"
)
# At this level, a locking read that has waited gives the row as the last writer left it, and later statements see all
# that it wrote.
_BEGIN_WRITING = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '{}s'; "
    f"{READ_HEAD} FOR NO KEY UPDATE"
)
_TABLES_IN = "SELECT relname FROM pg_namespace n LEFT JOIN pg_class ON relnamespace = n.oid WHERE nspname = ?"


@contextmanager
def reading(address: Address) -> Iterator[Log]:
    """One consistent view. A standby will do."""
    try:
        with closing(Connection(address)) as connection:
            connection.prepare(address)
            _check_format(connection, address)
            yield SqlLog(connection, Head(*connection.run_script(_BEGIN_READING)[0]))
    except driver().Error as error:
        raise StoreError(describe_failure(address, error, "read")) from None


class PostgresStore:
    """One server's use of a store, which it makes if need be."""

    is_shared = True
    is_remote = True

    def __init__(self, address: Address) -> None:
        self._link = Link(address)
        self._mutex = threading.Lock()
        self._idle_readers: list[Connection] = []
        self._idle_writer: list[Connection] = []
        self._epoch: tuple[Connection, int | None] | None = None  # the writer, and its token until that is used
        self._descriptions: dict[int, Descriptions] = {}
        try:
            with self._using(self._idle_readers, "opened", lambda connection: _prepare(connection, address)):
                pass
        except BaseException:
            self.close()
            raise

    @property
    def is_up(self) -> bool:
        return self._link.outage is None

    def head(self) -> Bookmark:
        def look(connection: Connection) -> list[Any]:
            return connection.run(f"SELECT position, token FROM {HEAD_TABLE} WHERE id = 1", seconds=QUICK_SECONDS)

        with self._using(self._idle_readers, "read", look) as (_, rows):
            return Bookmark(*rows[0])

    @contextmanager
    def reading(self) -> Iterator[Log]:
        def begin(connection: Connection) -> list[Any]:
            return connection.run_script(_BEGIN_READING, QUICK_SECONDS)

        with self._using(self._idle_readers, "read", begin) as (connection, rows):
            yield SqlLog(connection, Head(*rows[0]), cache=self._descriptions)
            connection.run_script("COMMIT", QUICK_SECONDS)

    @contextmanager
    def writing(self, *, slow: bool = False) -> Iterator[Transaction]:
        def begin(connection: Connection) -> list[Any]:
            return connection.run_script(_BEGIN_WRITING.format(_SLOW_SECONDS if slow else _STALLED_SECONDS))

        with self._mutex, self._using(self._idle_writer, "written to", begin) as (connection, rows):
            if self._epoch is None or self._epoch[0] is not connection:
                self._epoch = connection, secrets.randbits(63)
            log = SqlLog(connection, Head(*rows[0]), epoch=self._epoch[1], cache=self._descriptions)
            yield log
            log.save_head()
            connection.run_script("COMMIT")
            self._epoch = connection, log.epoch

    def scrub(self) -> bool:
        """Deleted values have left the tables. The database's dead pages, its WAL and its backups are its own."""
        return True

    def close(self) -> None:
        self._link.close()
        with self._mutex:
            _close_all(self._idle_readers)
            _close_all(self._idle_writer)

    @contextmanager
    def _using(
        self, idle: list[Connection], action: str, begin: Callable[[Connection], Any]
    ) -> Iterator[tuple[Connection, Any]]:
        """A connection, and what `begin` gave on it. One that fails is closed, and any other goes back to `idle`."""
        errors = driver().Error
        try:
            connection, begun = self._begin(idle, begin)
        except errors as error:
            raise self._link.failure(error, action) from None
        try:
            yield connection, begun
        except errors as error:
            connection.close()
            raise self._link.failure(error, action) from None
        except BaseException:
            try:
                connection.run_script("ROLLBACK", QUICK_SECONDS)
                idle.append(connection)
            except errors:
                connection.close()
            raise
        idle.append(connection)

    def _begin(self, idle: list[Connection], begin: Callable[[Connection], Any]) -> tuple[Connection, Any]:
        """An idle connection may have died since its last use, so that one's failure only calls for a new one."""

        def attempt(connection: Connection) -> tuple[Connection, Any]:
            try:
                return connection, begin(connection)
            except BaseException:
                connection.close()
                raise

        if (outage := self._link.outage) is not None:
            _close_all(idle)
            raise StoreUnavailable(outage)
        with suppress(IndexError, driver().Error):
            return attempt(idle.pop())
        return attempt(self._link.connect())


def _close_all(connections: list[Connection]) -> None:
    with suppress(IndexError):
        while True:
            connections.pop().close()


def _prepare(connection: Connection, address: Address) -> None:
    """Make the store's schema and tables, unless it has them. Servers that start together take turns."""
    schema = schema_of(address)
    connection.run_script("BEGIN ISOLATION LEVEL READ COMMITTED")
    connection.run("SELECT pg_advisory_xact_lock(hashtext(?))", (f"propsage store {schema}",))
    names = {name for (name,) in connection.run(_TABLES_IN, (schema,))}
    if not names:
        connection.run_script(f"CREATE SCHEMA {quoted(schema)}")
    if names <= {None}:
        create_tables(connection)
    _check_format(connection, address)
    connection.run_script("COMMIT")


def _check_format(connection: Connection, address: Address) -> None:
    schema = schema_of(address)
    if (HEAD_TABLE,) not in connection.run(_TABLES_IN, (schema,)):
        raise StoreError(
            f"The schema {schema} of {address.shown} is not a store of live rows. A store needs one of its own, "
            "which is new or empty. Name it in the URL, with ?schema=NAME."
        )
    ((version,),) = connection.run(f"SELECT format FROM {HEAD_TABLE}")
    if version > FORMAT:
        raise StoreError(
            f"{address.shown} has format {version}, and this propsage reads up to {FORMAT}. Upgrade propsage."
        )
