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

    gather: Sparse  # [products, sources]
    spans: np.ndarray  # int64 [spans + 1]: runs of products that share a matrix
    groups: np.ndarray  # int64 [spans]: which matrix that is
    scatter: Sparse  # [targets, products]
    order: np.ndarray  # the message behind each entry of `gather`, if no group was multiplied first


@dataclass(frozen=True, eq=False)
class Messages:
    targets: np.ndarray  # int32 [messages], rising within each group
    sources: np.ndarray  # int32 [messages]
    groups: np.ndarray  # int32 [messages]
    weights: np.ndarray  # float32 [messages]


def factor(messages: Messages, targets: int, sources: int, *, may_multiply_first: bool = False) -> Factors:
    """Arrange messages so that those of one group and one target share a product.

    With `may_multiply_first`, a group with fewer distinct sources than targets has a product per source instead.
    """
    group_count = int(messages.groups.max(initial=-1)) + 1
    order = group(messages.groups, group_count)[1]
    starts_product = _changes(messages.groups[order]) | _changes(messages.targets[order])
    sizes = np.bincount(messages.groups[order[starts_product]], minlength=group_count)
    is_gathered = np.ones(len(order), bool)
    is_scattered = starts_product
    gather_weights = messages.weights[order]
    scatter_weights = np.ones(len(order), np.float32)
    if may_multiply_first:
        by_source = group(messages.sources, sources)[1]
        by_source = by_source[group(messages.groups[by_source], group_count)[1]]
        starts_source = _changes(messages.groups[by_source]) | _changes(messages.sources[by_source])
        source_sizes = np.bincount(messages.groups[by_source[starts_source]], minlength=group_count)
        multiplies_first = (source_sizes < sizes)[messages.groups[order]]
        order = np.where(multiplies_first, by_source, order)
        starts_product = np.where(multiplies_first, starts_source, starts_product)
        sizes = np.minimum(sizes, source_sizes)
        is_gathered = starts_product | ~multiplies_first
        is_scattered = starts_product | multiplies_first
        gather_weights = np.where(multiplies_first, 1, messages.weights[order])
        scatter_weights = np.where(multiplies_first, messages.weights[order], 1)

    offsets = np.concatenate([starts_product[is_gathered].nonzero()[0], [np.count_nonzero(is_gathered)]])
    gather = Ragged(offsets, messages.sources[order[is_gathered]], gather_weights[is_gathered])
    products = starts_product.cumsum(dtype=np.int32) - 1
    scatter = Ragged.from_entries(
        targets, messages.targets[order[is_scattered]], products[is_scattered], scatter_weights[is_scattered]
    )
    spans, groups = cut_spans(sizes)
    return Factors(Sparse(gather, sources), spans, groups, Sparse(scatter, int(sizes.sum())), order)


def _changes(values: np.ndarray) -> np.ndarray:
    """True for the first value, and for each that differs from the one before."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def _shares(starts_run: np.ndarray) -> np.ndarray:
    """For each item, one over the length of its run."""
    starts = np.concatenate([starts_run.nonzero()[0], [len(starts_run)]])
    lengths = starts[1:] - starts[:-1]
    return (1 / lengths).astype(np.float32).repeat(lengths)


def with_loops(topology: Topology, targets: int, sources: int, mean: bool) -> Sparse:
    """Each target's neighbours, whatever the relation, and the target itself, once."""
    edges = topology.edges.head(targets)
    own = np.arange(targets, dtype=np.int32)
    rows = edges.rows
    others = edges.slots != rows
    rows = np.concatenate([rows[others], own])
    slots = np.concatenate([edges.slots[others], own])
    offsets, order = group(rows, targets)
    lengths = np.diff(offsets)
    weights = (1 / lengths).astype(np.float32).repeat(lengths) if mean else np.ones(len(rows), np.float32)
    return Sparse(Ragged(offsets, slots[order], weights), sources)


