"""A node's present row, from the overlay if it is there and from the base if not."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.neighbors import overlay_row

Entries = tuple[ndarray, ndarray, ndarray]  # a `Ragged`: offsets, slots and values


class RowArrays(NamedTuple):
    stub: ndarray
    time: ndarray
    known: ndarray
    links: Entries
    cells: Entries
    labels: Entries


@kernel
def locate(overlaid: ndarray, base_size: int, nodes: ndarray, places: ndarray) -> None:
    """places[item] = the node itself if its row is in the base, and otherwise -1 less its row in the overlay."""
    for item in range(len(nodes)):
        row = overlay_row(overlaid, base_size, nodes[item])
        places[item] = nodes[item] if row < 0 else -1 - row


@kernel
def gather_bytes(base: ndarray, overlay: ndarray, places: ndarray, out: ndarray) -> None:
    """A column of fixed width, as uint8 [rows, bytes], so that one compilation serves every type."""
    for item in range(len(places)):
        source, row = (base, places[item]) if places[item] >= 0 else (overlay, -1 - places[item])
        for byte in range(out.shape[1]):
            out[item, byte] = source[row, byte]


@kernel
def count_entries(base: ndarray, overlay: ndarray, places: ndarray, keep: ndarray, offsets: ndarray) -> None:
    """The offsets of some rows of a ragged column, with those emptied where `keep`, unless it is empty, is false."""
    offsets[0] = 0
    for item in range(len(places)):
        source, row = (base, places[item]) if places[item] >= 0 else (overlay, -1 - places[item])
        offsets[item + 1] = offsets[item] + (source[row + 1] - source[row] if not len(keep) or keep[item] else 0)


@kernel
def gather_entries(base: Entries, overlay: Entries, places: ndarray, out: Entries) -> None:
    """Fill the slots and values of `out`, whose offsets `count_entries` gave."""
    for item in range(len(places)):
        source, row = (base, places[item]) if places[item] >= 0 else (overlay, -1 - places[item])
        shift = source[0][row] - out[0][item]
        for at in range(out[0][item], out[0][item + 1]):
            out[1][np.uint64(at)], out[2][np.uint64(at)] = (
                source[1][np.uint64(at + shift)],
                source[2][np.uint64(at + shift)],
            )


@kernel
def list_edges(
    links: Entries,
    tables: ndarray,
    nodes: ndarray,
    is_edge: ndarray,
    relation_of: ndarray,
    start: int,
    stop: int,
    out: ndarray,
) -> int:
    """Fill columns of `out` with the target, relation, source and owner of each edge to a node in start:stop.

    A row is the source of its links. A row that is an edge needs both its ends, and each is the other's source.
    """
    offsets, slots, parents = links
    found = row = 0
    for at in range(len(parents)):
        if start <= parents[at] < stop:
            while offsets[row + 1] <= at:
                row += 1
            source = nodes[row]
            if is_edge[tables[row]]:
                if offsets[row + 1] - offsets[row] < 2:
                    continue
                source = parents[2 * offsets[row] + 1 - at]
            out[0, found], out[1, found] = parents[at], relation_of[slots[at]]
            out[2, found], out[3, found] = source, row
            found += 1
    return found
