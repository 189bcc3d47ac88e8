"""What a request does to the store and to the graph. The caller commits the one, and then publishes the other."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import to_json

from propsage import ingest, questions, store
from propsage.arrays.digests import table_salt
from propsage.bundle import Description
from propsage.errors import DataError, Note, RequestError, StoreError, plural
from propsage.graph import ALWAYS, Graph, Scratch
from propsage.ingest import Frames, Received
from propsage.live.replay import apply_writes
from propsage.live.served import ServedModel, State
from propsage.live.validation import Action, RowsByTable
from propsage.store import Log, Receipt, Row, StoredTable, Transaction, Write, as_identities, next_values


@dataclass
class _Pending:
    """A write for each of a request's rows of one table. One that is no news is dropped, and so changes nothing."""

    writes: list[Write]
    is_news: list[bool]

    @property
    def news(self) -> list[Write]:
        return list(compress(self.writes, self.is_news))


class ShortPathRows(Received):
    """Rows that took the short path."""


class _Frames(Mapping[str, pl.DataFrame]):
    """A request's rows as frames, each made when it is first read. The usual request needs none."""

    def __init__(self, model: ServedModel, rows: RowsByTable) -> None:
        self._columns = model.validator.columns
        self._rows = rows
        self._made: dict[str, pl.DataFrame] = {}

    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in self._made:
            self._made[name] = store.checked_frame(self._rows[name], self._columns[name])
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


def with_unstored(state: State, rows: RowsByTable, notes: list[Note], scratch: Scratch | None = None) -> Received:
    """The graph with rows that are only looked at. They replace any with their keys outright, as in `predict`.

    It is good until the `scratch` is used again.
    """
    frames = _Frames(state.model, rows)
    appended = state.model.short_path.receive(state.graph, rows, scratch=scratch or Scratch())
    return _receive(state, frames, notes) if appended is None else ShortPathRows(appended.graph, frames, appended.nodes)


def put(
    state: State, log: Log, rows: RowsByTable, arrival: int, notes: list[Note], *, as_examples: bool
) -> tuple[Received, list[Write]]:
    """The graph with some whole rows, and the writes that store them.

    With `as_examples`, those of the target table are about to be scored, each as it was sent.
    """
    model = state.model
    description = model.bundle.description
    target = description.question.table
    frames = _Frames(model, rows)
    appended = model.short_path.receive(state.graph, rows, {name: [arrival] * len(rows[name]) for name in rows})
    digests = _identify(model, frames) if appended is None else appended.digests
    pending = {name: _next_writes(model, log, name, rows[name], digests[name], arrival, "add") for name in rows}
    result: Received
    if appended is not None and all(all(own.is_news) for own in pending.values()):
        result = ShortPathRows(appended.graph, frames, appended.nodes)
    else:
        result = _with_news(state, frames, digests, pending, notes)
    if _joins_newest_example(description, state.graph, result, arrival):
        for own in pending.values():
            own.writes = [write._replace(received=arrival + 1) for write in own.writes]
        result = _with_news(state, frames, digests, pending, notes)
    if as_examples and target in pending and (outdated := _read_as_before(description, state.graph, result)):
        for row in outdated:
            pending[target].writes[row] = pending[target].writes[row]._replace(restarts=True)
            pending[target].is_news[row] = True
        result = _with_news(state, frames, digests, pending, notes)
    return result, [write for own in pending.values() for write in own.news]


def patch(state: State, log: Transaction, rows: RowsByTable, arrival: int, notes: list[Note]) -> Graph:
    """Store changes to some columns of rows that the graph has."""
    model = state.model
    news: list[Write] = []
    for name, digests in _identify(model, _Frames(model, rows)).items():
        for row in np.flatnonzero(~state.graph.has_rows(state.graph.find(digests))).tolist():
            raise RequestError(f"{name}[{row}] names no known row. Add it whole first.", 404, table=name, row=row)
        news += _next_writes(model, log, name, rows[name], digests, arrival, "change").news
    log.append(news)
    return apply_writes(model.bundle.description, state.graph, [news], notes)


