"""A base and an overlay, read as one graph."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from propsage.arrays import spool
from propsage.arrays.digests import find, index_digests
from propsage.arrays.ragged import Ragged, count, gather, offsets_of
from propsage.graph.buffers import RowBuffer, Scratch
from propsage.graph.edges import NO_EDGES, Adjacency, connect, connect_all, sorted_edges
from propsage.graph.layout import Layout
from propsage.graph.rows import Column, Rows, merged
from propsage.kernels import neighbors
from propsage.kernels.launch import launch
from propsage.kernels.overlay import find_in_overlay
from propsage.kernels.rows import Layers, gather_bytes, locate
from propsage.kernels.visibility import ALWAYS, NEVER, UNKNOWN, Rule, find_versions

# A walk steps over the edges of replaced rows, so past this many a batch is quicker on a compacted graph.
_MOST_REPLACED = 2048
_FEW_RUNS = 1024  # room for so many is quicker to make than to count
_MOST_UNINDEXED = 256  # rows at the end of an overlay, which a lookup reads one by one


class _OverlayEdges(NamedTuple):
    """What an overlay does to the base's edges."""

    overlaid: np.ndarray
    added: Adjacency  # its owners are places in the overlay
    removed: Adjacency  # its owners are nodes of the base


class _Index(NamedTuple):
    """A hash table over an overlay's first rows."""

    table: np.ndarray
    rows: int


@dataclass(frozen=True, eq=False)
class Runs:
    """Each run is one node's visible edges of one relation."""

    table: np.ndarray  # int64 [runs, RUN_COLUMNS]

    @property
    def items(self) -> np.ndarray:
        """The node's place among those that were asked about."""
        return self.table[:, neighbors.ITEM]

    @property
    def relations(self) -> np.ndarray:
        return self.table[:, neighbors.RELATION]

    @property
    def counts(self) -> np.ndarray:
        return self.table[:, neighbors.COUNT]


