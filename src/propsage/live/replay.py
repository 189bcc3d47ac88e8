"""Applies a store's log to a model's graph. Starting, a new model, compaction and `predict` all go through here."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import polars as pl

from propsage import ingest, store
from propsage.arrays.digests import find_among
from propsage.bundle import Bundle, Description
from propsage.errors import Note, StoreError, argument
from propsage.graph import Graph
from propsage.ingest import Received
from propsage.live.short_path import MOST_ROWS, ShortPath
from propsage.questions import NODE
from propsage.sources.stores import Location
from propsage.store import Bookmark, Log, StoredTable, Tombstones, Write
from propsage.tables import match_name

# Each round copies the overlay, so a large one is compacted if more than a few rounds are left.
_FEW_ROUNDS = 8
_SMALL_OVERLAY = 4096


def stored_tables(description: Description) -> dict[str, StoredTable]:
    """The model's tables as a store describes them."""
    layout = description.layout
    return {
        name: StoredTable(
            name=name,
            salt=layout.tables[layout.numbers[name]].salt,
            schema=table,
            labels=tuple(sorted(description.question.hidden(name))),
        )
        for name, table in description.schema.tables.items()
    }


def starting_point(description: Description, log: Log) -> Bookmark:
    """How much of the log the model's own graph holds: what its fit read, if that was this same store."""
    bookmark = Bookmark.parse(description.bookmark)
    return bookmark if log.holds(bookmark) else Bookmark()


def check_keys(description: Description, log: Log) -> None:
    """Refuse a model that would know the stored rows by other columns."""
    for name, stored in store.newest_descriptions(log.tables()).items():
        table = description.schema.tables.get(name)
        if table is not None and table.key != stored.schema.key and next(log.writes(table=name), None):
            raise StoreError(
                f"The stored rows of {name} have the key {'+'.join(stored.schema.key) or 'none'}, and this model's is "
                f"{'+'.join(table.key) or 'none'}. Fit with the same key, or choose another {argument('store')}."
            )


def replay(
    bundle: Bundle, graph: Graph, log: Log, after: int, notes: list[Note], short_path: ShortPath | None = None
) -> Graph:
    """The graph with every deletion and write that the log has after a position.

    A stored value that the model cannot read is a StoreError. But once the model has been served from this store, one
    that another model wrote beside it must not stop it, and is left empty with a note.
    """
    description = bundle.description
    if tombstones := log.tombstones(after):
        graph = ingest.remove_rows(graph, deleted_nodes(bundle, graph, tombstones, notes))
    chunks = log.writes(after)
    first = list(islice(chunks, 2))
    if not first:
        return graph
    if short_path is not None and len(first) == 1 and (grown := _appended(short_path, graph, first[0])) is not None:
        return grown
    described = log.tables()
    served = [name for name, table in stored_tables(description).items() if table in described]
    return apply_writes(description, graph, chain(first, chunks), notes, served)


def _appended(short_path: ShortPath, graph: Graph, writes: Sequence[Write]) -> Graph | None:
    """The graph with a few writes of new rows, which is what another server has usually made."""
    if len(writes) > MOST_ROWS or any(write.is_patch for write in writes):
        return None
    arrivals = store.arrival_times(writes, short_path.plan.schema.tables.values()).tolist()
    rows = defaultdict(list)
    received = defaultdict(list)
    for write, arrival in zip(writes, arrivals, strict=True):
        rows[write.table].append(write.values)
        received[write.table].append(arrival)
    appended = short_path.receive(graph, rows, received)
    return None if appended is None else appended.graph


def replay_store(bundle: Bundle, location: Location, notes: list[Note]) -> Received:
    """The model's graph with a store applied, and the newest values of the whole rows in that store."""
    description = bundle.description
    with store.reading(location) as log:
        check_keys(description, log)
        graph = replay(bundle, bundle.graph, log, starting_point(description, log).position, notes)
        return stored_rows(description, graph.compacted_if_slow(), log)


def stored_rows(description: Description, graph: Graph, log: Log) -> Received:
    """The newest values of the whole rows in a store, with their nodes in a graph that has had it applied."""
    frames = {}
    nodes = {}
    for name, table in stored_tables(description).items():
        if (frame := _newest_rows(table, log)) is not None:
            own = graph.find(table.identify(frame))
            is_row = graph.has_rows(own)
            frames[name] = frame.filter(is_row)
            nodes[graph.layout.numbers[name]] = own[is_row]
    return Received(graph, frames, nodes)


def _newest_rows(table: StoredTable, log: Log) -> pl.DataFrame | None:
    """In the order of their last writes."""
    frames = []
    identities: list[bytes] = []
    columns = store.columns_of(table.schema)
    for writes in log.writes(table=table.name):
        whole = [write for write in writes if write.whole]
        frames.append(store.as_frame([write.values for write in whole], columns, table.name, []))
        identities += [write.identity for write in whole]
    return pl.concat(frames).filter(pl.Series(identities).is_last_distinct()) if identities else None


