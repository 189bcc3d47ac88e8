"""Format 2 of a store in SQLite: its tables, and the queries that read and write them."""

import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from propsage.graph import ALWAYS
from propsage.schema import TableSchema
from propsage.sources.stores import APPLICATION_ID
from propsage.store.log import Bookmark, Receipt, StoredTable, Tombstones, Write, as_digests, as_identities

FORMAT = 2
KEPT_RECEIPTS = 1_000_000

# Rows of `log` are only ever appended, or overwritten with as many bytes. SQLite then never moves one between pages,
# which would leave copies that `secure_delete` misses, and that only a VACUUM of the whole file could clear.
_LAYOUT = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
    """CREATE TABLE log (
        position INTEGER PRIMARY KEY,
        token INTEGER NOT NULL,      -- random, for bookmarks
        name TEXT NOT NULL,          -- of the row's table
        identity BLOB NOT NULL,      -- 16 bytes
        readable INTEGER NOT NULL,   -- 0 for a deletion, and for a write that one has erased
        received INTEGER,            -- on the data's clock; NULL if no scored example came before
        steps INTEGER NOT NULL,      -- whether that clock counted steps
        whole INTEGER NOT NULL,
        is_patch INTEGER NOT NULL,
        restarts INTEGER NOT NULL,
        content BLOB NOT NULL        -- the row's values as a JSON object, or zeros once it is erased
    )""",
    "CREATE INDEX log_by_identity ON log (identity)",
    """CREATE TABLE descriptions (
        id INTEGER PRIMARY KEY,
        recency INTEGER NOT NULL,    -- the highest of a name gives `log.identity`
        name TEXT NOT NULL,
        salt INTEGER NOT NULL,
        schema TEXT NOT NULL,        -- JSON
        labels TEXT NOT NULL         -- a JSON list of columns
    )""",
    """CREATE TABLE tombstones (
        position INTEGER NOT NULL REFERENCES log,
        description INTEGER NOT NULL REFERENCES descriptions,
        digest BLOB NOT NULL,
        PRIMARY KEY (position, description)
    ) WITHOUT ROWID""",
    "CREATE TABLE receipts (id INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, content BLOB NOT NULL)",
    "CREATE TABLE clock (times BLOB NOT NULL)",  # one row: a JSON list
    "INSERT INTO clock VALUES ('[]')",
)
_WRITE_COLUMNS = "name, identity, content, received, steps, whole, is_patch, restarts"
_CHUNK = 20_000


def create_tables(connection: sqlite3.Connection) -> None:
    for statement in _LAYOUT:
        connection.execute(statement)


def _as_write(record: Sequence[Any]) -> Write:
    name, identity, content, received, steps, whole, is_patch, restarts = record
    return Write(
        table=name,
        identity=identity,
        values=from_json(content),
        received=ALWAYS if received is None else received,
        steps=bool(steps),
        whole=bool(whole),
        is_patch=bool(is_patch),
        restarts=bool(restarts),
    )


def _as_record(write: Write) -> tuple[Any, ...]:
    received = None if write.received == ALWAYS else write.received
    content = to_json(write.values)
    return write.table, write.identity, content, received, write.steps, write.whole, write.is_patch, write.restarts


