"""For each column of a model, a function from one stored value to what the graph holds for it.

Only the plainest values are read here: a float, a time as the store spells it, or ASCII with nothing to trim. Any
other goes through the batch's own functions as a column of one, so every rule about spellings has one home.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import polars as pl

from propsage import ingest, store, values
from propsage.arrays.ragged import Ragged
from propsage.errors import DataError, Note, StoreError
from propsage.features import Encoder, Encoding
from propsage.graph import ALWAYS
from propsage.graph.layout import TableLayout
from propsage.ingest import IngestPlan, RecordedColumn
from propsage.schema import split_format
from propsage.store import Column

_REMEMBERED = 1024  # values of each column whose batch reading is kept

Entries = Sequence[tuple[int, float]]  # slots and their values
T = TypeVar("T")


class Unusual(Exception):
    """These rows need the general path: for a note, for an error, or for something that only it does."""


class Allowance(threading.local):
    """How many more values this thread may read as columns of one, before whole columns would be quicker."""

    left = 0.0

    def spend(self) -> None:
        self.left -= 1
        if self.left < 0:
            raise Unusual


@dataclass(frozen=True)
class ColumnReaders:
    """Makes the functions for one column. Each takes a stored value or None, and may raise `Unusual`."""

    table: str
    name: str
    column: Column
    allowance: Allowance

    def time(self) -> Callable[[Any], int | None]:
        """The time on the graph's clock."""
        in_batch = self._in_batch(lambda series, notes: self._times(series, notes).item())
        stored_as = self.column.type
        if stored_as == "time" and split_format(self.column.format)[1] is not None:
            return in_batch

        def read(value: Any) -> int | None:
            if stored_as == "steps" and type(value) is int and abs(value) < ingest.TIME_LIMIT:
                return value
            if stored_as == "time" and type(value) is str:
                try:
                    return store.microseconds(value)
                except ValueError:
                    pass
            return in_batch(value)

        return read

    def key(self, parent: TableLayout, *, is_category: bool = False) -> Callable[[Any], str | None]:
        """The text that is digested, of this part of a key into `parent`."""

        def spell(series: pl.Series, notes: list[Note]) -> str | None:
            frame = series.to_frame()
            keys = values.as_categories(series) if is_category else ingest.checked_keys(frame, (self.name,), "")
            return values.collated(keys, parent.collation).item()

        in_batch = self._in_batch(spell)
        if self.column.type not in ("key", "text") or parent.collation != "exact":
            return in_batch

        def read(value: Any) -> str | None:
            if type(value) is str and values.is_plain(value) and "+" not in value:  # which may be an exponent's
                return value.lower() if is_category else value
            return in_batch(value)

        return read

    def cells(self, encoder: Encoder, encoding: Encoding) -> Callable[[Any], Entries]:
        alone = replace(encoding, encoders=(encoder,))

        def encode(series: pl.Series, notes: list[Note]) -> Entries:
            typed = ingest.read_column(series, encoder.kind, "", self.column.format, notes)
            no_time = np.array([ALWAYS])
            row = ingest.Parsed(
                table=encoder.table,
                digests=np.zeros((1, 2), np.uint64),
                times=no_time,
                arrivals=no_time,
                links={},
                columns={self.name: (encoder.kind, typed)},
                calendar={},
            )
            return _entries(*ingest.encode(row, alone, self.table, notes))

        in_batch = self._in_batch(encode)
        slot = encoder.first + 1
        if encoder.kind == "date":
            read_time = self.time()
            return lambda value: in_batch(None) if (time := read_time(value)) is None else ((slot, time),)
        if encoder.kind == "number":
            return lambda value: ((slot, value),) if type(value) is float else in_batch(value)
        if encoder.kind != "category":
            return in_batch

        def read(value: Any) -> Entries:
            if type(value) is str and values.is_plain(value):
                return category_cells(encoder, value.lower())
            return in_batch(value)

        return read

    def recorded(self, slot: int, column: RecordedColumn) -> Callable[[Any], Entries]:
        def record(series: pl.Series, notes: list[Note]) -> Entries:
            number = ingest.read_recorded(series, column.type, "", self.column.format, notes).item()
            return () if number is None else ((slot, number),)

        in_batch = self._in_batch(record)
        if column.type == self.column.type == "number":
            return lambda value: ((slot, value),) if type(value) is float else in_batch(value)
        return in_batch

    def label(self, plan: IngestPlan) -> Callable[[Any], Entries]:
        def encode(series: pl.Series, notes: list[Note]) -> Entries:
            if series.has_nulls():
                return ()
            labels = ingest.read_labels(series.to_frame(), self.table, plan.schema.tables[self.table], self.name, notes)
            return _entries(*ingest.encode_labels(labels, 1, plan, notes))

        return self._in_batch(encode)

    def _times(self, series: pl.Series, notes: list[Note]) -> pl.Series:
        return ingest.read_times(series, "", self.column.format, notes)

    def _in_batch(self, read: Callable[[pl.Series, list[Note]], T]) -> Callable[[Any], T]:
        """A function of a column as a function of one value. Anything that it notes or refuses is `Unusual`."""

        @lru_cache(_REMEMBERED, typed=True)
        def read_one(value: Any) -> T:
            self.allowance.spend()
            notes: list[Note] = []
            row = {self.name: list(value) if isinstance(value, tuple) else value}
            try:
                result = read(store.as_frame([row], {self.name: self.column}, self.table).to_series(), notes)
            except (DataError, StoreError):
                raise Unusual from None
            if notes_for_caller(notes):
                raise Unusual
            return result

        return lambda value: read_one(tuple(value) if isinstance(value, list) else value)


def notes_for_caller(notes: list[Note]) -> list[Note]:
    """New keys and categories are the rule in live rows, so `watch` counts them and the answer does not."""
    return [note for note in dict.fromkeys(notes) if note.kind != "unmatched"]


def category_cells(encoder: Encoder, category: str) -> Entries:
    return ((encoder.first + 1 + encoder.token_slots.get(category, 0), 1.0),)


def _entries(row: Ragged) -> Entries:
    return tuple(zip(row.slots.tolist(), row.values.tolist(), strict=True))
