"""A subgraph's edges, arranged once for each kind of layer.

Every function takes the number of targets and of sources, which are both prefixes of the nodes.
"""

from dataclasses import dataclass

import numpy as np

from propsage.arrays.digests import digest_bytes, number_distinct
from propsage.arrays.ragged import Ragged, Sparse, group, offsets_of
from propsage.nn.ops import cut_spans
from propsage.sampling.batch import Topology


@dataclass(frozen=True, eq=False)
class Factors:
    """A sum of messages with one matrix per group, as scatter @ (matrices applied to gather @ states).

    Summing before multiplying makes one product per target and group, and none per edge.
    """

    gather: Sparse
    spans: np.ndarray
    groups: np.ndarray
    scatter: Sparse
    order: np.ndarray  # the message behind each entry of `gather`, if no group was multiplied first


@dataclass(frozen=True, eq=False)
class Messages:
    targets: np.ndarray  # int32 [messages], rising within each group
    sources: np.ndarray  # int32 [messages]
    groups: np.ndarray  # int32 [messages]
    weights: np.ndarray  # float32 [messages]


def factor(messages: Messages, targets: int, sources: int, thrifty: bool) -> Factors:
    """With `thrifty`, a group with fewer distinct sources than targets is multiplied first and summed after."""
    count = int(messages.groups.max(initial=-1)) + 1
    order, new = _runs(messages.groups, count, messages.targets, None)
    sizes = np.bincount(messages.groups[order[new]], minlength=count)
    gathered, scattered = np.ones(len(order), bool), new
    weights_in, weights_out = messages.weights[order], np.ones(len(order), np.float32)
    if thrifty:
        by_source, new_source = _runs(messages.groups, count, messages.sources, group(messages.sources, sources)[1])
        source_sizes = np.bincount(messages.groups[by_source[new_source]], minlength=count)
        early = (source_sizes < sizes)[messages.groups[order]]
        order, new, sizes = (
            np.where(early, by_source, order),
            np.where(early, new_source, new),
            sizes.clip(max=source_sizes),
        )
        gathered, scattered = new | ~early, new | early
        weights_in, weights_out = (np.where(side, 1, messages.weights[order]) for side in (early, ~early))
    row, rows = new.cumsum(dtype=np.int32) - 1, int(sizes.sum())
    offsets = np.concatenate([new[gathered].nonzero()[0], [np.count_nonzero(gathered)]])
    gather = Ragged(offsets, messages.sources[order[gathered]], weights_in[gathered])
    scatter = Ragged.from_entries(targets, messages.targets[order[scattered]], row[scattered], weights_out[scattered])
    return Factors(Sparse(gather, sources), *cut_spans(sizes), Sparse(scatter, rows), order)


