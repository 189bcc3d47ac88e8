"""METIS partitions of the training graph, line 1 of PropInit's Algorithm 1, and those of nodes that come later."""

from __future__ import annotations

from importlib.util import find_spec

import numpy as np
import scipy  # which loads its parts when they are first used; scoring uses none

from propsage.arrays.ragged import Ragged, Sparse, offsets_of
from propsage.errors import Note
from propsage.kernels.neighbors import vote

# A node with more neighbours than this, such as a placeholder id, touches every part and only slows METIS down.
HUB = 10_000
_SMALLEST_PART = 4
_LARGEST = 250_000  # nodes that METIS is given; a larger graph is coarsened first


def partition(edges: Ragged, levels: tuple[int, ...], nested: bool, seed: int, notes: list[Note]) -> np.ndarray:
    """int16 [nodes, levels]: each node's part at each level, or -1. `edges` has a row of sources per node."""
    parts = np.full((len(edges), len(levels)), -1, np.int16)
    if not levels:
        return parts
    if find_spec("pymetis") is None:
        notes.append(Note("warning", "partitions", "pymetis is not installed, so nodes start from their type alone"))
        return parts
    rows = edges.rows
    is_hub = edges.lengths > HUB
    kept = ~is_hub[rows] & ~is_hub[edges.slots]
    graph = _undirected(rows[kept], edges.slots[kept], None, len(edges))
    graph.data[:] = 1
    graph, clusters, sizes = _coarsen(graph, seed)
    parts = parts[: len(sizes)]
    outer_parts = np.zeros_like(parts[:, 0])  # those that this level splits: the last level's, if they are nested
    outer_count = 1
    for level, count in enumerate(levels):
        inner_count = count // outer_count
        for outer in range(outer_count):
            members = np.flatnonzero(outer_parts == outer)
            inner = _cut(graph[members][:, members], sizes[members], inner_count, seed + level)
            parts[members, level] = outer * inner_count + inner
        if nested:
            outer_parts = parts[:, level]
            outer_count = count
    return parts[clusters]


def _coarsen(graph: scipy.sparse.csr_array, seed: int) -> tuple[scipy.sparse.csr_array, np.ndarray, np.ndarray]:
    """A graph of clusters that is small enough for METIS, each node's cluster, and each cluster's number of nodes."""
    clusters = np.arange(graph.shape[0], dtype=np.int32)
    sizes = np.ones(graph.shape[0], np.int64)
    while len(sizes) > _LARGEST:
        merged = _merge(graph, sizes, np.random.default_rng(seed))
        sizes = np.bincount(merged, sizes).astype(np.int64)
        pairs = graph.tocoo()
        graph = _undirected(merged[pairs.row], merged[pairs.col], pairs.data, len(sizes))
        clusters = merged[clusters]
    return graph, clusters, sizes


def _undirected(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray | None, nodes: int
) -> scipy.sparse.csr_array:
    """A graph with each edge once in each direction and no loops, which METIS needs and does not check."""
    apart = first != second
    graph = scipy.sparse.csr_array(
        (np.ones(apart.sum(), np.int32) if weights is None else weights[apart], (first[apart], second[apart])),
        (nodes, nodes),
    )
    graph = graph.maximum(graph.T).tocsr()
    graph.sort_indices()
    return graph


def _merge(graph: scipy.sparse.csr_array, sizes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Each node's cluster: it joins the neighbour that it has the most edges to, for that neighbour's size.

    This leaves about half as many nodes, or fewer.
    """
    lengths = np.diff(graph.indptr)
    linked = np.flatnonzero(lengths)
    alone = np.flatnonzero(lengths == 0)
    tie_breaks = generator.uniform(1, 1.1, len(sizes))
    node_weights = (tie_breaks / (sizes * lengths.clip(min=1))).astype(np.float32)
    affinities = graph.data * node_weights[graph.indices]
    largest = np.maximum.reduceat(affinities, graph.indptr[linked])
    best = np.flatnonzero(affinities == largest.repeat(lengths[linked]))
    partners = np.empty(len(sizes), np.int64)
    partners[linked] = graph.indices[best[best.searchsorted(graph.indptr[linked])]]
    partners[alone] = alone[np.arange(len(alone)) // 2 * 2]  # islands pair off, which cuts nothing
    choices = scipy.sparse.csr_array((np.ones(len(sizes), bool), partners, np.arange(len(sizes) + 1)), graph.shape)
    return scipy.sparse.csgraph.connected_components(choices, directed=False)[1]


def starting_slots(edges: Ragged, types: np.ndarray, fitted: np.ndarray, levels: tuple[int, ...], count: int) -> Sparse:
    """Each node's rows in the table of starting vectors, which has a block of `count` types per partition.

    A node that METIS never saw takes its fitted neighbours' vote, or has its type's vector alone.
    """
    parts = np.empty_like(fitted)
    vote(edges.offsets, edges.slots, fitted, np.zeros(max(levels, default=0), np.int64), parts)
    firsts = 1 + offsets_of(np.array(levels, np.int64)).astype(np.int32)
    blocks = np.column_stack([np.zeros(len(parts), np.int32), np.where(parts >= 0, parts + firsts[:-1], -1)])
    present = blocks >= 0
    slots = (blocks * np.int32(count) + types[:, None])[present]
    return Sparse(Ragged(offsets_of(present.sum(1)), slots, np.ones(len(slots), np.float32)), int(firsts[-1]) * count)


def _cut(graph: scipy.sparse.csr_array, sizes: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each node's part, of at most `count`, by METIS."""
    import pymetis

    count = min(count, len(sizes) // _SMALLEST_PART)
    if count < 2 or not graph.nnz:
        return np.zeros(len(sizes), np.int64)
    adjacency = pymetis.CSRAdjacency(graph.indptr.astype(np.int64), graph.indices.astype(np.int64))
    options = pymetis.Options(seed=seed * 101 % 2**30 + 2)  # its seeds 0 and 1 give the same answer
    weights = {"vweights": sizes, "eweights": graph.data.astype(np.int64)} if sizes.max() > 1 else {}
    return np.asarray(pymetis.part_graph(count, adjacency, options=options, **weights).vertex_part)
