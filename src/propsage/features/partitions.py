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
    """int16 [nodes, levels]. `edges` has a row of sources per node."""
    parts = np.full((len(edges), len(levels)), -1, np.int16)
    if not levels:
        return parts
    if find_spec("pymetis") is None:
        notes.append(Note("warning", "partitions", "pymetis is not installed, so nodes start from their type alone"))
        return parts
    rows, small = edges.rows, edges.lengths <= HUB
    kept = small[rows] & small[edges.slots]
    graph = _joined(rows[kept], edges.slots[kept], None, len(edges))
    graph.data[:] = 1
    clusters, sizes = np.arange(len(edges), dtype=np.int32), np.ones(len(edges), np.int64)
    while len(sizes) > _LARGEST:
        merged = _merge(graph, sizes, np.random.default_rng(seed))
        pairs, sizes = graph.tocoo(), np.bincount(merged, sizes).astype(np.int64)
        graph, clusters = _joined(merged[pairs.row], merged[pairs.col], pairs.data, len(sizes)), merged[clusters]
    parts = parts[: len(sizes)]
    within, coarser = np.zeros_like(parts[:, 0]), 1
    for level, count in enumerate(levels):
        for piece in range(coarser):
            members = np.flatnonzero(within == piece)
            found = _cut(graph[members][:, members], sizes[members], count // coarser, seed + level)
            parts[members, level] = piece * (count // coarser) + found
        if nested:
            within, coarser = parts[:, level], count
    return parts[clusters]


def _joined(first: np.ndarray, second: np.ndarray, weights: np.ndarray | None, nodes: int) -> scipy.sparse.csr_array:
    """METIS needs each edge once in each direction and no loops, and does not check."""
    apart = first != second
    graph = scipy.sparse.csr_array(
        (np.ones(apart.sum(), np.int32) if weights is None else weights[apart], (first[apart], second[apart])),
        (nodes, nodes),
    )
    graph = graph.maximum(graph.T).tocsr()
    graph.sort_indices()
    return graph


def _merge(graph: scipy.sparse.csr_array, sizes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """About halves the nodes, or better: each joins the neighbour that it has the most edges to, for its size."""
    lengths = np.diff(graph.indptr)
    linked, alone = np.flatnonzero(lengths), np.flatnonzero(lengths == 0)
    pull = (
        graph.data
        * (generator.uniform(1, 1.1, len(sizes)) / (sizes * lengths.clip(min=1))).astype(np.float32)[graph.indices]
    )
    best = np.flatnonzero(pull == np.maximum.reduceat(pull, graph.indptr[linked]).repeat(lengths[linked]))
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
    import pymetis

    count = min(count, len(sizes) // _SMALLEST_PART)
    if count < 2 or not graph.nnz:
        return np.zeros(len(sizes), np.int64)
    adjacency = pymetis.CSRAdjacency(graph.indptr.astype(np.int64), graph.indices.astype(np.int64))
    options = pymetis.Options(seed=seed * 101 % 2**30 + 2)  # its seeds 0 and 1 give the same answer
    weights = {"vweights": sizes, "eweights": graph.data.astype(np.int64)} if sizes.max() > 1 else {}
    return np.asarray(pymetis.part_graph(count, adjacency, options=options, **weights).vertex_part)
