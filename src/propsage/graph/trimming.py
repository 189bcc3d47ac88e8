"""Takes rows that were given again out of a graph's overlay, so that the graph needs no compaction for them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from propsage.arrays import spool
from propsage.arrays.ragged import Ragged, gather
from propsage.graph.layered import Graph
from propsage.graph.rows import OWN_COLUMNS, Column


class Differences(NamedTuple):
    """How the first rows of an overlay differ from the base's rows that they replace."""

    nodes: np.ndarray  # int32 [rows]
    columns: dict[str, np.ndarray]  # for each column, bool [rows]

    def in_any(self, names: Iterable[str]) -> np.ndarray:
        return np.logical_or.reduce([self.columns[name] for name in names])


def find_differences(graph: Graph) -> Differences:
    nodes = graph.overlaid[: graph.overlaid.searchsorted(len(graph.base))]
    columns = {name: np.empty(len(nodes), bool) for name in (*OWN_COLUMNS, *graph.base.attached)}
    for span in spool.spans(len(nodes)):
        old = graph.base.take(nodes[span])
        new = graph.overlay.take(np.arange(span.start, span.stop))
        for name, differs in columns.items():
            differs[span] = _differ(old[name], new[name])
    return Differences(nodes, columns)


def trimmed(graph: Graph, differences: Differences) -> Graph:
    """The same graph, less the overlay's rows that make the base's own edges.

    A row with only another label or other values, such as a payment that turned out to be a fraud, gives those to
    the base. A row's versions make their edges together, so they all stay if any does.
    """
    base = graph.base
    staying = graph.with_versions(differences.nodes[differences.in_any(OWN_COLUMNS)])
    staying = np.union1d(staying, base.versions.take(staying[staying < len(base)]).slots)
    kept = np.flatnonzero(np.isin(graph.overlaid, staying) | (graph.overlaid >= len(base)))
    if len(kept) == len(graph.overlaid):
        return graph
    patched = {}
    for name in base.attached:
        if len(rows := np.flatnonzero(differences.columns[name])):
            patched[name] = _patched(base[name], differences.nodes[rows], graph.overlay[name], rows)
    base = base.with_columns(**patched)
    return Graph(graph.layout, base, graph.index, graph.edges, graph.overlaid[kept], graph.overlay.take(kept))


def _differ(old: Column, new: Column) -> np.ndarray:
    if not isinstance(old, Ragged):
        unequal = old != new
        return unequal.any(1) if unequal.ndim == 2 else unequal
    assert isinstance(new, Ragged)
    differs = old.lengths != new.lengths
    if differs.any():
        old, new = (column.take(np.arange(len(differs)), ~differs) for column in (old, new))
    differs[old.rows[(old.slots != new.slots) | (old.values != new.values)]] = True
    return differs


def _patched(column: Column, nodes: np.ndarray, other: Column, rows: np.ndarray) -> Column:
    """A copy of a column, in which the nodes have those rows of another."""
    if isinstance(column, Ragged):
        assert isinstance(other, Ragged)
        places = np.arange(len(column))
        places[nodes] = ~rows
        return gather(column, other, places, None)
    assert not isinstance(other, Ragged)
    patched = column.copy()
    patched[nodes] = other[rows]
    return patched