def deleted_nodes(bundle: Bundle, graph: Graph, tombstones: Sequence[Tombstones], notes: list[Note]) -> np.ndarray:
    """The rows that were deleted, in the model's graph or one that grew from it.

    A deletion whose digests are all of other kinds than the model's is looked for among the plain keys that it keeps.
    Failing that it is noted, since the row may be back.
    """
    nodes = [np.empty(0, np.int32)]
    tables = stored_tables(bundle.description)
    for name, table in tables.items():
        own = [each for each in tombstones if match_name(each.table.name, tables) == name]
        unapplied = {position for each in own for position in each.positions.tolist()}
        for each in sorted(own, key=lambda each: each.table.digest_scheme != table.digest_scheme):
            if each.table.digest_scheme == table.digest_scheme:
                nodes.append(graph.find(each.digests))
            elif name in bundle.keys and table.schema.key and each.table.schema.key == table.schema.key:
                if not unapplied.isdisjoint(each.positions.tolist()):
                    nodes.append(_deleted_keys(bundle.keys[name], each))
            else:
                continue
            unapplied.difference_update(each.positions.tolist())
        if unapplied:
            text = (
                f"{len(unapplied):,} rows were deleted under a model that knew them by other digests, so this one has "
                "them again if its data did. Fit it with the store among the data, which leaves them out"
            )
            notes.append(Note("warning", name, text, len(unapplied)))
    distinct = np.unique(np.concatenate(nodes))
    return distinct[graph.has_rows(distinct)]


def _deleted_keys(keys: pl.DataFrame, tombstones: Tombstones) -> np.ndarray:
    digests = tombstones.table.identify(keys)
    is_deleted = find_among(tombstones.digests, digests) >= 0
    return keys[NODE].to_numpy()[is_deleted]


@dataclass
class _Batch:
    """Writes that enter a graph in one call: they have one table and the same columns, and distinct keys."""

    frames: list[pl.DataFrame] = field(default_factory=list)
    received: list[np.ndarray] = field(default_factory=list)
    restarts: list[bool] = field(default_factory=list)


# A table, and the columns that some patches name or None for whole rows.
_Shape = tuple[str, tuple[str, ...] | None]


def apply_writes(
    description: Description,
    graph: Graph,
    chunks: Iterable[Sequence[Write]],
    notes: list[Note],
    lenient: Collection[str] = (),
) -> Graph:
    """The graph with these writes. They go in rounds: every row's first write, then every second write, and so on.

    In the `lenient` tables, a value that cannot be read is left empty.
    """
    rounds = _in_rounds(description, chunks, notes, lenient)
    plan = description.ingest_plan
    for number, batches in enumerate(rounds):
        if len(rounds) - number > _FEW_ROUNDS and len(graph.overlaid) > max(_SMALL_OVERLAY, len(graph.base) // 8):
            graph = graph.compacted()
        whole = {name: batch for (name, patched), batch in batches.items() if patched is None}
        graph = ingest.receive(
            plan,
            graph,
            {name: pl.concat(batch.frames, rechunk=True) for name, batch in whole.items()},
            notes,
            received={name: np.concatenate(batch.received) for name, batch in whole.items()},
            restart={name: np.array(batch.restarts) for name, batch in whole.items()},
        ).graph
        for (name, patched), batch in batches.items():
            if patched is not None:
                frame = pl.concat(batch.frames, rechunk=True)
                graph = ingest.amend(plan, graph, name, frame, notes, np.concatenate(batch.received))
    return graph


def _in_rounds(
    description: Description, chunks: Iterable[Sequence[Write]], notes: list[Note], lenient: Collection[str]
) -> list[dict[_Shape, _Batch]]:
    tables = description.schema.tables
    columns = {name: store.columns_of(table) for name, table in tables.items()}
    rounds: defaultdict[int, dict[_Shape, _Batch]] = defaultdict(dict)
    earlier_writes: defaultdict[str, Counter[bytes]] = defaultdict(Counter)
    for writes in chunks:
        groups: defaultdict[tuple[int, _Shape], list[Write]] = defaultdict(list)
        for write in writes:
            counts = earlier_writes[write.table]
            if write.table in tables:
                patched = tuple(filter(write.values.__contains__, columns[write.table])) if write.is_patch else None
                groups[counts[write.identity], (write.table, patched)].append(write)
            counts[write.identity] += 1
        for (number, (name, patched)), group in groups.items():
            named = {column: columns[name][column] for column in patched or columns[name]}
            batch = rounds[number].setdefault((name, patched), _Batch())
            rows = [write.values for write in group]
            batch.frames.append(store.as_frame(rows, named, name, notes if name in lenient else None))
            batch.received.append(store.arrival_times(group, description.ingest_plan.schema.tables.values()))
            batch.restarts += [write.restarts for write in group]
    for name, counts in earlier_writes.items():
        if name not in tables:
            notes.append(Note("dropped", name, "the store has rows of this table, and the model does not", len(counts)))
    return [rounds[number] for number in sorted(rounds)]
