"""Takes rows that were given again out of a graph's overlay, so that the graph needs no compaction for them."""

from dataclasses import replace

import numpy as np

from propsage.arrays import spool
from propsage.arrays.ragged import Ragged, gather
from propsage.graph.layered import Graph
from propsage.graph.rows import OWN_COLUMNS, Column, Rows


def trimmed(graph: Graph) -> tuple[Graph, np.ndarray]:
    """The same graph, less the overlay's rows that make the base's own edges; and the base's nodes that have changed.

    A row with only another label or other values, such as a payment that turned out to be a fraud, gives those to
    the base. A row's versions make their edges together, so they all stay if any does.
    """
    replaced = graph.overlaid[: graph.overlaid.searchsorted(len(graph.base))]
    differs = _differences(graph.base, graph.overlay, replaced)
    is_moved = np.logical_or.reduce([differs[name] for name in OWN_COLUMNS])
    is_changed = np.logical_or.reduce(list(differs.values()))
    staying = graph.with_versions(replaced[is_moved])
    staying = np.union1d(staying, graph.base.versions.take(staying[staying < len(graph.base)]).slots)
    kept = np.flatnonzero(np.isin(graph.overlaid, staying) | (graph.overlaid >= len(graph.base)))
    base = graph.base
    if len(kept) < len(graph.overlaid):
        rows = {name: np.flatnonzero(differs[name]) for name in base.attached if differs[name].any()}
        base = base.with_columns(
            **{name: _patched(base[name], replaced[own], graph.overlay[name], own) for name, own in rows.items()}
        )
        graph = replace(graph, base=base, overlaid=graph.overlaid[kept], overlay=graph.overlay.take(kept))
    return graph, replaced[is_changed]


def _differences(base: Rows, overlay: Rows, replaced: np.ndarray) -> dict[str, np.ndarray]:
    """For each column, whether each of the overlay's first rows differs there from the node that it replaces."""
    differs = {name: np.empty(len(replaced), bool) for name in (*OWN_COLUMNS, *base.attached)}
    for span in spool.spans(len(replaced)):
        old = base.take(replaced[span])
        new = overlay.take(np.arange(span.start, span.stop))
        for name, flags in differs.items():
            flags[span] = _differ(old[name], new[name])
    return differs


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
