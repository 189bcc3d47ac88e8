"""The edges that rows make, sorted for walking."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from propsage.arrays import spool
from propsage.arrays.ragged import group, offsets_of
from propsage.graph.rows import Rows
from propsage.kernels.neighbors import Edges
from propsage.kernels.rows import list_edges
from propsage.layout import Layout

_BLOCK, _MOST_PASSES = 64, 32  # edges are counted for blocks of nodes, and sorted in at most this many ranges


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


NO_EDGES = Adjacency(np.empty(0, np.int32), np.zeros(1, np.int64), *(np.empty(0, np.int32) for _ in range(3)))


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


def connect_all(rows: Rows, layout: Layout) -> Adjacency:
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
