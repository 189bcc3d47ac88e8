"""METIS partitions of the training graph: line 1 of PropInit's Algorithm 1, at one or more levels."""

from importlib.util import find_spec

import numpy as np

from propsage.errors import Note
from propsage.ragged import Ragged, offsets_of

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
    pairs = np.unique(np.concatenate([ends[0] << 32 | ends[1], ends[1] << 32 | ends[0]]))
    first, second = pairs >> 32, pairs & 0xFFFFFFFF
    within, coarser = np.zeros(len(edges), np.int64), 1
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


def _cut(nodes: int, first: np.ndarray, second: np.ndarray, count: int, seed: int) -> np.ndarray:
    import pymetis

    count = min(count, nodes // _SMALLEST_PART)
    if count < 2 or not len(first):
        return np.zeros(nodes, np.int64)
    adjacency = pymetis.CSRAdjacency(offsets_of(np.bincount(first, minlength=nodes)), second)
    options = pymetis.Options(seed=seed * 101 % 2**30 + 2)  # its seeds 0 and 1 give the same answer
    return np.asarray(pymetis.part_graph(count, adjacency, options=options).vertex_part)
