"""Adds rows, bare keys and labels to a graph. Fitting starts from an empty one, so there is one way in."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from propsage.construct.encoders import encode
from propsage.construct.parsing import Parsed
from propsage.digests import number_distinct
from propsage.errors import Note
from propsage.graph import ALWAYS, CLOSED, NEVER, UNKNOWN, Graph, Rows
from propsage.layout import Encoding, Layout
from propsage.ragged import Ragged


def add_keys(graph: Graph, tables: np.ndarray, digests: np.ndarray) -> tuple[Graph, np.ndarray]:
    """The node for each key, in a graph that has a stub for every key that was new."""
    nodes, stubs = _number_keys(graph, tables, digests)
    return graph.with_rows(np.arange(len(graph), len(graph) + len(stubs), dtype=np.int32), stubs), nodes


def _number_keys(graph: Graph, tables: np.ndarray, digests: np.ndarray) -> tuple[np.ndarray, Rows]:
    """The node for each key, and stubs for the new ones, which continue the graph's numbering."""
    nodes = graph.find(digests)
    new = (nodes < 0).nonzero()[0]
    numbers, firsts = number_distinct(digests[new])
    nodes[new] = len(graph) + numbers
    return nodes, _stubs(graph, tables[new[firsts]], digests[new[firsts]])


