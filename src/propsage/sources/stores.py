"""Telling a store of live rows from other data. `propsage.store` reads one, and takes far longer to import."""

import os
from pathlib import Path
from typing import Any

from propsage.errors import StoreError
from propsage.sources.databases import sqlite_application_id

APPLICATION_ID = int.from_bytes(b"PSge")  # in the header of a store's SQLite file


def split_store(data: Any) -> tuple[Path | None, Any]:
    """The store among the data, if there is one, and the rest of the data, if there is any."""
    parts = list(data) if isinstance(data, list | tuple) else [data]
    stores = [part for part in parts if _is_store(part)]
    if len(stores) > 1:
        raise StoreError(f"{stores[0]} and {stores[1]} are both stores of live rows. Name only one.")
    if not stores:
        return None, data
    return Path(stores[0]).expanduser(), [part for part in parts if part is not stores[0]] or None


def _is_store(source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    try:
        return sqlite_application_id(Path(source).expanduser()) == APPLICATION_ID
    except (OSError, RuntimeError):  # the table reader says what is wrong with the path
        return False
