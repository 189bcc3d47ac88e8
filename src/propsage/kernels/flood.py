"""Passes over all of a frozen graph as it stood at one time, with no list of its edges made on the way."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.neighbors import Edges, relation_run
from propsage.kernels.rows import Entries

UNSEEN, NODE, EDGE = range(3)


class Past(NamedTuple):
    edges: Edges
    links: Entries
    now: int  # a row's own links count if it is earlier than this
    limits: ndarray  # int64 [relations]: likewise for the edges that point up
    followed: ndarray  # bool [links]
    downward: ndarray  # int32 [links], their relations


@kernel
def _list_neighbors(past: Past, node: int, out: ndarray) -> int:
    """Fill columns of `out`, while it has room, with each edge's source, owner and relation. Returns their number."""
    (_, offsets, relations, sources, owners, times, _), found = past.edges, 0
    if times[node] < past.now:
        for at in range(past.links[0][node], past.links[0][node + 1]):
            if past.followed[past.links[1][at]]:
                if found < out.shape[1]:
                    out[0, found], out[1, found] = past.links[2][at], node
                    out[2, found] = past.downward[past.links[1][at]]
                found += 1
    at = offsets[node]
    while at < offsets[node + 1]:
        relation = np.int64(relations[at])
        start, stop, at = relation_run(relations, owners, times, at, offsets[node + 1], relation, past.limits[relation])
        for edge in range(start, min(stop, start + out.shape[1] - found)):
            place = found + edge - start
            out[0, place], out[1, place], out[2, place] = sources[edge], owners[edge], relation
        found += stop - start
    return found


@kernel
def flood(past: Past, starts: ndarray, near: ndarray, marks: ndarray, used: ndarray, order: ndarray) -> int:
    """List in `order` the nodes that the starts lead to, breadth first, island by island. Returns their number.

    `near` has room for any node's edges. `marks` comes in UNSEEN, and `used` gains the relations that are met.
    """
    done = found = 0
    for start in starts:
        if marks[start] == UNSEEN:
            marks[start], order[found] = NODE, start
            found += 1
        while done < found:
            for edge in range(_list_neighbors(past, np.int64(order[done]), near)):
                source, owner = near[0, edge], near[1, edge]
                used[near[2, edge]] = True
                if marks[source] == UNSEEN:
                    marks[source], order[found] = NODE, source
                    found += 1
                if owner != source and owner != order[done]:
                    marks[owner] = EDGE
            done += 1
    return found


@kernel
def join_parts(past: Past, order: ndarray, near: ndarray, parts: ndarray, sizes: ndarray, counts: ndarray) -> None:
    """Move each node, in order, to the part that most of its neighbours are in, of those that are not full.

    parts[node, level] is -1 until it has one. A level has counts[level] parts, whose nodes sizes[level] counts; the
    last row of `sizes` is zero, for tallies. A node with more edges than `near` holds is judged by those that fit.
    """
    for node in order:
        sources = near[0, : min(_list_neighbors(past, np.int64(node), near), near.shape[1])]
        for level in range(len(counts)):
            size, tally, most = sizes[level], sizes[-1], 1.05 * len(order) / counts[level] + 1
            best = np.int64(parts[node, level])
            if best >= 0:
                size[best] -= 1
            for source in sources:
                if parts[source, level] >= 0:
                    tally[parts[source, level]] += 1
            for source in sources:
                part = np.int64(parts[source, level])
                if part >= 0 and size[part] < most and (best < 0 or tally[part] > tally[best]):
                    best = part
            for source in sources:
                tally[max(parts[source, level], 0)] = 0
            if best < 0:
                best = np.int64(0)
                for other in range(counts[level]):
                    if size[other] < size[best]:
                        best = np.int64(other)
            parts[node, level] = best
            size[best] += 1
