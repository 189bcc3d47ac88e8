"""The store of live rows: a log of writes and deletions that a server appends to, and that others follow or fit on."""

from propsage.store.columns import (
    AmbiguousDate,
    Column,
    ColumnType,
    RoundedId,
    Row,
    Unreadable,
    as_frame,
    checked_frame,
    columns_of,
    microseconds,
)
from propsage.store.compaction import compact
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
from propsage.store.opening import open_store, reading
from propsage.store.sqlite import SqliteStore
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
    "Unreadable",
    "Write",
    "arrival_times",
    "as_frame",
    "as_identities",
    "checked_frame",
    "columns_of",
    "compact",
    "merge",
    "microseconds",
    "newest_descriptions",
    "next_values",
    "open_store",
    "reading",
]