def add_tables(
    graph: Graph, tables: Sequence[Parsed], encoding: Encoding | None, notes: list[Note]
) -> tuple[Graph, dict[int, np.ndarray]]:
    """Add rows, or replace those with the same keys, which keep their labels and partitions.

    Returns each table's nodes too. With no encoding yet, rows have no cells until `with_cells` fills them.
    """
    if not tables:
        return graph, {}
    layout, size = graph.layout, len(graph)
    links = [(link, *filled) for rows in tables for link, filled in rows.links.items()]
    named = [(rows.table, rows.digests) for rows in tables] + [
        (layout.links[link].parent, keys) for link, _, keys in links
    ]
    sizes = [len(digests) for _, digests in named]
    kinds = np.array([table for table, _ in named], np.int32).repeat(sizes)
    everyone, stubs = _number_keys(graph, kinds, np.concatenate([digests for _, digests in named]))
    found = [everyone[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
    nodes_of = {rows.table: nodes for rows, nodes in zip(tables, found, strict=False)}
    parents_of = {link: parents for (link, _, _), parents in zip(links, found[len(tables) :], strict=True)}

    nodes = np.concatenate(found[: len(tables)])
    # New keys are numbered in order of appearance, so those that have rows come first among the stubs.
    old = nodes < size
    filled = len(nodes) - int(np.count_nonzero(old))
    rows = stubs.head(filled)
    if filled < len(nodes):
        rows = Rows.join([graph.reader(nodes[old]).rows(), rows]).take(np.argsort(np.argsort(~old, kind="stable")))
    rows = replace(
        rows,
        stub=np.zeros(len(nodes), bool),
        time=np.concatenate([rows.times for rows in tables]),
        links=Ragged.join([_links(rows, parents_of) for rows in tables]),
        cells=_cells(tables, encoding, layout, notes),
    )
    if len(stubs) > filled:
        bare = np.arange(filled, len(stubs), dtype=np.int32)
        nodes, rows = np.concatenate([nodes, bare + np.int32(size)]), Rows.join([rows, stubs.take(bare)])
    heirs = _heirs(graph, nodes[nodes < size])
    if len(heirs) and len(heirs := np.setdiff1d(heirs, nodes)):
        nodes, rows = np.concatenate([nodes, heirs]), Rows.join([rows, graph.reader(heirs).rows()])
    graph = graph.with_rows(nodes, rows)
    _inherit_times(graph, notes)
    return graph, nodes_of


def amend_table(
    graph: Graph, rows: Parsed, given: Collection[str], time: str | None, encoding: Encoding, notes: list[Note]
) -> Graph:
    """Change the `given` columns of rows that the graph has. Their other columns were parsed as empty, and are kept."""
    layout, nodes = graph.layout, graph.find(rows.digests)
    old, links = graph.reader(nodes).rows(), dict(rows.links)
    for link in links:
        if layout.links[link].columns[0] not in given:
            had = old.links.slots == link
            links[link] = old.links.rows[had], graph.reader(old.links.values[had]).get("digest")
    graph = add_tables(
        graph, [replace(rows, links=links, times=rows.times if time in given else old.time)], encoding, notes
    )[0]

    changed, columns = np.zeros(encoding.size, bool), np.zeros(encoding.size, np.int64)
    for encoder in encoding.encoders:
        span = slice(encoder.first, encoder.first + encoder.size)
        changed[span], columns[span] = (time if encoder.calendar else encoder.column) in given, encoder.first
    new = graph.reader(nodes).rows()
    parts = [(cells, changed[cells.slots] == fresh) for cells, fresh in ((old.cells, False), (new.cells, True))]
    entries = ((cells.rows[kept], cells.slots[kept], cells.values[kept]) for cells, kept in parts)
    places, slots, numbers = map(np.concatenate, zip(*entries, strict=True))
    order = np.argsort(columns[slots], kind="stable")
    return graph.with_rows(
        nodes, replace(new, cells=Ragged.from_entries(len(nodes), places[order], slots[order], numbers[order]))
    )


def remove_rows(graph: Graph, nodes: np.ndarray) -> Graph:
    """Leave only the keys of these distinct nodes, as if their rows had never arrived."""
    old, heirs = graph.reader(nodes), np.setdiff1d(_heirs(graph, nodes), nodes)
    rows = Rows.join([_stubs(graph, old.get("table"), old.get("digest")), graph.reader(heirs).rows()])
    graph = graph.with_rows(np.concatenate([nodes, heirs]), rows)
    _inherit_times(graph, [])
    return graph


def _stubs(graph: Graph, tables: np.ndarray, digests: np.ndarray) -> Rows:
    """A dated row that has not arrived has an unknown time, and so have the children that would inherit it."""
    times = np.array([UNKNOWN if table.dated else ALWAYS for table in graph.layout.tables])[tables]
    return Rows.stubs(tables, digests, times, graph.base.parts.shape[1])


def with_cells(graph: Graph, tables: Sequence[Parsed], encoding: Encoding, notes: list[Note]) -> Graph:
    """Fill the cells of a graph that was made from just these tables, whose rows are its first nodes."""
    cells = _cells(tables, encoding, graph.layout, notes)
    cells = Ragged.join([cells, Ragged.empty(len(graph) - len(cells), np.float64)])
    return replace(graph, base=replace(graph.base, cells=cells))


def set_labels(graph: Graph, nodes: np.ndarray, labels: Ragged, known: np.ndarray) -> Graph:
    return (
        graph.with_rows(nodes, replace(graph.reader(nodes).rows(), labels=labels, known=known)) if len(nodes) else graph
    )


def _links(rows: Parsed, parents_of: dict[int, np.ndarray]) -> Ragged:
    if not rows.links:
        return Ragged.empty(len(rows), np.int32)
    children = [filled for filled, _ in rows.links.values()]
    links = np.array(list(rows.links)).repeat([len(filled) for filled in children])
    parents = np.concatenate([parents_of[link] for link in rows.links])
    return Ragged.from_entries(len(rows), np.concatenate(children), links, parents)


def _cells(tables: Sequence[Parsed], encoding: Encoding | None, layout: Layout, notes: list[Note]) -> Ragged:
    if encoding is None:
        return Ragged.empty(sum(map(len, tables)), np.float64)
    return Ragged.join([encode(rows, encoding, layout.tables[rows.table].name, notes) for rows in tables])


def _heirs(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """The rows whose time comes from these nodes, at any remove."""
    layout, heirs = graph.layout, [nodes[:0]]
    if not layout.dating_order:
        return heirs[0]
    shifts = np.array([[0 if layout.links[relation.link].dates else CLOSED for relation in layout.relations]])
    while len(nodes):
        runs = graph.runs(nodes, np.full(len(nodes), NEVER + 1), np.zeros(len(nodes), np.uint8), shifts)
        nodes = np.unique(graph.newest(runs, runs[:, 2])[1])
        heirs.append(nodes)
    return np.concatenate(heirs)


def _inherit_times(graph: Graph, notes: list[Note]) -> None:
    """Give the overlay's undated children the time of their latest dated parent, before anything has read them."""
    layout, overlay = graph.layout, graph.overlay
    for table in layout.dating_order:
        dates = np.array([link.dates for link in layout.links])
        rows = np.flatnonzero((overlay.table == table) & ~overlay.stub)
        links = overlay.links.take(rows)
        times, dating = np.full(len(rows), ALWAYS), dates[links.slots]
        np.maximum.at(times, links.rows[dating], graph.reader(links.values[dating]).get("time"))
        overlay.time[rows] = times.clip(max=UNKNOWN)
        if waiting := int(np.sum(times >= UNKNOWN)):
            text = f"{waiting:,} rows inherit a time that is missing, so no dated example sees them"
            notes.append(Note("warning", layout.tables[table].name, text, waiting))


def note_links(graph: Graph, tables: Sequence[Parsed], described: set[str], notes: list[Note]) -> None:
    """Count the links that lead nowhere. `described` names the tables that have rows of their own."""
    layout = graph.layout
    for rows in tables:
        for link, (filled, digests) in rows.links.items():
            place, parent = layout.link_name(link), layout.tables[layout.links[link].parent].name
            if empty := len(rows) - len(filled):
                kind = "dropped" if layout.is_edge[rows.table] else "unmatched"
                notes.append(Note(kind, place, f"{empty:,} values are empty, and link to nothing", empty))  # type: ignore[arg-type]
            if parent in described and (dangling := int(graph.reader(graph.find(digests)).get("stub").sum())):
                text = f"{dangling:,} values name no row of {parent}; they stay as bare keys until that row arrives"
                notes.append(Note("unmatched", place, text, dangling))
