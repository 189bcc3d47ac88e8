"""Keeps the served graph in step with the store's log.

Readers take a state, which never changes once it is published. A writer publishes the next one after the store has its
rows. Whoever finds that other servers have written applies their writes first.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from propsage.errors import Note, StoreUnavailable
from propsage.graph import Graph
from propsage.live import replay, writing
from propsage.live.served import ServedModel, State
from propsage.store import Log, Receipt, Store, Transaction, Unreadable

_log = logging.getLogger("propsage")


class LogReplaced(StoreUnavailable):
    """The store no longer has writes that the graph has, as after a restore. The graph must be made again."""


@dataclass
class Update:
    """A transaction in progress, and the state that it will publish."""

    state: State
    log: Transaction

    @property
    def model(self) -> ServedModel:
        return self.state.model

    def finish(self, graph: Graph, receipt: Receipt | None) -> None:
        """End one request, whose writes are in the log. Another may follow in the same transaction."""
        if receipt is not None:
            self.log.keep_receipt(receipt)
        self.state = State(self.model, graph, self.log.head())


class Follower:
    """It has no state until one is published. Its lock is taken after the store's, and never before."""

    state: State  # the newest that was published

    def __init__(self, store: Store) -> None:
        self.store = store
        self._lock = threading.Lock()
        self._described: str | None = None  # the id of the model whose tables the store has been told of

    @property
    def is_writing(self) -> bool:
        return self._lock.locked()

    def current(self) -> State:
        """A state with every write that any server had acknowledged when this was called."""
        state = self.state
        if not self.store.is_shared or self.store.head() in (state.bookmark, self.state.bookmark):
            return self.state
        with self._lock, self.store.reading() as log:
            self.state = state = caught_up(self.state, log)
        return state

    @contextmanager
    def updating(self) -> Iterator[Update]:
        """One transaction. The update's state is published once that is durable, and not at all if it fails."""
        while True:
            self.describe_tables()
            with ExitStack() as publishing:
                with self.store.writing() as log:
                    publishing.enter_context(self._lock)
                    if self._described != self.state.model.id:  # the model was replaced just now
                        continue
                    self.state = caught_up(self.state, log)
                    update = Update(self.state, log)
                    yield update
                self.state = update.state
                return

    def describe_tables(self) -> None:
        """Tell the store of the served model's tables, once."""
        model = self.state.model
        if self._described != model.id:
            with self.store.writing(slow=True) as log:
                writing.describe_tables(model, log)
            self._described = model.id

    def publish(self, state: State) -> None:
        """Serve a state that was prepared beside the writers. They wait only for what they wrote in its last pass."""
        with self.store.reading() as log:
            state = caught_up(state, log)
            described = log.tables()
        if any(table not in described for table in state.model.tables.values()):  # after a restore, say
            self._described = None
        with self._lock, self.store.reading() as log:
            self.state = caught_up(state, log)

    def change(self, change: Callable[[State], State]) -> None:
        """Serve what a quick function makes of the newest state."""
        with self._lock:
            self.state = change(self.state)


def caught_up(state: State, log: Log) -> State:
    """The state with the rest of the log applied."""
    head = log.head()
    if head == state.bookmark:
        return state
    if state.bookmark.position and not log.holds(state.bookmark):
        raise LogReplaced("The store has lost writes that this server had, and is being read again. Try again shortly.")
    model = state.model
    notes: list[Note] = []
    graph = replay.replay(model.bundle, state.graph, log, state.bookmark.position, notes, model.short_path)
    for note in notes:
        if isinstance(note, Unreadable):
            _log.warning("%s.", note)
    return State(model, graph, head)
