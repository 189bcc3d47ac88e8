"""Converts a store of format 1, which held each key's last values, to a log."""

import hashlib
import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from pydantic_core import from_json

from propsage.graph import ALWAYS
from propsage.schema import HEX, TableSchema
from propsage.store.columns import columns_of
from propsage.store.log import Receipt, StoredTable, Write, as_digests
from propsage.store.sql import Sql, create_tables
from propsage.store.sql_log import SqlLog
from propsage.store.writes import next_values

_OLD_TABLES = ("facts", "tables", "rows", "deleted", "requests")
_CHUNK = 20_000


def convert(old: sqlite3.Connection, new: Sql) -> None:
    """Write the old store's content to `new`, which is an empty database or the old store itself.

    Digests keep the salts that they were made with, which were their tables' positions in some model.
    """
    create_tables(new)
    log = SqlLog(new, epoch=_token(old))
    tables = {
        name: StoredTable(name, salt, _as_schema(schema), tuple(from_json(labels)))
        for name, salt, schema, labels in old.execute("SELECT name, salt, schema, labels FROM tables")
    }
    for table in tables.values():
        log.describe(table)

    # A write took its key's tombstone away, so those that are left are older than any row of the same key.
    deleted = old.execute("SELECT name, salt, digest FROM deleted ORDER BY name, salt, digest").fetchall()
    for (name, salt), records in groupby(deleted, key=lambda record: record[:2]):
        log.delete([(replace(tables[name], salt=salt), as_digests([digest for _, _, digest in records]))])

    rows = old.execute("SELECT name, digest, whole, patch FROM rows ORDER BY id")
    while chunk := rows.fetchmany(_CHUNK):
        log.append([write for name, *record in chunk for write in _as_writes(tables[name], *record)])
    for record in old.execute("SELECT name, content FROM requests ORDER BY id").fetchall():
        log.keep_receipt(Receipt(*record))
    log.save_head()


def drop_tables(old: sqlite3.Connection) -> None:
    for name in _OLD_TABLES:
        old.execute(f"DROP TABLE {name}")


def _as_schema(stored: str) -> TableSchema:
    """Format 1 spelt every key of bytes in hexadecimal, even a UUID."""
    table = TableSchema.model_validate_json(stored)
    keys = [name for name, column in columns_of(table).items() if column.type == "key"]
    return table.model_copy(update={"formats": dict.fromkeys(keys, HEX) | table.formats})


def _as_writes(table: StoredTable, digest: bytes, whole: str | None, patch: str | None) -> Iterator[Write]:
    """Format 1 applied a key's whole row and then its patch, and recorded no arrival."""
    put = None
    if whole is not None:
        put = Write(table.name, digest, next_values(None, from_json(whole), table.labels), ALWAYS)
        yield put
    if patch is not None:
        patched = next_values(put, from_json(patch), ())
        yield Write(table.name, digest, patched, ALWAYS, whole=put is not None, is_patch=True)


def _token(old: sqlite3.Connection) -> int:
    """The same for every conversion of an unchanged store, so that a fit's bookmark holds once it is served."""
    state = old.execute(
        "SELECT (SELECT value FROM facts WHERE name = 'identity'), (SELECT max(seq) FROM sqlite_sequence), "
        "(SELECT count(*) FROM deleted)"
    ).fetchone()
    return int.from_bytes(hashlib.sha256(repr(state).encode()).digest()[:8]) >> 1
