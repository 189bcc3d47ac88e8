"""What a store holds, and the interface that every kind of store offers.

A store is a log. Each write and each deletion has a position, and whoever has applied the log up to one position
catches up by applying what comes after it. A deletion erases its row's earlier writes, so every write that can still be
read is later than any deletion of its row, and a follower may apply all the deletions first.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
import polars as pl

from propsage import ingest
from propsage.schema import TableSchema
from propsage.store.columns import Row
from propsage.tables import squash


class Bookmark(NamedTuple):
    """A place in one log. The random token tells it from that position in another store, or in a restored backup."""

    position: int = 0
    token: int = 0

    def __str__(self) -> str:
        return f"{self.position}:{self.token}"

    @classmethod
    def parse(cls, text: str | None) -> Self:
        return cls(*map(int, text.split(":"))) if text else cls()


@dataclass(frozen=True)
class StoredTable:
    """A table as some served model described it, which is all that is needed to make its rows' digests."""

    name: str
    salt: int
    schema: TableSchema
    labels: tuple[str, ...]  # the label and the columns that go with it, sorted

    @property
    def identifying(self) -> tuple[str, ...]:
        """The columns that name a row: its key, or else all but its labels and its arrival."""
        optional = {*self.labels, self.schema.arrival}
        return self.schema.key or tuple(column for column in self.schema.used if column not in optional)

    @cached_property
    def digest_scheme(self) -> Hashable:
        """Equal for two descriptions of a table if they give every row the same digest."""
        schema = self.schema
        roles = {(squash(column), schema.columns.get(column), column == schema.time) for column in self.identifying}
        filled_later = () if schema.key else (*schema.known, *schema.known.values(), *schema.late_links)
        key = tuple(map(squash, schema.key))
        links = (
            () if schema.key else ((squash(link.name), link.many) for link in schema.links if link.many or link.when)
        )
        return self.name, self.salt, key, schema.collation, frozenset(roles), frozenset(filled_later), frozenset(links)

    def identify(self, frame: pl.DataFrame) -> np.ndarray:
        """uint64 [rows, 2]: the rows' digests. Raises DataError if a key is empty or repeated."""
        return ingest.identify(frame, self.name, self.schema, self.labels, self.salt)


class Write(NamedTuple):
    """One version of a row. It holds all that the store has for the row, so no reader needs the earlier ones."""

    table: str
    identity: bytes  # the row's digest, by the table's newest description
    values: Row
    received: int  # its arrival on the data's clock, or `graph.ALWAYS`
    steps: bool = False  # whether that clock counted steps, and not microseconds
    whole: bool = True  # false while the row has only been patched: its other values are in a model or a file
    is_patch: bool = False  # a patch makes no row, and an empty label in it takes the label away
    restarts: bool = False  # the row was scored again with other values, which withdraws its earlier versions


@dataclass(frozen=True, eq=False)
class Tombstones:
    """Deleted rows' digests by one description of their table. One deletion has a digest by each that was known."""

    table: StoredTable
    positions: np.ndarray  # int64 [deletions]
    digests: np.ndarray  # uint64 [deletions, 2]


class Receipt(NamedTuple):
    """What is kept of a request that has an id, so that a retry is applied once."""

    name: bytes  # a hash of the id
    content: bytes  # a hash of what was asked for


class Backlog(NamedTuple):
    """What compaction has to do."""

    unpacked: int  # positions since the last segment
    is_sweep_due: bool


class Log(Protocol):
    """One consistent view of a store."""

    def head(self) -> Bookmark:
        """The newest write or deletion."""

    def holds(self, bookmark: Bookmark) -> bool:
        """Whether the bookmark was taken in this same log."""

    def tables(self) -> list[StoredTable]:
        """Every description of every table that has been served. The last of each name gives `Write.identity`."""

    def writes(self, after: int = 0, table: str | None = None) -> Iterator[list[Write]]:
        """The writes after a position that no deletion has erased, in order, some at a time."""

    def tombstones(self, after: int = 0) -> list[Tombstones]:
        """The deletions after a position."""

    def last_deletion(self) -> int:
        """The position of the newest deletion, or 0."""

    def newest(self, table: str, identities: Sequence[bytes]) -> list[Write | None]:
        """Each row's last write, or None if it has none or was deleted since."""

    def clock(self) -> list[int]:
        """The times of recently scored examples, from which arrivals are worked out."""

    def receipt(self, name: bytes) -> Receipt | None:
        """The receipt with this name, if it is among those that are kept."""

    def backlog(self) -> Backlog: ...

    def packed_writes(self) -> pl.DataFrame:
        """All but the values of the writes in segments, in order, each beside its `segment`."""


class Transaction(Log, Protocol):
    """A view that nobody else writes to while it lasts. Its changes are durable, all or none, once it has ended."""

    def append(self, writes: Sequence[Write]) -> None: ...

    def delete(self, digests: Sequence[tuple[StoredTable, np.ndarray]]) -> None:
        """Delete rows of one table, given their digests by several descriptions, of which the newest comes last."""

    def set_clock(self, times: Sequence[int]) -> None: ...

    def keep_receipt(self, receipt: Receipt) -> None: ...

    def describe(self, table: StoredTable) -> None:
        """Make this the table's newest description."""

    def reidentify(self, table: str, identities: Mapping[bytes, bytes]) -> None:
        """Give stored rows new identities in place of their old ones."""

    def pack(self) -> None:
        """Move all the log's writes into segments."""

    def postpone_sweep(self, writes: int) -> None:
        """Make the next sweep due once this many more writes have been packed."""

    def drop(self, segment: int, positions: Collection[int]) -> None:
        """Take some superseded writes out of a segment."""


class Store(Protocol):
    """A store that is open for writing. Threads can share one. Every failure is a StoreError."""

    is_shared: bool  # other processes write to it too
    is_remote: bool  # any call may wait for a network

    @property
    def is_up(self) -> bool:
        """False while it cannot be reached. Calls then raise StoreUnavailable at once, until it is back."""

    def head(self) -> Bookmark:
        """The newest write or deletion that anyone has committed."""

    def reading(self) -> AbstractContextManager[Log]:
        """A view that holds up no writer."""

    def writing(self, *, slow: bool = False) -> AbstractContextManager[Transaction]:
        """A transaction that stalls may be ended, so that other servers can go on. A `slow` one gets longer."""

    def scrub(self) -> bool:
        """Clear the last copies of deleted values from the disk. False if a reader still needs them."""

    def close(self) -> None: ...


def newest_descriptions(tables: Collection[StoredTable]) -> dict[str, StoredTable]:
    return {table.name: table for table in tables}


def as_identities(digests: np.ndarray) -> list[bytes]:
    return [digest.tobytes() for digest in digests]


def as_digests(identities: Sequence[bytes]) -> np.ndarray:
    """uint64 [identities, 2]."""
    return np.frombuffer(bytearray().join(identities), np.uint64).reshape(-1, 2)
