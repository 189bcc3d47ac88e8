"""Adds parsed rows to a graph, and removes rows. A fit starts from an empty graph, so there is one way in."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby

import numpy as np
import polars as pl

from propsage import values
from propsage.arrays import spool
from propsage.arrays.digests import NO_TABLE, digest_keys
from propsage.arrays.ragged import Ragged, gather
from propsage.errors import Note, plural
from propsage.graph import ALWAYS, NEVER, Graph, Layout, Rows
from propsage.graph.rows import Column
from propsage.graph.visibility import visible_times
from propsage.ingest.encoders import encode
from propsage.ingest.inheritance import dependants, inherit_times
from propsage.ingest.merging import Write, merge
from propsage.ingest.numbering import number_keys
from propsage.ingest.parsing import Parsed
from propsage.ingest.plan import IngestPlan
from propsage.ingest.recording import as_entries
from propsage.ingest.versions import is_first
from propsage.tasks import Task


def add_tables(
    graph: Graph,
    tables: Sequence[Parsed],
    plan: IngestPlan,
    notes: list[Note],
    writes: Mapping[int, Write] | None = None,
) -> tuple[Graph, dict[int, np.ndarray]]:
    """A graph with these rows in it too, and for each table the nodes of its frame's rows.

    A row replaces the one with its key, but for its partitions and for a label that it lacks, unless the table's
    entry in `writes` says otherwise. If the plan has no encoding yet, rows have no values until `attach_values`.
    """
    if not tables:
        return graph, {}
    layout = graph.layout
    links = {link: parents.digests for rows in tables for link, parents in rows.links.items()}
    keys = [(rows.table, rows.digests) for rows in tables] + [(layout.links[at].parent, links[at]) for at in links]
    expected = sum(map(len, tables)) + min(sum(map(len, links.values())), spool.PIECE)
    numbered, stubs = number_keys(graph, keys, expected)
    table_nodes = numbered[: len(tables)]
    parents = dict(zip(links, numbered[len(tables) :], strict=True))

    # New keys are numbered in order of appearance, so those that have rows come first among the stubs.
    nodes = np.concatenate(table_nodes)
    is_old = nodes < len(graph)
    new_rows = len(nodes) - int(np.count_nonzero(is_old))
    bare_keys = np.arange(len(graph) + new_rows, len(graph) + len(stubs), dtype=np.int32)
    rows = stubs
    if new_rows < len(nodes):
        order = np.argsort(np.argsort(np.append(~is_old, np.ones(len(bare_keys), bool)), kind="stable"))
        rows = Rows.join([graph.reader(nodes[is_old]).rows(), stubs]).take(order)
    columns = _structure(tables, table_nodes, parents, rows, plan)
    if plan.encoding is not None:
        columns |= _values(tables, len(rows), plan, notes)
    grown = graph.with_rows(np.concatenate([nodes, bare_keys]), rows.with_columns(**columns))

    frame_nodes = {rows.table: own[: rows.height] for rows, own in zip(tables, table_nodes, strict=True)}
    redated = nodes[:0]
    if new_rows < len(nodes):
        for table, own in frame_nodes.items():
            grown = merge(graph, grown, table, own, (writes or {}).get(table, Write()), plan)
        grown, redated = _with_dependants(graph, grown, nodes[is_old])
    inherit_times(grown, np.concatenate([nodes, redated]), notes)
    return _with_made_labels(grown, nodes, plan), frame_nodes


def remove_rows(graph: Graph, nodes: np.ndarray) -> Graph:
    """Leave only the keys of these rows, as if no version of them had ever arrived."""
    if not len(nodes):
        return graph
    nodes = graph.with_versions(nodes)
    old = graph.reader(nodes)
    smaller = graph.with_rows(nodes, graph.stubs(old.get("table"), old.get("digest")))
    smaller, redated = _with_dependants(graph, smaller, nodes)
    inherit_times(smaller, redated, [])
    return smaller


def restore_rows(graph: Graph, original: Graph, nodes: np.ndarray) -> Graph:
    """Make some rows what they were in the compacted graph that this one grew from: for new ones, bare keys."""
    graph = remove_rows(graph, nodes)
    known = original.with_versions(nodes[nodes < len(original)])
    if not len(known):
        return graph
    restored, redated = _with_dependants(graph, graph.with_rows(known, original.base.take(known)), known)
    inherit_times(restored, np.concatenate([known, redated]), [])
    return restored


def forget_rows(graph: Graph, nodes: np.ndarray) -> Graph:
    """A compacted graph without some rows that nothing links to, or even their keys. Nodes keep their numbers."""
    tables = graph.reader(nodes).get("table")
    return graph.with_rows(
        nodes, graph.stubs(tables, digest_keys(pl.Series(nodes).cast(pl.String), NO_TABLE))
    ).compacted()


def attach_values(graph: Graph, tables: Sequence[Parsed], plan: IngestPlan, notes: list[Note]) -> Graph:
    """Give cells and labels to a compacted graph that was made from just these tables, before they had an encoding."""
    graph = graph.with_attached(**_values(tables, len(graph), plan, notes))
    if plan.make_labels is None:
        return graph
    return _with_made_labels(graph, np.arange(len(graph), dtype=np.int32), plan).compacted()


def with_labels(graph: Graph, nodes: np.ndarray, truth: np.ndarray, task: Task) -> Graph:
    """Give labels that came apart from the tables to some rows of a compacted graph, in all their versions."""
    versions = graph.base.versions.take(nodes)
    owners = np.concatenate([np.arange(len(nodes)), versions.rows])
    nodes = np.concatenate([nodes, versions.slots])
    labels = Ragged.collect(task.as_inputs(truth[span]) for span in spool.spans(len(truth)))
    places = np.arange(len(graph))
    places[nodes] = -1 - owners
    times = graph.base["label_time"].copy()
    times[nodes] = ALWAYS
    return graph.with_attached(labels=gather(graph.base["labels"], labels, places, None), label_time=spool.kept(times))


def note_links(
    graph: Graph,
    tables: Sequence[Parsed],
    nodes: Mapping[int, np.ndarray],
    described: Collection[str],
    notes: list[Note],
) -> None:
    """Count the links that are empty, and those that name no row of a `described` table."""
    layout = graph.layout
    for rows in tables:
        filled = np.zeros(len(layout.links), np.int64)
        bare = np.zeros(len(layout.links), np.int64)
        if described or len(rows.version_of) or any(layout.links[link].many for link in rows.links):
            for span in spool.spans(rows.height, spool.PIECE // 4):
                links = graph.reader(graph.versions_at(nodes[rows.table][span])).get("links")
                filled += np.bincount(links.slots[is_first(links.rows) | is_first(links.slots)], minlength=len(filled))
                bare += np.bincount(links.slots[graph.reader(links.values).get("stub")], minlength=len(bare))
        else:
            filled[list(rows.links)] = [len(parents.rows) for parents in rows.links.values()]
        links_of_rows = [link for link in rows.links if not layout.links[link].category]
        _note_empty(rows, links_of_rows, filled, layout, notes)
        for link in links_of_rows:
            place = layout.link_name(link)
            parent = layout.tables[layout.links[link].parent].name
            if parent in described and (dangling := int(bare[link])):
                text = (
                    f"{plural(dangling, 'value names', 'values name')} no row of {parent}; such a key is kept, "
                    "with no columns, until its row arrives"
                )
                notes.append(Note("unmatched", place, text, dangling))


def _note_empty(rows: Parsed, links: list[int], filled: np.ndarray, layout: Layout, notes: list[Note]) -> None:
    """`filled` counts the rows that have each link. The links by type of one column are counted together."""
    for _, same_column in groupby(links, lambda link: layout.links[link].columns):
        numbers = list(same_column)
        link = layout.links[numbers[0]]
        if (empty := rows.height - int(filled[numbers].sum())) > 0:
            unknown = f" or of a {link.when.column} that the schema lacks" if link.when else ""
            text = f"{plural(empty, 'value is', 'values are')} empty{unknown}, with nothing to link to"
            place = f"{layout.tables[rows.table].name}.{link.source.column_name}"
            notes.append(Note("dropped" if layout.is_edge[rows.table] else "unmatched", place, text, empty))


def _with_made_labels(graph: Graph, written: np.ndarray, plan: IngestPlan) -> Graph:
    """The graph with new labels for every version of the rows that were written, if the plan makes its own."""
    if plan.make_labels is None or plan.labels is None or plan.task is None:
        return graph
    nodes = graph.with_versions(written[graph.reader(written).get("table") == plan.layout.numbers[plan.labels.table]])
    if not len(nodes):
        return graph
    labels, times = plan.make_labels(plan.task, graph, nodes)
    filled, labels = values.present(plan.task.recognised(labels, plan.labels.label, []))
    inputs = plan.task.as_inputs(plan.task.truth(labels, plan.labels.label, [])).scatter(filled, len(nodes))
    return graph.with_rows(nodes, graph.reader(nodes).rows().with_columns(labels=inputs, label_time=times))


def _with_dependants(before: Graph, after: Graph, changed: np.ndarray) -> tuple[Graph, np.ndarray]:
    """The rows that took their times from the changed ones, and `after` with them written anew, to take them again."""
    nodes = dependants(before, changed)
    if len(nodes):
        nodes = np.union1d(nodes, after.with_versions(nodes)).astype(np.int32)
        after = after.with_rows(nodes, after.reader(nodes).rows())
    return after, nodes


def _structure(
    tables: Sequence[Parsed], nodes: list[np.ndarray], parents: dict[int, np.ndarray], rows: Rows, plan: IngestPlan
) -> dict[str, Column]:
    """The graph's own columns for the tables' rows, and then for the bare keys that `rows` ends with."""
    count = sum(map(len, tables))
    periods = [plan.layout.tables[table.table].period for table in tables]
    visible = (
        visible_times(table.times, table.arrivals, period) for table, period in zip(tables, periods, strict=True)
    )
    links = (piece for table in tables for piece in _links(table, parents))
    columns: dict[str, Column] = {
        "stub": np.arange(len(rows), dtype=np.int32) >= count,
        "time": spool.concatenate([*(table.times for table in tables), rows.time[count:]]),
        "arrival": spool.concatenate([*(table.arrivals for table in tables), rows.arrival[count:]]),
        "visible": spool.collect(chain(visible, [rows.visible[count:]])),
        "links": _padded(links, len(rows) - count, np.int32),
    }
    if plan.recorded:
        recorded = (as_entries(table.recorded, span) for table in tables for span in spool.spans(len(table)))
        columns["recorded"] = _padded(recorded, len(rows) - count, np.float64)
    if any(len(table.version_of) for table in tables) or len(rows.versions.slots):
        version_of = np.full(len(rows), -1, np.int32)
        versions = []
        start = 0
        for table, own in zip(tables, nodes, strict=True):
            later = slice(table.height, len(table))
            version_of[start:][later] = own[table.version_of]
            versions.append(Ragged.from_entries(len(table), table.version_of, own[later], table.since))
            start += len(table)
        columns |= {"version_of": version_of, "versions": _padded(versions, len(rows) - count, np.int64)}
    return columns


def _values(tables: Sequence[Parsed], size: int, plan: IngestPlan, notes: list[Note]) -> dict[str, Column]:
    """The cells and labels of the tables' rows, and then those of empty rows up to `size`."""
    assert plan.encoding is not None
    rest = size - sum(map(len, tables))
    names = [plan.layout.tables[rows.table].name for rows in tables]
    named = list(zip(tables, names, strict=True))
    cells = (piece for rows, name in named for piece in encode(rows, plan.encoding, name, notes))
    labels = (piece for rows in tables for piece in encode_labels(rows.labels, len(rows), plan, notes))
    label_times = (_label_times(rows, name, plan) for rows, name in named)
    return {
        "cells": _padded(cells, rest, np.float64),
        "labels": _padded(labels, rest, np.float32),
        "label_time": spool.collect(chain(label_times, [np.full(rest, NEVER)])),
    }


