"""Makes a forecast's labels as its windows close, and measures the served model on them, away from any request."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from propsage import evaluation, questions
from propsage.arrays import spool
from propsage.bundle import Evaluation
from propsage.errors import DataError, StoreUnavailable
from propsage.live.replay import stored_rows
from propsage.live.served import State
from propsage.query.times import as_column
from propsage.store import Bookmark, Store

_log = logging.getLogger("propsage")

_POLL_SECONDS = 1.0
_REST = 20  # times as long as the last measurement took, so that tracking takes a twentieth of a core at most


@dataclass(frozen=True)
class Performance:
    """How the served model did on the newest window that has closed.

    Attributes:
        model: The id of the model that was measured.
        as_of: The time at which the window began, or its step.
        evaluation: What `Model.evaluate` gives for the store as of that time.
    """

    model: str
    as_of: Any
    evaluation: Evaluation


def measure(state: State, store: Store) -> Performance | None:
    """Label the newest closed window as `evaluate` does. None if there is none, or nobody was asked about in it."""
    bundle = state.model.bundle
    description = bundle.description
    date = description.question.newest_closed_date(state.graph)
    if date is None:
        return None
    with store.reading() as log:  # a graph holds only digests, and examples are named by keys
        received = stored_rows(description, state.graph, log)
    as_of = as_column("", np.array([date]), steps=description.steps).item()
    request = questions.Request(receive=questions.already_received(received), as_of=as_of)
    try:
        asked, labels = description.question.ask_labelled(bundle.remembered, request, [])
        return Performance(state.model.id, as_of, evaluation.evaluate(bundle, asked, labels, []))
    except DataError:
        return None


class Tracker:
    """Measures again whenever the rows or the model have changed, since a late row changes a closed window too."""

    def __init__(self, current: Callable[[], State], store: Store) -> None:
        self.performance: Performance | None = None
        self._current = current
        self._store = store
        self._measured: tuple[str, Bookmark] | None = None  # the model's stamp, and how much of the log it had
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._track_for_ever, name="propsage-tracking", daemon=True)
        self._thread.start()

    def update(self) -> None:
        with self._lock, spool.in_memory():  # a temporary file would keep a row on the disk after its deletion
            state = self._current()
            if self._measured != (state.model.stamp, state.bookmark):
                self.performance = measure(state, self._store)
                self._measured = state.model.stamp, state.bookmark

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _track_for_ever(self) -> None:
        seconds = 0.0
        while not self._closed.wait(max(_POLL_SECONDS, _REST * seconds)):
            start = time.thread_time()
            try:
                self.update()
            except StoreUnavailable:  # which the store has logged
                pass
            except Exception as error:  # its message may quote a row
                _log.error("The newest window could not be labelled: %s", type(error).__name__)
            seconds = time.thread_time() - start
