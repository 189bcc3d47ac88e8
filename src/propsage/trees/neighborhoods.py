"""Neighbourhoods: the columns and degrees of the rows one and two links from an undated example.

Nothing here is kept from the fit or made from labels, so a part of the graph that is wholly new is read like any other.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from propsage.arrays import spool
from propsage.arrays.ragged import offsets_of
from propsage.graph import WHENEVER, Graph, Visibility
from propsage.sampling import Examples
from propsage.trees.families import Context, Family, Source, Training
from propsage.trees.groups import Group, GroupedPart
from propsage.trees.paths import (
    Ends,
    Path,
    Step,
    end_table,
    fans_out,
    path_name,
    relations_of,
    restored_path,
    steps_from,
    take_step,
)
from propsage.trees.window_plan import choose_slots, slot_names

_FANOUTS = 1024, 64  # neighbours by each relation, at the first link and at the second
_MOST_PATHS = 8
_MOST_SLOTS = 16  # of a table
_AT_ONCE = 8192  # neighbours whose own neighbours are held together


@dataclass(frozen=True, kw_only=True)
class Neighborhoods(Family):
    kind: ClassVar[str] = "neighborhoods"

    paths: tuple[Path, ...]  # of one step or two
    slots: tuple[tuple[int, ...], ...]  # per table, the cells that are summarised

    @classmethod
    def plan(cls, training: Training) -> Self | None:
        context = training.context
        if context.encoding.dated:
            return None
        visibility = _visibility(context)
        near = [(step,) for step in steps_from(visibility, visibility.table)]
        far = [(*path, step) for path in near for step in steps_from(visibility, end_table(visibility, path))]
        paths = tuple(islice((path for path in (*near, *far) if _has_several_ends(visibility, path)), _MOST_PATHS))
        if not paths:
            return None
        return cls(paths=paths, slots=choose_slots(training.graph, context.encoding, training.readable, _MOST_SLOTS))

    def part(self, context: Context, columns: Sequence[int] | None) -> GroupedPart:
        tables = [end_table(context.visibility, path) for path in self.paths]
        readers = (_Reader(context, path, self.slots[table]) for path, table in zip(self.paths, tables, strict=True))
        return GroupedPart((reader.group for reader in readers), columns)

    def stored(self) -> dict[str, Any]:
        return {"paths": self.paths, "slots": self.slots}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(paths=tuple(map(restored_path, stored["paths"])), slots=tuple(map(tuple, stored["slots"])))


def _visibility(context: Context) -> Visibility:
    """Categories have windows already, and a list of examples is no part of anyone's neighbourhood."""
    return replace(context.visibility.without_categories, labels=False)


def _has_several_ends(visibility: Visibility, path: Path) -> bool:
    """Going down to children and straight up again only leads back to the example."""
    layout = visibility.layout
    first = layout.relations[path[0][0]]
    last = layout.relations[path[-1][0]]
    returns = first.upward and not last.upward and first.link == last.link and not layout.links[last.link].many
    return not returns and any(fans_out(layout, step) for step in path)


