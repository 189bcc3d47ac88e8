"""A node's present row, from the overlay if it is there and from the base if not."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.references import by_reference


class Entries(NamedTuple):
    """The arrays of a `Ragged`."""

    offsets: ndarray
    slots: ndarray
    values: ndarray


@by_reference
class RowArrays(NamedTuple):
    """The columns of `Rows` that kernels read."""

    table: ndarray
    stub: ndarray
    time: ndarray
    visible: ndarray
    version_of: ndarray
    versions: Entries
    links: Entries


@by_reference
class Layers(NamedTuple):
    """A graph's base and overlay."""

    base: RowArrays
    overlay: RowArrays
    overlaid: ndarray  # int32, rising: the node of each row of the overlay


@kernel
def first_at_least(values: ndarray, start: int, stop: int, wanted: int) -> int:
    """Binary search in values[start:stop], which rise."""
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
    place = first_at_least(overlaid, np.int64(0), replaced, np.int64(node))
    return place if place < replaced and overlaid[place] == node else -1


@kernel
def row_of(graph: Layers, node: np.int32) -> tuple[RowArrays, int]:
    """The layer that holds a node's row, and its place there."""
    row = overlay_row(graph.overlaid, len(graph.base.time), node)
    return (graph.base, int(node)) if row < 0 else (graph.overlay, row)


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
        shift = source.offsets[row] - out.offsets[item]
        for at in range(out.offsets[item], out.offsets[item + 1]):
            # Unsigned indices spare Numba's check for negative ones.
            out.slots[np.uint64(at)] = source.slots[np.uint64(at + shift)]
            out.values[np.uint64(at)] = source.values[np.uint64(at + shift)]


@kernel
def list_edges(
    rows: RowArrays, nodes: ndarray, is_edge: ndarray, relation_of: ndarray, start: int, stop: int, out: ndarray
) -> int:
    """Fill columns of `out` with the target, relation, source and owner of each edge to a node in start:stop.

    A row, whichever its version, is the source of its links. A row that is an edge needs both its ends, and each is
    the other's source. Returns the number of edges.
    """
    offsets, links, parents = rows.links
    count = 0
    row = 0
    for at in range(len(parents)):
        if start <= parents[at] < stop:
            while offsets[row + 1] <= at:
                row += 1
            source = nodes[row] if rows.version_of[row] < 0 else rows.version_of[row]
            if is_edge[rows.table[row]]:
                if offsets[row + 1] - offsets[row] < 2:
                    continue
                source = parents[2 * offsets[row] + 1 - at]
            out[0, count] = parents[at]
            out[1, count] = relation_of[links[at]]
            out[2, count] = source
            out[3, count] = row
            count += 1
    return count
