"""A base and an overlay, read as one graph."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from propsage.arrays import spool
from propsage.arrays.digests import find, index_digests
from propsage.arrays.ragged import Ragged, count, gather, offsets_of
from propsage.graph.edges import NO_EDGES, Adjacency, connect, connect_all
from propsage.graph.layout import Layout
from propsage.graph.rows import Column, Rows
from propsage.kernels import neighbors
from propsage.kernels.launch import launch
from propsage.kernels.rows import Layers, gather_bytes, locate
from propsage.kernels.visibility import ALWAYS, NEVER, UNKNOWN, Rule, find_versions

# A walk steps over the edges of replaced rows, so past this many the overlay is compacted into a new base.
_MOST_REPLACED = 2048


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
    borrowed_walk: neighbors.Walk | None = None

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
            rows = find(self._overlay_index, self.overlay.digest, digests)
            nodes = np.where(rows >= 0, self.overlaid[rows], nodes)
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
        # Live rows come last, so most of the overlay is copied without being looked at.
        before = int(self.overlaid.searchsorted(nodes.min()))
        kept = before + np.flatnonzero(~_among(self.overlaid[before:], nodes))
        if len(kept):
            nodes = np.concatenate([self.overlaid[kept], nodes])
            rows = Rows.join([self.overlay.take(kept), rows])
        if (nodes[1:] < nodes[:-1]).any():
            order = np.argsort(nodes, kind="stable")
            nodes = nodes[order]
            rows = rows.take(order)
        if before:
            nodes = np.concatenate([self.overlaid[:before], nodes])
            rows = Rows.join([self.overlay.head(before), rows])
        return type(self)(self.layout, self.base, self.index, self.edges, nodes.astype(np.int32), rows)

    def with_attached(self, **columns: Column) -> Self:
        """A graph that has no overlay, with other values in some of its attached columns."""
        return self.frozen(self.layout, self.base.with_columns(**columns), self.index, self.edges)

    def walking_as(self, other: "Graph") -> Self:
        """This graph's rows with the edges of one that it only added new nodes to. No walk reaches those nodes."""
        return replace(self, borrowed_walk=other.walk._replace(overlaid=self.overlaid))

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
        added = connect(self.overlay, self.overlaid, self.layout).over(self.overlay)
        removed = NO_EDGES.over(self.overlay)
        if len(self._replaced):
            replaced = self.base.take(self._replaced)
            removed = connect(replaced, self._replaced, self.layout).over(replaced)
        return neighbors.Walk(self.edges.over(self.base), added, removed, self.overlaid)

    @cached_property
    def _overlay_index(self) -> np.ndarray:
        return index_digests(self.overlay.digest)[0]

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
