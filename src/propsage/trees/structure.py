"""Summaries of the graph's shape around an example: its ring, the paths that close, and shared neighbours."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from propsage.graph import Graph
from propsage.sampling import Examples
from propsage.trees.families import Context, Family, Source, Training
from propsage.trees.search_plan import choose_searches
from propsage.trees.searches import Connection, Search, as_arrays, results_of, run_searches, title_of


@dataclass(frozen=True, kw_only=True)
class Structure(Family):
    kind: ClassVar[str] = "structure"
    is_costly: ClassVar[bool] = True

    searches: tuple[Search, ...]

    @classmethod
    def plan(cls, training: Training) -> Self | None:
        searches = choose_searches(training)
        return cls(searches=searches) if searches else None

    def part(self, context: Context, columns: Sequence[int] | None) -> "StructureSummaries":
        return StructureSummaries(context, self.searches, columns)

    def stored(self) -> dict[str, Any]:
        return {"searches": [asdict(search) for search in self.searches]}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        searches = []
        for search in stored["searches"]:
            connections = tuple(Connection(*pair) for pair in search["connections"])
            searches.append(Search(**{**search, "ends": tuple(search["ends"]), "connections": connections}))
        return cls(searches=tuple(searches))


class StructureSummaries:
    """Only the searches that a chosen summary needs are run."""

    def __init__(self, context: Context, searches: Sequence[Search], columns: Sequence[int] | None) -> None:
        every = [(search, result) for search in searches for result in results_of(context, search)]
        chosen = every if columns is None else [every[column] for column in columns]
        needed = list(dict.fromkeys(search for search, _ in chosen))
        label = Source(context.visibility.table, context.label)
        labelled = {search for search, result in chosen if result.source == label}
        self.names = [result.name for _, result in chosen]
        self.sources = [replace(result.source, title=title_of(context, search, searches)) for search, result in chosen]
        self._context = context
        self._searches = as_arrays(context, needed, labelled=[search in labelled for search in needed])
        self._search_of = [needed.index(search) for search, _ in chosen]
        self._result_of = [result.number for _, result in chosen]

    def summarize(self, graph: Graph, examples: Examples) -> np.ndarray:
        """float32 [examples, summaries], NaN where there is none."""
        results = run_searches(self._context, self._searches, graph, examples)
        return results[:, self._search_of, self._result_of].astype(np.float32)
