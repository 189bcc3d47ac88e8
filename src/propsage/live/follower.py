"""Keeps the served model and graph in step with the model's folder and the store's log.

Readers take `state`, which never changes once it is published. A writer publishes the next one after the store has its
rows. Slow work is done in one background thread, on a copy that then catches up from the log, so writers wait only for
the last few entries.
"""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from propsage import bundle
from propsage.arrays import spool
from propsage.errors import ModelError, Note, PropsageError, SettingError, StoreError
from propsage.graph import Graph
from propsage.live import erasure, replay, writing
from propsage.live.served import ServedModel, State, load_model, warm_up
from propsage.live.snapshots import Snapshots
from propsage.store import Log, Store, Transaction

_log = logging.getLogger("propsage")

_FEWEST_COMPACTED = 400  # rows in the overlay
_MOST_REPLAYED = 50_000  # past this many writes, a snapshot is saved
_POLL_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 30.0  # an erasure that fails may have copied the whole model first


@dataclass
class Update:
    """One write in progress: the state that it starts from, its transaction, and the graph that it will publish."""

    state: State
    log: Transaction
    graph: Graph


class Follower:
    """Owns the store that it is given, and closes it."""

    state: State

    def __init__(self, folder: Path, model: ServedModel, store: Store, snapshots: Snapshots) -> None:
        self.store = store
        self._folder = folder
        self._snapshots = snapshots
        self._write_lock = threading.Lock()
        self._maintenance_lock = threading.Lock()
        self._wake = threading.Event()
        self._is_closed = False
        self._described: str | None = None  # the id of the model whose tables the store has been told of
        self._refused_stamp: str | None = None
        self._snapshot_due = 0  # a position
        self._erased = 0  # every deletion up to this position has left the disk
        self._adopt(model)
        self._thread = threading.Thread(target=self._maintain_for_ever, name="propsage-maintenance", daemon=True)
        self._thread.start()
        self._wake.set()  # for an erasure that a kill cut short

    @property
    def is_writing(self) -> bool:
        return self._write_lock.locked()

    def close(self) -> None:
        """Finish any erasure that can be finished, and close the store."""
        if self._is_closed:
            return
        self._is_closed = True
        self._wake.set()
        self._thread.join()
        try:
            with suppress(PropsageError):  # the next start takes it up again
                self.erase()
        finally:
            self.store.close()

    @contextmanager
    def updating(self) -> Iterator[Update]:
        """One transaction. The update's graph is published once that is durable, and not at all if it fails."""
        with self._write_lock:
            self._describe_tables()
            with self.store.writing() as log:
                state = _caught_up(self.state, log)
                update = Update(state, log, state.graph)
                yield update
                bookmark = log.head()
            self.state = State(state.model, update.graph, bookmark)
        if self._is_crowded():
            self._wake.set()

    def wake(self) -> None:
        """Start the background work now, and not at its next turn."""
        self._wake.set()

    def maintain(self) -> None:
        """Take up a model that has replaced this one, erase what was deleted, and compact the graph if it is due."""
        self._follow_folder()
        self.erase()
        self._compact_if_due()

    def erase(self) -> bool:
        """Take every deletion so far off the disk. False if a reader, a save or a refused model may still hold a copy.

        Nothing records how far it got. Each step looks for what is left, so after a kill it simply runs again.
        """
        with self.store.reading() as log:
            deletion = log.last_deletion()
        if deletion <= self._erased:
            return True
        self._follow_folder()  # a model that was saved a moment ago may have the rows too
        with self._maintenance_lock, spool.in_memory():
            if deletion <= self._erased:  # another thread has done it meanwhile
                return True
            had_snapshot = self._snapshots.exists() and self._snapshots.position < deletion
            # These two come first as well as last, since they make room for the model's new copy.
            self._snapshots.discard_before(deletion)
            with suppress(StoreError):
                self.store.scrub()
            was_rewritten = self._rewrite_model()
            if was_rewritten or had_snapshot:
                self._compact()  # so that no file with the rows in it is still mapped
                self._snapshot_due = 0
            steps = [
                self._snapshots.discard_before(math.inf if was_rewritten else deletion),
                erasure.remove_leftovers(self._folder),
                self.store.scrub(),
                self._replacing_stamp() is None,
            ]
            if all(steps):
                self._erased = deletion
            return all(steps)

    def _maintain_for_ever(self) -> None:
        retry_seconds = _POLL_SECONDS
        next_erasure = 0.0
        while not self._is_closed:
            self._wake.wait(_POLL_SECONDS)
            self._wake.clear()
            with self._logging_errors():
                self._follow_folder()
            if time.monotonic() >= next_erasure:
                retry_seconds = min(2 * retry_seconds, _LONGEST_RETRY_SECONDS)
                next_erasure = time.monotonic() + retry_seconds
                with self._logging_errors():
                    self.erase()
                    retry_seconds = _POLL_SECONDS
                    next_erasure = 0.0
            with self._logging_errors():
                self._compact_if_due()

    @contextmanager
    def _logging_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a message may quote a row, so only those about files are logged
            reason = error if isinstance(error, ModelError | StoreError | SettingError) else type(error).__name__
            _log.error("Still serving the model %s: %s", self.state.model.id, reason)

    def _replacing_stamp(self) -> str | None:
        """The stamp of the model in the folder, if that is not the served one."""
        stamps = bundle.read_stamp(self._folder)
        return None if stamps is None or stamps[1] == self.state.model.stamp else stamps[1]

    def _follow_folder(self) -> None:
        with self._maintenance_lock:
            stamp = self._replacing_stamp()
            if stamp is not None and stamp != self._refused_stamp:
                self._refused_stamp = stamp  # until it has been adopted
                self._adopt(load_model(self._folder))
                self._refused_stamp = None
                _log.info("Now serving the model %s.", self.state.model.id)

    @spool.in_memory()  # a temporary file would keep a row on the disk after its deletion
    def _adopt(self, model: ServedModel) -> None:
        """Replay the store into a model beside the served one, and then serve it instead."""
        warnings: list[Note] = []
        with self.store.reading() as log:
            replay.check_keys(model.bundle.description, log)
            start = replay.starting_point(model.bundle.description, log)
            replay.deleted_nodes(model.bundle, model.bundle.graph, log.tombstones(start.position), warnings)
            snapshot = self._snapshots.load(model, log)
            state = _caught_up(snapshot or State(model, model.bundle.graph, start), log)
        if len(state.graph.overlaid) > _FEWEST_COMPACTED:
            state = replace(state, graph=state.graph.compacted())
        warm_up(state)
        self._publish(state)
        self._snapshots.position = snapshot.bookmark.position if snapshot else 0
        self._snapshot_due = max(start.position, self._snapshots.position) + _MOST_REPLAYED
        self._erased = 0
        with self._write_lock, suppress(StoreError):  # on a full disk, the first write tries again
            self._describe_tables()
        for warning in warnings:  # of deletions that this model's rows could not be checked against
            _log.warning("%s.", warning)

    def _describe_tables(self) -> None:
        """With the write lock."""
        if self._described != self.state.model.id:
            with self.store.writing() as log:
                writing.describe_tables(self.state.model, log)
            self._described = self.state.model.id

    def _publish(self, state: State) -> None:
        """Serve a state that was prepared beside the writers. They wait only for what they wrote in its last pass."""
        with self.store.reading() as log:
            state = _caught_up(state, log)
        with self._write_lock, self.store.reading() as log:
            self.state = _caught_up(state, log)

    def _rewrite_model(self) -> bool:
        """Take the deleted rows out of the model's folder. False if it had none."""
        was_rewritten = False
        while True:
            model = self.state.model
            with self.store.reading() as log:
                start = replay.starting_point(model.bundle.description, log).position
                # What was read back is checked in full, as someone may have saved the whole model again meanwhile.
                tombstones = log.tombstones(start if was_rewritten else max(start, self._erased))
            nodes = replay.deleted_nodes(model.bundle, model.bundle.graph, tombstones, [])
            if not len(nodes):
                return was_rewritten
            orphans = erasure.save_without(model, nodes, self._folder)
            smaller = load_model(self._folder)
            if smaller.id != model.id:
                raise ModelError(f"{self._folder} was replaced by another model just now.")
            with self._write_lock:
                state = self.state
                self.state = State(smaller, erasure.as_new_keys(state.graph, orphans), state.bookmark)
            was_rewritten = True

    def _is_crowded(self) -> bool:
        """A write costs as much as the overlay is long, and a compaction as much as the base is. This balances them."""
        graph = self.state.graph
        return len(graph.overlaid) > max(_FEWEST_COMPACTED, math.isqrt(len(graph.base)))

    def _compact_if_due(self) -> None:
        with self._maintenance_lock, spool.in_memory():
            position = self.state.bookmark.position
            is_snapshot_due = position > max(self._snapshot_due, _MOST_REPLAYED)
            if is_snapshot_due or self._is_crowded():
                compacted = self._compact()
                if is_snapshot_due:
                    self._snapshot_due = (
                        position + _MOST_REPLAYED
                    )  # if the disk is full, this is not tried again at once
                    self._snapshots.save(compacted)

    def _compact(self) -> State:
        """Serve the graph from a new base. Returns that base's own state, from before it caught up."""
        state = self.state
        compacted = replace(state, graph=state.graph.compacted())
        self._publish(compacted)
        return compacted


def _caught_up(state: State, log: Log) -> State:
    head = log.head()
    if head == state.bookmark:
        return state
    graph = replay.replay(state.model.bundle, state.graph, log, state.bookmark.position, [])
    return State(state.model, graph, head)
