"""The values that a feed supplies for each example, as one row of numbers, for the drift checks to count.

An example has a reading for each column and link of one row of each table near it: its own, its parents', their newest
children's, and the parents' of those. A reading is EMPTY where the value is, and NaN where there is no such row.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from propsage.arrays.ragged import Ragged
from propsage.bundle import Description
from propsage.features import Encoder
from propsage.graph import UNKNOWN, Graph, Runs
from propsage.graph.visibility import known_dates
from propsage.kernels.visibility import TIMELESS
from propsage.sampling import Examples

EMPTY = -np.inf


@dataclass(frozen=True, eq=False)
class Readings:
    """Where each reading is in the row, and how it is taken. Saved checks rely on this order."""

    description: Description

    @property
    def encoders(self) -> tuple[Encoder, ...]:
        """They come first. A reading is a number, a date's distance, or a category's slot from the unknown one's."""
        return self.description.encoding.encoders

    @cached_property
    def dangling(self) -> np.ndarray:
        """For each link: 1 if its key names no row."""
        return len(self.encoders) + np.arange(len(self.description.layout.links))

    @cached_property
    def new(self) -> np.ndarray:
        """For each link of the example's own: 1 if no earlier row had its key."""
        return self.dangling + len(self.dangling)

    @cached_property
    def old(self) -> np.ndarray:
        """For each link of the example's own: 1 if a row from long before, or else from the fit, had its key."""
        return self.new + len(self.dangling)

    @cached_property
    def ages(self) -> np.ndarray:
        """For each table of children: the time since the newest."""
        return len(self.encoders) + 3 * len(self.dangling) + np.arange(len(self.description.layout.tables))

    @property
    def score(self) -> int:
        """It is left for the caller to fill in."""
        return int(self.ages[-1]) + 1

    @cached_property
    def times(self) -> np.ndarray:
        """For each table: 1 if the row is later than the example, so that it cannot be read. It may lack its time."""
        return self.score + 1 + np.arange(len(self.ages))

    def __len__(self) -> int:
        return int(self.times[-1]) + 1

    def blank(self, count: int) -> np.ndarray:
        return np.full((count, len(self)), np.nan)

    def take(self, graph: Graph, examples: Examples, horizon: int, remembered: int) -> np.ndarray:
        """float64 [examples, readings]. The first `remembered` nodes are those that the model was fitted with."""
        visibility = self.description.visibility.without_categories
        out = self.blank(len(examples))
        own = np.arange(len(examples))
        links = visibility.parents(graph, examples.nodes, examples.times)
        self._read_keys(graph, examples, links, horizon, remembered, out)

        owners = np.concatenate([own, links.rows])
        runs = visibility.children(graph, np.concatenate([examples.nodes, links.values]), examples.times[owners])
        runs = Runs(runs.table[self.description.layout.owner_of[runs.relations] != self.description.table])
        children = graph.newest(runs, np.ones(len(runs.items), np.int64))[1]
        children_owners = owners[runs.items]
        self._read_ages(graph, children, examples.times[children_owners], children_owners, out)

        owners = np.concatenate([children_owners, links.rows])
        nodes = np.concatenate([children, links.values])
        further = visibility.parents(graph, nodes, examples.times[owners])
        owners = np.concatenate([owners[further.rows], owners, own])
        self._read_rows(graph, examples, np.concatenate([further.values, nodes, examples.nodes]), owners, out)
        return out

    def _read_keys(
        self, graph: Graph, examples: Examples, links: Ragged, horizon: int, remembered: int, out: np.ndarray
    ) -> None:
        description = self.description
        rows = links.rows
        listing = -1 if description.visibility.events else description.table

        def siblings(nows: np.ndarray) -> np.ndarray:
            runs = description.whole_past.children(graph, links.values, nows)
            counts = np.where(description.layout.owner_of[runs.relations] == listing, 0, runs.counts)
            return np.bincount(runs.items, counts, len(rows))

        nows = examples.times[rows]
        if description.encoding.dated:
            is_new = siblings(nows) == 0
            old = siblings(np.where(np.abs(nows) < TIMELESS, nows - horizon, nows)) > 0
        else:  # an undated row is among its parent's rows itself, and a parent that has a row may well be new
            is_new = siblings(nows) <= int(description.visibility.events)
            old = np.where(graph.reader(links.values).get("stub"), ~is_new & (links.values < remembered), np.nan)
        out[rows, self.new[links.slots]] = 0
        out[rows[is_new], self.new[links.slots[is_new]]] = 1
        out[rows, self.old[links.slots]] = old

    def _read_ages(
        self, graph: Graph, nodes: np.ndarray, nows: np.ndarray, owners: np.ndarray, out: np.ndarray
    ) -> None:
        rows = graph.reader(nodes)
        times = rows.get("time")
        timed = (np.abs(times) < TIMELESS) & (np.abs(nows) < TIMELESS)
        out[owners[timed], self.ages[rows.get("table")[timed]]] = (nows - times)[timed]

    def _read_rows(
        self, graph: Graph, examples: Examples, nodes: np.ndarray, owners: np.ndarray, out: np.ndarray
    ) -> None:
        """Read the last of each example's rows of each table."""
        description = self.description
        rows = graph.reader(nodes)
        tables = rows.get("table")
        is_row = ~rows.get("stub")
        is_later = rows.get("visible") > examples.times[owners]
        is_later[-len(examples) :] = False  # an example reads its own row
        out[owners[is_row], self.times[tables[is_row]]] = np.where(rows.get("time") == UNKNOWN, EMPTY, is_later)[is_row]
        picks = np.flatnonzero(is_row & ~is_later)[::-1]
        picks = picks[np.unique(owners[picks] * len(self.ages) + tables[picks], return_index=True)[1]]
        owners = owners[picks]
        nows = examples.times[owners]
        has_row = np.zeros((len(out), len(self.ages)), bool)
        has_row[owners, tables[picks]] = True
        out[:, : len(self._tables)] = np.where(has_row[:, self._tables], self._defaults, np.nan)

        links = description.visibility.parents(graph, nodes[picks], nows)
        out[owners[links.rows], self.dangling[links.slots]] = graph.reader(links.values).get("stub")

        in_force = graph.reader(graph.versions_at(nodes[picks], nows))
        cells = in_force.get("cells")
        rows_of_cells = cells.rows
        columns, places = self._slots[:, cells.slots]
        values = np.where(self._is_category[columns], places - 1, cells.values)
        if (dates := np.flatnonzero(self._is_distance[columns] & (places > 0))).size:
            times = in_force.get("time")
            origins = np.where(np.abs(times) < TIMELESS, times, nows)[rows_of_cells[dates]]
            is_known = known_dates(values[dates], nows[rows_of_cells[dates]])
            values[dates] = np.where(is_known, origins - values[dates], EMPTY)
        out[owners[rows_of_cells], columns] = values
        out[owners[rows_of_cells[places == 0]], columns[places == 0]] = EMPTY  # even if a typical value fills it

    @cached_property
    def _tables(self) -> np.ndarray:
        """The table of each column and link."""
        return np.array(
            [one.table for one in self.encoders] + [link.table for link in self.description.layout.links], np.int64
        )

    @cached_property
    def _defaults(self) -> np.ndarray:
        """What a row reads where it has no cell, as with a false boolean, and where it has no link."""
        return np.repeat([0, EMPTY], [len(self.encoders), len(self.dangling)])

    @cached_property
    def _slots(self) -> np.ndarray:
        """int64 [2, slots]: each slot's column, and its place among that column's slots."""
        slots = np.zeros((2, self.description.encoding.size), np.int64)
        for column, encoder in enumerate(self.encoders):
            slots[0, encoder.slots] = column
            slots[1, encoder.slots] = np.arange(encoder.size)
        return slots

    @cached_property
    def _is_category(self) -> np.ndarray:
        return np.array([encoder.kind == "category" for encoder in self.encoders], bool)

    @cached_property
    def _is_distance(self) -> np.ndarray:
        return np.array([encoder.kind == "date" and self.description.encoding.dated for encoder in self.encoders], bool)
