"""The rows around some examples, hop by hop, as each stood at its example's time."""

from dataclasses import dataclass

import numpy as np

from propsage.arrays.digests import number_pairs
from propsage.arrays.ragged import Ragged
from propsage.graph import ALWAYS, Graph, Layout, Runs, Visibility
from propsage.kernels.hops import Met, Neighbors, add_hop
from propsage.sampling.batch import Examples


@dataclass(frozen=True, kw_only=True)
class Scope:
    """How much of what is visible the networks read. It is fixed in `fit` and saved, and holds for every score."""

    hops: int
    whole_graph: bool  # examples share one subgraph
    fanout: tuple[int, ...] = ()  # neighbours per relation at each hop; empty for all of them
    budget: int = 0  # edges per example and hop
    partitions_after: int = ALWAYS  # METIS read rows up to this time, so earlier examples may not use its answer


@dataclass(frozen=True, eq=False)
class Subgraph:
    nodes: np.ndarray  # int32 [nodes], nearest first
    nows: np.ndarray  # int64 [nodes], the time of the example that each belongs to
    visible: np.ndarray  # bool [nodes]: its row may be read; if not, it is a bare key
    roots: np.ndarray  # int32 [examples]
    sizes: tuple[int, ...]  # how many nodes lie within 0, 1, 2, ... hops
    edges: Ragged  # per target: source -> relation
    owners: np.ndarray  # int32 [edges], the graph's node for the row that makes each edge
    degrees: Ragged  # per node: upward relation -> how many edges it had, sampled or not


def expand(
    graph: Graph, examples: Examples, visibility: Visibility, scope: Scope, leaf_degrees: bool = False
) -> Subgraph:
    """Walk out from the examples. With `leaf_degrees`, the furthest nodes' edges are counted though not followed."""
    layout = graph.layout
    # Each node belongs to one example's copy of the graph, unless all examples share one.
    copies = np.zeros(len(examples), np.int32) if scope.whole_graph else np.arange(len(examples), dtype=np.int32)
    roots, firsts = number_pairs(copies, examples.nodes)
    nodes = examples.nodes[firsts]
    copies = copies[firsts]
    nows = examples.times[firsts]
    visible = np.ones(len(nodes), bool)
    sizes = [len(nodes)]
    edges, owners, degrees = [], [], []
    start = 0
    for hop in range(scope.hops + 1):
        frontier = nodes[start:]
        stop = len(nodes)
        if not len(frontier) or (hop == scope.hops and not leaf_degrees):
            break
        direct = visibility.direct_limits(graph, frontier, nows) if hop == 0 else None
        runs = visibility.children(graph, frontier, nows[start:], direct)
        degrees.append(Ragged.from_entries(len(frontier), runs.items, runs.relations, runs.counts))
        if hop == scope.hops:
            break

        links = visibility.parents(graph, frontier, nows[start:], keep=visible[start:])
        counts = _fan_out(runs, copies[start:], layout, scope, hop)
        found = Neighbors(links.arrays, runs.table, counts, *graph.newest(runs, counts))
        (nodes, copies, nows, limits), hop_edges, hop_owners = _meet(layout, start, nodes, copies, nows, found, direct)
        edges.append(hop_edges)
        owners.append(hop_owners)
        visible = np.concatenate([visible, visibility.rows(graph, nodes[stop:], nows[stop:], limits[stop:])])
        sizes.append(len(nodes))
        start = stop

    return Subgraph(
        nodes=nodes,
        nows=nows,
        visible=visible,
        roots=roots,
        sizes=tuple(sizes),
        edges=_padded(edges, len(nodes), np.int32),
        owners=np.concatenate([nodes[:0], *owners]),
        degrees=_padded(degrees, len(nodes), np.int64),
    )


def _meet(
    layout: Layout,
    start: int,
    nodes: np.ndarray,
    copies: np.ndarray,
    nows: np.ndarray,
    found: Neighbors,
    direct: np.ndarray | None,
) -> tuple[Met, Ragged, np.ndarray]:
    """The nodes with those that the ones from `start` on lead to; those nodes' edges; and the edges' owners."""
    count = len(found.parents.slots) + len(found.children)
    room = len(nodes) + count
    met = Met(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int64), np.empty(room, np.int64))
    for column, known in zip(met, (nodes, copies, nows), strict=False):
        column[: len(nodes)] = known
    edges = Ragged(np.empty(len(nodes) - start + 1, np.int64), np.empty(count, np.int32), np.empty(count, np.int32))
    owners = np.empty(count, np.int32)
    index = np.empty(1 << (room * 3 // 2).bit_length(), np.int32)
    index.fill(-1)
    is_direct = ~layout.is_edge[layout.owner_of]  # the far end of a row that is an edge is not linked directly
    limits = nows[:0].copy() if direct is None else direct
    size = add_hop(start, len(nodes), met, found, layout.relation_of[0], is_direct, limits, index, edges.arrays, owners)
    return Met(*(column[:size] for column in met)), edges, owners


def _fan_out(runs: Runs, copies: np.ndarray, layout: Layout, scope: Scope, hop: int) -> np.ndarray:
    """How many edges to take from each run. An example over its budget takes fewer from all its runs alike."""
    counts = np.where(layout.is_history[runs.relations], 1, runs.counts)  # only the version in force
    if not scope.fanout:
        return counts
    counts = counts.clip(max=scope.fanout[min(hop, len(scope.fanout) - 1)])
    examples = copies[runs.items]
    wanted = np.bincount(examples, counts).astype(np.int64)[examples]
    return np.minimum(counts, (counts * scope.budget // wanted).clip(min=1))


def _padded(hops: list[Ragged], nodes: int, dtype: type) -> Ragged:
    """One row per node: those of the hops that were walked, then empty ones."""
    return Ragged.join([*hops, Ragged.empty(nodes - sum(map(len, hops)), dtype)])
