"""Flood fill and partitioning of a compacted graph as it stood at one time. Neither makes a list of its edges."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.neighbors import Edges, relation_run
from propsage.kernels.rows import Layers
from propsage.kernels.visibility import (
    Rule,
    children_limit,
    first_version,
    link_is_shown,
    row_is_visible,
    version_in_force,
)

UNSEEN, NODE, EDGE = range(3)  # marks: a row is not reached, is reached as a node, or is crossed as an edge


class Past(NamedTuple):
    """A graph with no overlay, and the time as of which it is read."""

    graph: Layers
    edges: Edges
    rule: Rule
    now: int
    downward: ndarray  # int32 [links], their relations


@kernel
def _list_neighbors(past: Past, node: int, out: ndarray) -> int:
    """Fill columns of `out`, while it has room, with each edge's source, owner and relation. Returns their number."""
    graph, edges, rule, now, downward = past
    count = 0
    if row_is_visible(rule, graph.base, node, now, now):
        offsets, links, parents = graph.base.links
        row = version_in_force(graph, np.int32(node), now)
        for at in range(offsets[row], offsets[row + 1]):
            if link_is_shown(rule, graph, links[at], parents[at], now):
                if count < out.shape[1]:
                    out[0, count] = parents[at]
                    out[1, count] = node
                    out[2, count] = downward[links[at]]
                count += 1
    at = edges.offsets[node]
    end = edges.offsets[node + 1]
    while at < end:
        relation = np.int64(edges.relations[at])
        limit = children_limit(rule, graph, np.int32(node), relation, now, now)
        start, stop, at = relation_run(edges, at, end, relation, limit)
        for edge in range(start, min(stop, start + out.shape[1] - count)):
            place = count + edge - start
            out[0, place] = edges.sources[edge]
            out[1, place] = first_version(graph, edges.owners[edge])
            out[2, place] = relation
        count += stop - start
    return count


@kernel
def flood(past: Past, starts: ndarray, buffer: ndarray, marks: ndarray, relations_met: ndarray, order: ndarray) -> int:
    """List in `order` the nodes that the starts lead to, breadth first, island by island. Returns their number.

    `buffer` has room for any node's edges. `marks` comes in UNSEEN, and `relations_met` false.
    """
    done = 0
    count = 0
    for start in starts:
        if marks[start] == UNSEEN:
            marks[start] = NODE
            order[count] = start
            count += 1
        while done < count:
            for edge in range(_list_neighbors(past, np.int64(order[done]), buffer)):
                source = buffer[0, edge]
                owner = buffer[1, edge]
                relations_met[buffer[2, edge]] = True
                if marks[source] == UNSEEN:
                    marks[source] = NODE
                    order[count] = source
                    count += 1
                if owner != source and owner != order[done]:
                    marks[owner] = EDGE
            done += 1
    return count


@kernel
def join_parts(past: Past, order: ndarray, buffer: ndarray, parts: ndarray, sizes: ndarray, counts: ndarray) -> None:
    """Move each node, in order, to the part that most of its neighbours are in, of those that are not full.

    parts[node, level] is -1 until it has one. A level has counts[level] parts, whose nodes sizes[level] counts; the
    last row of `sizes` is zero, for tallies. Only a node's edges that fit in `buffer` are counted.
    """
    for node in order:
        degree = _list_neighbors(past, np.int64(node), buffer)
        sources = buffer[0, : min(degree, buffer.shape[1])]
        for level in range(len(counts)):
            size = sizes[level]
            tally = sizes[-1]
            capacity = 1.05 * len(order) / counts[level] + 1
            best = np.int64(parts[node, level])
            if best >= 0:
                size[best] -= 1
            for source in sources:
                if parts[source, level] >= 0:
                    tally[parts[source, level]] += 1
            for source in sources:
                part = np.int64(parts[source, level])
                if part >= 0 and size[part] < capacity and (best < 0 or tally[part] > tally[best]):
                    best = part
            for source in sources:
                tally[max(parts[source, level], 0)] = 0
            if best < 0:  # no neighbour is in a part with room, so take the smallest
                best = np.int64(0)
                for other in range(counts[level]):
                    if size[other] < size[best]:
                        best = np.int64(other)
            parts[node, level] = best
            size[best] += 1
