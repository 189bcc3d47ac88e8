"""Adds rows, bare keys and labels to a graph. Fitting starts from an empty one, so there is one way in."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from propsage.arrays import spool
from propsage.arrays.digests import Numbering
from propsage.arrays.ragged import Ragged, gather
from propsage.construct.encoders import encode
from propsage.construct.parsing import Parsed
from propsage.errors import Note
from propsage.graph import ALWAYS, CLOSED, NEVER, UNKNOWN, Graph, Rows
from propsage.layout import Encoding, Layout


def add_keys(graph: Graph, table: int, digests: np.ndarray) -> tuple[Graph, np.ndarray]:
    """The node for each of a table's keys, in a graph that has a stub for every key that was new."""
    (nodes,), stubs = _number_keys(graph, [(table, digests)], len(digests))
    return graph.with_rows(np.arange(len(graph), len(graph) + len(stubs), dtype=np.int32), stubs), nodes


def _number_keys(graph: Graph, named: list[tuple[int, np.ndarray]], expected: int) -> tuple[list[np.ndarray], Rows]:
    """The node for each key of each table, and stubs for the new ones, which continue the graph's numbering."""
    numbering, found, counts = Numbering(len(graph), expected), [], []
    for _, digests in named:
        nodes, before = spool.Spool(), len(numbering.digests)
        for span in spool.spans(len(digests)):
            numbering.number(digests[span], piece := graph.find(digests[span]))
            nodes.add(piece)
        found.append(nodes.close())
        counts.append(len(numbering.digests) - before)
        if len(digests) > spool.PIECE:
            spool.release()
    return found, _stubs(graph, np.array([table for table, _ in named], np.int32).repeat(counts), numbering.digests)


def add_tables(
    graph: Graph, tables: Sequence[Parsed], encoding: Encoding | None, notes: list[Note]
) -> tuple[Graph, dict[int, np.ndarray]]:
    """Add rows, or replace those with the same keys, which keep their labels and partitions.

    Returns each table's nodes too. With no encoding yet, rows have no cells until `with_cells` fills them.
    """
    if not tables:
        return graph, {}
    layout, size = graph.layout, len(graph)
    links = {link: digests for rows in tables for link, (_, digests) in rows.links.items()}
    named = [(rows.table, rows.digests) for rows in tables] + [(layout.links[at].parent, links[at]) for at in links]
    expected = sum(map(len, tables)) + min(sum(map(len, links.values())), spool.PIECE)
    found, stubs = _number_keys(graph, named, expected)
    nodes_of = {rows.table: nodes for rows, nodes in zip(tables, found, strict=False)}
    parents_of = dict(zip(links, found[len(tables) :], strict=True))

    nodes = np.concatenate(found[: len(tables)])
    # New keys are numbered in order of appearance, so those that have rows come first among the stubs.
    old = nodes < size
    filled = len(nodes) - int(np.count_nonzero(old))
    rows, bare = stubs, len(stubs) - filled
    if filled < len(nodes):
        order = np.argsort(np.argsort(np.append(~old, np.ones(bare, bool)), kind="stable"))
        rows = Rows.join([graph.reader(nodes[old]).rows(), stubs]).take(order)
    made = (piece for table in tables for piece in _links(table, parents_of))
    rows = replace(
        rows,
        stub=np.append(np.zeros(len(nodes), bool), np.ones(bare, bool)),
        time=spool.concatenate([*(table.times for table in tables), rows.time[len(nodes) :]]),
        links=Ragged.collect(chain(made, [Ragged.empty(bare, np.int32)])),
        cells=_cells(tables, encoding, layout, len(rows), notes),
    )
    heirs = _heirs(graph, nodes[old])
    nodes = np.concatenate([nodes, np.arange(size + filled, size + len(stubs), dtype=np.int32)])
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
    return replace(graph, base=replace(graph.base, cells=_cells(tables, encoding, graph.layout, len(graph), notes)))


