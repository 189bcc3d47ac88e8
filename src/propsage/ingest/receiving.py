"""Later rows and labels, joined to the graph that a model remembers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from propsage.errors import Note, plural
from propsage.graph import Graph
from propsage.ingest.growth import add_tables, note_links, remove_rows
from propsage.ingest.identity import identify
from propsage.ingest.merging import Write
from propsage.ingest.parsing import Parsed, parse, parse_tables
from propsage.ingest.plan import Frames, IngestPlan
from propsage.tables import Versions


@dataclass(frozen=True, eq=False)
class Received:
    """A graph, and the frames whose rows have just joined it."""

    graph: Graph
    frames: Frames
    nodes: Mapping[int, np.ndarray]  # by table number, int32 [the frame's rows]
    before: "Received | None" = None  # a store's rows, if those joined the graph first


def receive(
    plan: IngestPlan,
    graph: Graph,
    frames: Frames,
    notes: list[Note],
    *,
    received: Mapping[str, np.ndarray] | None = None,
    restart: Mapping[str, np.ndarray] | None = None,
    complete: Collection[str] = (),
    count_dangling: bool = True,
) -> Received:
    """Add whole rows to a graph. Each replaces the row with its key, but keeps that one's label if it brings none.

    Args:
        plan: How the model reads rows.
        graph: What it has so far.
        frames: The rows, by table. Keys are distinct within each.
        notes: Collects whatever is dropped, coerced or unmatched.
        received: By table, the time of the newest example that was scored before each row came. No example up to
            that time sees the row, and those keep the values that it replaces.
        restart: By table, the rows whose old values are dropped all the same, as they are new examples themselves.
        complete: The tables that are given in full, so that their other rows go: a derived fact can cease to hold.
        count_dangling: Whether to note the links that name no row.
    """
    received = received or {}
    numbers = plan.layout.numbers
    tables = parse_tables(frames, plan, {name: _arriving(times) for name, times in received.items()}, notes)
    writes = {
        numbers[name]: Write(received=times, restart=(restart or {}).get(name)) for name, times in received.items()
    }
    graph, nodes = add_tables(graph, tables, plan, notes, writes)
    for name in complete:
        remembered = np.flatnonzero((graph.base.table == numbers[name]) & (graph.base.version_of < 0))
        graph = remove_rows(graph, np.setdiff1d(remembered, nodes[numbers[name]]).astype(np.int32))
    note_links(graph, tables, nodes, plan.schema.tables if count_dangling else (), notes)
    _note_ignored(tables, plan, notes)
    return Received(graph, frames, nodes)


def amend(
    plan: IngestPlan,
    graph: Graph,
    name: str,
    frame: pl.DataFrame,
    notes: list[Note],
    received: np.ndarray | None = None,
) -> Graph:
    """Change the frame's columns in the rows that it names by key. An empty label takes one away.

    Rows that the graph lacks are passed over. `received` is as for `receive`.
    """
    table = plan.schema.tables[name]
    number = plan.layout.numbers[name]
    exists = graph.has_rows(graph.find(identify(frame, name, table, (), plan.layout.tables[number].salt)))
    if not exists.any():
        return graph
    if not exists.all():
        frame = frame.filter(exists)
        received = None if received is None else received[exists]
    absent = [pl.lit(None, pl.String).alias(column) for column in table.used if column not in frame]
    # The absent columns are no news, so what is noted of them is dropped.
    rows = parse(frame.with_columns(absent), name, plan, [], None if received is None else _arriving(received))
    rows = replace(rows, absent=frozenset(table.used).difference(frame.columns))
    return add_tables(graph, [rows], plan, notes, {number: Write(columns=frame.columns, received=received)})[0]


def _arriving(received: np.ndarray) -> Versions:
    nothing = np.empty(0, np.int64)
    return Versions(received, _NO_ROWS, nothing, nothing)


_NO_ROWS = pl.DataFrame()


def _note_ignored(tables: list[Parsed], plan: IngestPlan, notes: list[Note]) -> None:
    for rows in tables:
        for link in sorted(plan.ignored_links & rows.links.keys()):
            if count := len(rows.links[link].rows):
                text = (
                    f"{plural(count, 'link is', 'links are')} ignored, as training saw none of the kind. Fit "
                    "again to use such links"
                )
                notes.append(Note("warning", plan.layout.link_name(link), text, count))
