"""From a few new rows straight to the graph's arrays, by a plan that is made once for the model.

`ingest.receive` works on columns, and its hundreds of small calls cost a live row more than its score does. This gives
the very same graph, or else declines: rows that replace others, and tables that need more than a row's own values.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from propsage import ingest, values
from propsage.arrays.digests import NO_TABLE, digest_few
from propsage.arrays.ragged import Ragged
from propsage.features import Encoder
from propsage.graph import ALWAYS, NEVER, UNKNOWN, Graph, Rows, Scratch
from propsage.graph.layout import TableLayout
from propsage.graph.visibility import latest_reading, visible_times
from propsage.ingest import IngestPlan
from propsage.live.readers import Allowance, ColumnReaders, Entries, Unusual, category_cells
from propsage.schema import STEPS
from propsage.store import Column, Row

MOST_ROWS = 128  # past this, columns are quicker
_MOST_ODD_VALUES = 8  # and past this many that are not plain, and have not been met lately


class Appended(NamedTuple):
    graph: Graph
    nodes: dict[int, np.ndarray]  # by table number, int32 [its rows]
    digests: dict[str, np.ndarray]  # by table name, uint64 [its rows, 2]


class _Read(NamedTuple):
    """One row's values. A stub's are empty."""

    table: int
    time: int
    visible: int
    arrival: int = ALWAYS
    label_time: int = NEVER
    cells: Entries = ()
    labels: Entries = ()
    recorded: Entries = ()


class _Link(NamedTuple):
    number: int
    parent: int
    key: Callable[[Row], str | None]
    must_be: bool | None  # filled or empty, if the other would be noted


class _TablePlan:
    """How one table's rows are read."""

    def __init__(self, plan: IngestPlan, name: str, columns: Mapping[str, Column], allowance: Allowance) -> None:
        assert plan.encoding is not None
        table = plan.schema.tables[name]
        layout = plan.layout
        readers = {column: ColumnReaders(name, column, stored_as, allowance) for column, stored_as in columns.items()}
        self.number = layout.numbers[name]
        self._table = table
        self._readers = readers
        self._period = layout.tables[self.number].period
        self._time = readers[table.time].time() if table.time else None
        self._arrival = readers[table.arrival].time() if table.arrival and plan.dated else None
        self._is_dated = plan.dated
        self._filled_later = [*table.known, *table.known.values()] if plan.dated else []
        self._cells = [
            (encoder, None if encoder.calendar else readers[encoder.column].cells(encoder, plan.encoding))
            for encoder in plan.encoding.encoders
            if encoder.table == self.number
        ]
        self._recorded = [
            (one.column, readers[one.column].recorded(slot, one))
            for slot, one in enumerate(plan.recorded)
            if one.table == name and one.column in readers
        ]
        self._labels = labels = plan.labels_of(name)
        self._label = readers[labels.label].label(plan) if labels and labels.label in readers else None
        self._label_time = readers[labels.time].time() if labels and labels.time in readers else None
        self.key = self._key(table.key, layout.tables[self.number], is_category=False)
        self.links = [
            _Link(
                number=number,
                parent=link.parent,
                key=self._key(link.columns, layout.tables[link.parent], is_category=link.category),
                must_be=False if number in plan.ignored_links else layout.tables[self.number].edges or None,
            )
            for number, link in enumerate(layout.links)
            if link.table == self.number
        ]

    @staticmethod
    def suits(plan: IngestPlan, name: str, columns: Mapping[str, Column]) -> bool:
        """Whether each of the table's rows is made from its own values alone, column by column."""
        table = plan.schema.tables[name]
        number = plan.layout.numbers[name]
        return (
            bool(table.key)
            and not table.time_parts
            and number not in plan.layout.dating_order
            and not any(link.many or link.when for link in table.links)
            and not (plan.make_labels and plan.labels_of(name))
            and set(table.known) <= set(columns)
        )

    def read(self, row: Row, received: int) -> _Read:
        table = self._table
        time = self._time(row.get(table.time or "")) if self._time else ALWAYS
        if time is None or any(row.get(column) is not None for column in self._filled_later):
            raise Unusual
        arrival = received if self._is_dated else ALWAYS
        if self._arrival and (stated := self._arrival(row.get(table.arrival or ""))) is not None:
            is_step = table.formats.get(table.arrival or "") == STEPS
            arrival = max(arrival, stated if is_step else latest_reading(np.array([stated])).item())
        visible = max(time, arrival)
        if self._period:
            visible = visible_times(np.array([time]), np.array([arrival]), self._period).item()
        cells: list[tuple[int, float]] = []
        for encoder, encode in self._cells:
            own = encode(row.get(encoder.column)) if encode else _calendar_cells(encoder, time)
            if self._is_dated and _needs_typical_date(encoder, own, time):
                raise Unusual
            cells += own
        recorded = [entry for column, record in self._recorded for entry in record(row.get(column))]
        labels = self._label(row.get(self._labels.label)) if self._labels and self._label else ()
        return _Read(self.number, time, visible, arrival, self._time_of_label(row), cells, labels, recorded)

    def _time_of_label(self, row: Row) -> int:
        if self._labels is None:
            return NEVER
        if self._labels.time is None:
            return ALWAYS
        time = self._label_time(row.get(self._labels.time)) if self._label_time else None
        return NEVER if time is None else time

    def _key(self, columns: Sequence[str], named: TableLayout, *, is_category: bool) -> Callable[[Row], str | None]:
        """Spells the key that some columns hold. A time in it is spelt as a number, whatever it came as."""
        readers = [
            (column, self._readers[column].key(named, is_category=is_category) if column != self._table.time else None)
            for column in columns
        ]
        read_time = self._time

        def spell(row: Row) -> str | None:
            parts = []
            for column, read in readers:
                part = (read or read_time)(row.get(column))  # type: ignore[misc]
                if part is None:
                    return None
                parts.append(str(part))
            return values.KEY_SEPARATOR.join(parts)

        return spell