def by_type(topology: Topology, targets: int, sources: int) -> Factors:
    """Each node alone, grouped by its type."""
    own = np.arange(targets, dtype=np.int32)
    return factor(Messages(own, own, topology.types[:targets], np.ones(targets, np.float32)), targets, sources)


def from_examples(topology: Topology, targets: int, sources: int) -> Factors:
    """Plain sums, by relation, over the neighbours that are of the examples' type and so may have labels."""
    edges = topology.edges.head(targets)
    kept = topology.types[edges.slots] == topology.types[0]
    messages = Messages(edges.rows[kept], edges.slots[kept], edges.values[kept], np.ones(kept.sum(), np.float32))
    return factor(messages, targets, sources)


def by_relation(topology: Topology, targets: int, sources: int, channels: int, typed: bool, mean: bool) -> Factors:
    """A group per channel, normalised within each relation; then the node itself, in one group or one per type."""
    edges = topology.edges.head(targets)
    own = np.arange(targets, dtype=np.int32)
    rows = edges.rows
    slots = edges.slots
    groups = edges.values
    weights = _shares(_changes(rows) | _changes(groups)) if mean else np.ones(len(rows), np.float32)
    if topology.channels is not None:
        attributes = topology.channels.entries.head(len(rows))
        edge = attributes.rows
        rows = rows[edge]
        slots = slots[edge]
        groups = attributes.slots
        weights = weights[edge] * attributes.values
    own_groups = np.int32(channels) + (topology.types[:targets] if typed else np.zeros(targets, np.int32))
    messages = Messages(
        np.concatenate([rows, own]),
        np.concatenate([slots, own]),
        np.concatenate([groups, own_groups]),
        np.concatenate([weights, np.ones(targets, np.float32)]),
    )
    return factor(messages, targets, sources, may_multiply_first=topology.shared)


@dataclass(frozen=True, eq=False)
class EdgeValues:
    """How an edge network reads the edges. An edge's value is its relation and its attributes."""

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
        value_numbers = (np.cumsum(present, dtype=np.int32) - 1)[edges.values]
        relations = np.flatnonzero(present)
        ones = np.ones(len(relations), np.float32)
        values = Ragged(offsets_of(ones.astype(np.int64)), relations.astype(np.int32), ones)
    else:
        attributes = topology.channels.entries.head(len(rows))
        pairs = np.column_stack([attributes.slots, attributes.values.view(np.int32)]).ravel()
        value_numbers, firsts = number_distinct(digest_bytes(attributes.offsets * 8, pairs))
        values = attributes.take(firsts)
    weights = _shares(_changes(rows)) if mean else np.ones(len(rows), np.float32)
    if len(values) <= max(8 * hidden, len(rows) // 64) or topology.channels is None:
        factors = factor(
            Messages(rows, edges.slots, value_numbers, weights), targets, sources, may_multiply_first=topology.shared
        )
        return EdgeValues(Sparse(values, channels), factors, None)
    units = np.arange(hidden, dtype=np.int32).repeat(len(rows))
    messages = Messages(np.tile(rows, hidden), np.tile(edges.slots, hidden), units, np.tile(weights, hidden))
    factors = factor(messages, targets, sources)
    coefficients = np.tile(value_numbers, hidden) * np.int64(hidden) + units
    return EdgeValues(Sparse(values, channels), factors, coefficients[factors.order])


def marks(topology: Topology, nodes: int, count: int) -> Sparse:
    """[nodes, marks]. Without these, no layer can tell that a path has come back to the example (You et al. 2021)."""
    roots = topology.sizes[0]
    edges = topology.edges.head(roots)
    near = edges.slots < nodes
    rows = np.concatenate([np.arange(roots), edges.slots[near]])
    slots = np.concatenate([np.full(roots, count - 1), edges.values[near]])
    return Sparse(Ragged.from_entries(nodes, rows, slots, np.ones(len(rows), np.float32)), count)
