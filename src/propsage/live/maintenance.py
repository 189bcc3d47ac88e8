"""A server's slow work: taking up a new model, erasing what was deleted, and compacting the graph and the log.

It is done in one background thread, on a copy of the state that then catches up from the log.
"""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from propsage import bundle, store
from propsage.arrays import spool
from propsage.errors import DataError, ModelError, Note, PropsageError, SettingError, StoreError, StoreUnavailable
from propsage.live import erasure, replay
from propsage.live.follower import Follower, LogReplaced, caught_up
from propsage.live.served import ServedModel, State, load_model, warm_up
from propsage.live.snapshots import Snapshots

_log = logging.getLogger("propsage")

_FEWEST_COMPACTED = 4096  # rows in the overlay
_OVERLAY_SCALE = 16  # times the square root of the base's rows
_MOST_REPLAYED = 50_000  # writes since the base was made, however few rows they are to
_POLL_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 30.0  # an erasure that fails may have copied the whole model first


class Maintenance:
    """Gives a follower its first state, and looks after it until it is closed."""

    def __init__(self, folder: Path, model: ServedModel, follower: Follower, snapshots: Snapshots) -> None:
        self._folder = folder
        self._follower = follower
        self._store = follower.store
        self._snapshots = snapshots
        self._lock = threading.RLock()
        self._wake = threading.Event()
        self._is_closed = False
        self._refused_stamp: str | None = None
        self._base_position = 0  # how much of the log the graph's base holds
        self._erased = 0  # every deletion up to this position has left the disk
        with self._alone():
            self._adopt(model)
        self._thread = threading.Thread(target=self._maintain_for_ever, name="propsage-maintenance", daemon=True)
        self._thread.start()
        self._wake.set()  # for an erasure that a kill cut short

    def close(self) -> None:
        """Stop, once any erasure that can be finished is."""
        if self._is_closed:
            return
        self._is_closed = True
        self._wake.set()
        self._thread.join()
        with suppress(PropsageError):  # the next start takes it up again
            self.erase()

    def wake(self) -> None:
        """Start the background work now, and not at its next turn."""
        self._wake.set()

    def maintain(self) -> None:
        """Do now whatever is due."""
        self._follow_folder()
        self._follow_log()
        self.erase()
        self._compact_if_due()

    def erase(self) -> bool:
        """Take every deletion so far off the disk. False if a reader, a save or a refused model may still hold a copy.

        Nothing records how far it got. Each step looks for what is left, so after a kill it simply runs again.
        """
        with self._store.reading() as log:
            deletion = log.last_deletion()
        if deletion <= self._erased:
            return True
        with self._alone():
            self._follow_folder()  # a model that was saved a moment ago may have the rows too
            self._follow_snapshot()
            if deletion <= self._erased:  # another thread has done it meanwhile
                return True
            # These two come first as well as last, since they make room for the model's new copy.
            self._snapshots.discard_before(deletion)
            with suppress(StoreError):
                self._store.scrub()
            self._rewrite_model()
            if self._base_may_hold(deletion):
                self._compact()  # so that no file with the rows in it is still mapped
            steps = [
                self._snapshots.discard_before(deletion),
                erasure.remove_leftovers(self._folder),
                self._store.scrub(),
                self._replacing_stamp() is None,
            ]
            if all(steps):
                self._erased = deletion
            return all(steps)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """No other thread does slow work meanwhile, nor any process that shares the snapshot."""
        with self._lock, self._snapshots.locked():
            yield

    def _maintain_for_ever(self) -> None:
        retry_seconds = _POLL_SECONDS
        next_erasure = 0.0
        while not self._is_closed:
            self._wake.wait(_POLL_SECONDS)
            self._wake.clear()
            if not self._store.is_up:
                continue
            with self._logging_errors():
                self._follow_folder()
            with self._logging_errors():
                self._follow_log()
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
            if self._store.is_up:  # an outage is logged once, by the store
                _log.error("Still serving the model %s: %s", self._follower.state.model.id, reason)

    def _replacing_stamp(self) -> str | None:
        """The stamp of the model in the folder, if that is not the served one."""
        stamps = bundle.read_stamp(self._folder)
        return None if stamps is None or stamps[1] == self._follower.state.model.stamp else stamps[1]

    def _follow_folder(self) -> None:
        if self._replacing_stamp() is None:
            return
        with self._alone():
            stamp = self._replacing_stamp()
            if stamp is None or stamp == self._refused_stamp:
                return
            before = self._follower.state.model.id
            self._refused_stamp = stamp  # until it has been adopted
            try:
                self._adopt(load_model(self._folder))
            except StoreUnavailable:  # which is no fault of the model's
                self._refused_stamp = None
                raise
            self._refused_stamp = None
            if self._follower.state.model.id != before:
                _log.info("Now serving the model %s.", self._follower.state.model.id)

    def _follow_log(self) -> None:
        """Apply other servers' writes, so that a request finds few left."""
        try:
            self._follower.current()
        except LogReplaced:
            _log.warning("The store has lost writes that this server had, as after a restore. Reading it again.")
            with self._alone():
                self._adopt(self._follower.state.model)

    def _follow_snapshot(self) -> None:
        """Map a snapshot that another process has saved."""
        if self._snapshots.has_changed():
            with self._store.reading() as log:
                snapshot = self._snapshots.load(self._follower.state.model, log)
            if snapshot is not None and snapshot.bookmark.position >= self._base_position:
                self._rebase(snapshot, snapshot.bookmark.position)

    def _adopt(self, model: ServedModel) -> None:
        """Replay the store into a model beside the served one, and then serve it instead."""
        warnings: list[Note] = []
        with self._store.reading() as log, spool.in_memory():  # no later compaction need replace what this makes
            replay.check_keys(model.bundle.description, log)
            start = replay.starting_point(model.bundle.description, log)
            replay.deleted_nodes(model.bundle, model.bundle.graph, log.tombstones(start.position), warnings)
            state = self._snapshots.load(model, log) or State(model, model.bundle.graph, start)
            base_position = state.bookmark.position
            state = caught_up(state, log)
        if _is_crowded(state, base_position):
            state = self._compacted(state)
            base_position = state.bookmark.position
        warm_up(state)
        self._rebase(state, base_position)
        self._erased = 0
        with suppress(StoreError):  # on a full disk, the first write tries again
            self._follower.describe_tables()
        for warning in warnings:  # of deletions that this model's rows could not be checked against
            _log.warning("%s.", warning)

    def _rewrite_model(self) -> None:
        """Take any deleted rows out of the model's folder."""
        checked = self._erased
        while True:
            model = self._follower.state.model
            with self._store.reading() as log:
                start = replay.starting_point(model.bundle.description, log).position
                tombstones = log.tombstones(max(start, checked))
            nodes = replay.deleted_nodes(model.bundle, model.bundle.graph, tombstones, [])
            if not len(nodes):
                return
            self._follower.current()
            orphans = erasure.save_without(model, nodes, self._folder)
            smaller = load_model(self._folder)
            if smaller.id != model.id:
                raise ModelError(f"{self._folder} was replaced by another model just now.")
            self._follower.change(partial(erasure.under_smaller_model, smaller, orphans))
            self._snapshots.position = 0
            self._base_position = 0
            checked = 0  # all is checked again, as someone may have saved the whole model meanwhile

    def _base_may_hold(self, deletion: int) -> bool:
        """Whether the graph's base is from before a deletion, and is not the model's own, which is seen to apart."""
        state = self._follower.state
        return self._base_position < deletion and state.graph.base is not state.model.bundle.graph.base

    def _compact_if_due(self) -> None:
        if self._snapshots.has_changed() or _is_crowded(self._follower.state, self._base_position):
            with self._alone():
                self._follow_folder()
                self._follow_snapshot()
                if _is_crowded(self._follower.state, self._base_position):
                    self._compact()
        store.compact(self._store)

    def _compact(self) -> None:
        state = self._compacted(self._follower.current())
        self._rebase(state, state.bookmark.position)

    def _compacted(self, state: State) -> State:
        """The state with a new base. Large arrays pass through temporary files into a snapshot, and not memory."""
        try:
            graph = state.graph.compacted()
        except DataError:  # there is no room for those files
            with spool.in_memory():
                graph = state.graph.compacted()
        return replace(state, graph=self._snapshots.save(replace(state, graph=graph)))

    def _rebase(self, state: State, base_position: int) -> None:
        self._follower.publish(state)
        self._base_position = base_position


def _is_crowded(state: State, base_position: int) -> bool:
    """A write copies the overlay's edges, and a compaction the whole graph. This balances them."""
    most_rows = max(_FEWEST_COMPACTED, _OVERLAY_SCALE * math.isqrt(len(state.graph.base)))
    return len(state.graph.overlaid) > most_rows or state.bookmark.position - base_position > _MOST_REPLAYED
