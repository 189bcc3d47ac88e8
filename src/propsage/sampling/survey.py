"""Which window summaries an example gets. One rule decides, from the layout and the training rows alone."""

from dataclasses import dataclass

import numpy as np

from propsage.arrays import spool
from propsage.arrays.ragged import count
from propsage.graph import Graph
from propsage.kernels.features import SPREAD_DATE
from propsage.layout import Encoding
from propsage.sampling.subgraph import Scope

_COMMON = 0.02  # the share of rows that a category, word or gap needs to be worth a column
_MOST_ANCHORS = 16
_MOST_WINDOWS = 24


@dataclass(frozen=True)
class Anchor:
    """A row that the example leads to: by `link` from an earlier anchor, or from that anchor's newest row."""

    table: int
    origin: int = -1  # -1 for the example itself
    link: int = -1
    newest: int = -1  # the upward relation that gives the newest row, if the link starts there


@dataclass(frozen=True)
class Survey:
    anchors: tuple[Anchor, ...]
    windows: tuple[tuple[int, int], ...]  # an anchor, and an upward relation into it
    slots: tuple[tuple[int, ...], ...]  # per table, the cells that are summarised


def plan_survey(graph: Graph, scope: Scope, encoding: Encoding, readable: np.ndarray, most_slots: int = 32) -> Survey:
    """`readable` lists the nodes that training may read, and `most_slots` is per table."""
    layout, rows = graph.layout, graph.base
    sizes, counts = np.zeros(len(layout.tables), np.int64), np.zeros(encoding.size, np.int64)
    for span in spool.spans(len(readable)):
        sizes += count(rows.table[readable[span]], len(sizes))
        counts += count(rows.cells.take(readable[span]).slots, len(counts))
    links = [link for link in range(len(layout.links)) if layout.relation_of[1, link] not in scope.ignored]

    def into(table: int) -> list[int]:
        """Links that point at a table, those of the largest tables first."""
        found = [link for link in links if layout.links[link].parent == table]
        found = [link for link in found if scope.labels or not scope.listed or layout.links[link].table != scope.table]
        return sorted(found, key=lambda link: -sizes[layout.links[link].table])

    def out_of(table: int) -> list[int]:
        return [link for link in links if layout.links[link].table == table]

    anchors = [Anchor(scope.table), *(Anchor(layout.links[link].parent, 0, link) for link in out_of(scope.table))]
    # One hop further, once for each table that is not reached yet: a parent's parent, or its newest row's.
    for origin in range(1, len(anchors)):
        steps = [(link, -1) for link in out_of(anchors[origin].table)]
        for via in into(anchors[origin].table):
            if layout.tables[layout.links[via].table].dated:
                steps += [(link, int(layout.relation_of[1, via])) for link in out_of(layout.links[via].table)]
        for link, newest in steps:
            if all(anchor.table != layout.links[link].parent for anchor in anchors):
                anchors.append(Anchor(layout.links[link].parent, origin, link, newest))
    anchors = anchors[:_MOST_ANCHORS]
    windows = [
        (at, int(layout.relation_of[1, link])) for at, anchor in enumerate(anchors) for link in into(anchor.table)
    ]

    numeric = encoding.curves[0][:, 0] > 0
    counts[:-1][encoding.curves[0][1:, 0] == SPREAD_DATE] = 0  # that a date is not empty would tell that it is to come
    slots = []
    for size, (first, stop) in zip(sizes, encoding.spans, strict=True):
        worthy = [slot for slot in range(first, stop) if counts[slot] > _COMMON * size * (not numeric[slot])]
        slots.append(tuple(sorted(sorted(worthy, key=lambda slot: (not numeric[slot], -counts[slot]))[:most_slots])))
    return Survey(tuple(anchors), tuple(windows[:_MOST_WINDOWS]), tuple(slots))
