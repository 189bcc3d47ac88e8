"""Later rows and labels, joined to the graph that a model remembers."""

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from propsage import construct, tasks
from propsage.bundle import Bundle, Target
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
    graph: Graph, nodes: np.ndarray, truth: np.ndarray, known: np.ndarray | None, task: tasks.Task
) -> Graph:
    """`known` gives the label times, if the model has them."""
    if known is None:
        reader = graph.reader(nodes)
        dated = np.array([table.dated for table in graph.layout.tables])[reader.get("table")]
        known = np.where(dated & (reader.get("time") == ALWAYS), NEVER, ALWAYS)  # a delay needs a time to count from
    return construct.set_labels(graph, nodes, task.as_inputs(truth), known)


def label_times(frame: pl.DataFrame, schema: Schema, target: Target, notes: list[Note]) -> np.ndarray | None:
    """When each row's label became known. One with no such time is never an input."""
    if target.label_time is None:
        return None
    if target.label_time not in frame.columns:
        return np.full(frame.height, NEVER)
    spelling = schema.tables[target.table].formats.get(target.label_time)
    times = construct.read_times(frame[target.label_time], f"{target.table}.{target.label_time}", spelling, notes)
    return times.fill_null(NEVER).to_numpy(writable=True)


def _retract(graph: Graph, table: int, nodes: Mapping[int, np.ndarray]) -> Graph:
    base = graph.base
    gone = np.setdiff1d(np.flatnonzero(base.table == table), nodes[table]).astype(np.int32)
    stubs = Rows.stubs(base.table[gone], base.digest[gone], base.time[gone], base.parts.shape[1])
    return graph.with_rows(gone, stubs) if len(gone) else graph


def receive(
    bundle: Bundle, frames: Frames, notes: list[Note], labels: bool = True, whole: Collection[str] = ()
) -> tuple[Graph, dict[int, np.ndarray]]:
    """The remembered graph with these rows in it, and the nodes of each table's rows. The model is not changed.

    The `whole` tables are given in full, so their other remembered rows go: a derived fact can cease to hold.
    """
    description, target = bundle.description, bundle.description.target
    tables = parse_tables(frames, description.schema, description.layout, target, notes)
    graph, nodes = construct.add_tables(bundle.graph, tables, description.encoding, notes)
    for name in whole:
        graph = _retract(graph, description.layout.numbers[name], nodes)
    construct.note_links(graph, tables, set(description.schema.tables), notes)
    ignored = {description.layout.relations[relation].link for relation in description.scope.ignored}
    for rows in tables:
        for link in sorted(ignored & rows.links.keys()):
            if count := len(rows.links[link][0]):
                text = f"{count:,} links are ignored, as training saw none of their kind. Fit again to use them"
                notes.append(Note("warning", description.layout.link_name(link), text, count))

    frame = frames.get(target.table, pl.DataFrame())
    if labels and target.examples is None and target.column in frame.columns:
        given = read_target(frame, description.schema, target, notes)
        filled = np.flatnonzero(given.is_not_null().to_numpy())
        labelled, known = (
            nodes[description.scope.table][filled],
            label_times(frame[filled], description.schema, target, notes),
        )
        if known is not None:  # a label sent again without its time keeps the one it had
            known = np.where(known == NEVER, graph.reader(labelled).get("known"), known)
        truth = description.task.truth(given.drop_nulls(), target.place, notes)
        graph = store_labels(graph, labelled, truth, known, description.task)
    return graph.tidied(), nodes
