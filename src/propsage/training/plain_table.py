"""The examples' own columns, as someone with no graph would give them to LightGBM. It is what a model must beat."""

import numpy as np

from propsage.arrays.ragged import Ragged
from propsage.bundle import Description
from propsage.graph import Graph
from propsage.sampling import Examples

_MOST_OTHERS = 512  # columns that are not categories: numbers, gaps, common words and the parts of vectors
_FEWEST_USES = 3  # of an id, for it to be a category of its own


class PlainTable:
    """A column for each number and common word, and a categorical one for each category and each id that repeats."""

    def __init__(self, description: Description, graph: Graph, training: Examples) -> None:
        self._description = description
        self._graph = graph
        encoding = description.encoding
        cells = self._cells(training)
        uses = np.bincount(cells.slots, minlength=encoding.size)
        categories = [one for one in encoding.encoders if one.kind == "category" and uses[one.slots].any()]
        self._column_of = np.full(encoding.size, -1)
        for column, encoder in enumerate(categories):
            self._column_of[encoder.slots] = column
            uses[encoder.slots] = 0
        for encoder in encoding.encoders:
            if encoder.bent:  # its curve only restates its value
                uses[encoder.first + 2 : encoder.slots.stop] = 0
        others = np.argsort(-uses, kind="stable")[: min(_MOST_OTHERS, np.count_nonzero(uses))]

        links = self._links(training)
        self._ids = {}
        for link in np.unique(links.slots):
            parents, counts = np.unique(links.values[links.slots == link], return_counts=True)
            parents = parents[counts >= _FEWEST_USES]
            if len(parents) and description.visibility.events:
                self._ids[link] = parents[np.argsort(graph.base.digest[parents, 0])]
        self.categorical = range(len(categories) + len(self._ids))
        self.has_columns = bool(categories) or bool(len(others))
        self._first_id = len(categories)
        self._column_of[others] = len(self.categorical) + np.arange(len(others))
        self._width = len(self.categorical) + len(others)

    def values(self, examples: Examples) -> np.ndarray:
        """float32 [examples, columns]."""
        table = np.zeros((len(examples), self._width), np.float32)
        cells = self._cells(examples)
        cells = cells.filter(self._column_of[cells.slots] >= 0)
        columns = self._column_of[cells.slots]
        codes = cells.slots - self._description.encoding.column_starts[cells.slots]
        table[cells.rows, columns] = np.where(columns < self._first_id, codes, cells.values)
        links = self._links(examples)
        for column, (link, parents) in enumerate(self._ids.items(), self._first_id):
            codes = np.zeros(len(self._graph), np.float32)
            codes[parents] = np.arange(1, len(parents) + 1)
            table[links.rows[links.slots == link], column] = codes[links.values[links.slots == link]]
        return table

    def _links(self, examples: Examples) -> Ragged:
        return self._description.visibility.without_categories.parents(self._graph, examples.nodes, examples.times)

    def _cells(self, examples: Examples) -> Ragged:
        """The slots of each example's row or, if examples are only listed, of the visible rows that it is about."""
        sampler = self._description.sampler(self._graph)
        visibility = self._description.visibility
        if visibility.events:
            return sampler.columns(examples.nodes, examples.times)
        links = self._links(examples)
        links = links.filter(visibility.rows(self._graph, links.values, examples.times[links.rows]))
        own = sampler.columns(examples.nodes, examples.times)
        subjects = sampler.columns(links.values, examples.times[links.rows])
        rows = np.concatenate([own.rows, links.rows[subjects.rows]])
        slots = np.concatenate([own.slots, subjects.slots])
        return Ragged.from_entries(len(examples), rows, slots, np.concatenate([own.values, subjects.values]))
