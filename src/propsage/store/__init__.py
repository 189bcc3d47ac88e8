"""The store of live rows: a log of writes and deletions that a server appends to, and that others follow or fit on."""

from propsage.store.columns import (
    AmbiguousDate,
    Column,
    ColumnType,
    RoundedId,
    Row,
    as_frame,
    checked_frame,
    columns_of,
)
from propsage.store.log import (
    Bookmark,
    Log,
    Receipt,
    Store,
    StoredTable,
    Tombstones,
    Transaction,
    Write,
    as_identities,
    newest_descriptions,
)
from propsage.store.merging import merge
from propsage.store.sqlite import SqliteStore, reading
from propsage.store.writes import arrival_times, next_values

__all__ = [
    "AmbiguousDate",
    "Bookmark",
    "Column",
    "ColumnType",
    "Log",
    "Receipt",
    "RoundedId",
    "Row",
    "SqliteStore",
    "Store",
    "StoredTable",
    "Tombstones",
    "Transaction",
    "Write",
    "arrival_times",
    "as_frame",
    "as_identities",
    "checked_frame",
    "columns_of",
    "merge",
    "newest_descriptions",
    "next_values",
    "reading",
]
