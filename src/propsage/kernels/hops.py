"""One hop of a walk outward from some examples, in few calls, since a live row's subgraph has only dozens of nodes."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.keys import scramble
from propsage.kernels.launch import kernel
from propsage.kernels.neighbors import ITEM, RELATION
from propsage.kernels.rows import Entries, Layers, row_of
from propsage.kernels.visibility import Rule, link_is_shown, version_in_force


class Met(NamedTuple):
    """A subgraph's nodes so far, with room for more."""

    nodes: ndarray  # int32: in the graph
    copies: ndarray  # int32: the example whose copy of the graph each is in
    nows: ndarray  # int64
    limits: ndarray  # int64: what to pass as `direct` for each


class Neighbors(NamedTuple):
    """What a frontier's nodes lead to."""

    parents: Entries  # for each node, link -> parent
    runs: ndarray  # of its children, by node
    counts: ndarray  # int64 [runs]: how many are taken from each
    children: ndarray  # int32, run after run
    owners: ndarray  # int32: the row that makes each child's edge


@kernel
def shown_links(rule: Rule, graph: Layers, nodes: ndarray, nows: ndarray, keep: ndarray, out: Entries) -> int:
    """Fill `out` with the links that each row shows, unless `keep`, if it is not empty, is false there.

    Returns their number. If that is more than `out` has room for, only its offsets are whole.
    """
    count = 0
    out.offsets[0] = 0
    for item in range(len(nodes)):
        if not len(keep) or keep[item]:
            rows, row = row_of(graph, version_in_force(graph, nodes[item], nows[item]))
            offsets, links, parents = rows.links
            for at in range(offsets[row], offsets[row + 1]):
                if link_is_shown(rule, graph, links[at], parents[at], nows[item]):
                    if count < len(out.slots):
                        out.slots[count] = links[at]
                        out.values[count] = parents[at]
                    count += 1
        out.offsets[item + 1] = count
    return count


@kernel
def _slot(index: ndarray, met: Met, copy: np.int32, node: np.int32) -> int:
    """The slot of a hash table that holds this copy's node, or else the empty one where it would go."""
    mask = len(index) - 1
    slot = np.int64(scramble(np.uint64(np.int64(copy) << 32 | np.int64(node))) >> np.uint64(1)) & mask
    while index[slot] >= 0 and (met.nodes[index[slot]] != node or met.copies[index[slot]] != copy):
        slot = (slot + 1) & mask
    return int(slot)


@kernel
def _list_edges(found: Neighbors, downward: ndarray, frontier: ndarray, edges: Entries, owners: ndarray) -> None:
    """Each node's edges from its parents, and then from its children, as source in the graph -> relation."""
    edge = 0
    run = 0
    child = 0
    edges.offsets[0] = 0
    for target in range(len(frontier)):
        for at in range(found.parents.offsets[target], found.parents.offsets[target + 1]):
            edges.slots[edge] = found.parents.values[at]
            edges.values[edge] = downward[found.parents.slots[at]]
            owners[edge] = frontier[target]
            edge += 1
        while run < len(found.runs) and found.runs[run, ITEM] == target:
            for _ in range(found.counts[run]):
                edges.slots[edge] = found.children[child]
                edges.values[edge] = found.runs[run, RELATION]
                owners[edge] = found.owners[child]
                edge += 1
                child += 1
            run += 1
        edges.offsets[target + 1] = edge


@kernel
def add_hop(
    start: int,
    stop: int,
    met: Met,
    found: Neighbors,
    downward: ndarray,
    is_direct: ndarray,
    direct: ndarray,
    index: ndarray,
    edges: Entries,
    owners: ndarray,
) -> int:
    """Fill the edges into the nodes start:stop of `met`, which gains their new sources. Returns how many it then has.

    `downward` gives each link's relation. If `direct` is not empty, it has each target's limit for the sources of the
    relations that are `is_direct`. `index` is an empty hash table.
    """
    _list_edges(found, downward, met.nodes[start:stop], edges, owners)
    for number in range(stop):
        index[_slot(index, met, met.copies[number], met.nodes[number])] = number
    count = stop
    for target in range(start, stop):
        for edge in range(edges.offsets[target - start], edges.offsets[target - start + 1]):
            slot = _slot(index, met, met.copies[target], edges.slots[edge])
            if index[slot] < 0:
                index[slot] = count
                met.nodes[count] = edges.slots[edge]
                met.copies[count] = met.copies[target]
                met.nows[count] = met.nows[target]
                met.limits[count] = met.nows[target]
                count += 1
            edges.slots[edge] = index[slot]
            if len(direct) and is_direct[edges.values[edge]]:
                met.limits[index[slot]] = direct[target]
    return count
