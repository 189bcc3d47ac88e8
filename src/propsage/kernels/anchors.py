"""The rows that an example leads to, and how a summary reads them."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.neighbors import Walk, newest_of
from propsage.kernels.references import by_reference
from propsage.kernels.rows import Entries, Layers, RowArrays, overlay_row, row_of
from propsage.kernels.visibility import (
    Rule,
    children_limit,
    first_version,
    link_is_shown,
    row_is_visible,
    version_in_force,
)


@by_reference
class Values(NamedTuple):
    """What a model keeps beside one layer's rows."""

    cells: Entries
    labels: Entries
    label_time: ndarray


class Anchors(NamedTuple):
    """How to reach each anchor, and what was found for one example."""

    steps: ndarray  # int64 [anchors, 3]: the anchor that leads here, any relation to its newest row, and any link
    nodes: ndarray  # int32 [anchors]: each one's node, or -1
    readable: ndarray  # bool [anchors]: whether its row may be read
    own_parents: ndarray  # int32 [links]: the example's parent by each link, or -1
    newest: ndarray  # int32 [2]: room for one edge's source and owner


@kernel
def _parent(rule: Rule, graph: Layers, node: np.int32, link: int, now: int) -> np.int32:
    """The parent that a row shows by one link, or -1."""
    rows, row = row_of(graph, version_in_force(graph, node, now))
    offsets, links, parents = rows.links
    for at in range(offsets[row], offsets[row + 1]):
        if links[at] == link and link_is_shown(rule, graph, links[at], parents[at], now):
            return np.int32(parents[at])
    return np.int32(-1)


@kernel
def find_anchors(
    anchors: Anchors, rule: Rule, graph: Layers, walk: Walk, example: np.int32, now: int, direct: int
) -> None:
    """Fill `anchors` for one example."""
    for link in range(len(anchors.own_parents)):
        anchors.own_parents[link] = _parent(rule, graph, example, link, now)
    anchors.nodes[0] = example
    anchors.readable[0] = True
    for anchor in range(1, len(anchors.nodes)):
        origin, relation, link = anchors.steps[anchor, 0], anchors.steps[anchor, 1], anchors.steps[anchor, 2]
        node = anchors.nodes[origin]
        if relation >= 0 and node >= 0:
            limit = children_limit(rule, graph, node, relation, now, now)
            owner = anchors.newest[1:]
            count = newest_of(walk, np.int64(node), relation, limit, np.int64(1), anchors.newest[:1], owner)
            node = first_version(graph, owner[0]) if count else np.int32(-1)
        elif not anchors.readable[origin]:
            node = np.int32(-1)
        if link >= 0 and node >= 0:
            node = _parent(rule, graph, node, link, now)
        anchors.nodes[anchor] = node
        anchors.readable[anchor] = False
        if node >= 0:
            rows, row = row_of(graph, node)
            limit = direct if origin == 0 else now
            anchors.readable[anchor] = row_is_visible(rule, rows, row, now, limit) and not rows.stub[row]


@kernel
def layer_of(graph: Layers, base: Values, overlay: Values, node: np.int32) -> tuple[RowArrays, Values, int]:
    """The layer that holds a node, what the model keeps beside it, and the node's row there."""
    row = overlay_row(graph.overlaid, len(graph.base.time), node)
    return (graph.base, base, int(node)) if row < 0 else (graph.overlay, overlay, row)


@kernel
def label_output(labels: Entries, row: int, output: int) -> float:
    """One output of a row's label."""
    for at in range(labels.offsets[row], labels.offsets[row + 1]):
        if labels.slots[at] == output:
            return np.float64(labels.values[at])
    return 0.0
