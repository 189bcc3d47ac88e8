"""Telling a store of live rows from other data. `propsage.store` reads one, and takes far longer to import."""

import os
from pathlib import Path
from typing import Any

from propsage.errors import DataError, SettingError, StoreError, argument
from propsage.sources.databases import Address, is_url, local_path, parse_url, redact, sqlite_application_id
from propsage.sources.databases.connections import connected
from propsage.sources.databases.selection import HEAD_TABLE

APPLICATION_ID = int.from_bytes(b"PSge")  # in the header of a store's SQLite file

_DEFAULT_SCHEMA = "propsage"
_TABLES = """
    SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
"""

Location = Path | Address  # a SQLite file, or a schema in PostgreSQL


def locate_store(given: str | os.PathLike[str]) -> Location:
    """Where a server is told to keep its rows."""
    if not is_url(given):
        return local_path(given, "The store").resolve()
    address = parse_url(str(given))
    if not _may_be_store(address):
        raise SettingError(
            f"{argument('store')} takes a file, or a URL such as postgresql://user@host/database?schema=NAME, and not "
            f"{redact(given)}."
        )
    return address


def schema_of(address: Address) -> str:
    return address.schemas[0] if address.schemas else _DEFAULT_SCHEMA


def shown(location: Location) -> str:
    """A store's name for messages, with no password."""
    return str(location) if isinstance(location, Path) else f"{location.shown}?schema={schema_of(location)}"


def split_store(data: Any) -> tuple[Location | None, Any]:
    """The store among the data, if there is one, and the rest of the data, if there is any."""
    parts = list(data) if isinstance(data, list | tuple) else [data]
    stores = [(part, location) for part in parts if (location := _as_store(part)) is not None]
    if len(stores) > 1:
        raise StoreError(
            f"{shown(stores[0][1])} and {shown(stores[1][1])} are both stores of live rows. Name only one."
        )
    if not stores:
        return None, data
    given, location = stores[0]
    return location, [part for part in parts if part is not given] or None


def _as_store(source: object) -> Location | None:
    if not isinstance(source, str | os.PathLike):
        return None
    try:
        if is_url(source):
            address = parse_url(str(source))
            return address if _holds_store(address) else None
        path = Path(source).expanduser()
        return path if sqlite_application_id(path) == APPLICATION_ID else None
    except (OSError, RuntimeError):  # the table reader says what is wrong with the path
        return None
    except DataError:
        if str(source).lower().startswith("postgres"):  # to try again could read a store as if it were empty
            raise
        return None


def _may_be_store(address: Address) -> bool:
    return address.engine == "postgresql" and not (address.tables or address.stand_ins) and len(address.schemas) <= 1


def _holds_store(address: Address) -> bool:
    """Whether the URL names a store's schema, or a database that has a store and nothing else."""
    if not _may_be_store(address):
        return False
    with connected(address) as engine:
        tables = set(map(tuple, engine.rows(_TABLES)))
    stores = {schema for schema, table in tables if table == HEAD_TABLE}
    return schema_of(address) in stores and (bool(address.schemas) or all(schema in stores for schema, _ in tables))
