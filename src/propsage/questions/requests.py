"""What a question is given to answer from, and the examples that it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import polars as pl

from propsage import logic
from propsage.errors import Note
from propsage.graph import Graph
from propsage.ingest import IngestPlan, Received
from propsage.sampling import Examples


@dataclass(frozen=True, eq=False)
class Remembered:
    """What a model has to answer from."""

    plan: IngestPlan
    graph: Graph
    keys: Mapping[str, pl.DataFrame]  # for each table that answers name, its keys as they were given, and NODE
    program: logic.Program | logic.RulesWithRows | None = None  # a logic program, or rules over the tables


class Receive(Protocol):
    def __call__(self, data: Any, notes: list[Note], *, labels: bool = True) -> Received:
        """Read the user's data and add it to the remembered graph, with or without its labels."""


def already_received(received: Received) -> Receive:
    """For a request whose data is in a graph already, so that nothing is read again."""
    return lambda *_, **__: received


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of one call to a model, as the user gave them."""

    receive: Receive
    data: Any = None
    at: Any = None
    as_of: Any = None
    labels: Any = None
    atoms: Mapping[str, Any] = field(default_factory=dict)  # a logic program's `pos` and `neg`, where given
    # For a ranking.
    top: Any = None
    among: Any = None
    repeats: bool = True


@dataclass(frozen=True, kw_only=True, eq=False)
class Shortlist:
    """Which items a ranking may hold, and how many."""

    graph: Graph  # that they are in. It may lack the examples, if those are new keys
    top: int
    among: np.ndarray | None = None  # int32: only these nodes
    repeats: bool = True  # items that the entity has linked to already
    find_keys: Callable[[np.ndarray], pl.Series] | None = None  # gives some items' keys


@dataclass(frozen=True, eq=False)
class Asked:
    """Examples to score, and the graph that they are in."""

    graph: Graph
    examples: Examples
    keys: pl.DataFrame  # a row per example, as the user gave it
    shortlist: Shortlist | None = None  # if the answer is a ranking
