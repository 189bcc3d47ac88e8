"""Later rows and labels, joined to the graph that a model remembers."""

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from propsage import construct, tasks, values
from propsage.arrays import spool
from propsage.arrays.ragged import Ragged
from propsage.bundle import Description, Target
from propsage.errors import Note
from propsage.graph import ALWAYS, NEVER, Graph, Rows
from propsage.layout import Layout
from propsage.schema import Schema

Frames = Mapping[str, pl.DataFrame]


def parse_tables(
    frames: Frames, schema: Schema, layout: Layout, target: Target, notes: list[Note]
) -> list[construct.Parsed]:
    tables = target.widen(schema).tables
    return [
        construct.parse(frames[name], name, tables[name], layout, target.hidden(name), notes)
        for name in layout.numbers
        if name in frames and name in tables
    ]


def read_target(frame: pl.DataFrame, schema: Schema, target: Target, notes: list[Note]) -> pl.Series:
    """The frame's labels, typed, and null where it has none."""
    table = target.examples or schema.tables[target.table]
    kind = tasks.task_kind(table.columns[target.column], target.place)
    return tasks.read_labels(frame[target.column], kind, target.place, table.formats.get(target.column), notes)


def store_labels(
    graph: Graph, nodes: np.ndarray, truth: np.ndarray, known: np.ndarray | None, task: tasks.Task, base: bool = False
) -> Graph:
    """`known` gives the label times, if the model has them. With `base`, the labels go there and not in the overlay."""
    if known is None:
        reader = graph.reader(nodes)
        dated = np.array([table.dated for table in graph.layout.tables])[reader.get("table")]
        known = np.where(dated & (reader.get("time") == ALWAYS), NEVER, ALWAYS)  # a delay needs a time to count from
    labels = Ragged.collect(task.as_inputs(truth[span]) for span in spool.spans(len(truth)))
    return (construct.with_labels if base else construct.set_labels)(graph, nodes, labels, known)


def label_times(frame: pl.DataFrame, schema: Schema, target: Target, notes: list[Note]) -> np.ndarray | None:
    """When each row's label became known. One with no such time is never an input."""
    if target.label_time is None:
        return None
    if target.label_time not in frame.columns:
        return np.full(frame.height, NEVER)
    spelling = schema.tables[target.table].formats.get(target.label_time)
    times = construct.read_times(frame[target.label_time], f"{target.table}.{target.label_time}", spelling, notes)
    return values.filled(times, NEVER)


def _retract(graph: Graph, table: int, nodes: Mapping[int, np.ndarray]) -> Graph:
    base = graph.base
    gone = np.setdiff1d(np.flatnonzero(base.table == table), nodes[table]).astype(np.int32)
    stubs = Rows.stubs(base.table[gone], base.digest[gone], base.time[gone], base.parts.shape[1])
    return graph.with_rows(gone, stubs) if len(gone) else graph


def receive(
    description: Description,
    graph: Graph,
    frames: Frames,
    notes: list[Note],
    labels: bool = True,
    whole: Collection[str] = (),
    dangling: bool = True,
) -> tuple[Graph, dict[int, np.ndarray]]:
    """A graph with these rows in it too, and the nodes of each table's rows.

    The `whole` tables are given in full, so their other remembered rows go: a derived fact can cease to hold.
    Links to absent rows are counted unless `dangling` is false.
    """
    target = description.target
    tables = parse_tables(frames, description.schema, description.layout, target, notes)
    graph, nodes = construct.add_tables(graph, tables, description.encoding, notes)
    for name in whole:
        graph = _retract(graph, description.layout.numbers[name], nodes)
    construct.note_links(graph, tables, nodes, set(description.schema.tables if dangling else ()), notes)
    ignored = {description.layout.relations[relation].link for relation in description.scope.ignored}
    for rows in tables:
        for link in sorted(ignored & rows.links.keys()):
            if count := len(rows.links[link][0]):
                text = f"{count:,} links are ignored, as training saw none of their kind. Fit again to use them"
                notes.append(Note("warning", description.layout.link_name(link), text, count))

    frame = frames.get(target.table)
    if labels and target.examples is None and frame is not None and _has_values(frame, target.column):
        filled, given = values.present(read_target(frame, description.schema, target, notes))
        frame = frame if len(filled) == frame.height else frame[filled]
        labelled, known = nodes[description.scope.table][filled], label_times(frame, description.schema, target, notes)
        if known is not None:  # a label sent again without its time keeps the one it had
            known = np.where(known == NEVER, graph.reader(labelled).get("known"), known)
        truth = description.task.truth(given, target.place, notes)
        graph = store_labels(graph, labelled, truth, known, description.task)
    return graph, nodes


def _has_values(frame: pl.DataFrame, column: str) -> bool:
    return column in frame.columns and frame[column].null_count() < frame.height


def amend(description: Description, graph: Graph, name: str, frame: pl.DataFrame, notes: list[Note]) -> Graph:
    """The graph with the frame's columns changed in the rows that it names by key. An empty label takes one away.

    Rows that the graph lacks are passed over.
    """
    table, target = description.schema.tables[name], description.target
    whole = frame.with_columns(pl.lit(None, pl.String).alias(column) for column in table.used if column not in frame)

    def parse(rows: pl.DataFrame) -> construct.Parsed:
        return construct.parse(rows, name, table, description.layout, target.hidden(name), [])

    nodes = graph.find((rows := parse(whole)).digests)
    if not (found := has_rows(graph, nodes)).all():
        frame, rows, nodes = frame.filter(found), parse(whole.filter(found)), nodes[found]
    if set(frame.columns) - {*table.key, *target.hidden(name)}:
        graph = construct.amend_table(graph, rows, frame.columns, table.time, description.encoding, notes)
    if name != target.table or target.examples is not None:
        return graph
    known = label_times(frame, description.schema, target, notes)
    if known is not None and target.label_time not in frame.columns:
        known = graph.reader(nodes).get("known")
    if target.column in frame:
        filled, given = values.present(read_target(frame, description.schema, target, notes))
        graph = construct.set_labels(graph, nodes, Ragged.empty(len(nodes), np.float32), np.full(len(nodes), NEVER))
        truth = description.task.truth(given, target.place, notes)
        return store_labels(graph, nodes[filled], truth, None if known is None else known[filled], description.task)
    labels = graph.reader(nodes).get("labels")
    return (
        graph if known is None else construct.set_labels(graph, nodes, labels, np.where(labels.lengths, known, NEVER))
    )


def has_rows(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """Whether each answer of `graph.find` is a row, and not a bare key or nothing."""
    found = nodes >= 0
    found[found] = ~graph.reader(nodes[found]).get("stub")
    return found
