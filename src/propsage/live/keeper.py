"""Keeps the present model and graph in step with the model's folder and the store.

Readers take `state`, which never changes once it is published. Writers hold `lock`, and publish after the store has
their rows. Slow work is done on a copy beside them, which then catches up from the store.
"""

import glob
import logging
import math
import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from propsage import bundle, tasks
from propsage.arrays import spool
from propsage.bundle import Bundle, Report
from propsage.errors import ModelError, SettingError, StoreError
from propsage.graph import Graph
from propsage.live import replay
from propsage.live.form import Form
from propsage.live.storage import Storage
from propsage.report.page import render_page
from propsage.sources import store

_log = logging.getLogger("propsage")

_FEWEST_FOLDED = 400  # rows in the overlay
_MOST_REPLAYED = 50_000  # past this many writes, the folded graph is saved, so that a restart need not replay them
_SAMPLES = {"key": "0", "time": "2000-01-01", "steps": 0}
_POLL = 0.5  # seconds


@dataclass(frozen=True, eq=False)
class Served:
    id: str
    stamp: str
    bundle: Bundle
    report: Report

    @cached_property
    def form(self) -> Form:
        return Form(self.bundle.description)


@dataclass(frozen=True, eq=False)
class State:
    model: Served
    graph: Graph


class Keeper:
    state: State

    def __init__(self, folder: Path, path: Path) -> None:
        self.folder, self.saved = folder, path.with_name(f"{path.name}.graph")
        self.lock, self._tending, self._saving = threading.RLock(), threading.Lock(), threading.Lock()
        self._wake, self._closed = threading.Event(), False
        self._deletions = self._saved_at = 0
        self._refused, self._wiped = "", False
        model = _load(folder)
        self.storage = Storage(path)
        try:
            for draft in path.parent.glob(f".{glob.escape(self.saved.name)}.*"):  # left by a crash
                shutil.rmtree(draft, ignore_errors=True)
            self._adopt(model)
        except BaseException:
            self.storage.close()
            raise
        self._thread = threading.Thread(target=self._tend_for_ever, name="propsage-keeper", daemon=True)
        self._thread.start()

    def publish(self, graph: Graph) -> None:
        self.state = State(self.state.model, graph)
        if self._is_crowded():
            self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._thread.join()
        with self.lock:
            self.storage.close()

    def before_deleting(self) -> None:
        """With the lock. The saved graph may hold the rows, and so may any copy that is being prepared."""
        with self._saving:
            self._deletions, self._saved_at, self._wiped = self._deletions + 1, 0, False
            shutil.rmtree(self.saved, ignore_errors=True)

    def after_deleting(self) -> None:
        """With the lock: clear the store's log, and take the deleted rows out of the model's folder."""
        self._wiped = self.storage.wipe()
        model, orphans = self._purged(self.state.model)
        graph = self.state.graph
        if len(orphans):
            rows = graph.reader(orphans).rows()
            graph = graph.with_rows(orphans, replace(rows, parts=np.full_like(rows.parts, -1)))
        self.state = State(model, graph)
        self._wake.set()

    def tend(self) -> None:
        """Take up a model that has replaced this one in its folder, and fold the overlay if it has grown."""
        with self._tending:
            with self.lock:  # a deletion changes the stamp too
                stamps, served = bundle.read_stamp(self.folder), self.state.model.stamp
                with suppress(StoreError):  # a full disk
                    self._wiped = self._wiped or self.storage.wipe()
            if stamps is not None and stamps[1] not in (served, self._refused):
                self._refused = stamps[1]
                self._adopt(_load(self.folder))
                _log.info("Now serving the model %s.", self.state.model.id)
            if self._is_crowded() or self._is_overdue():
                self._fold()

    def _tend_for_ever(self) -> None:
        while not self._closed:
            self._wake.wait(_POLL)
            self._wake.clear()
            try:
                self.tend()
            except Exception as error:  # a message may quote a row, so only those about files are logged
                reason = error if isinstance(error, ModelError | StoreError | SettingError) else type(error).__name__
                _log.error("Still serving the model %s: %s", self.state.model.id, reason)

    def _is_crowded(self) -> bool:
        """A write costs as much as the overlay is long, and a fold as much as the base is. This balances the two."""
        graph = self.state.graph
        return len(graph.overlaid) > max(_FEWEST_FOLDED, math.isqrt(len(graph.base)))

    def _is_overdue(self) -> bool:
        with self.lock:
            return replay.position(self.storage.connection) - self._saved_at > _MOST_REPLAYED

    @spool.in_memory()  # a temporary file would keep a row on the disk after its deletion
    def _adopt(self, model: Served) -> None:
        """A deletion meanwhile would leave its row in the new graph, so the work then starts again."""
        while True:
            with self.lock:
                deletions, model = self._deletions, self._purged(model)[0]
            graph, saved_at = self._restore(model)
            graph, at = self._catch_up(model, graph, saved_at)
            graph = graph.compacted() if len(graph.overlaid) > _FEWEST_FOLDED else graph
            _warm(model, graph)
            graph, at = self._catch_up(model, graph, at)
            with self.lock:
                if deletions == self._deletions:
                    graph = self._catch_up(model, graph, at)[0]
                    self.storage.adopt(
                        model.bundle.description, replay.new_digests(model.form, self.storage.connection)
                    )
                    self.state, self._saved_at = State(model, graph), saved_at
                    return

    def _purged(self, model: Served) -> tuple[Served, np.ndarray]:
        nodes = replay.deleted_nodes(model.bundle.description, model.bundle.graph, self.storage.connection)
        if not len(nodes):
            return model, nodes
        smaller, orphans = replay.without_rows(model.bundle, nodes)
        bundle.save(
            smaller, model.report, render_page(model.report, smaller.description.schema), self.folder, model.stamp
        )
        return _load(self.folder), orphans

    def _restore(self, model: Served) -> tuple[Graph, int]:
        """The saved graph and its position, if it is of this model and store. It is only ever a short cut."""
        with suppress(ModelError):
            graph, about = bundle.load_graph(model.bundle.description.layout, self.saved)
            with store.reading(self.storage.path) as connection:
                if about["of"] == [model.stamp, self.storage.identity] and about["at"] <= replay.position(connection):
                    return graph, about["at"]
        return model.bundle.graph, 0

    def _catch_up(self, model: Served, graph: Graph, after: int) -> tuple[Graph, int]:
        with store.reading(self.storage.path) as connection:
            at = replay.position(connection)
            return (replay.replay(model.form, graph, connection, after, [])[0] if at > after else graph), at

    @spool.in_memory()
    def _fold(self) -> None:
        with self.lock:
            state, deletions, at = self.state, self._deletions, replay.position(self.storage.connection)
        graph = state.graph.compacted()
        with self._saving, suppress(ModelError):
            if at - self._saved_at > _MOST_REPLAYED and deletions == self._deletions:
                self._saved_at = at  # if the disk is full, this is not tried again at once
                about = {"of": [state.model.stamp, self.storage.identity], "at": at}
                bundle.save_graph(replay.anonymous(graph), about, self.saved)
        graph, at = self._catch_up(state.model, graph, at)
        with self.lock:
            if deletions == self._deletions:
                self.state = State(state.model, self._catch_up(state.model, graph, at)[0])


def _load(folder: Path) -> Served:
    while True:
        stamps, (found, report) = bundle.read_stamp(folder), bundle.load(folder)
        if stamps is None:
            raise ModelError(f"{folder} is being replaced, or its last save was cut short. Save the model again.")
        if stamps == bundle.read_stamp(folder):
            break
    if found.logic:
        raise SettingError(f"{folder} has Prolog rules, which are grounded anew for each question. Use predict for it.")
    return Served(*stamps, found, report)


def _warm(model: Served, graph: Graph) -> None:
    """Load every kernel and library that a request needs, by scoring and storing a made-up row in a copy."""
    description, form = model.bundle.description, model.form
    rows = {
        name: form.frame(name, [{column: _SAMPLES.get(field.type) for column, field in fields.items()}])
        for name, fields in form.fields.items()
    }
    graph = prediction.receive(description, graph, rows, [])[0]
    node = np.array([np.argmax(graph.base.table == description.table)], np.int32)
    examples = questions.examples_of(graph, description.table, node)
    scores = tasks.activate(description.task, scoring.run(model.bundle, graph, examples))
    evaluation.observe(description, graph, examples, scores)
