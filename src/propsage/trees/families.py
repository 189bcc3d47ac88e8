"""A family of summaries: numbers that describe an example's surroundings as of its time, in the same way everywhere."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from propsage.errors import Note
from propsage.features import Encoding
from propsage.graph import Graph, Layout, Visibility
from propsage.sampling import Examples


@dataclass(frozen=True)
class Source:
    """What an input is made from. Sources are equal if their tables and columns are; the rest names a reason."""

    table: int
    column: str | None = None  # a column, a link or the label; None where it only tells of rows' number or times
    path: tuple[int, ...] = field(default=(), compare=False)  # the relations that lead from the example to its rows
    is_age: bool = field(default=False, compare=False)  # it is the time since a row
    is_relative: bool = field(default=False, compare=False)  # it sets the example's own value against those rows'
    title: str | None = field(default=None, compare=False)  # what to call its rows, if no one path leads to them


class Term(NamedTuple):
    """One of the parts that a linear score is the sum of."""

    source: Source
    compute: Callable[[Graph, Examples], np.ndarray]  # gives [examples, outputs]


@dataclass(frozen=True, kw_only=True)
class Context:
    """What every family needs to know of its model."""

    visibility: Visibility
    encoding: Encoding
    label: str  # the label's column
    outputs: tuple[str, ...]  # a name for each of the label's outputs
    label_times: bool  # each label says when it became known

    @property
    def layout(self) -> Layout:
        return self.visibility.layout


@dataclass(frozen=True, kw_only=True, eq=False)
class Training:
    """What a family is planned from."""

    context: Context
    graph: Graph  # compacted, with its cells and labels
    readable: np.ndarray  # int32: the rows that training may read
    examples: Examples  # the training examples, oldest first
    truth: np.ndarray  # float32 [examples, outputs]
    labels_allowed: bool  # the settings let a model read labels at all


class Part(Protocol):
    """A family, ready to make some or all of its summaries."""

    @property
    def names(self) -> list[str]: ...

    @property
    def sources(self) -> list[Source]: ...

    def summarize(self, graph: Graph, examples: Examples) -> np.ndarray:
        """float32 [examples, summaries], NaN where there is none. Several threads may call it at once."""


class Family(ABC):
    """Which summaries of one kind a model has. Saved trees name them by their place, so their order is fixed."""

    kind: ClassVar[str]  # its name in a model's folder
    batch_size: ClassVar[int] = 1024  # examples that a thread summarises at a time
    is_costly: ClassVar[bool] = False  # its summaries take so long that they are made only if they matter
    is_learned: ClassVar[bool] = False  # from training labels, by `refitted` or `attach`, so a refit changes it
    is_kept_on_nodes: ClassVar[bool] = False  # by `attach`, so an exported model is without it
    is_linear_score: ClassVar[bool] = False  # it has one summary for each output, which boosting may start from

    @classmethod
    @abstractmethod
    def plan(cls, training: Training) -> Self | None:
        """Choose the summaries, or None if this family has nothing to say about such data."""

    @abstractmethod
    def part(self, context: Context, columns: Sequence[int] | None) -> Part:
        """Prepare to make the summaries at these places, which rise, or all of them."""

    def refitted(self, context: Context, graph: Graph, examples: Examples, truth: np.ndarray) -> Self:
        """The same summaries, with whatever the plan learned from labels learned again from these examples."""
        return self

    def attach(self, context: Context, graph: Graph, examples: Examples, truth: np.ndarray) -> Graph:
        """The compacted graph with whatever the family keeps for each node, worked out from these labelled examples."""
        return graph

    def terms(self, context: Context) -> list[Term]:
        """If it is a linear score, the parts that it adds up."""
        return []

    def notes(self, context: Context) -> list[Note]:
        """What `fit` should tell the user of this plan."""
        return []

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """The plan as JSON. Its entries are part of the model format."""

    @classmethod
    @abstractmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `stored`."""
