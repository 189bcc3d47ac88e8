"""A family's summaries as groups that are each worked out at once."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from propsage.graph import Graph
from propsage.sampling import Examples
from propsage.trees.families import Source

_LARGEST = 1e38  # that a float32 holds


class Group(NamedTuple):
    names: list[str]
    sources: list[Source]
    compute: Callable[[Graph, Examples], np.ndarray]  # gives [examples, names]


class GroupedPart:
    """The summaries at some places of the groups, or all of them. A group with none of those is never computed."""

    def __init__(self, groups: Iterable[Group], columns: Sequence[int] | None) -> None:
        self.names: list[str] = []
        self.sources: list[Source] = []
        self._chosen: list[tuple[Group, list[int]]] = []
        start = 0
        for group in groups:
            places = [place for place in range(len(group.names)) if columns is None or start + place in columns]
            start += len(group.names)
            self.names += [group.names[place] for place in places]
            self.sources += [group.sources[place] for place in places]
            if places:
                self._chosen.append((group, places))

    def summarize(self, graph: Graph, examples: Examples) -> np.ndarray:
        """float32 [examples, summaries], NaN where there is none."""
        parts = [group.compute(graph, examples)[:, places] for group, places in self._chosen]
        return np.hstack(parts).clip(-_LARGEST, _LARGEST).astype(np.float32)
