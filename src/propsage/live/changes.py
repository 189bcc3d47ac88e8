"""What a request does to the store's entries and to the graph. Nothing here writes or publishes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from propsage.bundle import Description
from propsage.errors import DataError, Note, RequestError
from propsage.graph import Graph
from propsage.live.form import Form
from propsage.live.keeper import State
from propsage.live.replay import digests_of
from propsage.live.storage import Entry, Storage
from propsage.sources.store import Row

Tables = dict[str, list[Row]]
Entries = dict[str, dict[bytes, Entry]]


@dataclass(frozen=True, eq=False)
class Grown:
    graph: Graph
    frames: dict[str, pl.DataFrame]
    nodes: dict[int, np.ndarray]


def grow(state: State, rows: Tables, notes: list[Note]) -> Grown:
    form = state.model.form
    frames = {name: form.checked_frame(name, table) for name, table in rows.items() if table}
    try:
        graph, nodes = prediction.receive(form.description, state.graph, frames, notes, dangling=False)
    except DataError:
        for name in frames:  # to say where
            identify(form, name, rows[name])
        raise
    return Grown(graph, frames, nodes)


def add(state: State, storage: Storage, rows: Tables, notes: list[Note]) -> tuple[Grown, Entries]:
    grown, numbers = grow(state, rows, notes), state.graph.layout.numbers
    digests = {name: grown.graph.reader(grown.nodes[numbers[name]]).get("digest") for name in rows}
    entries = _entries(state, storage, rows, digests, _added)
    if any(
        entries[name][key] != Entry(row, None)
        for name in rows
        for key, row in zip(entries[name], rows[name], strict=True)
    ):
        grown = _applied(state, entries, notes)
    return grown, entries


def change(state: State, storage: Storage, rows: Tables, notes: list[Note]) -> tuple[Grown, Entries]:
    digests = {name: identify(state.model.form, name, table) for name, table in rows.items()}
    for name in rows:
        for row in np.flatnonzero(~prediction.has_rows(state.graph, state.graph.find(digests[name]))).tolist():
            raise RequestError(f"{name}[{row}] names no known row. Add it whole first.", 404, table=name, row=row)
    entries = _entries(state, storage, rows, digests, _changed)
    return _applied(state, entries, notes), entries


def _entries(
    state: State, storage: Storage, rows: Tables, digests: Mapping[str, np.ndarray], edit: Callable[..., Entry]
) -> Entries:
    entries, description = {}, state.model.bundle.description
    for name, table in rows.items():
        keys = [digest.tobytes() for digest in digests[name]]
        found = zip(keys, storage.entries(keys), table, strict=True)
        entries[name] = {key: edit(description, name, old, row) for key, old, row in found}
    return entries


def identify(form: Form, name: str, rows: list[Row]) -> np.ndarray:
    """The rows' digests. A key that comes twice is refused, since either row could be meant."""
    key = form.description.schema.tables[name].key
    try:
        return digests_of(form.description, name, form.frame(name, rows, key or None))
    except DataError as error:
        raise RequestError(str(error), table=name, field="+".join(key)) from None


def _added(description: Description, name: str, old: Entry | None, row: Row) -> Entry:
    """A row replaces any other with its key, but keeps that one's label if it has none itself."""
    if old is None:
        return Entry(row, None)
    absent = {column for column in description.question.hidden(name) if row.get(column) is None}
    whole = row | {column: value for column, value in (old.whole or {}).items() if column in absent}
    patch = {column: value for column, value in (old.patch or {}).items() if column in absent}
    if patch and (time := description.question.label_time) and whole.get(time) is not None:
        patch[time] = whole[time]
    return Entry(whole, _keyed(description, name, row, patch))


def _changed(description: Description, name: str, old: Entry | None, values: Row) -> Entry:
    """Changes go into a stored row. Those to its label stay in a patch too, as the model may remember another."""
    target, patch = description.question, ((old and old.patch) or {}) | values
    if name == target.table and target.label_time and values.get(target.column, "") is None:
        patch[target.label_time] = None
    if old is None or old.whole is None:
        return Entry(None, patch)
    labels = {column: value for column, value in patch.items() if column in target.hidden(name)}
    if labels and target.label_time and old.whole.get(target.label_time) is not None:
        labels.setdefault(target.label_time, old.whole[target.label_time])
    return Entry(old.whole | values | labels, _keyed(description, name, values, labels))


def _keyed(description: Description, name: str, row: Row, patch: Row) -> Row | None:
    return {column: row[column] for column in description.schema.tables[name].key} | patch if patch else None


def _applied(state: State, entries: Entries, notes: list[Note]) -> Grown:
    """The graph as a replay of these entries would leave it."""
    form = state.model.form
    whole = {name: [entry.whole for entry in table.values() if entry.whole] for name, table in entries.items()}
    frames = {name: form.frame(name, table) for name, table in whole.items() if table}
    graph, nodes = prediction.receive(form.description, state.graph, frames, notes, dangling=False)
    for name, table in entries.items():
        groups: dict[tuple[str, ...], list[Row]] = {}
        for entry in table.values():
            if entry.patch:
                groups.setdefault(tuple(sorted(entry.patch)), []).append(entry.patch)
        for columns, patches in groups.items():
            graph = prediction.amend(form.description, graph, name, form.frame(name, patches, columns), notes)
    return Grown(graph, frames, nodes)
