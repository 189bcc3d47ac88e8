"""Follows rows up their links, to the rows and the values that they lead to."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from propsage.features import Encoder, Encoding
from propsage.graph import ALWAYS, Graph, Layout
from propsage.ranking.plan import End, Route

BINS = 8  # ids for each slot of an encoding. A number takes one by its rank, and any other value the first


@dataclass(frozen=True, eq=False)
class Reached:
    """What some rows lead to, row after row."""

    places: np.ndarray  # int64 [values]: which of the rows
    ids: np.ndarray  # int64 [values]: a node, or the id of a column's value
    digests: np.ndarray  # uint64 [values]: the same, in a form that does not depend on the order of any rows
    weights: np.ndarray  # float32 [values]
    read: np.ndarray  # int64 [values]: when the last of the rows that had to be read became visible
    shown: np.ndarray  # int64 [values]: the same for the parents that late links wait for

    def take(self, kept: np.ndarray) -> Self:
        return type(self)(*(column[kept] for column in vars(self).values()))


def node_ids(encoding: Encoding) -> int:
    """The id of node 0 among tokens. Those of columns' values come before it."""
    return BINS * encoding.size


def encoder_at(encoding: Encoding, slot: int) -> Encoder:
    return next(encoder for encoder in encoding.encoders if encoder.first == slot)


def destination(layout: Layout, table: int, route: Route) -> int:
    return layout.links[route[-1]].parent if route else table


def follow(graph: Graph, nodes: np.ndarray, nows: np.ndarray, route: Route) -> Reached:
    """The nodes at the end of a route, with each row on the way in the version that was in force at its time."""
    places = np.arange(len(nodes))
    read = np.full(len(nodes), ALWAYS)
    shown = read
    for link in route:
        rows = graph.reader(graph.versions_at(nodes, nows[places]))
        links = rows.get("links")
        is_wanted = links.slots == link
        holders = links.rows[is_wanted]
        nodes = links.values[is_wanted]
        places = places[holders]
        read = np.maximum(read, rows.get("visible"))[holders]
        shown = shown[holders]
        if graph.layout.links[link].late:
            shown = np.maximum(shown, graph.reader(nodes).get("visible"))
    digests = graph.reader(nodes).get("digest")[:, 0]
    return Reached(places, nodes.astype(np.int64), digests, np.ones(len(nodes), np.float32), read, shown)


def tokens(graph: Graph, encoding: Encoding, nodes: np.ndarray, nows: np.ndarray, end: End) -> Reached:
    """The values at an end, as tokens' ids. A value that is missing, rare or unseen is no token."""
    reached = follow(graph, nodes, nows, end.route)
    if end.slot is None:
        return Reached(**vars(reached) | {"ids": reached.ids + node_ids(encoding)})
    encoder = encoder_at(encoding, end.slot)
    rows = graph.reader(graph.versions_at(reached.ids.astype(np.int32), nows[reached.places]))
    cells = rows.get("cells")
    first = encoder.first + (2 if encoder.kind in ("category", "text", "list") else 1)
    is_wanted = (cells.slots >= first) & (cells.slots < encoder.slots.stop)
    holders = cells.rows[is_wanted]
    ids = cells.slots[is_wanted].astype(np.int64) * BINS
    weights = cells.values[is_wanted]
    if encoder.kind == "number":
        ids += _bounds(encoder).searchsorted(weights)
        weights = np.ones(len(ids))
    read = np.maximum(reached.read, rows.get("visible"))[holders]
    return Reached(
        reached.places[holders], ids, ids.astype(np.uint64), weights.astype(np.float32), read, reached.shown[holders]
    )


def column_values(graph: Graph, encoder: Encoder, nodes: np.ndarray, nows: np.ndarray) -> np.ndarray:
    """float64 [nodes]: a number, a yes as 1, or a category's place in its vocabulary; NaN where it is missing."""
    cells = graph.reader(graph.versions_at(nodes, nows)).get("cells")
    is_wanted = (cells.slots >= encoder.first) & (cells.slots < encoder.slots.stop)
    is_wanted &= (cells.slots != encoder.first) | (cells.values != 0)  # which marks a gap that is filled
    places = cells.slots[is_wanted] - encoder.first
    given = {"boolean": places, "category": places - 1}.get(encoder.kind, cells.values[is_wanted])
    numbers = np.full(len(nodes), np.nan)
    if encoder.kind == "boolean":  # a no has no cell
        numbers[graph.has_rows(nodes)] = 0
    numbers[cells.rows[is_wanted]] = np.where(places > 0, given, np.nan)
    return numbers


def _bounds(encoder: Encoder) -> np.ndarray:
    """The upper ends of all but the last of a number's bins, which training filled about equally."""
    scores = [-1.15, -0.67, -0.32, 0, 0.32, 0.67, 1.15]  # of the normal distribution's eighths
    return np.interp(scores, encoder.scores, encoder.knots)