class SqliteLog:
    """A `Transaction` on a connection that has begun one, or a `Log` if it may only read."""

    def __init__(self, connection: sqlite3.Connection, token: int | None = None) -> None:
        self._connection = connection
        self._token = secrets.randbits(63) if token is None else token

    def _first(self, query: str, *parameters: object) -> Any:
        return self._connection.execute(query, parameters).fetchone()

    def head(self) -> Bookmark:
        return Bookmark(*self._first("SELECT position, token FROM log ORDER BY position DESC LIMIT 1") or ())

    def holds(self, bookmark: Bookmark) -> bool:
        return self._first("SELECT 1 FROM log WHERE position = ? AND token = ?", *bookmark) is not None

    def tables(self) -> list[StoredTable]:
        return list(self._descriptions().values())

    def _descriptions(self) -> dict[int, StoredTable]:
        records = self._connection.execute("SELECT id, name, salt, schema, labels FROM descriptions ORDER BY recency")
        return {
            number: StoredTable(name, salt, TableSchema.model_validate_json(schema), tuple(from_json(labels)))
            for number, name, salt, schema, labels in records
        }

    def writes(self, after: int = 0, table: str | None = None) -> Iterator[list[Write]]:
        query = f"SELECT {_WRITE_COLUMNS} FROM log WHERE position > ? AND readable AND name = coalesce(?, name)"
        cursor = self._connection.execute(f"{query} ORDER BY position", (after, table))
        while records := cursor.fetchmany(_CHUNK):
            yield [_as_write(record) for record in records]

    def tombstones(self, after: int = 0) -> list[Tombstones]:
        query = "SELECT description, position, digest FROM tombstones WHERE position > ? ORDER BY description"
        records = self._connection.execute(query, (after,)).fetchall()
        descriptions = self._descriptions() if records else {}
        tombstones = []
        for number, group in groupby(records, key=lambda record: record[0]):
            _, positions, digests = zip(*group, strict=True)
            tombstones.append(Tombstones(descriptions[number], np.array(positions), as_digests(digests)))
        return tombstones

    def last_deletion(self) -> int:
        return self._first("SELECT max(position) FROM tombstones")[0] or 0

    def newest(self, table: str, identities: Sequence[bytes]) -> list[Write | None]:
        query = f"SELECT {_WRITE_COLUMNS} FROM log WHERE identity = ? AND name = ? AND readable"
        records = (self._first(f"{query} ORDER BY position DESC LIMIT 1", identity, table) for identity in identities)
        return [None if record is None else _as_write(record) for record in records]

    def clock(self) -> list[int]:
        return list(from_json(self._first("SELECT times FROM clock")[0]))

    def receipt(self, name: bytes) -> Receipt | None:
        record = self._first("SELECT name, content FROM receipts WHERE name = ?", name)
        return None if record is None else Receipt(*record)

    def append(self, writes: Sequence[Write]) -> None:
        self._connection.executemany(
            f"INSERT INTO log (token, readable, {_WRITE_COLUMNS}) VALUES (?, 1, ?, ?, ?, ?, ?, ?, ?, ?)",
            [(self._token, *_as_record(write)) for write in writes],
        )

    def delete(self, digests: Sequence[tuple[StoredTable, np.ndarray]]) -> None:
        newest, identities = digests[-1]
        rows = [(newest.name, identity) for identity in as_identities(identities)]
        first_position = self.head().position + 1
        self._connection.executemany(
            "UPDATE log SET readable = 0, content = zeroblob(length(content)) WHERE name = ? AND identity = ?", rows
        )
        self._connection.executemany(
            "INSERT INTO log (token, name, identity, readable, steps, whole, is_patch, restarts, content) "
            "VALUES (?, ?, ?, 0, 0, 0, 0, 0, x'')",
            [(self._token, *row) for row in rows],
        )
        for table, own_digests in digests:
            number = self._number_of(table)
            positioned = enumerate(as_identities(own_digests), first_position)
            self._connection.executemany(
                "INSERT INTO tombstones VALUES (?, ?, ?)", [(position, number, own) for position, own in positioned]
            )

    def set_clock(self, times: Sequence[int]) -> None:
        self._connection.execute("UPDATE clock SET times = ?", (to_json(times),))

    def keep_receipt(self, receipt: Receipt) -> None:
        number = self._connection.execute("INSERT INTO receipts (name, content) VALUES (?, ?)", receipt).lastrowid
        self._connection.execute("DELETE FROM receipts WHERE id <= ? - ?", (number, KEPT_RECEIPTS))

    def describe(self, table: StoredTable) -> None:
        self._connection.execute(
            "UPDATE descriptions SET recency = (SELECT max(recency) + 1 FROM descriptions) WHERE id = ?",
            (self._number_of(table),),
        )

    def _number_of(self, table: StoredTable) -> int | None:
        """The id of a description, which is added as the oldest if it is new."""
        for number, described in self._descriptions().items():
            if described == table:
                return number
        record = table.name, table.salt, table.schema.model_dump_json(), to_json(table.labels).decode()
        return self._connection.execute("INSERT INTO descriptions VALUES (NULL, 0, ?, ?, ?, ?)", record).lastrowid

    def reidentify(self, table: str, identities: Mapping[bytes, bytes]) -> None:
        # By position, as one row's new identity may be another's old one.
        query = "SELECT identity, position FROM log WHERE name = ? AND readable"
        changes = [(identities[old], position) for old, position in self._connection.execute(query, (table,))]
        self._connection.executemany("UPDATE log SET identity = ? WHERE position = ?", changes)
