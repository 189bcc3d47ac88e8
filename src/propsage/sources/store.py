"""The store of live rows, a SQLite file: its format, and how it is read."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json

from propsage.errors import StoreError
from propsage.schema import STEPS, TableSchema

FORMAT, APPLICATION = 1, int.from_bytes(b"PSge")
LAYOUT = f"""
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
-- As the model that last served the store has them. `salt` is the table's number, on which digests of keys depend.
CREATE TABLE tables (name TEXT PRIMARY KEY, salt INTEGER NOT NULL, schema TEXT NOT NULL, labels TEXT NOT NULL);
-- `whole` is the row as JSON. `patch` holds what is changed after that, or in a row that only the model has.
CREATE TABLE rows (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, digest BLOB NOT NULL UNIQUE, whole TEXT, patch TEXT
);
CREATE TABLE deleted (digest BLOB PRIMARY KEY, name TEXT NOT NULL, salt INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE requests (id INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, content BLOB NOT NULL);
"""

Row = dict[str, Any]

DTYPES: dict[str, pl.DataType] = {
    **dict.fromkeys(("key", "text", "boolean"), pl.String()),
    "time": pl.Datetime("us"),
    "number": pl.Float64(),
    "steps": pl.Int64(),
    "list": pl.List(pl.String),
    "vector": pl.List(pl.Float64),
}
_CHUNK = 20_000


def column_types(table: TableSchema) -> dict[str, str]:
    """What each column in use is stored as: key, text, boolean, number, time, steps, list or vector."""
    kinds = dict.fromkeys(table.used, "key") | {
        name: table.columns[name] for name in table.used if name in table.columns
    }
    kinds |= {table.time: "date"} if table.time else {}
    types = {name: {"category": "text", "date": "time"}.get(kind, kind) for name, kind in kinds.items()}
    return {
        name: "steps" if kind == "time" and table.formats.get(name) == STEPS else kind for name, kind in types.items()
    }


def as_frame(rows: Sequence[Row], types: Mapping[str, str]) -> pl.DataFrame:
    """Raises TypeError or ValueError if a value is not of its column's type."""

    def column(name: str, kind: str) -> pl.Series:
        found = [row.get(name) for row in rows]
        return (
            pl.Series(name, np.array(found, "datetime64[us]"))
            if kind == "time"
            else pl.Series(name, found, DTYPES[kind])
        )

    return pl.DataFrame([column(name, kind) for name, kind in types.items()])


def separate(data: Any) -> tuple[Path | None, Any]:
    """The store among the data, if there is one, and the rest, if there is any."""
    parts = list(data) if isinstance(data, list | tuple) else [data]
    stores = [part for part in parts if _is_store(part)]
    if len(stores) > 1:
        raise StoreError(f"{stores[0]} and {stores[1]} are both stores of live rows. Name only one.")
    if not stores:
        return None, data
    return Path(stores[0]).expanduser(), [part for part in parts if part is not stores[0]] or None


def _is_store(source: object) -> bool:
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(path := os.path.expanduser(source)):  # noqa: PTH111, PTH113
        return False
    try:
        with Path(path).open("rb") as file:
            header = file.read(72)
    except OSError:  # the table reader says what is wrong with it
        return False
    return header.startswith(b"SQLite format 3") and int.from_bytes(header[68:]) == APPLICATION


def check_format(connection: sqlite3.Connection, path: Path) -> None:
    application, version = (
        connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
    )
    if application != APPLICATION:
        raise StoreError(f"{path} is a database, but not a store of live rows. Choose another file with --store.")
    if version > FORMAT:
        raise StoreError(f"{path} has format {version}, and this propsage reads up to {FORMAT}. Upgrade propsage.")


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view, which a server may go on writing beside."""
    try:
        with closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, isolation_level=None)
        ) as connection:
            connection.execute("BEGIN")
            check_format(connection, path)
            yield connection
    except sqlite3.Error as error:
        raise StoreError(f"{path} cannot be read: {error}.") from None


def stored_tables(connection: sqlite3.Connection) -> dict[str, tuple[int, TableSchema]]:
    found = connection.execute("SELECT name, salt, schema FROM tables")
    return {name: (salt, TableSchema(**json.loads(schema))) for name, salt, schema in found}


def stored_rows(connection: sqlite3.Connection, name: str, part: str, after: int = 0) -> Iterator[list[Row]]:
    """One table's `whole` rows or its `patch`es, in the order that they were written, some at a time."""
    found = connection.execute(
        f"SELECT {part} FROM rows WHERE id > ? AND name = ? AND {part} NOT NULL ORDER BY id", (after, name)
    )
    while chunk := found.fetchmany(_CHUNK):
        yield from_json(f"[{','.join(text for (text,) in chunk)}]")


def stored_patches(connection: sqlite3.Connection, name: str, after: int = 0) -> dict[tuple[str, ...], list[Row]]:
    """By the columns that they give."""
    groups: dict[tuple[str, ...], list[Row]] = {}
    for chunk in stored_rows(connection, name, "patch", after):
        for patch in chunk:
            groups.setdefault(tuple(sorted(patch)), []).append(patch)
    return groups


def deleted_digests(connection: sqlite3.Connection, name: str, salt: int) -> np.ndarray:
    """uint64 [keys, 2]."""
    found = connection.execute("SELECT digest FROM deleted WHERE name = ? AND salt = ?", (name, salt))
    return np.frombuffer(bytearray().join(digest for (digest,) in found), np.uint64).reshape(-1, 2)
