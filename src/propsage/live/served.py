"""A model as it is served, and the state that requests read."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from propsage import bundle, evaluation, ingest, questions, scoring
from propsage.bundle import Bundle, Report
from propsage.errors import SettingError
from propsage.graph import Graph
from propsage.live import rankings
from propsage.live.clock import Clock
from propsage.live.replay import stored_tables
from propsage.live.short_path import ShortPath
from propsage.live.validation import RowValidator
from propsage.store import Bookmark, ColumnType, StoredTable, as_frame

NO_RULES = (
    "A model with rules cannot be served: one new row may add or withdraw any derived fact, so the rules would be "
    "grounded over the whole history for each score. Score it with predict, or fit without the rules, with what they "
    "derive as a table of the data."
)

_MANY = 64  # examples, which a network scores with other kernels than a few
_MADE_UP: dict[ColumnType, Any] = {"key": "0", "time": "2000-01-01", "steps": 0}


@dataclass(frozen=True, eq=False)
class ServedModel:
    """A model that was read from its folder, with all that serving works out from it once."""

    id: str  # it stays when rows are erased from the folder
    stamp: str  # it changes whenever the folder does
    bundle: Bundle
    report: Report

    @cached_property
    def validator(self) -> RowValidator:
        return RowValidator(self.bundle.description)

    @cached_property
    def tables(self) -> dict[str, StoredTable]:
        return stored_tables(self.bundle.description)

    @cached_property
    def short_path(self) -> ShortPath:
        return ShortPath.of(self.bundle.description.ingest_plan, self.validator.columns)

    @cached_property
    def clock(self) -> Clock:
        return Clock.of(self.bundle)


@dataclass(frozen=True, eq=False)
class State:
    """A model, and its graph with the store applied up to a bookmark. It never changes, so readers need no lock."""

    model: ServedModel
    graph: Graph
    bookmark: Bookmark


def load_model(folder: Path) -> ServedModel:
    # A save of format 1 moved the old folder aside first, and could be killed before the new one took its place.
    if not folder.exists():
        with suppress(OSError):
            folder.with_name(f".{folder.name}.previous").rename(folder)
    while True:
        stamps = bundle.read_stamp(folder)
        loaded, report = bundle.load(folder)
        if loaded.logic:
            raise SettingError(f"{folder} has Prolog rules. {NO_RULES}")
        if stamps is not None and stamps == bundle.read_stamp(folder):
            return ServedModel(*stamps, loaded, report)


def warm_up(state: State) -> None:
    """Load every kernel and library that a request needs, by adding, changing and scoring made-up rows in a copy."""
    model = state.model
    description = model.bundle.description
    model.validator.check({}, "add", [])
    frames = {
        name: as_frame([{column: _MADE_UP.get(kind.type) for column, kind in columns.items()}], columns, name)
        for name, columns in model.validator.columns.items()
    }
    received = dict.fromkeys(frames, np.array([model.clock.history_end]))
    model.short_path.warm_up(state.graph)
    graph = state.graph
    for _ in ("added", "changed"):
        graph = ingest.receive(description.ingest_plan, graph, frames, [], received=received).graph
    if isinstance(description.question, questions.RankingQuestion):
        rankings.warm_up(model.bundle, graph)
        return
    rows = graph.base if len(graph.base) else graph.overlay  # an exported model remembers none
    node = np.array([np.argmax(rows.table == description.table)], np.int32)
    for count in (1, _MANY):
        examples = questions.examples_of(graph, description.table, node.repeat(count))
        evaluation.observe(model.bundle, graph, examples, scoring.score(model.bundle, graph, examples))
