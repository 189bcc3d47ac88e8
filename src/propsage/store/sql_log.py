"""The queries that read and write a store, in either engine."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json, to_json

from propsage.graph import ALWAYS
from propsage.schema import TableSchema
from propsage.sources.stores import HEAD_TABLE
from propsage.store import segments
from propsage.store.log import Backlog, Bookmark, Receipt, StoredTable, Tombstones, Write, as_digests, as_identities
from propsage.store.sql import HEAD_COLUMNS, MOST_LISTED, READ_HEAD, Head, Sql, marks, run_among

KEPT_RECEIPTS = 1_000_000
SEGMENT = 2000  # writes

_RECEIPTS_DROPPED = 1000  # at a time
_READ_LOG = f"SELECT {', '.join(segments.COLUMNS)} FROM log WHERE readable"
_SAVE_HEAD = f"UPDATE {HEAD_TABLE} SET {', '.join(f'{column} = ?' for column in HEAD_COLUMNS)} WHERE id = 1"
_head_values = attrgetter(*HEAD_COLUMNS)

Descriptions = dict[int, StoredTable]  # by id, the newest last


def _as_write(record: Sequence[Any]) -> Write:
    _, name, identity, received, steps, whole, is_patch, restarts, content = record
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


def _as_record(position: int, write: Write) -> tuple[Any, ...]:
    received = None if write.received == ALWAYS else write.received
    flags = write.steps, write.whole, write.is_patch, write.restarts
    return position, write.table, write.identity, received, *flags, to_json(write.values)


class SqlLog:
    """A `Log` on a connection that has begun a transaction. With the writers' lock, it is a `Transaction` too.

    Positions come from the head's row under that lock, and not from a sequence, so they commit in order with no gaps.

    Args:
        sql: The connection.
        head: The head's row, if it has been read already.
        epoch: The token for a new epoch, if the connection has not written yet.
        cache: Keeps the descriptions from one transaction to the next.
    """

    def __init__(
        self,
        sql: Sql,
        head: Head | None = None,
        *,
        epoch: int | None = None,
        cache: dict[int, Descriptions] | None = None,
    ) -> None:
        self.epoch = epoch  # None once it has begun
        self._sql = sql
        self._saved = head or Head(*sql.run(READ_HEAD)[0])
        self._head = replace(self._saved)
        self._cache = {} if cache is None else cache

    def head(self) -> Bookmark:
        return Bookmark(self._head.position, self._head.token)

    def holds(self, bookmark: Bookmark) -> bool:
        if not 0 < bookmark.position <= self._head.position:
            return False
        if bookmark.token == self._head.token:
            return True
        query = "SELECT token FROM epochs WHERE position <= ? ORDER BY position DESC LIMIT 1"
        return self._sql.run(query, (bookmark.position,)) == [(bookmark.token,)]

    def tables(self) -> list[StoredTable]:
        return list(self._descriptions().values())

    def writes(self, after: int = 0, table: str | None = None) -> Iterator[list[Write]]:
        for records in self._records(after):
            if writes := [_as_write(record) for record in records if table is None or record[1] == table]:
                yield writes

    def tombstones(self, after: int = 0) -> list[Tombstones]:
        if after >= self._head.last_deletion:
            return []
        query = "SELECT description, position, digest FROM tombstones WHERE position > ? ORDER BY description, position"
        tombstones = []
        for number, group in groupby(self._sql.run(query, (after,)), key=lambda record: record[0]):
            _, positions, digests = zip(*group, strict=True)
            tombstones.append(Tombstones(self._descriptions()[number], np.array(positions), as_digests(digests)))
        return tombstones

    def last_deletion(self) -> int:
        return self._head.last_deletion

    def newest(self, table: str, identities: Sequence[bytes]) -> list[Write | None]:
        records, numbers = self._look_up(identities)
        newest = {record[2]: record for record in sorted(records) if record[1] == table}
        for number in sorted(numbers, reverse=True):
            if wanted := [identity for identity in numbers[number] if identity not in newest]:
                packed = segments.read(self._sql, number).filter(_among(table, wanted))
                newest |= {record[2]: record for record in packed.rows()}
        return [_as_write(newest[identity]) if identity in newest else None for identity in identities]

    def clock(self) -> list[int]:
        return list(from_json(self._head.clock))

    def receipt(self, name: bytes) -> Receipt | None:
        records = self._sql.run("SELECT name, content FROM receipts WHERE name = ?", (name,))
        return Receipt(*records[0]) if records else None

    def backlog(self) -> Backlog:
        return Backlog(self._head.position - self._head.packed, self._head.packed > self._head.sweep_due)

    def packed_writes(self) -> pl.DataFrame:
        frames = [
            segments.read(self._sql, number, segments.COLUMNS[:-1]).with_columns(segment=pl.lit(number, pl.Int64))
            for number in segments.numbers_after(self._sql, 0)
        ]
        return pl.concat(frames or [pl.DataFrame(schema=segments.TYPES | {"segment": pl.Int64})])

    def append(self, writes: Sequence[Write]) -> None:
        self._sql.insert("log", segments.COLUMNS, list(map(_as_record, self._take_positions(len(writes)), writes)))

    def delete(self, digests: Sequence[tuple[StoredTable, np.ndarray]]) -> None:
        newest = digests[-1][0]
        identities = as_identities(digests[-1][1])
        run_among(self._sql, f"{self._sql.ERASE} WHERE name = ? AND identity IN {{}}", identities, newest.name)
        for number, own in self._look_up(identities)[1].items():
            self._edit(number, methodcaller("filter", ~_among(newest.name, own)))
        positions = self._take_positions(len(identities))
        for table, own_digests in digests:
            number = self._number_of(table)
            records = [(at, number, own) for at, own in zip(positions, as_identities(own_digests), strict=True)]
            self._sql.insert("tombstones", ("position", "description", "digest"), records)
        self._head.last_deletion = self._head.position

    def set_clock(self, times: Sequence[int]) -> None:
        self._head.clock = to_json(times)

    def keep_receipt(self, receipt: Receipt) -> None:
        self._head.receipts += 1
        self._sql.insert("receipts", ("id", "name", "content"), [(self._head.receipts, *receipt)])
        if self._head.receipts % _RECEIPTS_DROPPED == 0:
            self._sql.run("DELETE FROM receipts WHERE id <= ?", (self._head.receipts - KEPT_RECEIPTS,))

    def describe(self, table: StoredTable) -> None:
        statement = "UPDATE descriptions SET recency = (SELECT max(recency) + 1 FROM descriptions) WHERE id = ?"
        self._sql.run(statement, (self._number_of(table),))
        self._head.described = secrets.randbits(63)

    def reidentify(self, table: str, identities: Mapping[bytes, bytes]) -> None:
        def renamed(writes: pl.DataFrame) -> pl.DataFrame:
            pairs = zip(writes["name"], writes["identity"], strict=True)
            new = [identities[old] if name == table else old for name, old in pairs]
            return writes.with_columns(identity=pl.Series(new, dtype=pl.Binary))

        # By position, as one row's new identity may be another's old one.
        for position, old in self._sql.run("SELECT position, identity FROM log WHERE name = ? AND readable", (table,)):
            self._sql.run("UPDATE log SET identity = ? WHERE position = ?", (identities[old], position))
        for number in segments.numbers_after(self._sql, 0):
            self._edit(number, renamed)

    def pack(self) -> None:
        for records in self._records(self._head.packed):
            segments.write(self._sql, records[-1][0], segments.as_frame(records))
        self._sql.run("DELETE FROM log")  # all of it, so SQLite moves no row, and leaves no stray copy of one
        self._head.packed = self._head.position

    def postpone_sweep(self, writes: int) -> None:
        self._head.sweep_due = self._head.packed + writes

    def drop(self, segment: int, positions: Collection[int]) -> None:
        if self._sql.run("SELECT 1 FROM segments WHERE last_position = ?", (segment,)):
            self._edit(segment, lambda writes: writes.filter(~pl.col("position").is_in(positions)))

    def save_head(self) -> None:
        """The last step of a transaction."""
        if self._head != self._saved:
            self._sql.run(_SAVE_HEAD, _head_values(self._head))

    def _take_positions(self, count: int) -> range:
        first = self._head.position + 1
        if count and self.epoch is not None:
            self._sql.insert("epochs", ("position", "token"), [(first, self.epoch)])
            self._head.token = self.epoch
            self.epoch = None
        self._head.position += count
        return range(first, first + count)

    def _records(self, after: int) -> Iterator[list[Any]]:
        """The segments' writes after a position, and then the log's, at most a segment's worth at a time."""
        if after < self._head.packed:
            for number in segments.numbers_after(self._sql, after):
                yield segments.read(self._sql, number).filter(pl.col("position") > after).rows()
        query = f"{_READ_LOG} AND position > ? ORDER BY position LIMIT {SEGMENT}"
        while after < self._head.position and (records := self._sql.run(query, (after,))):
            yield records
            after = records[-1][0]

    def _look_up(self, identities: Sequence[bytes]) -> tuple[list[Any], dict[int, list[bytes]]]:
        """The log's writes of some rows, and for each segment the rows that it may have. One query finds both."""
        records = []
        numbers: dict[int, list[bytes]] = {}
        for start in range(0, len(identities), MOST_LISTED):
            piece = identities[start : start + MOST_LISTED]
            prefixes = segments.prefixes(piece)
            named = defaultdict(list)
            for prefix, identity in zip(prefixes, piece, strict=True):
                named[prefix].append(identity)
            listed = marks(len(piece))
            query = (
                f"{_READ_LOG} AND identity IN {listed} UNION ALL "
                f"SELECT segment, NULL, NULL, prefix, NULL, NULL, NULL, NULL, NULL FROM packed_rows "
                f"WHERE prefix IN {listed}"
            )
            for record in self._sql.run(query, (*piece, *prefixes)):
                if record[1] is not None:
                    records.append(record)
                else:
                    numbers.setdefault(record[0], []).extend(named[record[3]])
        return records, numbers

    def _edit(self, number: int, change: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        before = segments.read(self._sql, number)
        if not (after := change(before)).equals(before):
            segments.write(self._sql, number, after, before)

    def _descriptions(self) -> Descriptions:
        if (descriptions := self._cache.get(self._head.described)) is None:
            records = self._sql.run("SELECT id, name, salt, schema, labels FROM descriptions ORDER BY recency, id")
            descriptions = {
                number: StoredTable(name, salt, TableSchema.model_validate_json(schema), tuple(from_json(labels)))
                for number, name, salt, schema, labels in records
            }
            self._cache.clear()
            self._cache[self._head.described] = descriptions
        return descriptions

    def _number_of(self, table: StoredTable) -> int:
        """The id of a description, which is added as the oldest if it is new."""
        descriptions = self._descriptions()
        for number, described in descriptions.items():
            if described == table:
                return number
        number = len(descriptions) + 1
        record = number, 0, table.name, table.salt, table.schema.model_dump_json(), to_json(table.labels).decode()
        self._sql.insert("descriptions", ("id", "recency", "name", "salt", "schema", "labels"), [record])
        self._head.described = secrets.randbits(63)
        return number


def _among(table: str, identities: Sequence[bytes]) -> pl.Expr:
    return (pl.col("name") == table) & pl.col("identity").is_in(identities)
