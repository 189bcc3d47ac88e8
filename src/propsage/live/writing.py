"""What a request does to the store and to the graph. The caller commits the one, and then publishes the other."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl
from pydantic_core import to_json

from propsage import ingest, questions, store
from propsage.arrays.digests import table_salt
from propsage.bundle import Description
from propsage.errors import DataError, Note, RequestError
from propsage.graph import ALWAYS, Graph
from propsage.ingest import Frames, Received
from propsage.live.replay import apply_writes
from propsage.live.served import ServedModel, State
from propsage.live.validation import Action, RowsByTable
from propsage.store import Log, Receipt, StoredTable, Transaction, Write, as_identities, next_values


def with_unstored(state: State, rows: RowsByTable, notes: list[Note]) -> Received:
    """The graph with rows that are only looked at. They replace any with their keys outright, as in `predict`."""
    frames = _frames(state.model, rows)
    try:
        plan = state.model.bundle.description.ingest_plan
        return ingest.receive(plan, state.graph, frames, notes, count_dangling=False)
    except DataError:
        _identify(state.model, frames)  # which says where, if a key is to blame
        raise


def put(state: State, log: Transaction, rows: RowsByTable, notes: list[Note], *, as_examples: bool) -> Received:
    """Store whole rows. With `as_examples`, those of the target table are about to be scored, each as it was sent."""
    model = state.model
    description = model.bundle.description
    frames = _frames(model, rows)
    digests = _identify(model, frames)
    arrival = model.clock.now(log.clock())
    writes = {}
    is_news = {}
    for name, table in rows.items():
        empty = dict.fromkeys(model.validator.columns[name])
        whole = [empty | row for row in table]
        writes[name], is_news[name] = _next_writes(model, log, name, whole, digests[name], arrival, is_patch=False)

    def received() -> Received:
        graph = _with_puts(description, state.graph, frames, writes, is_news, notes)
        return Received(graph, frames, {graph.layout.numbers[name]: graph.find(digests[name]) for name in frames})

    result = received()
    if _joins_newest_example(description, state.graph, result, arrival):
        writes = {name: [write._replace(received=arrival + 1) for write in own] for name, own in writes.items()}
        result = received()
    target = description.question.table
    if as_examples and target in writes and (outdated := _read_as_before(description, state.graph, result)):
        for row in outdated:
            writes[target][row] = writes[target][row]._replace(restarts=True)
            is_news[target][row] = True
        result = received()
    log.append([write for name in writes for write, is_new in zip(writes[name], is_news[name], strict=True) if is_new])
    return result


def patch(state: State, log: Transaction, rows: RowsByTable, notes: list[Note]) -> Graph:
    """Store changes to some columns of rows that the graph has."""
    model = state.model
    arrival = model.clock.now(log.clock())
    news: list[Write] = []
    for name, digests in _identify(model, _frames(model, rows)).items():
        for row in np.flatnonzero(~state.graph.has_rows(state.graph.find(digests))).tolist():
            raise RequestError(f"{name}[{row}] names no known row. Add it whole first.", 404, table=name, row=row)
        writes, is_news = _next_writes(model, log, name, rows[name], digests, arrival, is_patch=True)
        news += [write for write, is_new in zip(writes, is_news, strict=True) if is_new]
    log.append(news)
    return apply_writes(model.bundle.description, state.graph, [news], notes)


def delete(state: State, log: Transaction, rows: RowsByTable, notes: list[Note]) -> tuple[Graph, int]:
    """Record deletions. Gives the graph without the rows, and how many it had."""
    model = state.model
    frames = _frames(model, rows)
    for name, frame in frames.items():
        if not model.tables[name].schema.key:
            frames[name] = _every_copy(model.tables[name], frame, state.graph)
    nodes = [np.empty(0, np.int32)]
    described = log.tables()
    for name, digests in _identify(model, frames).items():
        log.delete([*_other_digests(model.tables[name], described, frames[name]), (model.tables[name], digests)])
        nodes.append(state.graph.find(digests))
    named = np.concatenate(nodes)
    present = named[state.graph.has_rows(named)]
    if absent := len(named) - len(present):
        notes.append(Note("unmatched", "rows", f"{absent:,} keys name no row", absent))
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


def is_retry(log: Transaction, request_id: str | None, action: Action, rows: RowsByTable) -> bool:
    """Whether this request has been applied already. If not, the transaction now says that it has."""
    if request_id is None:
        return False
    content = [action, sorted((name, [sorted(row.items()) for row in table]) for name, table in rows.items())]
    receipt = Receipt(name=_hash(str(request_id)), content=_hash(content))
    earlier = log.receipt(receipt.name)
    if earlier is None:
        log.keep_receipt(receipt)
    elif earlier != receipt:
        raise RequestError("This request id was used for a different request. Give each its own.", 409)
    return earlier is not None


def _hash(content: object) -> bytes:
    return hashlib.sha256(to_json(content)).digest()[:16]


def _frames(model: ServedModel, rows: RowsByTable) -> dict[str, pl.DataFrame]:
    return {name: store.checked_frame(table, model.validator.columns[name]) for name, table in rows.items()}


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
    model: ServedModel,
    log: Log,
    name: str,
    rows: Sequence[store.Row],
    digests: np.ndarray,
    arrival: int,
    *,
    is_patch: bool,
) -> tuple[list[Write], list[bool]]:
    """A write for each row, and whether it is news. One that is not is dropped, so sending it again changes nothing."""
    table = model.tables[name]
    identities = as_identities(digests)
    writes = []
    is_news = []
    for row, identity, before in zip(rows, identities, log.newest(name, identities), strict=True):
        values = next_values(before, row, () if is_patch else table.labels)
        whole = not is_patch or (before is not None and before.whole)
        writes.append(Write(name, identity, values, arrival, model.bundle.description.steps, whole, is_patch))
        is_news.append(before is None or before.values != values or before.whole != whole)
    if not table.schema.key:  # equal rows are told apart by their order, so they have to be replayed together
        is_news = [any(is_news)] * len(rows)
    return writes, is_news


def _with_puts(
    description: Description,
    graph: Graph,
    frames: Frames,
    writes: Mapping[str, Sequence[Write]],
    is_news: Mapping[str, Sequence[bool]],
    notes: list[Note],
) -> Graph:
    """What `apply_writes` would give for the writes that are news, from the request's frames, which are at hand."""
    news = {}
    received = {}
    restart = {}
    for name, frame in frames.items():
        kept = [write for write, is_new in zip(writes[name], is_news[name], strict=True) if is_new]
        if kept:
            news[name] = frame if len(kept) == frame.height else frame.filter(list(is_news[name]))
            received[name] = np.array([write.received for write in kept])
            restart[name] = np.array([write.restarts for write in kept])
    plan = description.ingest_plan
    return ingest.receive(plan, graph, news, notes, received=received, restart=restart, count_dangling=False).graph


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


def _other_digests(
    table: StoredTable, described: Sequence[StoredTable], frame: pl.DataFrame
) -> list[tuple[StoredTable, np.ndarray]]:
    """The rows' digests as every new fit makes them, and as each model that the store has served did."""
    others = {other.digest_scheme: other for other in described if other.name == table.name}
    by_name = replace(table, salt=table_salt(table.name))
    others[by_name.digest_scheme] = by_name
    others.pop(table.digest_scheme, None)
    digests = []
    for other in others.values():
        if other.schema.key == table.schema.key and set(other.identifying) <= set(frame.columns):
            with suppress(DataError):  # such a model could not have held these values
                digests.append((other, other.identify(frame)))
    return digests
