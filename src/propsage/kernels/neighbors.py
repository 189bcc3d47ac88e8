"""Walks over a node's edges, as of a time, in a frozen base and its overlay at once.

The work is a few binary searches plus the edges taken, however many a node has.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.references import by_reference
from propsage.kernels.rows import Layers, first_at_least, overlay_row
from propsage.kernels.visibility import NEVER, Rule, children_limit

# A run is one node's visible edges of one relation. These are the columns of an array of runs.
ITEM, RELATION, COUNT, BASE_START, BASE_STOP, ADDED_START, ADDED_STOP, RUN_COLUMNS = range(8)


@by_reference
class Edges(NamedTuple):
    """The arrays of an `Adjacency`, then the columns of its owners that it is sorted by."""

    nodes: ndarray
    offsets: ndarray
    relations: ndarray
    sources: ndarray
    owners: ndarray
    visible: ndarray
    times: ndarray
    digests: ndarray


@by_reference
class Walk(NamedTuple):
    """All the edges of a graph."""

    base: Edges
    added: Edges  # made by the overlay's rows
    removed: Edges  # the base's, made by rows that the overlay replaces
    overlaid: ndarray  # int32, rising: the overlay's nodes


@kernel
def _edges_of(edges: Edges, node: int) -> tuple[int, int]:
    nodes = edges.nodes
    dense = node < len(nodes) and nodes[node] == node
    at = node if dense else first_at_least(nodes, np.int64(0), len(nodes), node)
    return (edges.offsets[at], edges.offsets[at + 1]) if at < len(nodes) and nodes[at] == node else (0, 0)


@kernel
def relation_run(edges: Edges, start: int, stop: int, relation: int, limit: int) -> tuple[int, int, int]:
    """Where a relation's edges start, where those visible before `limit` end, and where all of them end."""
    start = low = first_at_least(edges.relations, start, stop, relation)
    end = high = first_at_least(edges.relations, start, stop, relation + 1)
    if low < high and edges.visible[edges.owners[high - 1]] < limit:
        low = high
    while low < high:
        middle = (low + high) >> 1
        if edges.visible[edges.owners[middle]] < limit:
            low = middle + 1
        else:
            high = middle
    return start, low, end


@kernel
def find_runs(
    graph: Layers, walk: Walk, rule: Rule, nodes: ndarray, nows: ndarray, direct_limits: ndarray, runs: ndarray
) -> int:
    """Fill a row of `runs` for each relation in which a node has visible edges. Returns their number."""
    base = walk.base
    added = walk.added
    removed = walk.removed
    count = 0
    for item in range(len(nodes)):
        node = np.int64(nodes[item])
        old, old_end = _edges_of(base, node)
        new, new_end = _edges_of(added, node)
        gone, gone_end = _edges_of(removed, node)
        while old < old_end or new < new_end:
            relation = np.int64(base.relations[old] if old < old_end else added.relations[new])
            if new < new_end:
                relation = min(relation, added.relations[new])
            limit = children_limit(rule, graph, np.int32(node), relation, nows[item], direct_limits[item])
            old_start, old_stop, old = relation_run(base, old, old_end, relation, limit)
            new_start, new_stop, new = relation_run(added, new, new_end, relation, limit)
            gone_start, gone_stop, gone = relation_run(removed, gone, gone_end, relation, limit)
            edges = old_stop - old_start + new_stop - new_start - (gone_stop - gone_start)
            if edges:
                run = runs[count]
                run[ITEM] = item
                run[RELATION] = relation
                run[COUNT] = edges
                run[BASE_START], run[BASE_STOP] = old_start, old_stop
                run[ADDED_START], run[ADDED_STOP] = new_start, new_stop
                count += 1
    return count


@kernel
def _is_newer(first: Edges, at_first: int, second: Edges, at_second: int) -> bool:
    """Edges are ordered by when they became visible, then by their events' times, then by digest."""
    one, other = first.owners[at_first], second.owners[at_second]
    if first.visible[one] != second.visible[other]:
        return first.visible[one] > second.visible[other]
    if first.times[one] != second.times[other]:
        return first.times[one] > second.times[other]
    return first.digests[one, 0] > second.digests[other, 0]


