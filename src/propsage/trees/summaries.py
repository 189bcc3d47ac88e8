"""All of a model's summaries, family after family."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np

from propsage.graph import Graph
from propsage.kernels.launch import threads
from propsage.sampling import Examples
from propsage.trees.families import Context, Family, Part, Source, Training
from propsage.trees.hub_scores import HubScores
from propsage.trees.label_counts import LabelCounts
from propsage.trees.lists import ListedRows
from propsage.trees.neighborhoods import Neighborhoods
from propsage.trees.routes import FarTables
from propsage.trees.spans import TimeSpans
from propsage.trees.structure import Structure
from propsage.trees.windows import RowWindows
from propsage.trees.word_scores import WordScores

# A model with no trees has the first alone, for its explanations and its audit.
FAMILIES: tuple[type[Family], ...] = (
    RowWindows,
    TimeSpans,
    ListedRows,
    Neighborhoods,
    LabelCounts,
    HubScores,
    WordScores,
    FarTables,
    Structure,
)

_WORTH_THREADS = 1024  # examples


def plan_summaries(training: Training, kinds: Sequence[type[Family]] = FAMILIES) -> tuple[Family, ...]:
    """Those of these families that have something to say about the data."""
    return tuple(family for kind in kinds if (family := kind.plan(training)) is not None)


@dataclass(frozen=True, eq=False)
class Summarizer:
    context: Context
    families: tuple[Family, ...]
    columns: tuple[int, ...] | None = None  # the summaries to give, rising, if not all

    def only(self, columns: Sequence[int]) -> Self:
        return replace(self, columns=tuple(columns))

    @cached_property
    def parts(self) -> list[Part]:
        return [part for _, part in self._asked]

    @cached_property
    def _asked(self) -> list[tuple[Family, Part]]:
        """The families that have a summary to give, each with its part."""
        whole = [(family, family.part(self.context, None)) for family in self.families]
        if self.columns is None:
            return whole
        asked = []
        start = 0
        for family, part in whole:
            stop = start + len(part.names)
            if chosen := [column - start for column in self.columns if start <= column < stop]:
                asked.append((family, family.part(self.context, chosen)))
            start = stop
        return asked

    @cached_property
    def names(self) -> list[str]:
        return [name for part in self.parts for name in part.names]

    @cached_property
    def sources(self) -> list[Source]:
        return [source for part in self.parts for source in part.sources]

    @cached_property
    def linear_scores(self) -> np.ndarray:
        """int64 [scores, outputs]: their places among all the summaries, whichever of those are asked for."""
        places = self._places([family.is_linear_score for family in self.families])
        return places.reshape(-1, len(self.context.outputs))

    @cached_property
    def learned(self) -> np.ndarray:
        """The places, among all the summaries, of those that a refit changes."""
        return self._places([family.is_learned for family in self.families])

    @cached_property
    def costly(self) -> np.ndarray:
        """The places, among all the summaries, of those that take long to make."""
        return self._places([family.is_costly for family in self.families])

    def _places(self, chosen: list[bool]) -> np.ndarray:
        """The places of some families' summaries."""
        sizes = [len(family.part(self.context, None).names) for family in self.families]
        return np.flatnonzero(np.repeat(chosen, sizes))

    def refitted(self, graph: Graph, examples: Examples, truth: np.ndarray) -> Self:
        """The same summaries, learned again from these labelled examples, oldest first. Call `attach` on it next."""
        families = tuple(family.refitted(self.context, graph, examples, truth) for family in self.families)
        return replace(self, families=families)

    def attach(self, graph: Graph, examples: Examples, truth: np.ndarray) -> Graph:
        """The compacted graph with what the families keep for each node, worked out from these labelled examples."""
        for family in self.families:
            graph = family.attach(self.context, graph, examples, truth)
        return graph

    def summarize(self, graph: Graph, examples: Examples) -> np.ndarray:
        """float32 [examples, summaries], NaN where there is none."""
        out = np.empty((len(examples), len(self.names)), np.float32)

        def fill(part: Part, first: int, rows: np.ndarray | slice) -> None:
            out[rows, first : first + len(part.names)] = part.summarize(graph, examples.take(rows))

        firsts = accumulate((len(part.names) for part in self.parts), initial=0)
        if len(examples) <= _WORTH_THREADS:
            for part, first in zip(self.parts, firsts, strict=False):
                fill(part, first, slice(None))
            return out
        order = np.argsort(examples.times, kind="stable")  # neighbours in time share most of their rows
        with ThreadPoolExecutor(threads()) as pool:
            filling = [
                pool.submit(fill, part, first, rows)
                for (family, part), first in zip(self._asked, firsts, strict=False)
                for rows in np.array_split(order, max(threads(), -(-len(order) // family.batch_size)))
            ]
            try:
                for future in filling:
                    future.result()
            finally:
                pool.shutdown(cancel_futures=True)
        return out