def set_labels(graph: Graph, nodes: np.ndarray, labels: Ragged, known: np.ndarray) -> Graph:
    return (
        graph.with_rows(nodes, replace(graph.reader(nodes).rows(), labels=labels, known=known)) if len(nodes) else graph
    )


def with_labels(graph: Graph, nodes: np.ndarray, labels: Ragged, known: np.ndarray) -> Graph:
    """`set_labels` in the base of a graph that has no overlay, which leaves its other columns where they are."""
    places, times = np.arange(len(graph)), graph.base.known.copy()
    places[nodes], times[nodes] = -1 - np.arange(len(nodes)), known
    labels = gather(graph.base.labels, labels, places, None)
    return replace(graph, base=replace(graph.base, labels=labels, known=spool.kept(times)))


def _links(rows: Parsed, parents_of: dict[int, np.ndarray]) -> Iterator[Ragged]:
    if not rows.links:
        yield Ragged.empty(len(rows), np.int32)
        return
    for span in spool.spans(len(rows), max(1, 2 * spool.PIECE // len(rows.links))):
        bounds = np.array([span.start, span.stop], np.int32)
        cuts = {link: slice(*filled.searchsorted(bounds)) for link, (filled, _) in rows.links.items()}
        children = np.concatenate([rows.links[link][0][cut] for link, cut in cuts.items()]) - span.start
        links = np.array(list(cuts), np.int32).repeat([cut.stop - cut.start for cut in cuts.values()])
        parents = np.concatenate([parents_of[link][cut] for link, cut in cuts.items()])
        yield Ragged.from_entries(span.stop - span.start, children, links, parents)


def _cells(tables: Sequence[Parsed], encoding: Encoding | None, layout: Layout, size: int, notes: list[Note]) -> Ragged:
    """The tables' rows' cells, then empty rows up to `size`."""
    if encoding is None:
        return Ragged.empty(size, np.float64)
    made = (piece for rows in tables for piece in encode(rows, encoding, layout.tables[rows.table].name, notes))
    return Ragged.collect(chain(made, [Ragged.empty(size - sum(map(len, tables)), np.float64)]))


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
        heirs, waiting = np.flatnonzero((overlay.table == table) & ~overlay.stub), 0
        for rows in (heirs[span] for span in spool.spans(len(heirs))):
            links = overlay.links.take(rows)
            times, dating = np.full(len(rows), ALWAYS), dates[links.slots]
            np.maximum.at(times, links.rows[dating], graph.reader(links.values[dating]).get("time"))
            overlay.time[rows] = times.clip(max=UNKNOWN)
            waiting += int(np.sum(times >= UNKNOWN))
        if waiting:
            text = f"{waiting:,} rows inherit a time that is missing, so no dated example sees them"
            notes.append(Note("warning", layout.tables[table].name, text, waiting))


def note_links(
    graph: Graph, tables: Sequence[Parsed], nodes: Mapping[int, np.ndarray], described: set[str], notes: list[Note]
) -> None:
    """Count the links that lead nowhere. `described` names the tables that have rows of their own."""
    layout = graph.layout
    for rows in tables:
        bare = np.zeros(len(layout.links), np.int64)
        for span in spool.spans(len(rows), spool.PIECE // 4) if described and rows.links else ():
            links = graph.reader(nodes[rows.table][span]).get("links")
            bare += np.bincount(links.slots[graph.reader(links.values).get("stub")], minlength=len(bare))
        for link, (filled, _) in rows.links.items():
            place, parent = layout.link_name(link), layout.tables[layout.links[link].parent].name
            if empty := len(rows) - len(filled):
                kind = "dropped" if layout.is_edge[rows.table] else "unmatched"
                notes.append(Note(kind, place, f"{empty:,} values are empty, and link to nothing", empty))  # type: ignore[arg-type]
            if parent in described and (dangling := int(bare[link])):
                text = f"{dangling:,} values name no row of {parent}; they stay as bare keys until that row arrives"
                notes.append(Note("unmatched", place, text, dangling))
