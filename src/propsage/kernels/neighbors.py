"""Walks over a node's edges, as of a time, in a frozen base and its overlay at once.

An `edges` argument is the tuple (nodes, offsets, relations, sources, owners, times, digests) of an `Adjacency`.
The work is a few binary searches plus the edges taken, however many a node has.
"""

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel

Edges = tuple[ndarray, ndarray, ndarray, ndarray, ndarray, ndarray, ndarray]
Walk = tuple[Edges, Edges, Edges, ndarray]  # the base's edges, those added, those removed, and the overlay's nodes
Run = tuple[int, int, int, int]  # start and stop in the base, and in the added edges


@kernel
def _first_at_least(values: ndarray, start: int, stop: int, wanted: int) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        if values[middle] < wanted:
            start = middle + 1
        else:
            stop = middle
    return start


@kernel
def overlay_row(overlaid: ndarray, base_size: int, node: np.int32) -> int:
    """Where a node is in the overlay, or -1. New nodes are numbered without gaps, and come last."""
    if not len(overlaid) or node < overlaid[0]:
        return -1
    if node >= base_size:
        return int(len(overlaid) - 1 - (overlaid[-1] - node))
    replaced = len(overlaid) - max(overlaid[-1] + 1 - base_size, 0)
    place = _first_at_least(overlaid, np.int64(0), replaced, np.int64(node))
    return place if place < replaced and overlaid[place] == node else -1


@kernel
def _edges_of(nodes: ndarray, offsets: ndarray, node: int) -> tuple[int, int]:
    dense = node < len(nodes) and nodes[node] == node
    at = node if dense else _first_at_least(nodes, np.int64(0), len(nodes), node)
    return (offsets[at], offsets[at + 1]) if at < len(nodes) and nodes[at] == node else (0, 0)


@kernel
def relation_run(
    relations: ndarray, owners: ndarray, times: ndarray, start: int, stop: int, relation: int, limit: int
) -> tuple[int, int, int]:
    """Where a relation's edges start, where those before `limit` end, and where all of them end."""
    start = low = _first_at_least(relations, start, stop, relation)
    end = high = _first_at_least(relations, start, stop, relation + 1)
    if low < high and times[owners[high - 1]] < limit:
        low = high
    while low < high:
        middle = (low + high) >> 1
        if times[owners[middle]] < limit:
            low = middle + 1
        else:
            high = middle
    return start, low, end


@kernel
def shifted(time: int, shift: int) -> int:
    """The limit on a relation's edges. None is before that of a closed one."""
    return time + shift if shift > -(2**62) else -(2**63 - 1)


@kernel
def find_runs(
    base: Edges,
    added: Edges,
    removed: Edges,
    nodes: ndarray,
    limits: ndarray,
    manners: ndarray,
    shifts: ndarray,
    runs: ndarray,
) -> int:
    """List each node's relations that have edges before limits[item] + shifts[manners[item], relation].

    A row of `runs` is: item, relation, edge count, then start and stop in the base, and in the added edges.
    """
    found = 0
    for item in range(len(nodes)):
        node = np.int64(nodes[item])
        old, old_end = _edges_of(base[0], base[1], node)
        new, new_end = _edges_of(added[0], added[1], node)
        gone, gone_end = _edges_of(removed[0], removed[1], node)
        while old < old_end or new < new_end:
            relation = np.int64(base[2][old] if old < old_end else added[2][new])
            if new < new_end:
                relation = min(relation, added[2][new])
            limit = shifted(limits[item], shifts[manners[item], relation])
            old_start, old_stop, old = relation_run(base[2], base[4], base[5], old, old_end, relation, limit)
            new_start, new_stop, new = relation_run(added[2], added[4], added[5], new, new_end, relation, limit)
            gone_start, gone_stop, gone = relation_run(
                removed[2], removed[4], removed[5], gone, gone_end, relation, limit
            )
            count = old_stop - old_start + new_stop - new_start - (gone_stop - gone_start)
            if count:
                runs[found, 0], runs[found, 1], runs[found, 2] = item, relation, count
                runs[found, 3], runs[found, 4], runs[found, 5], runs[found, 6] = (
                    old_start,
                    old_stop,
                    new_start,
                    new_stop,
                )
                found += 1
    return found


@kernel
def _take(
    base: Edges, added: Edges, overlaid: ndarray, run: Run, at: int, count: int, sources: ndarray, owners: ndarray
) -> None:
    """Write a run's newest edges from `at` on. Digests break ties in time.

    `overlaid` lists the overlay's nodes, in order. Base edges that one of those made no longer count.
    """
    old, new = run[1] - 1, run[3] - 1
    for edge in range(at, at + count):
        while old >= run[0] and overlay_row(overlaid, len(base[5]), base[4][old]) >= 0:
            old -= 1
        from_base = new < run[2]
        if not from_base and old >= run[0]:
            first, second = base[4][old], added[4][new]
            gap = base[5][first] > added[5][second]
            from_base = gap or (base[5][first] == added[5][second] and base[6][first, 0] > added[6][second, 0])
        if from_base:
            sources[edge], owners[edge] = base[3][old], base[4][old]
            old -= 1
        else:
            sources[edge], owners[edge] = added[3][new], overlaid[added[4][new]]
            new -= 1


@kernel
def take_newest(
    start: int,
    stop: int,
    base: Edges,
    added: Edges,
    overlaid: ndarray,
    runs: ndarray,
    offsets: ndarray,
    sources: ndarray,
    owners: ndarray,
) -> None:
    """Fill each run's share of `sources` and `owners` with its newest edges."""
    for at in range(start, stop):
        run = runs[at, 3], runs[at, 4], runs[at, 5], runs[at, 6]
        _take(base, added, overlaid, run, offsets[at], offsets[at + 1] - offsets[at], sources, owners)


@kernel
def newest_of(walk: Walk, node: int, relation: int, limit: int, most: int, sources: ndarray, owners: ndarray) -> int:
    """Write up to `most` of one node's newest edges of one relation. Returns how many it has before `limit`."""
    base, added, removed, overlaid = walk
    start, stop = _edges_of(base[0], base[1], node)
    old_start, old_stop, _ = relation_run(base[2], base[4], base[5], start, stop, relation, limit)
    start, stop = _edges_of(added[0], added[1], node)
    new_start, new_stop, _ = relation_run(added[2], added[4], added[5], start, stop, relation, limit)
    start, stop = _edges_of(removed[0], removed[1], node)
    gone_start, gone_stop, _ = relation_run(removed[2], removed[4], removed[5], start, stop, relation, limit)
    count = old_stop - old_start + new_stop - new_start - (gone_stop - gone_start)
    run = old_start, old_stop, new_start, new_stop
    _take(base, added, overlaid, run, np.int64(0), min(count, most), sources, owners)
    return count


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
