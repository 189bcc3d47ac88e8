"""The edges that rows make, sorted for walking."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from propsage.arrays import spool
from propsage.arrays.ragged import group, offsets_of
from propsage.graph.layout import Layout
from propsage.graph.rows import Rows
from propsage.kernels.neighbors import Edges
from propsage.kernels.overlay import merge_edges
from propsage.kernels.rows import list_edges

_BLOCK = 64  # edges are counted for blocks of this many nodes
_MOST_PASSES = 32  # and sorted in at most this many ranges of blocks
_WORTH_POLARS = 20_000  # edges; it sorts faster than NumPy, but takes longer to start


@dataclass(frozen=True, eq=False)
class Adjacency:
    """The edges that point up at parents. Those that point down are the rows' own links."""

    nodes: np.ndarray  # int32 [targets], rising
    offsets: np.ndarray  # int64 [targets + 1]
    relations: np.ndarray  # int32 [edges]; within a target by relation, then in the order that they became visible
    sources: np.ndarray  # int32 [edges]
    owners: np.ndarray  # int32 [edges], the row, or the version of it, that makes the edge

    def over(self, rows: Rows) -> Edges:
        """As kernels read it, given the rows that its owners are places in."""
        return Edges(
            self.nodes, self.offsets, self.relations, self.sources, self.owners, rows.visible, rows.time, rows.digest
        )

    def with_edges(self, new: np.ndarray, rows: Rows) -> "Adjacency":
        """These edges and some from `sorted_edges`. The owners of both are places in `rows`."""
        count = new.shape[1]
        if not count:
            return self
        most = len(self.nodes) + count
        parts = np.empty((3, len(self.owners) + count), np.int32)
        out = Adjacency(np.empty(most, np.int32), np.empty(most + 1, np.int64), parts[0], parts[1], parts[2])
        targets = merge_edges(self.over(rows), new, out.over(rows))
        return Adjacency(out.nodes[:targets], out.offsets[: targets + 1], out.relations, out.sources, out.owners)

    def renumbered(self, places: np.ndarray) -> "Adjacency":
        """The edges with `places[owner]` for each owner, less those for which that is negative."""
        owners = places[self.owners]
        is_kept = owners >= 0
        offsets = self.offsets - np.flatnonzero(~is_kept).searchsorted(self.offsets)
        return Adjacency(self.nodes, offsets, self.relations[is_kept], self.sources[is_kept], owners[is_kept])


NO_EDGES = Adjacency(np.empty(0, np.int32), np.zeros(1, np.int64), *(np.empty(0, np.int32) for _ in range(3)))


def _oldest_first(rows: Rows, owners: np.ndarray) -> np.ndarray:
    keys = {"visible": rows.visible[owners], "time": rows.time[owners], "digest": rows.digest[owners, 0]}
    if len(owners) < _WORTH_POLARS:
        return np.lexsort([*keys.values()][::-1])
    if np.array_equal(keys["visible"], keys["time"]):
        del keys["time"]
    return pl.DataFrame(keys).select(pl.arg_sort_by(*keys)).to_series().to_numpy()


def _without_repeats(edges: np.ndarray, rows: Rows, nodes: np.ndarray) -> np.ndarray:
    """Of the versions of a row that have the same link, only the oldest makes an edge, and that edge never ends."""
    version_of = rows.version_of[edges[3]]
    first_versions = np.where(version_of < 0, nodes[edges[3]], version_of)
    named = pl.DataFrame({"target": edges[0], "relation": edges[1], "source": edges[2], "row": first_versions})
    return edges[:, named.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()]


def _edges_into(rows: Rows, nodes: np.ndarray, layout: Layout, targets: range, most: int) -> np.ndarray:
    """int32 [4, edges]: the targets, relations, sources and owners of those that the rows make, oldest first."""
    edges = np.empty((4, most), np.int32)
    count = list_edges(rows.arrays, nodes, layout.is_edge, layout.relation_of[1], targets.start, targets.stop, edges)
    edges = edges[:, :count].take(_oldest_first(rows, edges[3, :count]), axis=1)
    return _without_repeats(edges, rows, nodes) if len(rows.versions.slots) else edges


def _by_target(edges: np.ndarray, places: np.ndarray, count: int, layout: Layout) -> tuple[np.ndarray, ...]:
    """The offsets of `count` targets, then their edges' relations, sources and owners."""
    by_relation = group(edges[1], len(layout.relations))[1]
    offsets, by_target = group(places[by_relation], count)
    return offsets, *edges[1:].take(by_relation[by_target], axis=1)


def connect(rows: Rows, nodes: np.ndarray, layout: Layout) -> Adjacency:
    """The edges made by `rows`, which are the given nodes. They include all the versions of each row."""
    edges = _edges_into(rows, nodes, layout, range(2**31), len(rows.links.slots))
    targets, places = np.unique(edges[0], return_inverse=True)
    return Adjacency(targets, *_by_target(edges, places, len(targets), layout))


def sorted_edges(rows: Rows, nodes: np.ndarray, owners: np.ndarray, layout: Layout) -> np.ndarray:
    """The edges of `connect` as `Adjacency.with_edges` takes them, with `owners` as the rows' places."""
    edges = _edges_into(rows, nodes, layout, range(2**31), len(rows.links.slots))
    edges[3] = owners[edges[3]]
    return edges.take(np.lexsort(edges[1::-1]), axis=1)


def connect_all(rows: Rows, layout: Layout) -> Adjacency:
    """The edges among a whole graph's rows, sorted for one range of targets at a time."""
    nodes = spool.kept(np.arange(len(rows), dtype=np.int32))
    parents = rows.links.values
    blocks = np.zeros(len(rows) // _BLOCK + 1, np.int64)
    for span in spool.spans(len(parents), 8 * spool.PIECE):
        blocks += np.bincount(parents[span] // _BLOCK, minlength=len(blocks))
    ends = offsets_of(blocks)
    size = max(spool.PIECE, len(parents) // _MOST_PASSES)
    cuts = np.unique([0, *ends.searchsorted(np.arange(size, len(parents), size)), len(blocks)]).tolist()
    parts = [spool.Spool() for _ in range(4)]
    done = 0
    parts[0].add(ends[:1])
    for first, last in pairwise(cuts):
        targets = range(min(first * _BLOCK, len(rows)), min(last * _BLOCK, len(rows)))
        edges = _edges_into(rows, nodes, layout, targets, ends[last] - ends[first])
        offsets, *rest = _by_target(edges, edges[0] - np.int32(targets.start), len(targets), layout)
        for part, piece in zip(parts, (offsets[1:] + done, *rest), strict=True):
            part.add(piece)
        done += edges.shape[1]
    return Adjacency(nodes, *(part.close() for part in parts))