@dataclass(frozen=True, eq=False)
class Graph:
    """It never changes: each edit gives a new graph, which shares the base."""

    layout: Layout
    base: Rows
    index: np.ndarray  # int32, a hash table over base.digest
    edges: Adjacency  # of the base
    overlaid: np.ndarray  # int32 [overlay rows], rising: base nodes that are replaced, then new ones
    overlay: Rows
    # What an edit hands on, so that its cost does not grow with the overlay. `dataclasses.replace` drops it.
    borrowed_walk: neighbors.Walk | None = field(default=None, init=False)
    earlier_edges: _OverlayEdges | None = field(default=None, init=False)  # of a graph that this one grew from
    changed: tuple[np.ndarray, ...] = field(default=(), init=False)  # the nodes that were given rows since then
    earlier_index: _Index | None = field(default=None, init=False)
    buffer: RowBuffer | None = field(default=None, init=False)  # of which the overlay is the beginning

    @classmethod
    def frozen(cls, layout: Layout, rows: Rows, index: np.ndarray, edges: Adjacency) -> Self:
        """A graph with no overlay, from rows whose index and edges are at hand."""
        nothing = np.empty(0, np.int32)
        return cls(layout, rows, index, edges, nothing, rows.take(nothing))

    @classmethod
    def of(cls, layout: Layout, rows: Rows) -> Self:
        """A graph with no overlay."""
        spool.release()
        edges = connect_all(rows, layout)
        return cls.frozen(layout, rows, spool.kept(index_digests(rows.digest)[0]), edges)

    def __len__(self) -> int:
        return max(len(self.base), int(self.overlaid[-1]) + 1 if len(self.overlaid) else 0)

    def count_rows(self) -> np.ndarray:
        """int64 [tables]: the base's rows and stubs, however many versions each has."""
        tables = len(self.layout.tables)
        return count(self.base.table, tables) - count(self.base.table[self.base.versions.slots], tables)

    def count_edges(self) -> int:
        """Those of the base. A row that is an edge points at both its ends, and counts once."""
        counts = count(self.edges.relations, len(self.layout.relations))
        counts[list(self.layout.category_relations)] = 0
        return int(counts.sum() - counts[self.layout.is_edge[self.layout.owner_of]].sum() // 2)

    def find(self, digests: np.ndarray) -> np.ndarray:
        """The node with each digest, or -1."""
        nodes = find(self.index, self.base.digest, digests)
        if len(self.overlaid):
            rows = np.empty_like(nodes)
            find_in_overlay(*self._overlay_index, self.overlay.digest, self.overlaid, digests, rows, nodes)
        return nodes

    def has_rows(self, nodes: np.ndarray) -> np.ndarray:
        """Whether each answer of `find` is a row, and not a bare key or nothing."""
        is_row = nodes >= 0
        is_row[is_row] = ~self.reader(nodes[is_row]).get("stub")
        return is_row

    def reader(self, nodes: np.ndarray) -> "Reader":
        return Reader(self, nodes)

    def stubs(self, tables: np.ndarray, digests: np.ndarray) -> Rows:
        """Rows for bare keys. One of a dated table has an unknown time, as do the children that would inherit it."""
        times = np.array([UNKNOWN if table.dated else ALWAYS for table in self.layout.tables])[tables]
        return self.base.stubs(spool.kept(tables), digests, spool.kept(times))

    def versions_at(self, nodes: np.ndarray, nows: np.ndarray | None = None) -> np.ndarray:
        """The node that holds each row's values as of a time; with no times, its newest version."""
        if not len(self.base.versions.slots) and not len(self.overlay.versions.slots):
            return nodes
        versions = np.empty(len(nodes), np.int32)
        find_versions(self.layers, nodes, np.full(len(nodes), NEVER) if nows is None else nows, versions)
        return versions

    def with_versions(self, nodes: np.ndarray) -> np.ndarray:
        """Rising and distinct: the nodes of every version of the rows that these are versions of."""
        firsts = self.versions_at(nodes, np.full(len(nodes), ALWAYS))
        return np.union1d(firsts, self.reader(firsts).get("versions").slots)

    def with_rows(self, nodes: np.ndarray, rows: Rows) -> Self:
        """A graph in which the nodes, which are distinct, have these rows. New nodes continue the numbering.

        A row's versions make their edges together, so give all of them or none.
        """
        if not len(nodes):
            return self
        edges, changed = self._handed_on(nodes)
        if (nodes[1:] < nodes[:-1]).any():
            order = np.argsort(nodes, kind="stable")
            nodes = nodes[order]
            rows = rows.take(order)
        nodes = nodes.astype(np.int32)
        if len(self.overlaid):
            nodes, rows = merged(self.overlaid, self.overlay, nodes, rows)
        return self._edited(nodes, rows, earlier_edges=edges, changed=changed)

    def appended(self, rows: Rows, scratch: Scratch | None = None) -> Self:
        """`with_rows` for new nodes, which copies none of the rows that the graph has.

        With `scratch`, the result is good only until that is used again.
        """
        count = len(self.overlaid)
        nodes = np.arange(len(self), len(self) + len(rows), dtype=np.int32)
        if scratch is not None:
            overlaid, overlay = scratch.write(self.buffer or self.overlay, self.overlaid, self.overlay, nodes, rows)
            edges, changed = self._handed_on(nodes)
            return self._edited(
                overlaid, overlay, earlier_index=self._overlay_index, earlier_edges=edges, changed=changed
            )
        buffer = self.buffer
        while buffer is None or not buffer.claim(count, count + len(rows)):
            buffer = RowBuffer.of(self.overlaid, self.overlay)
        overlaid, overlay = buffer.write(count, nodes, rows)
        _, added, removed = self._overlay_edges
        new = sorted_edges(rows, nodes, np.arange(count, count + len(rows), dtype=np.int32), self.layout)
        edges = _OverlayEdges(overlaid, added.with_edges(new, overlay), removed)
        return self._edited(overlaid, overlay, earlier_index=self._overlay_index, buffer=buffer, _overlay_edges=edges)

    def with_attached(self, **columns: Column) -> Self:
        """A graph that has no overlay, with other values in some of its attached columns."""
        return self.frozen(self.layout, self.base.with_columns(**columns), self.index, self.edges)

    def walking_as(self, other: "Graph") -> Self:
        """This graph's rows with the edges of one that it only added new nodes to. No walk reaches those nodes."""
        walk = neighbors.Walk(*other.walk[:3], self.overlaid)
        return self._edited(self.overlaid, self.overlay, earlier_index=self.earlier_index, borrowed_walk=walk)

    def compacted(self) -> Self:
        """The same graph with everything in its base."""
        if not len(self.base):
            return self.of(self.layout, self.overlay)
        return self.of(self.layout, self.reader(np.arange(len(self), dtype=np.int32)).rows())

    def compacted_if_slow(self) -> Self:
        """`compacted`, if so many rows are replaced that walks would be slow."""
        return self.compacted() if len(self._replaced) > _MOST_REPLACED else self

    def runs(self, rule: Rule, nodes: np.ndarray, nows: np.ndarray, direct_limits: np.ndarray) -> Runs:
        """The edges into the nodes that a rule lets their examples see. `Visibility.children` calls this."""
        most = len(nodes) * len(self.layout.links)
        if most > _FEW_RUNS:
            most = self.layout.links_into[self.reader(nodes).get("table")].sum()
        table = np.empty((most, neighbors.RUN_COLUMNS), np.int64)
        return Runs(table[: neighbors.find_runs(self.layers, self.walk, rule, nodes, nows, direct_limits, table)])

    def newest(self, runs: Runs, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sources and the owners of each run's newest edges, run after run."""
        offsets = offsets_of(counts)
        sources, owners = np.empty((2, offsets[-1]), np.int32)
        launch(neighbors.take_newest, offsets, self.walk, runs.table, offsets, sources, owners)
        return sources, owners

    @cached_property
    def layers(self) -> Layers:
        return Layers(self.base.arrays, self.overlay.arrays, self.overlaid)

    @cached_property
    def walk(self) -> neighbors.Walk:
        if self.borrowed_walk is not None:
            return self.borrowed_walk
        _, added, removed = self._overlay_edges
        return neighbors.Walk(
            self.edges.over(self.base), added.over(self.overlay), removed.over(self.base), self.overlaid
        )

    @cached_property
    def _overlay_edges(self) -> _OverlayEdges:
        if self.earlier_edges is None:
            added = connect(self.overlay, self.overlaid, self.layout)
            return _OverlayEdges(self.overlaid, added, self._with_removed(NO_EDGES, self._replaced))
        overlaid, added, removed = self.earlier_edges
        changed = np.unique(np.concatenate(self.changed)).astype(np.int32)
        if len(overlaid) and changed[0] <= overlaid[-1]:
            moved = np.arange(len(overlaid), dtype=np.int32)
            if len(self._replaced) > overlaid.searchsorted(len(self.base)):
                moved = self.overlaid.searchsorted(overlaid).astype(np.int32)
            moved[_among(overlaid, changed)] = -1
            added = added.renumbered(moved)
        places = self.overlaid.searchsorted(changed)
        added = added.with_edges(sorted_edges(self.overlay.take(places), changed, places, self.layout), self.overlay)
        replaced = changed[changed < len(self.base)]
        return _OverlayEdges(self.overlaid, added, self._with_removed(removed, replaced[~_among(replaced, overlaid)]))

    def _edited(self, overlaid: np.ndarray, overlay: Rows, **handed_on: object) -> Self:
        graph = type(self)(self.layout, self.base, self.index, self.edges, overlaid, overlay)
        vars(graph).update(handed_on)
        return graph

    def _with_removed(self, removed: Adjacency, nodes: np.ndarray) -> Adjacency:
        """With the edges too that these nodes make in the base."""
        if not len(nodes):
            return removed
        return removed.with_edges(sorted_edges(self.base.take(nodes), nodes, nodes, self.layout), self.base)

    def _handed_on(self, nodes: np.ndarray) -> tuple[_OverlayEdges | None, tuple[np.ndarray, ...]]:
        """The `earlier_edges` and `changed` of a graph that gives these nodes rows. Many rows are sorted afresh."""
        edges, changed = self.earlier_edges, (*self.changed, nodes)
        if "_overlay_edges" in vars(self):
            edges, changed = self._overlay_edges, (nodes,)
        if edges is None or sum(map(len, changed)) > len(edges.overlaid):
            return None, ()
        return edges, changed

    @cached_property
    def _overlay_index(self) -> _Index:
        if self.earlier_index is not None and len(self.overlaid) - self.earlier_index.rows <= _MOST_UNINDEXED:
            return self.earlier_index
        return _Index(index_digests(self.overlay.digest)[0], len(self.overlaid))

    @property
    def _replaced(self) -> np.ndarray:
        return self.overlaid[: self.overlaid.searchsorted(len(self.base))]


class Reader:
    """The present rows of some nodes, each from the overlay if it is there and from the base if not."""

    def __init__(self, graph: Graph, nodes: np.ndarray) -> None:
        self._graph = graph
        self._places = np.empty(len(nodes), np.int64)
        locate(graph.overlaid, len(graph.base), np.ascontiguousarray(nodes, np.int32), self._places)

    def get(self, name: str, keep: np.ndarray | None = None) -> Any:
        """One column of `Rows`. A ragged one is emptied where `keep` is false."""
        base = self._graph.base[name]
        overlay = self._graph.overlay[name]
        if isinstance(base, Ragged):
            return gather(base, overlay, self._places, keep)
        if not len(overlay):
            return base.take(self._places, axis=0)
        out = spool.empty((len(self._places), *base.shape[1:]), base.dtype)
        gather_bytes(_as_bytes(base), _as_bytes(overlay), self._places, _as_bytes(out))
        return out

    def rows(self) -> Rows:
        return self._graph.base.rebuilt(self.get)


def _among(nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (nodes[:, None] == others).any(1) if len(nodes) * len(others) < 20_000 else np.isin(nodes, others)


def _as_bytes(column: np.ndarray) -> np.ndarray:
    return (column if column.ndim == 2 else column[:, None]).view(np.uint8)
