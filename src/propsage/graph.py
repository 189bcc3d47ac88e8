"""The remembered graph: a frozen base, which can be memory-mapped, and an overlay of rows that came later.

Every row of every table has a node number, and so does every key that a link names without a row (a stub). A row
makes its own edges and they share its time, so replacing a row is the only kind of change there is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl

from propsage import spool
from propsage.digests import find, index_digests
from propsage.kernels.features import TIMELESS
from propsage.kernels.launch import launch
from propsage.kernels.neighbors import Edges, Walk, find_runs, take_newest
from propsage.kernels.rows import RowArrays, gather_bytes, list_edges, locate
from propsage.layout import Layout
from propsage.ragged import Ragged, count, gather, group, offsets_of

# Times that are not instants. An example sees what is strictly before its own time.
ALWAYS = -TIMELESS  # an undated row
UNPLACED = ALWAYS + 1  # an example whose time is empty: it sees undated rows alone
UNKNOWN = TIMELESS  # a row whose time is empty
WHENEVER = UNKNOWN + 1  # an example of an undated target: it sees every row
NEVER = WHENEVER + 1  # a row or label that no other example sees
CLOSED = -TIMELESS  # the shift that shuts a relation

# A walk steps over the edges of replaced rows, so past this many the overlay is folded into a new base.
_MOST_REPLACED = 2048
_BLOCK, _MOST_PASSES = 64, 32  # edges are counted for blocks of nodes, and sorted in at most this many ranges


@dataclass(frozen=True, eq=False)
class Rows:
    table: np.ndarray  # int32 [rows]
    digest: np.ndarray  # uint64 [rows, 2], of the table and key
    stub: np.ndarray  # bool [rows]: only the key is known
    time: np.ndarray  # int64 [rows]
    known: np.ndarray  # int64 [rows], when the label became known
    parts: np.ndarray  # int16 [rows, levels], the fitted partitions, or -1
    links: Ragged  # link -> int32 parent node
    cells: Ragged  # slot -> float64 value
    labels: Ragged  # output -> float32 value; empty when there is no label

    @classmethod
    def stubs(cls, table: np.ndarray, digest: np.ndarray, time: np.ndarray, levels: int) -> Self:
        count = len(table)
        stub, known, parts = np.ones(count, bool), np.full(count, NEVER), np.full((count, levels), -1, np.int16)
        links, cells, labels = (Ragged.empty(count, dtype) for dtype in (np.int32, np.float64, np.float32))
        return cls(spool.kept(table), digest, stub, spool.kept(time), spool.kept(known), parts, links, cells, labels)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        columns = ([getattr(part, name) for part in parts] for name in _FIELDS)
        return cls(*(_join(column) for column in columns))

    def __len__(self) -> int:
        return len(self.table)

    def head(self, count: int) -> Self:
        return type(self)(*(_head(getattr(self, name), count) for name in _FIELDS))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(_take(getattr(self, name), rows) for name in _FIELDS))

    @cached_property
    def arrays(self) -> RowArrays:
        return RowArrays(
            self.stub, self.time, self.known, *(part.arrays for part in (self.links, self.cells, self.labels))
        )


_FIELDS = [field.name for field in fields(Rows)]


def _among(nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (nodes[:, None] == others).any(1) if len(nodes) * len(others) < 20_000 else np.isin(nodes, others)


def _head(column: Any, count: int) -> Any:
    return column.head(count) if isinstance(column, Ragged) else column[:count]


def _take(column: Any, rows: np.ndarray) -> Any:
    return column.take(rows) if isinstance(column, Ragged) else column.take(rows, axis=0)


def _join(columns: Sequence[Any]) -> Any:
    return Ragged.join(columns) if isinstance(columns[0], Ragged) else spool.concatenate(columns)


@dataclass(frozen=True, eq=False)
class Adjacency:
    """The edges that point up at parents. Those that point down are the rows' own links."""

    nodes: np.ndarray  # int32 [targets], rising
    offsets: np.ndarray  # int64 [targets + 1]
    relations: np.ndarray  # int32 [edges]; within a target by relation, then oldest first, then by digest
    sources: np.ndarray  # int32 [edges]
    owners: np.ndarray  # int32 [edges], the row that makes the edge

    def over(self, rows: Rows) -> Edges:
        return self.nodes, self.offsets, self.relations, self.sources, self.owners, rows.time, rows.digest