@kernel
def _take(walk: Walk, in_base: tuple[int, int], in_added: tuple[int, int], sources: ndarray, owners: ndarray) -> None:
    """Fill `sources` and `owners` with a run's newest edges, passing over those of rows that were replaced."""
    base = walk.base
    added = walk.added
    overlaid = walk.overlaid
    old = in_base[1] - 1
    new = in_added[1] - 1
    edge = 0
    while edge < len(sources):
        if new >= in_added[0] and (old < in_base[0] or not _is_newer(base, old, added, new)):
            sources[edge] = added.sources[new]
            owners[edge] = overlaid[added.owners[new]]
            edge += 1
            new -= 1
            continue
        if overlay_row(overlaid, len(base.times), base.owners[old]) < 0:
            sources[edge] = base.sources[old]
            owners[edge] = base.owners[old]
            edge += 1
        old -= 1


@kernel
def take_newest(
    start: int, stop: int, walk: Walk, runs: ndarray, offsets: ndarray, sources: ndarray, owners: ndarray
) -> None:
    """Fill each run's share of `sources` and `owners` with its newest edges."""
    for at in range(start, stop):
        in_base = runs[at, BASE_START], runs[at, BASE_STOP]
        in_added = runs[at, ADDED_START], runs[at, ADDED_STOP]
        first, last = offsets[at], offsets[at + 1]
        _take(walk, in_base, in_added, sources[first:last], owners[first:last])


@kernel
def _visible_edges(edges: Edges, node: int, relation: int, limit: int) -> tuple[int, int]:
    start, stop = _edges_of(edges, node)
    start, stop, _ = relation_run(edges, start, stop, relation, limit)
    return start, stop


@kernel
def _visible_run(walk: Walk, node: int, relation: int, limit: int) -> tuple[tuple[int, int], tuple[int, int], int]:
    """Where a node's visible edges of one relation lie in the base and in the overlay, and how many are in force."""
    in_base = _visible_edges(walk.base, node, relation, limit)
    in_added = _visible_edges(walk.added, node, relation, limit)
    in_removed = _visible_edges(walk.removed, node, relation, limit)
    count = in_base[1] - in_base[0] + in_added[1] - in_added[0] - (in_removed[1] - in_removed[0])
    return in_base, in_added, count


@kernel
def newest_of(walk: Walk, node: int, relation: int, limit: int, most: int, sources: ndarray, owners: ndarray) -> int:
    """Write up to `most` of one node's newest edges of one relation. Returns how many are visible before `limit`."""
    in_base, in_added, count = _visible_run(walk, node, relation, limit)
    taken = min(count, most)
    _take(walk, in_base, in_added, sources[:taken], owners[:taken])
    return count


@kernel
def count_of(walk: Walk, node: int, relation: int, limit: int) -> int:
    """How many of one node's edges of one relation are visible before `limit`."""
    _, _, count = _visible_run(walk, node, relation, limit)
    return count


@kernel
def oldest_visible(walk: Walk, node: int, relation: int) -> int:
    """When the first of one node's edges of one relation became visible."""
    base = walk.base
    added = walk.added
    overlaid = walk.overlaid
    oldest = NEVER
    start, stop = _visible_edges(base, node, relation, np.int64(NEVER))
    while start < stop and overlay_row(overlaid, len(base.times), base.owners[start]) >= 0:
        start += 1
    if start < stop:
        oldest = base.visible[base.owners[start]]
    start, stop = _visible_edges(added, node, relation, np.int64(NEVER))
    return min(oldest, added.visible[added.owners[start]]) if start < stop else oldest


@kernel
def vote(offsets: ndarray, sources: ndarray, fitted: ndarray, tally: ndarray, out: ndarray) -> None:
    """Give each node with no fitted partition the commonest among its neighbours, the lowest on a tie, or -1."""
    for node in range(len(fitted)):
        for level in range(fitted.shape[1]):
            best = fitted[node, level]
            if best < 0:
                for source in sources[offsets[node] : offsets[node + 1]]:
                    part = fitted[source, level]
                    if part >= 0:
                        tally[part] += 1
                        if best < 0 or tally[part] > tally[best] or (tally[part] == tally[best] and part < best):
                            best = part
                for source in sources[offsets[node] : offsets[node + 1]]:
                    tally[max(fitted[source, level], 0)] = 0
            out[node, level] = best
