"""Walks over a node's edges, as of a time, in a frozen base and its overlay at once.

An `edges` argument is the tuple (nodes, offsets, relations, sources, owners, times, digests) of an `Adjacency`.
The work is a few binary searches plus the edges taken, however many a node has.
"""

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel

Edges = tuple[ndarray, ndarray, ndarray, ndarray, ndarray, ndarray, ndarray]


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
def _edges_of(nodes: ndarray, offsets: ndarray, node: int) -> tuple[int, int]:
    dense = node < len(nodes) and nodes[node] == node
    at = node if dense else _first_at_least(nodes, np.int64(0), len(nodes), node)
    return (offsets[at], offsets[at + 1]) if at < len(nodes) and nodes[at] == node else (0, 0)


@kernel
def _run(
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
            shift = shifts[manners[item], relation]
            limit = limits[item] + shift if shift > -(2**62) else -(2**63 - 1)
            old_start, old_stop, old = _run(base[2], base[4], base[5], old, old_end, relation, limit)
            new_start, new_stop, new = _run(added[2], added[4], added[5], new, new_end, relation, limit)
            gone_start, gone_stop, gone = _run(removed[2], removed[4], removed[5], gone, gone_end, relation, limit)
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
    """Fill each run's share of `sources` and `owners` with its newest edges. Digests break ties in time.

    `overlaid` lists the overlay's nodes, in order. Base edges that one of those made no longer count.
    """
    for run in range(start, stop):
        old, new = runs[run, 4] - 1, runs[run, 6] - 1
        for at in range(offsets[run], offsets[run + 1]):
            while old >= runs[run, 3] and len(overlaid) and overlaid[0] <= base[4][old]:
                place = _first_at_least(overlaid, np.int64(0), len(overlaid), np.int64(base[4][old]))
                if place == len(overlaid) or overlaid[place] != base[4][old]:
                    break
                old -= 1
            from_base = new < runs[run, 5]
            if not from_base and old >= runs[run, 3]:
                first, second = base[4][old], added[4][new]
                gap = base[5][first] > added[5][second]
                from_base = gap or (base[5][first] == added[5][second] and base[6][first, 0] > added[6][second, 0])
            if from_base:
                sources[at], owners[at] = base[3][old], base[4][old]
                old -= 1
            else:
                sources[at], owners[at] = added[3][new], overlaid[added[4][new]]
                new -= 1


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
