"""METIS partitions of the training graph, line 1 of PropInit's Algorithm 1, and those of nodes that come later."""

from importlib.util import find_spec

import numpy as np

from propsage.errors import Note
from propsage.kernels.neighbors import vote
from propsage.ragged import Ragged, Sparse, offsets_of

# A node with more neighbours than this, such as a placeholder id, touches every part and only slows METIS down.
_HUB = 10_000
_SMALLEST_PART = 4


def partition(edges: Ragged, levels: tuple[int, ...], nested: bool, seed: int, notes: list[Note]) -> np.ndarray:
    """int16 [nodes, levels]. `edges` has a row of sources per node."""
    parts = np.full((len(edges), len(levels)), -1, np.int16)
    if not levels:
        return parts
    if find_spec("pymetis") is None:
        notes.append(Note("warning", "partitions", "pymetis is not installed, so nodes start from their type alone"))
        return parts
    ends = np.stack([edges.rows, edges.slots]).astype(np.int64)
    ends = ends[:, (ends[0] != ends[1]) & (edges.lengths[ends] <= _HUB).all(0)]
    # METIS needs each edge once in each direction, and does not check.
    pairs = np.sort(np.concatenate([ends[0] << 32 | ends[1], ends[1] << 32 | ends[0]]))
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    first, second = pairs >> 32, pairs & 0xFFFFFFFF
    within, coarser = np.zeros_like(parts[:, 0]), 1
    for level, count in enumerate(levels):
        for piece in range(coarser):
            members = within == piece
            number, inside = np.cumsum(members) - 1, members[first] & members[second]
            found = _cut(
                int(members.sum()), number[first[inside]], number[second[inside]], count // coarser, seed + level
            )
            parts[members, level] = piece * (count // coarser) + found
        if nested:
            within, coarser = parts[:, level], count
    return parts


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


def _cut(nodes: int, first: np.ndarray, second: np.ndarray, count: int, seed: int) -> np.ndarray:
    import pymetis

    count = min(count, nodes // _SMALLEST_PART)
    if count < 2 or not len(first):
        return np.zeros(nodes, np.int64)
    adjacency = pymetis.CSRAdjacency(offsets_of(np.bincount(first, minlength=nodes)), second)
    options = pymetis.Options(seed=seed * 101 % 2**30 + 2)  # its seeds 0 and 1 give the same answer
    return np.asarray(pymetis.part_graph(count, adjacency, options=options).vertex_part)
