"""A base and an overlay, read as one graph."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from propsage.arrays import spool
from propsage.arrays.digests import find, index_digests
from propsage.arrays.ragged import Ragged, count, gather, offsets_of
from propsage.graph.edges import NO_EDGES, Adjacency, connect, connect_all
from propsage.graph.rows import FIELDS, Rows
from propsage.kernels.launch import launch
from propsage.kernels.neighbors import Walk, find_runs, take_newest
from propsage.kernels.rows import gather_bytes, locate
from propsage.layout import Layout

# A walk steps over the edges of replaced rows, so past this many the overlay is folded into a new base.
_MOST_REPLACED = 2048


def _among(nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (nodes[:, None] == others).any(1) if len(nodes) * len(others) < 20_000 else np.isin(nodes, others)


@dataclass(frozen=True, eq=False)
class Graph:
    layout: Layout
    base: Rows
    index: np.ndarray  # int32, a hash table over base.digest
    edges: Adjacency  # of the base
    overlaid: np.ndarray  # int32 [overlay rows], rising: base nodes that are replaced, then new ones
    overlay: Rows
    emptied: range = range(0)  # the slots of a column that reads as missing, to measure what it is worth
    borrowed: Walk | None = None

    @classmethod
    def frozen(cls, layout: Layout, rows: Rows, index: np.ndarray, edges: Adjacency) -> Self:
        nothing = np.empty(0, np.int32)
        return cls(layout, rows, index, edges, nothing, rows.take(nothing))

    @classmethod
    def of(cls, layout: Layout, rows: Rows) -> Self:
        spool.release()
        edges = connect_all(rows, layout)
        return cls.frozen(layout, rows, spool.kept(index_digests(rows.digest)[0]), edges)

    @classmethod
    def empty(cls, layout: Layout, levels: int) -> Self:
        table, digest, time = np.empty(0, np.int32), np.empty((0, 2), np.uint64), np.empty(0, np.int64)
        return cls.of(layout, Rows.stubs(table, digest, time, levels))

    def __len__(self) -> int:
        return max(len(self.base), int(self.overlaid[-1]) + 1 if len(self.overlaid) else 0)

    def count_edges(self) -> int:
        """Those of the base. A row that is an edge points at both its ends, and counts once."""
        counts = count(self.edges.relations, len(self.layout.relations))
        return int(counts.sum() - counts[self.layout.is_edge[self.layout.owner_of]].sum() // 2)

    def find(self, digests: np.ndarray) -> np.ndarray:
        """The node with each digest, or -1."""
        nodes = find(self.index, self.base.digest, digests)
        if len(self.overlaid):
            rows = find(self._overlay_index, self.overlay.digest, digests)
            nodes = np.where(rows >= 0, self.overlaid[rows], nodes)
        return nodes

    def reader(self, nodes: np.ndarray) -> "Reader":
        return Reader(self, nodes)

    def with_rows(self, nodes: np.ndarray, rows: Rows) -> Self:
        """A graph in which the nodes, which are distinct, have these rows. New nodes continue the numbering."""
        if not len(nodes):
            return self
        # Live rows come last, so most of the overlay is copied without being looked at.
        before = int(self.overlaid.searchsorted(nodes.min()))
        if len(kept := before + np.flatnonzero(~_among(self.overlaid[before:], nodes))):
            nodes, rows = np.concatenate([self.overlaid[kept], nodes]), Rows.join([self.overlay.take(kept), rows])
        if (nodes[1:] < nodes[:-1]).any():
            order = np.argsort(nodes, kind="stable")
            nodes, rows = nodes[order], rows.take(order)
        if before:
            nodes, rows = np.concatenate([self.overlaid[:before], nodes]), Rows.join([self.overlay.head(before), rows])
        return type(self)(self.layout, self.base, self.index, self.edges, nodes.astype(np.int32), rows)

    def walking_as(self, other: "Graph") -> "Graph":
        """This graph's rows with the edges of one that it only added new nodes to. No walk reaches those nodes."""
        return replace(self, borrowed=(*other.walk[:3], self.overlaid))

    def folded(self) -> Self:
        """The same graph with everything in its base."""
        if not len(self.base):
            return self.of(self.layout, self.overlay)
        return self.of(self.layout, self.reader(np.arange(len(self), dtype=np.int32)).rows())

    def tidied(self) -> Self:
        return self.folded() if len(self._replaced) > _MOST_REPLACED else self

    def runs(self, nodes: np.ndarray, limits: np.ndarray, manners: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """int64 [runs, 7], as `find_runs` describes."""
        runs = np.empty((self.layout.links_into[self.reader(nodes).get("table")].sum(), 7), np.int64)
        return runs[: find_runs(*self.walk[:3], nodes, limits, manners, shifts, runs)]

    def newest(self, runs: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sources and the owners of each run's newest edges, run after run."""
        offsets = offsets_of(counts)
        sources, owners = np.empty((2, offsets[-1]), np.int32)
        launch(take_newest, offsets, *self.walk[:2], self.overlaid, runs, offsets, sources, owners)
        return sources, owners

    @cached_property
    def _overlay_index(self) -> np.ndarray:
        return index_digests(self.overlay.digest)[0]

    @property
    def _replaced(self) -> np.ndarray:
        return self.overlaid[: self.overlaid.searchsorted(len(self.base))]

    @cached_property
    def walk(self) -> Walk:
        if self.borrowed is not None:
            return self.borrowed
        added = connect(self.overlay, self.overlaid, self.layout)
        removed, replaced = NO_EDGES, self.overlay
        if len(self._replaced):
            removed = connect(replaced := self.base.take(self._replaced), self._replaced, self.layout)
        return self.edges.over(self.base), added.over(self.overlay), removed.over(replaced), self.overlaid


def _empty_column(cells: Ragged, slots: range) -> Ragged:
    inside = (cells.slots >= slots.start) & (cells.slots < slots.stop)
    rows, missing = cells.rows, np.unique(cells.rows[inside])
    entries = (
        (rows[~inside], missing),
        (cells.slots[~inside], np.full(len(missing), slots.start)),
        (cells.values[~inside], np.ones(len(missing))),
    )
    return Ragged.from_entries(len(cells), *map(np.concatenate, entries))


def _as_bytes(column: np.ndarray) -> np.ndarray:
    return (column if column.ndim == 2 else column[:, None]).view(np.uint8)


class Reader:
    """The present rows of some nodes, each from the overlay if it is there and from the base if not."""

    def __init__(self, graph: Graph, nodes: np.ndarray) -> None:
        self._graph, self._places = graph, np.empty(len(nodes), np.int64)
        locate(graph.overlaid, len(graph.base), np.ascontiguousarray(nodes, np.int32), self._places)

    def get(self, field: str, keep: np.ndarray | None = None) -> Any:
        """One field of `Rows`. A ragged one is emptied where `keep` is false."""
        base, overlay, places = getattr(self._graph.base, field), getattr(self._graph.overlay, field), self._places
        if isinstance(base, Ragged):
            found = gather(base, overlay, places, keep)
            return _empty_column(found, self._graph.emptied) if field == "cells" and self._graph.emptied else found
        if not len(overlay):
            return base.take(places, axis=0)
        out = spool.empty((len(places), *base.shape[1:]), base.dtype)
        gather_bytes(*(_as_bytes(column) for column in (base, overlay)), places, _as_bytes(out))
        return out

    def rows(self) -> Rows:
        return Rows(*(self.get(name) for name in FIELDS))