def delete(state: State, log: Transaction, rows: RowsByTable, notes: list[Note]) -> tuple[Graph, int]:
    """Record deletions. Gives the graph without the rows, and how many it had."""
    model = state.model
    frames = dict(_Frames(model, rows))
    for name, frame in frames.items():
        if not model.tables[name].schema.key:
            frames[name] = _every_copy(model.tables[name], frame, state.graph)
    nodes = [np.empty(0, np.int32)]
    described = log.tables()
    for name, digests in _identify(model, frames).items():
        log.delete(_every_digest(model.tables[name], digests, described, frames[name]))
        nodes.append(state.graph.find(digests))
    named = np.concatenate(nodes)
    present = named[state.graph.has_rows(named)]
    if absent := len(named) - len(present):
        notes.append(Note("unmatched", "rows", f"{plural(absent, 'key names', 'keys name')} no row", absent))
    return ingest.remove_rows(state.graph, present), len(present)


def describe_tables(model: ServedModel, log: Transaction) -> None:
    """Tell the store of the model's tables, and have it know its rows by the digests that this model gives them."""
    described = store.newest_descriptions(log.tables())
    for name, table in model.tables.items():
        if described.get(name) == table:
            continue
        if name in described and described[name].digest_scheme != table.digest_scheme:
            columns = {column: model.validator.columns[name][column] for column in table.identifying}
            newest = {
                write.identity: {column: write.values.get(column) for column in columns}
                for writes in log.writes(table=name)
                for write in writes
            }
            digests = table.identify(store.as_frame(list(newest.values()), columns, name))
            log.reidentify(name, dict(zip(newest, as_identities(digests), strict=True)))
        log.describe(table)


def receipt_for(request_id: str | None, action: Action, rows: RowsByTable) -> Receipt | None:
    if request_id is None:
        return None
    content = [action, sorted((name, [sorted(row.items()) for row in table]) for name, table in rows.items())]
    return Receipt(name=_hash(str(request_id)), content=_hash(content))


def is_retry(log: Log, receipt: Receipt | None) -> bool:
    """Whether this request has been applied already, by any server."""
    earlier = None if receipt is None else log.receipt(receipt.name)
    if earlier is not None and earlier != receipt:
        raise RequestError("This request id was used for a different request. Give each its own.", 409)
    return earlier is not None


def _hash(content: object) -> bytes:
    return hashlib.sha256(to_json(content)).digest()[:16]


def _identify(model: ServedModel, frames: Frames) -> dict[str, np.ndarray]:
    """The rows' digests. A key that comes twice is refused, since either row could be meant."""
    digests = {}
    for name, frame in frames.items():
        table = model.tables[name]
        try:
            digests[name] = table.identify(frame)
        except DataError as error:
            raise RequestError(str(error), table=name, field="+".join(table.schema.key)) from None
    return digests


def _next_writes(
    model: ServedModel, log: Log, name: str, rows: Sequence[Row], digests: np.ndarray, arrival: int, action: Action
) -> _Pending:
    table = model.tables[name]
    is_patch = action == "change"
    unsent = {} if is_patch else dict.fromkeys(model.validator.columns[name])
    identities = _identities(table, log, rows, digests)
    pending = _Pending([], [])
    for row, identity, before in zip(rows, identities, log.newest(name, identities), strict=True):
        values = next_values(before, unsent | row, () if is_patch else table.labels)
        whole = not is_patch or (before is not None and before.whole)
        steps = model.bundle.description.steps
        pending.writes.append(Write(name, identity, values, arrival, steps=steps, whole=whole, is_patch=is_patch))
        pending.is_news.append(before is None or before.values != values or before.whole != whole)
    if not table.schema.key:  # equal rows are told apart by their order, so they have to be replayed together
        pending.is_news = [any(pending.is_news)] * len(rows)
    return pending


def _identities(table: StoredTable, log: Log, rows: Sequence[Row], digests: np.ndarray) -> list[bytes]:
    """What the store knows rows by. That is their `digests`, unless a server with another model has started since."""
    newest = store.newest_descriptions(log.tables())[table.name]
    if newest.digest_scheme == table.digest_scheme:
        return as_identities(digests)
    if newest.schema.key != table.schema.key:
        raise StoreError(f"A newer model on this store has another key for {table.name}. Serve that model instead.")
    columns = {name: column for name, column in store.columns_of(newest.schema).items() if name in newest.identifying}
    return as_identities(newest.identify(store.as_frame(rows, columns, table.name, [])))


def _receive(state: State, frames: Frames, notes: list[Note], **options: Any) -> Received:
    try:
        plan = state.model.bundle.description.ingest_plan
        return ingest.receive(plan, state.graph, frames, notes, count_dangling=False, **options)
    except DataError:
        _identify(state.model, frames)  # which says where, if a key is to blame
        raise