@dataclass(frozen=True, eq=False)
class ShortPath:
    plan: IngestPlan
    tables: Mapping[str, _TablePlan]  # those that it suits, in the layout's order
    allowance: Allowance

    @classmethod
    def of(cls, plan: IngestPlan, columns: Mapping[str, Mapping[str, Column]]) -> "ShortPath":
        """`columns` says how each table's values are stored."""
        allowance = Allowance()
        tables = {
            name: _TablePlan(plan, name, columns[name], allowance)
            for name in plan.layout.numbers
            if name in columns and _TablePlan.suits(plan, name, columns[name])
        }
        return cls(plan, tables, allowance)

    def receive(
        self,
        graph: Graph,
        rows: Mapping[str, Sequence[Row]],
        received: Mapping[str, Sequence[int]] | None = None,
        scratch: Scratch | None = None,
        *,
        as_copies: bool = False,
    ) -> Appended | None:
        """What `ingest.receive` gives for stored rows, or None. It has nothing to note but new keys and categories.

        With `as_copies`, for rows that it has taken before, they get keys that no other row has.
        """
        if not rows or not rows.keys() <= self.tables.keys() or sum(map(len, rows.values())) > MOST_ROWS:
            return None
        self.allowance.left = math.inf if as_copies else _MOST_ODD_VALUES
        try:
            return self._receive(graph, rows, received or {}, scratch, as_copies=as_copies)
        except Unusual:
            return None

    def warm_up(self, graph: Graph) -> None:
        """Load the kernels that `receive` needs."""
        digests = digest_few(["a key"], [NO_TABLE])
        links = [[(0, 0)] if graph.layout.links else []]
        row = _as_rows([_Read(0, ALWAYS, NEVER)], links, digests, graph.base)
        replace(graph).appended(row).find(digests)  # a copy, so that the graph keeps the room after its own rows

    def _receive(
        self,
        graph: Graph,
        rows: Mapping[str, Sequence[Row]],
        received: Mapping[str, Sequence[int]],
        scratch: Scratch | None,
        *,
        as_copies: bool,
    ) -> Appended:
        plans = {name: plan for name, plan in self.tables.items() if name in rows}
        read: list[_Read] = []
        spans = {}
        keys: list[tuple[int, str]] = []  # each with its table: first the rows' own, and then those that they name
        for name, plan in plans.items():
            spans[name] = slice(len(read), len(read) + len(rows[name]))
            for row, arrival in zip(rows[name], received.get(name) or [ALWAYS] * len(rows[name]), strict=True):
                if (key := plan.key(row)) is None:
                    raise Unusual
                read.append(plan.read(row, arrival))
                keys.append((plan.number, f" {len(keys)}" if as_copies else key))  # real keys are trimmed
        count = len(read)
        places = {key: place for place, key in enumerate(keys)}
        if len(places) < count:
            raise Unusual
        links: list[list[tuple[int, int]]] = [[] for _ in read]  # each link, and its key's place
        for name, plan in plans.items():
            for link in plan.links:
                for own, row in zip(links[spans[name]], rows[name], strict=True):
                    key = link.key(row)
                    if link.must_be is (key is None):
                        raise Unusual
                    if key is not None:
                        own.append((link.number, places.setdefault((link.parent, key), len(places))))

        tables = self.plan.layout.tables
        keys = list(places)
        digests = digest_few([key for _, key in keys], [tables[table].salt for table, _ in keys])
        nodes = graph.find(digests).tolist()
        if max(nodes[:count]) >= 0:
            raise Unusual
        new = [place for place, node in enumerate(nodes) if node < 0]
        for node, place in enumerate(new, len(graph)):
            nodes[place] = node
        for table, _ in (keys[place] for place in new[count:]):
            time = UNKNOWN if tables[table].dated else ALWAYS
            read.append(_Read(table, time, time))
        linked = [[(link, nodes[place]) for link, place in own] for own in links]
        added = _as_rows(read, linked, digests[:count] if len(new) == count else digests[new], graph.base)
        return Appended(
            graph=graph.appended(added, scratch),
            nodes={plan.number: np.array(nodes[spans[name]], np.int32) for name, plan in plans.items()},
            digests={name: digests[span] for name, span in spans.items()},
        )


