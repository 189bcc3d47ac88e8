"""Writes to the store. Each is one transaction, which is on the disk before it returns."""

import json
import os
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import from_json, to_json

from propsage.bundle import Description
from propsage.errors import RequestError, StoreError
from propsage.sources.store import LAYOUT, Row, check_format

REMEMBERED_REQUESTS = 1_000_000


@dataclass(frozen=True)
class Entry:
    """All that the store has for one key."""

    whole: Row | None
    patch: Row | None


@dataclass(frozen=True)
class Receipt:
    name: bytes  # a hash of the request's id
    content: bytes  # and one of what it asked for


class Storage:
    """For one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # A lock on the store itself would keep `fit` from reading it. This one ends with the process.
            self._lock = _connect(path.with_name(f"{path.name}.lock"), timeout=0)
            try:
                self._lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                self._lock.close()
                raise StoreError(f"{path} is in use by another server. Stop it, or choose another --store.") from None
            try:
                self.connection = self._open()
            except BaseException:
                self._lock.close()
                raise
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{path} cannot be opened: {getattr(error, 'strerror', error)}.") from None
        (self.identity,) = self.connection.execute("SELECT value FROM facts WHERE name = 'identity'").fetchone()

    def _open(self) -> sqlite3.Connection:
        connection = _connect(self.path, timeout=5)
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
        if not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            connection.executescript(
                f"BEGIN; {LAYOUT} INSERT INTO facts VALUES ('identity', '{secrets.token_hex(8)}'); COMMIT"
            )
        check_format(connection, self.path)
        connection.execute("PRAGMA journal_mode = WAL")
        return connection

    def close(self) -> None:
        self.connection.close()
        self._lock.close()

    def is_repeat(self, receipt: Receipt | None) -> bool:
        if receipt is None:
            return False
        found = self.connection.execute("SELECT content FROM requests WHERE name = ?", (receipt.name,)).fetchone()
        if found and found[0] != receipt.content:
            raise RequestError("This request id was used for a different request. Give each its own.", 409)
        return bool(found)

    def entries(self, digests: Sequence[bytes]) -> list[Entry | None]:
        query = "SELECT whole, patch FROM rows WHERE digest = ?"
        found = (self.connection.execute(query, (digest,)).fetchone() for digest in digests)
        return [texts and Entry(*(text and from_json(text) for text in texts)) for texts in found]

    def put(self, entries: Mapping[str, Mapping[bytes, Entry]], receipt: Receipt | None) -> None:
        rows = [
            (name, digest, *(part and to_json(part).decode() for part in (entry.whole, entry.patch)))
            for name, table in entries.items()
            for digest, entry in table.items()
        ]
        with self._transaction(receipt) as connection:
            connection.executemany("REPLACE INTO rows (name, digest, whole, patch) VALUES (?, ?, ?, ?)", rows)
            connection.executemany("DELETE FROM deleted WHERE digest = ?", [row[1:2] for row in rows])

    def delete(self, digests: Mapping[str, Sequence[bytes]], salts: Mapping[str, int], receipt: Receipt | None) -> None:
        rows = [(digest, name, salts[name]) for name, table in digests.items() for digest in table]
        with self._transaction(receipt) as connection:
            if connection.executemany("DELETE FROM rows WHERE digest = ?", [row[:1] for row in rows]).rowcount:
                connection.execute("REPLACE INTO facts VALUES ('unwiped', '')")
            connection.executemany("REPLACE INTO deleted VALUES (?, ?, ?)", rows)

    def wipe(self) -> bool:
        """Leave no copy of a deleted row. False if a reader keeps the log from being emptied.

        `secure_delete` misses about one row in a thousand, whose old place on a rebalanced page is never cleared.
        """
        with self._refusing():
            if self.connection.execute("SELECT 1 FROM facts WHERE name = 'unwiped'").fetchone():
                self.connection.executescript("VACUUM; DELETE FROM facts WHERE name = 'unwiped'")
            return not self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def adopt(self, description: Description, digests: Mapping[int, bytes]) -> None:
        """Record the model's tables, and give the rows with these ids the digests that its keys have."""
        tables = [
            (
                name,
                description.layout.numbers[name],
                table.model_dump_json(),
                json.dumps(sorted(description.question.hidden(name))),
            )
            for name, table in description.schema.tables.items()
        ]
        if not digests and set(tables) <= set(self.connection.execute("SELECT * FROM tables")):
            return  # so that a server starts on a full disk
        with self._transaction(None) as connection:
            connection.executemany("REPLACE INTO tables VALUES (?, ?, ?, ?)", tables)
            # Two tables may have swapped numbers, so no digest is set until all the old ones are gone.
            connection.executemany("UPDATE rows SET digest = id WHERE id = ?", [(row,) for row in digests])
            connection.executemany("UPDATE rows SET digest = ?2 WHERE id = ?1", digests.items())

    @contextmanager
    def _transaction(self, receipt: Receipt | None) -> Iterator[sqlite3.Connection]:
        with self._refusing(), self.connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection
            if receipt is not None:
                added = connection.execute(
                    "INSERT INTO requests (name, content) VALUES (?, ?)", (receipt.name, receipt.content)
                )
                connection.execute(
                    "DELETE FROM requests WHERE id <= ?", ((added.lastrowid or 0) - REMEMBERED_REQUESTS,)
                )

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise StoreError(f"{self.path.name} cannot be written: {error}. Check the disk's free space.") from None


def _connect(path: Path, timeout: float) -> sqlite3.Connection:
    if not path.exists():  # users' rows are for their owner's eyes, and SQLite gives its log the same mode
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    return sqlite3.connect(path, timeout, isolation_level=None, check_same_thread=False)
