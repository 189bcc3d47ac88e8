"""The rows around some examples, hop by hop, as each stood at its example's time."""

from dataclasses import dataclass

import numpy as np

from propsage.arrays.digests import number_pairs
from propsage.arrays.ragged import Ragged, group
from propsage.batch import Examples
from propsage.graph import ALWAYS, CLOSED, Graph
from propsage.layout import Layout


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What an example sees. It is fixed in `fit` and saved, and holds for every score."""

    table: int  # the target table
    listed: bool = False  # that table only lists examples, so a row says nothing until its label is known
    hops: int
    whole: bool  # examples share one subgraph
    fanout: tuple[int, ...] = ()  # empty for every neighbour
    budget: int = 0
    labels: bool = False
    delay: int = 0  # how long after its row's time a label becomes known
    ignored: tuple[int, ...] = ()  # relations that training never saw
    parts_after: int = ALWAYS  # METIS read rows up to this time, so earlier examples may not use its answer

    def shifts(self, layout: Layout) -> np.ndarray:
        """int64 [2, relations], added to an example's time: in general, and for an example at its own row's time."""
        own = layout.owner_of == self.table
        shifts = np.stack([np.zeros(len(own), np.int64), ~own])
        if self.listed:
            shifts[:] = np.where(own, -self.delay if self.labels else CLOSED, 0)
        shifts[:, list(self.ignored)] = CLOSED
        return shifts

    def followed(self, layout: Layout) -> np.ndarray:
        """bool [links]: whether a row sees its parent. A listed example always sees what it is about."""
        upward = layout.relation_of[1]
        return ~np.isin(upward, self.ignored) | (self.listed & (layout.owner_of[upward] == self.table))


@dataclass(frozen=True, eq=False)
class Subgraph:
    nodes: np.ndarray  # int32 [nodes], nearest first
    nows: np.ndarray  # int64 [nodes], the time of the example that each belongs to
    visible: np.ndarray  # bool [nodes]: its row may be read; if not, it is a bare key
    roots: np.ndarray  # int32 [examples]
    sizes: tuple[int, ...]
    edges: Ragged  # per target: source -> relation
    owners: np.ndarray  # int32 [edges], the graph's node for the row that makes each edge
    degrees: Ragged  # per node: upward relation -> how many edges it had, sampled or not


def expand(graph: Graph, examples: Examples, scope: Scope, leaf_degrees: bool = False) -> Subgraph:
    layout = graph.layout
    shifts, followed = scope.shifts(layout), scope.followed(layout)
    # Examples behind different walls share no node.
    walls = np.zeros(len(examples), np.int32) if scope.whole else np.arange(len(examples), dtype=np.int32)
    roots, firsts = number_pairs(walls, examples.nodes)
    nodes, walls, nows = examples.nodes[firsts], walls[firsts], examples.times[firsts]
    visible = np.ones(len(nodes), bool)
    sizes, edges, owners, degrees = [len(nodes)], [], [], []
    start = 0
    for hop in range(scope.hops + 1):
        frontier, stop = nodes[start:], len(nodes)
        if not len(frontier) or (hop == scope.hops and not leaf_degrees):
            break
        reader = graph.reader(frontier)
        at_own_time = np.zeros(len(frontier), np.uint8)
        if hop == 0 and not scope.listed:
            at_own_time |= reader.get("time") == nows
        runs = graph.runs(frontier, nows[start:], at_own_time, shifts)
        degrees.append(Ragged.from_entries(len(frontier), runs[:, 0], runs[:, 1], runs[:, 2]))
        if hop == scope.hops:
            break

        links = reader.get("links", keep=visible[start:])
        downward = layout.relation_of[0][links.slots]
        used = followed[links.slots]
        counts = _fan_out(runs, walls[start:], scope, hop) if scope.fanout else runs[:, 2]
        children, makers = graph.newest(runs, counts)
        linking = links.rows[used]
        targets = np.concatenate([linking, runs[:, 0].astype(np.int32).repeat(counts)])
        offsets, order = group(targets, len(frontier))
        targets = targets[order] + np.int32(start)
        sources = np.concatenate([links.values[used], children])[order]
        relations = np.concatenate([downward[used], runs[:, 1].astype(np.int32).repeat(counts)])[order]
        owners.append(np.concatenate([frontier[linking], makers])[order])

        numbers, firsts = number_pairs(np.concatenate([walls, walls[targets]]), np.concatenate([nodes, sources]))
        edges.append(Ragged(offsets, numbers[stop:], relations))
        arrivals = firsts[stop:] - stop
        parents, newcomers = targets[arrivals], graph.reader(sources[arrivals])
        nodes, walls = np.concatenate([nodes, sources[arrivals]]), np.concatenate([walls, walls[parents]])
        nows, times = np.concatenate([nows, nows[parents]]), newcomers.get("time")
        seen = times < nows[stop:]
        if at_own_time.any():  # rows of the same instant count if they are in other tables and linked directly
            direct = np.zeros(len(nodes), bool)
            direct[numbers[stop:][~layout.is_edge[layout.owner_of[relations]] & (at_own_time[targets] > 0)]] = True
            seen |= direct[stop:] & (times == nows[stop:]) & (newcomers.get("table") != scope.table)
        visible = np.concatenate([visible, seen])
        sizes.append(len(nodes))
        start = stop

    made_by = np.concatenate([nodes[:0], *owners])
    return Subgraph(
        nodes,
        nows,
        visible,
        roots,
        tuple(sizes),
        _fill(edges, nodes, np.int32),
        made_by,
        _fill(degrees, nodes, np.int64),
    )


def _fan_out(runs: np.ndarray, walls: np.ndarray, scope: Scope, hop: int) -> np.ndarray:
    """How many edges to take from each run. An example over its budget takes fewer from all its runs alike."""
    counts = runs[:, 2].clip(max=scope.fanout[min(hop, len(scope.fanout) - 1)])
    examples = walls[runs[:, 0]]
    wanted = np.bincount(examples, counts).astype(np.int64)[examples]
    return np.minimum(counts, (counts * scope.budget // wanted).clip(min=1))


def _fill(hops: list[Ragged], nodes: np.ndarray, dtype: type) -> Ragged:
    """One row per node: those of the hops that were walked, then empty ones."""
    return Ragged.join([*hops, Ragged.empty(len(nodes) - sum(map(len, hops)), dtype)])
