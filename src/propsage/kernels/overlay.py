"""Brings an overlay's edges and lookups up to date without making them afresh."""

import numpy as np
from numpy import ndarray

from propsage.kernels.keys import digest_texts, look_up
from propsage.kernels.launch import kernel
from propsage.kernels.neighbors import Edges
from propsage.kernels.rows import first_at_least


@kernel
def _copy(source: ndarray, start: int, stop: int, out: ndarray, first: int) -> None:
    # Unsigned indices spare Numba's check for negative ones, which lets it copy in blocks.
    for step in range(stop - start):
        out[np.uint64(first + step)] = source[np.uint64(start + step)]


@kernel
def _copy_targets(old: Edges, start: int, stop: int, out: Edges, first: int, shift: int) -> None:
    _copy(old.nodes, start, stop, out.nodes, first)
    offsets = old.offsets
    shifted = out.offsets
    for step in range(stop - start):
        shifted[np.uint64(first + step)] = offsets[np.uint64(start + step)] + shift


@kernel
def _copy_edges(old: Edges, start: int, stop: int, out: Edges, shift: int) -> None:
    _copy(old.relations, start, stop, out.relations, start + shift)
    _copy(old.sources, start, stop, out.sources, start + shift)
    _copy(old.owners, start, stop, out.owners, start + shift)


@kernel
def _place_among(edges: Edges, start: int, stop: int, relation: np.int32, owner: np.int32) -> int:
    """Where one more edge belongs among those of one target."""
    wanted = relation, edges.visible[owner], edges.times[owner], edges.digests[owner, 0]
    while start < stop:
        middle = (start + stop) >> 1
        other = edges.owners[middle]
        if (edges.relations[middle], edges.visible[other], edges.times[other], edges.digests[other, 0]) <= wanted:
            start = middle + 1
        else:
            stop = middle
    return start


@kernel
def merge_edges(old: Edges, new: ndarray, out: Edges) -> int:
    """Fill `out` with the old edges and the new, and return its number of targets.

    `new` is int32 [4, edges]: targets, relations, sources and owners, in the order that an `Adjacency` has.
    """
    old_targets = np.int64(0)  # how many have been copied
    old_edges = np.int64(0)
    targets = np.int64(0)
    stop = np.int64(0)
    for edge in range(new.shape[1]):
        target = new[0, edge]
        start = old_edges
        if edge == 0 or target != new[0, edge - 1]:
            place = first_at_least(old.nodes, old_targets, len(old.nodes), np.int64(target))
            _copy_targets(old, old_targets, place, out, targets, edge)
            targets += place - old_targets
            start = old.offsets[place]
            out.nodes[targets] = target
            out.offsets[targets] = start + edge
            targets += 1
            old_targets = place + 1 if place < len(old.nodes) and old.nodes[place] == target else place
            stop = old.offsets[old_targets]
        place = _place_among(old, start, stop, new[1, edge], new[3, edge])
        _copy_edges(old, old_edges, place, out, edge)
        old_edges = place
        out.relations[place + edge] = new[1, edge]
        out.sources[place + edge] = new[2, edge]
        out.owners[place + edge] = new[3, edge]
    _copy_targets(old, old_targets, len(old.nodes), out, targets, new.shape[1])
    _copy_edges(old, old_edges, len(old.owners), out, new.shape[1])
    targets += len(old.nodes) - old_targets
    out.offsets[targets] = len(out.owners)
    return int(targets)


@kernel
def find_in_overlay(
    index: ndarray, indexed: int, digests: ndarray, overlaid: ndarray, wanted: ndarray, rows: ndarray, nodes: ndarray
) -> None:
    """Put in `nodes` the node of each wanted digest that the overlay has. `index` knows its first `indexed` rows."""
    look_up(np.int64(0), len(wanted), index, digests, wanted, rows)
    for item in range(len(wanted)):
        if rows[item] >= 0:
            nodes[item] = overlaid[rows[item]]
        elif nodes[item] < 0:
            for row in range(indexed, len(digests)):
                if digests[row, 0] == wanted[item, 0] and digests[row, 1] == wanted[item, 1]:
                    nodes[item] = overlaid[row]
                    break


@kernel
def digest_salted(offsets: ndarray, text: ndarray, salts: ndarray, out: ndarray) -> None:
    """`digest_texts` for keys of several tables, each with its own salt."""
    for row in range(len(salts)):
        digest_texts(row, row + 1, offsets, text, salts[row], out)