def _needs_typical_date(encoder: Encoder, cells: Entries, time: int) -> bool:
    """Whether a date that training always had is empty or still to come. The general path fills it, with a note."""
    if encoder.kind != "date" or encoder.fill is None or abs(time) >= UNKNOWN:
        return False
    slot, date = cells[0]
    return slot == encoder.first or date > time


def _calendar_cells(encoder: Encoder, time: int) -> Entries:
    hour, weekday = ingest.hour_and_weekday(time)
    if encoder.kind == "category":
        return category_cells(encoder, str(weekday))
    return ((encoder.first + 1, hour if encoder.kind == "number" else time),)


def _as_rows(read: list[_Read], links: list[Any], digests: np.ndarray, like: Rows) -> Rows:
    """The first of those that were read are rows, and have `links`. The rest are stubs."""
    count = len(read)
    table, time, visible, arrival, label_time, cells, labels, recorded = zip(*read, strict=True)
    times = np.array((time, visible, arrival, label_time), np.int64)
    no_entries = np.zeros(count + 1, np.int64)

    def ragged(name: str, rows: Sequence[Entries] = ()) -> Ragged:
        empty = like[name].values[:0]
        entries = [entry for row in rows for entry in row]
        if not entries:
            return Ragged(no_entries, like[name].slots[:0], empty)
        slots, numbers = zip(*entries, strict=True)
        offsets = np.array([0, *accumulate(map(len, rows))], np.int64)
        return Ragged(offsets, np.array(slots, np.int32), np.array(numbers, empty.dtype))

    partitions = np.empty((count, like["partitions"].shape[1]), like["partitions"].dtype)
    partitions.fill(like.fills["partitions"])
    stubs = count - len(links)
    return Rows(
        table=np.array(table, np.int32),
        digest=digests,
        stub=np.array([False] * len(links) + [True] * stubs),
        time=times[0],
        arrival=times[2],
        visible=times[1],
        version_of=np.array([-1] * count, np.int32),
        versions=ragged("versions"),
        links=ragged("links", links + [()] * stubs),
        attached={
            "cells": ragged("cells", cells),
            "partitions": partitions,
            "labels": ragged("labels", labels),
            "counts": ragged("counts"),
            "recorded": ragged("recorded", recorded),
            "label_time": times[3],
        },
        fills=like.fills,
    )