def _with_news(
    state: State, frames: Frames, digests: Mapping[str, np.ndarray], pending: Mapping[str, _Pending], notes: list[Note]
) -> Received:
    """The graph that `apply_writes` would give, made from the request's frames, and the nodes of all their rows."""
    news = {name: own.news for name, own in pending.items() if any(own.is_news)}
    graph = _receive(
        state,
        {
            name: frames[name] if all(pending[name].is_news) else frames[name].filter(pending[name].is_news)
            for name in news
        },
        notes,
        received={name: np.array([write.received for write in writes]) for name, writes in news.items()},
        restart={name: np.array([write.restarts for write in writes]) for name, writes in news.items()},
    ).graph
    return Received(graph, frames, {graph.layout.numbers[name]: graph.find(digests[name]) for name in frames})


def _joins_newest_example(description: Description, before: Graph, after: Received, arrival: int) -> bool:
    """Whether a new row is a parent or a child of an earlier example that became visible at this very arrival.

    An example sees such rows at its own instant, as they were written with it. These were not, so they arrive later.
    """
    others = [nodes for table, nodes in after.nodes.items() if table != description.table]
    if arrival == ALWAYS or not others or not description.question.examples_are_events:
        return False
    nodes = np.concatenate(others)
    nodes = nodes[~before.has_rows(np.where(nodes < len(before), nodes, -1))]
    parents = after.graph.reader(nodes).get("links").values
    parents = before.reader(parents[parents < len(before)])
    if ((parents.get("table") == description.table) & (parents.get("visible") == arrival)).any():
        return True
    named = nodes[nodes < len(before)]

    def examples_before(time: int) -> int:
        runs = description.whole_past.children(before, named, np.full(len(named), time))
        return int(runs.counts[before.layout.owner_of[runs.relations] == description.table].sum())

    return len(named) > 0 and examples_before(arrival + 1) > examples_before(arrival)


def _read_as_before(description: Description, before: Graph, after: Received) -> list[int]:
    """The target rows whose own examples would read an earlier version, with other values than were just sent."""
    nodes = after.nodes[description.table]
    if nodes.min() >= len(before):
        return []
    graph = after.graph
    read = graph.versions_at(nodes, questions.examples_of(graph, description.table, nodes).times)
    sent = graph.versions_at(nodes)

    def features(node: np.int32) -> list[bytes]:
        row = graph.reader(np.array([node]))
        ragged = (array for name in ("links", "cells") for array in (row.get(name).slots, row.get(name).values))
        return [array.tobytes() for array in (row.get("time"), *ragged)]

    return [row for row in np.flatnonzero(read != sent).tolist() if features(read[row]) != features(sent[row])]


def _every_copy(table: StoredTable, frame: pl.DataFrame, graph: Graph) -> pl.DataFrame:
    """Rows with no key, each as often as the graph has it. Nothing tells equal ones apart, so they all go."""
    frame = frame.unique(table.identifying, maintain_order=True)
    copies = np.ones(frame.height, np.int64)
    rows = np.arange(frame.height)
    tried = 2
    while len(rows):
        present = graph.has_rows(graph.find(table.identify(frame[rows.repeat(tried)]))).reshape(-1, tried)
        copies[rows] = np.where(present, np.arange(1, tried + 1), 1).max(1)
        rows = rows[present[:, -1]]
        tried *= 2
    return frame[np.arange(frame.height).repeat(copies)]


def _every_digest(
    table: StoredTable, own: np.ndarray, described: Sequence[StoredTable], frame: pl.DataFrame
) -> list[tuple[StoredTable, np.ndarray]]:
    """The rows' digests as this model makes them, as every new fit does, and as each that the store has served did.

    Those that the store knows the rows by come last.
    """
    others = {other.digest_scheme: other for other in described if other.name == table.name}
    by_name = replace(table, salt=table_salt(table.name))
    others[by_name.digest_scheme] = by_name
    others.pop(table.digest_scheme, None)
    digests = {table.digest_scheme: (table, own)}
    for scheme, other in others.items():
        if other.schema.key == table.schema.key and set(other.identifying) <= set(frame.columns):
            with suppress(DataError):  # such a model could not have held these values
                digests[scheme] = other, other.identify(frame)
    newest = digests.pop(store.newest_descriptions(described)[table.name].digest_scheme, None)
    if newest is None:
        text = f"Another model on this store knows the rows of {table.name} by other columns. Delete them through it."
        raise RequestError(text, 409, table=table.name)
    return [*digests.values(), newest]