def _runs(
    groups: np.ndarray, count: int, pivots: np.ndarray, by_pivot: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The order by group and then pivot, and where in it either changes."""
    order = group(groups, count)[1] if by_pivot is None else by_pivot[group(groups[by_pivot], count)[1]]
    return order, _changes(groups[order]) | _changes(pivots[order])


def _changes(values: np.ndarray) -> np.ndarray:
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def _shares(new: np.ndarray) -> np.ndarray:
    """For each item, one over the length of its run."""
    starts = np.concatenate([new.nonzero()[0], [len(new)]])
    lengths = starts[1:] - starts[:-1]
    return (1 / lengths).astype(np.float32).repeat(lengths)


def with_loops(topology: Topology, targets: int, sources: int, mean: bool) -> Sparse:
    """Each target's neighbours, whatever the relation, and the target itself, once."""
    edges, own = topology.edges.head(targets), np.arange(targets, dtype=np.int32)
    rows = edges.rows
    others = edges.slots != rows
    rows, slots = np.concatenate([rows[others], own]), np.concatenate([edges.slots[others], own])
    offsets, order = group(rows, targets)
    lengths = np.diff(offsets)
    weights = (1 / lengths).astype(np.float32).repeat(lengths) if mean else np.ones(len(rows), np.float32)
    return Sparse(Ragged(offsets, slots[order], weights), sources)


def by_type(topology: Topology, targets: int, sources: int) -> Factors:
    """Each node alone, grouped by its type."""
    own = np.arange(targets, dtype=np.int32)
    return factor(Messages(own, own, topology.types[:targets], np.ones(targets, np.float32)), targets, sources, False)


def from_examples(topology: Topology, targets: int, sources: int) -> Factors:
    """Plain sums, by relation, over the neighbours that are of the examples' type and so may have labels."""
    edges = topology.edges.head(targets)
    kept = topology.types[edges.slots] == topology.types[0]
    messages = Messages(edges.rows[kept], edges.slots[kept], edges.values[kept], np.ones(kept.sum(), np.float32))
    return factor(messages, targets, sources, False)


def by_relation(topology: Topology, targets: int, sources: int, channels: int, typed: bool, mean: bool) -> Factors:
    """A group per channel, normalised within each relation; then the node itself, in one group or one per type."""
    edges, own = topology.edges.head(targets), np.arange(targets, dtype=np.int32)
    rows, slots, groups = edges.rows, edges.slots, edges.values
    weights = _shares(_changes(rows) | _changes(groups)) if mean else np.ones(len(rows), np.float32)
    if topology.channels is not None:
        attributes = topology.channels.entries.head(len(rows))
        edge = attributes.rows
        rows, slots, groups, weights = rows[edge], slots[edge], attributes.slots, weights[edge] * attributes.values
    messages = Messages(
        np.concatenate([rows, own]),
        np.concatenate([slots, own]),
        np.concatenate([groups, np.int32(channels) + topology.types[:targets] * np.int32(typed)]),
        np.concatenate([weights, np.ones(targets, np.float32)]),
    )
    return factor(messages, targets, sources, topology.shared)


@dataclass(frozen=True, eq=False)
class EdgeValues:
    values: Sparse  # [distinct values, channels]
    factors: Factors
    # With many distinct values, the groups are the edge network's hidden units, and each entry of `gather` is:
    coefficients: np.ndarray | None  # its place among the flattened hidden activations


def by_edge_value(topology: Topology, targets: int, sources: int, channels: int, hidden: int, mean: bool) -> EdgeValues:
    """A group per distinct edge value if there are few of them, and otherwise one per hidden unit."""
    edges = topology.edges.head(targets)
    rows = edges.rows
    if topology.channels is None:
        present = np.bincount(edges.values, minlength=channels) > 0
        kinds, relations = (np.cumsum(present, dtype=np.int32) - 1)[edges.values], np.flatnonzero(present)
        ones = np.ones(len(relations), np.float32)
        values = Ragged(offsets_of(ones.astype(np.int64)), relations.astype(np.int32), ones)
    else:
        attributes = topology.channels.entries.head(len(rows))
        pairs = np.column_stack([attributes.slots, attributes.values.view(np.int32)]).ravel()
        kinds, firsts = number_distinct(digest_bytes(attributes.offsets * 8, pairs))
        values = attributes.take(firsts)
    weights = _shares(_changes(rows)) if mean else np.ones(len(rows), np.float32)
    if len(values) <= max(8 * hidden, len(rows) // 64) or topology.channels is None:
        factors = factor(Messages(rows, edges.slots, kinds, weights), targets, sources, topology.shared)
        return EdgeValues(Sparse(values, channels), factors, None)
    units = np.arange(hidden, dtype=np.int32).repeat(len(rows))
    messages = Messages(np.tile(rows, hidden), np.tile(edges.slots, hidden), units, np.tile(weights, hidden))
    factors = factor(messages, targets, sources, False)
    return EdgeValues(
        Sparse(values, channels), factors, (np.tile(kinds, hidden) * np.int64(hidden) + units)[factors.order]
    )