@dataclass(frozen=True)
class _Reader:
    """Summarises the rows at the end of one path. A row's values are its chosen cells, then its log degree."""

    context: Context
    path: Path
    slots: tuple[int, ...]

    @cached_property
    def visibility(self) -> Visibility:
        return _visibility(self.context)

    @property
    def table(self) -> int:
        return end_table(self.visibility, self.path)

    @cached_property
    def is_number(self) -> np.ndarray:
        """bool [values]. The others are shares, and are zero where a row has no cell."""
        return np.append(self.context.encoding.curves[0][list(self.slots), 0] > 0, True)

    @cached_property
    def statistics(self) -> tuple[str, ...]:
        """Those that the numbers of direct neighbours have beside their mean."""
        if len(self.path) > 1:
            return ()
        compared = ("own less the mean",) if self.table == self.visibility.table else ()
        return ("spread of", "mean by inverse degree of", *compared)

    @property
    def group(self) -> Group:
        rows = Source(self.table, None, relations_of(self.path))
        values = [
            (name, replace(rows, column=encoder.column))
            for encoder in self.context.encoding.encoders
            if encoder.table == self.table
            for slot, name in enumerate(slot_names(encoder), encoder.first)
            if slot in self.slots
        ]
        values.append(("log degree", rows))
        numbers = [value for value, is_number in zip(values, self.is_number, strict=True) if is_number]
        summaries = [(f"mean {name}", source) for name, source in values]
        summaries += [(f"{statistic} {name}", source) for statistic in self.statistics for name, source in numbers]
        if len(self.path) == 1:
            summaries += [("count", rows), ("total inverse degree", rows)]
        title = f"{path_name(self.context.layout, self.path)}, all"
        compute = self._near if len(self.path) == 1 else self._far
        return Group([f"{title}: {name}" for name, _ in summaries], [source for _, source in summaries], compute)

    def _near(self, graph: Graph, examples: Examples) -> np.ndarray:
        ends = self._step(graph, self.path[0], examples.nodes, _FANOUTS[0])
        joins, nodes = _joins(ends)
        values = self._values(graph, nodes)
        means = _means(joins, values)
        numbers = values[:, self.is_number]
        centres = means[:, self.is_number]
        inverse_degrees = np.exp(-values[:, -1:])
        spreads = np.sqrt(np.maximum(_means(joins, numbers**2) - centres**2, 0))
        summaries = [means, spreads, _means(joins, numbers, inverse_degrees)]
        if self.table == self.visibility.table:
            summaries.append(self._values(graph, examples.nodes)[:, self.is_number] - centres)
        return np.column_stack([*summaries, ends.sizes, joins @ inverse_degrees])

    def _far(self, graph: Graph, examples: Examples) -> np.ndarray:
        """The mean over neighbours of the mean over theirs, which may include the example."""
        joins, neighbors = _joins(self._step(graph, self.path[0], examples.nodes, _FANOUTS[0]))
        means = np.empty((len(neighbors), len(self.is_number)))
        for span in spool.spans(len(neighbors), _AT_ONCE):
            further, nodes = _joins(self._step(graph, self.path[1], neighbors[span], _FANOUTS[1]))
            means[span] = _means(further, self._values(graph, nodes))
        return _means(joins, means)

    def _step(self, graph: Graph, step: Step, nodes: np.ndarray, fanout: int) -> Ends:
        return take_step(graph, self.visibility, step, nodes, np.full(len(nodes), WHENEVER), fanout)

    def _values(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        """float64 [nodes, values], NaN for a missing number."""
        nows = np.full(len(nodes), WHENEVER)
        cells = graph.reader(graph.versions_at(nodes, nows)).get("cells", self.visibility.rows(graph, nodes, nows))
        cells = cells.filter(np.isin(cells.slots, self.slots))
        values = np.tile(np.where(self.is_number, np.nan, 0), (len(nodes), 1))
        values[cells.rows, np.searchsorted(self.slots, cells.slots)] = cells.values.clip(-1e38, 1e38)
        runs = self.visibility.children(graph, nodes, nows)
        values[:, -1] = np.log1p(np.bincount(runs.items, runs.counts, len(nodes)))
        return values


def _joins(ends: Ends) -> tuple["scipy.sparse.csr_array", np.ndarray]:
    """[starts, distinct nodes], with a one for each end in the order of the walk; and those nodes."""
    nodes, places = np.unique(ends.nodes, return_inverse=True)
    arrays = np.ones(len(places)), places, offsets_of(ends.sizes)
    return scipy.sparse.csr_array(arrays, (ends.count, len(nodes))), nodes


def _means(joins: "scipy.sparse.csr_array", values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Each start's weighted mean of the values that are present, or NaN if none is."""
    is_missing = np.isnan(values)
    totals = joins @ np.where(is_missing, 0, values * weights)
    counts = joins @ np.where(is_missing, 0.0, weights)
    return np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts > 0)