def _padded(pieces: Iterable[Ragged], empty_rows: int, dtype: type) -> Ragged:
    return Ragged.collect(chain(pieces, [Ragged.empty(empty_rows, dtype)]))


def encode_labels(labels: pl.Series | None, rows: int, plan: IngestPlan, notes: list[Note]) -> Iterator[Ragged]:
    """Typed labels as other examples read them, in pieces."""
    if labels is None or plan.labels is None or plan.task is None:
        yield Ragged.empty(rows, np.float32)
        return
    place = f"{plan.labels.table}.{plan.labels.label}"
    filled, labels = values.present(plan.task.recognised(labels, place, notes))
    truth = plan.task.truth(labels, place, notes)
    for span in spool.spans(rows):
        inside = slice(*filled.searchsorted([span.start, span.stop]))
        yield plan.task.as_inputs(truth[inside]).scatter(filled[inside] - span.start, span.stop - span.start)


def _label_times(rows: Parsed, name: str, plan: IngestPlan) -> np.ndarray:
    if rows.label_times is not None:
        return rows.label_times
    labels = plan.labels_of(name)
    return np.full(len(rows), ALWAYS if labels and not labels.time else NEVER)


def _links(rows: Parsed, parents: dict[int, np.ndarray]) -> Iterator[Ragged]:
    if not rows.links:
        yield Ragged.empty(len(rows), np.int32)
        return
    for span in spool.spans(len(rows), max(1, 2 * spool.PIECE // len(rows.links))):
        bounds = np.array([span.start, span.stop], np.int32)
        cuts = {link: slice(*given.rows.searchsorted(bounds)) for link, given in rows.links.items()}
        children = np.concatenate([rows.links[link].rows[cut] for link, cut in cuts.items()]) - span.start
        links = np.array(list(cuts), np.int32).repeat([cut.stop - cut.start for cut in cuts.values()])
        nodes = np.concatenate([parents[link][cut] for link, cut in cuts.items()])
        yield Ragged.from_entries(span.stop - span.start, children, links, nodes)
