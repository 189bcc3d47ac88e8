"""Which window summaries an example gets. One rule decides, from the layout and the training rows alone."""

import numpy as np

from propsage.arrays import spool
from propsage.arrays.ragged import count
from propsage.features import Encoder, Encoding
from propsage.graph import Graph, Layout, Visibility
from propsage.kernels.features import SPREAD_DATE
from propsage.trees.anchors import Anchor

_COMMON = 0.02  # the share of rows that a category, word or gap needs to be worth a column
_MOST_ANCHORS = 16
_MOST_WINDOWS = 24


def choose_windows(
    graph: Graph, visibility: Visibility, readable: np.ndarray
) -> tuple[tuple[Anchor, ...], tuple[tuple[int, int], ...]]:
    """The anchors, and the relations into them that get windows. `readable` lists the rows that training reads."""
    layout = graph.layout
    table_sizes = _count_tables(graph, readable)

    # Each table's links to its parents; and the links from its children, those of the largest tables first.
    links_from: list[list[int]] = [[] for _ in layout.tables]
    links_into: list[list[int]] = [[] for _ in layout.tables]
    for number, link in enumerate(layout.links):
        if visibility.rule.followed[number] and not link.many:
            links_from[link.table].append(number)
        if visibility.rule.open[layout.relation_of[1, number]]:
            links_into[link.parent].append(number)
    for links in links_into:
        links.sort(key=lambda link: -table_sizes[layout.links[link].table])

    anchors = _choose_anchors(layout, visibility.table, links_from, links_into)
    windows = [
        (at, int(layout.relation_of[1, link])) for at, anchor in enumerate(anchors) for link in links_into[anchor.table]
    ]
    anchors += [
        Anchor(table=int(layout.owner_of[relation]), origin=at, newest=relation)
        for at, relation in windows
        if layout.is_history[relation]
    ]
    return tuple(anchors), tuple(windows[:_MOST_WINDOWS])


def _choose_anchors(
    layout: Layout, table: int, links_from: list[list[int]], links_into: list[list[int]]
) -> list[Anchor]:
    """The example and its parents; then a parent's parent, or its newest child's, once for each other table."""
    anchors = [Anchor(table=table)]
    anchors += [Anchor(table=layout.links[link].parent, origin=0, link=link) for link in links_from[table]]
    for origin in range(1, len(anchors)):
        steps = [(link, -1) for link in links_from[anchors[origin].table]]
        for via in links_into[anchors[origin].table]:
            children = layout.links[via].table
            if layout.tables[children].dated:
                steps += [(link, int(layout.relation_of[1, via])) for link in links_from[children]]
        for link, newest in steps:
            parent = layout.links[link].parent
            if all(anchor.table != parent for anchor in anchors):
                anchors.append(Anchor(table=parent, origin=origin, newest=newest, link=link))
    return anchors[:_MOST_ANCHORS]


def choose_slots(graph: Graph, encoding: Encoding, readable: np.ndarray, most: int = 32) -> tuple[tuple[int, ...], ...]:
    """The cells to summarise: for each table, its numbers and then its commonest other cells."""
    table_sizes = _count_tables(graph, readable)
    counts = np.zeros(encoding.size, np.int64)
    for span in spool.spans(len(readable)):
        counts += count(graph.base["cells"].take(readable[span]).slots, len(counts))
    spreads = encoding.curves[0][:, 0]
    is_number = spreads > 0
    counts[:-1][spreads[1:] == SPREAD_DATE] = 0  # that a date is not empty would tell that it is to come
    for encoder in encoding.encoders:
        counts[encoder.pair_slots] = 0
    slots = []
    for size, (first, stop) in zip(table_sizes, encoding.spans, strict=True):
        worthy = [slot for slot in range(first, stop) if counts[slot] > (0 if is_number[slot] else _COMMON * size)]
        worthy.sort(key=lambda slot: (not is_number[slot], -counts[slot]))
        slots.append(tuple(sorted(worthy[:most])))
    return tuple(slots)


def slot_names(encoder: Encoder) -> list[str]:
    """What each of a column's slots stands for."""
    if encoder.kind == "vector":
        names = [f"{encoder.column}[{place}]" for place in range(encoder.size - 1)]
    elif encoder.kind in ("number", "date", "boolean"):
        names = [encoder.column]
    else:
        names = [f"{encoder.column} = {token}" for token in ("something rare", *encoder.vocabulary)]
    return [f"{encoder.column} is empty", *names]


def _count_tables(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    tables = len(graph.layout.tables)
    return sum(
        (count(graph.base.table[nodes[span]], tables) for span in spool.spans(len(nodes))), np.zeros(tables, int)
    )
