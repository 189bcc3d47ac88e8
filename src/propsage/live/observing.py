"""Tells a `watch` what the scored rows were like."""

import threading
from collections.abc import Callable

import numpy as np

from propsage import evaluation, questions
from propsage.evaluation import Observed
from propsage.graph import Scratch
from propsage.live.scoring import Wanted
from propsage.live.served import ServedModel, State
from propsage.live.short_path import MOST_ROWS
from propsage.store import Row

Watch = Callable[[ServedModel, Observed], None]


class Observer:
    """Observes each request's examples at once."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    def __call__(self, model: ServedModel, wanted: Wanted, scores: np.ndarray) -> None:
        self._watch(model, evaluation.observe(model.bundle, wanted.graph, wanted.examples, scores))

    def flush(self) -> None:
        """Observe whatever has been put off."""


class BatchingObserver(Observer):
    """Puts off single dated rows until there are many, since observing one costs as much as scoring it.

    They are then added to the graph again, under keys of their own. Each sees only what came before its time, so it is
    read as it would have been, but for rows that have come late meanwhile.
    """

    def __init__(self, watch: Watch, current: Callable[[], State]) -> None:
        super().__init__(watch)
        self._current = current
        self._lock = threading.RLock()
        self._scratch = Scratch()
        self._model = ""  # the id of the one that scored these
        self._rows: list[Row] = []
        self._scores: list[np.ndarray] = []

    def __call__(self, model: ServedModel, wanted: Wanted, scores: np.ndarray) -> None:
        if not wanted.single_rows:
            super().__call__(model, wanted, scores)
            return
        with self._lock:
            if model.id != self._model or len(self._rows) + len(scores) > MOST_ROWS:
                self.flush()
            self._model = model.id
            self._rows += wanted.single_rows
            self._scores.append(scores)

    def flush(self) -> None:
        with self._lock:
            rows = self._rows
            scores = self._scores
            self._rows = []
            self._scores = []
            state = self._current()
            model = state.model
            if not rows or model.id != self._model:  # a new model's counts start afresh
                return
            description = model.bundle.description
            table = description.question.table
            appended = model.short_path.receive(state.graph, {table: rows}, scratch=self._scratch, as_copies=True)
            assert appended is not None  # it has taken each of them before
            graph = appended.graph.walking_as(state.graph)
            examples = questions.examples_of(graph, description.table, appended.nodes[description.table])
            self._watch(model, evaluation.observe(model.bundle, graph, examples, np.concatenate(scores)))