_NO_EDGES = Adjacency(np.empty(0, np.int32), np.zeros(1, np.int64), *(np.empty(0, np.int32) for _ in range(3)))


def _oldest_first(times: np.ndarray, ties: np.ndarray) -> np.ndarray:
    if len(times) < 20_000:
        return np.lexsort((ties, times))
    return pl.DataFrame({"time": times, "tie": ties}).select(pl.arg_sort_by("time", "tie")).to_series().to_numpy()


def _edges_into(rows: Rows, nodes: np.ndarray, layout: Layout, targets: range, most: int) -> np.ndarray:
    """int32 [4, edges]: the targets, relations, sources and owners of those that the rows make, oldest first."""
    found = np.empty((4, most), np.int32)
    arguments = rows.links.arrays, rows.table, nodes, layout.is_edge, layout.relation_of[1]
    found = found[:, : list_edges(*arguments, targets.start, targets.stop, found)]
    return found.take(_oldest_first(rows.time[found[3]], rows.digest[found[3], 0]), axis=1)


def _by_target(edges: np.ndarray, places: np.ndarray, count: int, layout: Layout) -> tuple[np.ndarray, ...]:
    """The offsets of `count` targets, then their edges' relations, sources and owners."""
    by_relation = group(edges[1], len(layout.relations))[1]
    offsets, by_target = group(places[by_relation], count)
    return offsets, *edges[1:].take(by_relation[by_target], axis=1)


def connect(rows: Rows, nodes: np.ndarray, layout: Layout) -> Adjacency:
    """The edges made by `rows`, which are the given nodes."""
    edges = _edges_into(rows, nodes, layout, range(2**31), len(rows.links.slots))
    targets, places = np.unique(edges[0], return_inverse=True)
    return Adjacency(targets, *_by_target(edges, places, len(targets), layout))


def _connect_all(rows: Rows, layout: Layout) -> Adjacency:
    """The edges among a whole graph's rows, sorted for one range of targets at a time."""
    nodes, parents = spool.kept(np.arange(len(rows), dtype=np.int32)), rows.links.values
    blocks = np.zeros(len(rows) // _BLOCK + 1, np.int64)
    for span in spool.spans(len(parents), 8 * spool.PIECE):
        blocks += np.bincount(parents[span] // _BLOCK, minlength=len(blocks))
    ends = offsets_of(blocks)
    size = max(spool.PIECE, len(parents) // _MOST_PASSES)
    cuts = np.unique([0, *ends.searchsorted(np.arange(size, len(parents), size)), len(blocks)]).tolist()
    parts, done = [spool.Spool() for _ in range(4)], 0
    parts[0].add(ends[:1])
    for first, last in pairwise(cuts):
        targets = range(min(first * _BLOCK, len(rows)), min(last * _BLOCK, len(rows)))
        edges = _edges_into(rows, nodes, layout, targets, ends[last] - ends[first])
        offsets, *rest = _by_target(edges, edges[0] - np.int32(targets.start), len(targets), layout)
        for part, piece in zip(parts, (offsets[1:] + done, *rest), strict=True):
            part.add(piece)
        done += edges.shape[1]
    return Adjacency(nodes, *(part.close() for part in parts))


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
        edges = _connect_all(rows, layout)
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
        removed, replaced = _NO_EDGES, self.overlay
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
        return Rows(*(self.get(name) for name in _FIELDS))
