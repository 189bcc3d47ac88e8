"""`propsage.Live`: what the server does, for Python programs too."""

import os
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np

from propsage import evaluation, questions
from propsage.errors import DataError, Note, PropsageError, RequestError, SettingError, StoreUnavailable, argument
from propsage.evaluation import Explanation
from propsage.graph import Graph, Scratch
from propsage.live import answering, rankings, writing
from propsage.live.answering import Answer, Outcome, count_rows
from propsage.live.follower import Follower
from propsage.live.locations import locate, snapshot_folder
from propsage.live.maintenance import Maintenance
from propsage.live.observing import BatchingObserver, Observer, Watch
from propsage.live.rankings import Listing
from propsage.live.readers import notes_for_caller
from propsage.live.scoring import Ask
from propsage.live.served import ServedModel, State, load_model
from propsage.live.snapshots import Snapshots
from propsage.live.tracking import Performance, Tracker
from propsage.live.validation import Action
from propsage.store import Row, as_identities, open_store

WhenDown = Literal["stale", "refuse"]

_ERASURE_TRIES = 20  # while something still reads a copy of the rows
_SECONDS_BETWEEN_TRIES = 0.05


@dataclass(frozen=True)
class Removal(Answer):
    """What `Live.remove` gives. The rows are deleted for good, whether or not they are erased yet.

    Attributes:
        erased: Whether they have left the disk. If not, they will in the background.
    """

    erased: bool = False


class _Thread(threading.local):
    """What each thread keeps for itself."""

    def __init__(self) -> None:
        self.scratch = Scratch()


class Live:
    """A saved model, and a store of the rows that came later. Threads can share one.

    Rows are given as `{"payments": [{...}]}`, or with a frame in place of the list. A request with a wrong row raises
    `DataError`, one that the disk refuses raises `StoreError`, and neither stores anything. One that cannot reach
    PostgreSQL raises `StoreUnavailable`. A model that is saved over the folder is taken up within a second or so.

    Args:
        model: The model's folder.
        store: The store's file, or a `postgresql://` URL, which any number of programs and servers can share. Either is
            made if need be. By default it is the folder's name with `.store` added.
        when_down: What a score that stores nothing does while PostgreSQL cannot be reached. With "stale" it is made
            from the rows that are at hand, and says so. With "refuse" it raises `StoreUnavailable`.
        watch: Called with the served model and what the scored rows were like, each time that some are scored.
    """

    _is_worker = False  # one of a server's several processes

    def __init__(
        self,
        model: str | os.PathLike[str],
        store: str | os.PathLike[str] | None = None,
        *,
        when_down: WhenDown = "stale",
        watch: Watch | None = None,
    ) -> None:
        if when_down not in get_args(WhenDown):
            raise SettingError(f"{argument('when_down')} takes stale or refuse, and not {when_down!r}.")
        folder, location = locate(model, store)
        served = load_model(folder)
        self._when_down = when_down
        self._watch = None if watch is None else Observer(watch)
        self._thread = _Thread()
        with ExitStack() as stack:
            opened = open_store(location, as_worker=self._is_worker)
            stack.callback(opened.close)
            self._follower = follower = Follower(opened)
            snapshots = Snapshots(snapshot_folder(folder, location), is_shared=opened.is_shared)
            self._maintenance = Maintenance(folder, served, follower, snapshots)
            stack.callback(self._maintenance.close)
            self._tracker = Tracker(lambda: follower.state, opened)
            stack.callback(self._tracker.close)
            self._opened = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Finish erasing whatever was deleted, and release the store."""
        self._opened.close()

    @property
    def state(self) -> State:
        """The model, and the graph with all the writes that have been heard of."""
        return self._follower.state

    @property
    def is_busy(self) -> bool:
        """Whether a request might have to wait, for another thread or for the network."""
        return self._follower.store.is_remote or self._follower.is_writing

    @property
    def store_is_up(self) -> bool:
        """False while PostgreSQL cannot be reached. It is tried again several times a second."""
        return self._follower.store.is_up

    @property
    def performance(self) -> Performance | None:
        """For a forecast, how the model did on the newest window that stored rows have closed, if there is one."""
        performance = self._tracker.performance
        return performance if performance is not None and performance.model == self.state.model.id else None

    def refresh(self) -> None:
        """Do now what is otherwise done in the background: take up a new model, erase, compact, and make labels."""
        self._maintenance.maintain()
        self._tracker.update()

    def score(
        self,
        rows: Any = None,
        *,
        at: Any = None,
        top: int | None = None,
        among: Any = None,
        repeats: bool = True,
        store: bool = False,
        request_id: str | None = None,
        reasons: int = 0,
    ) -> Answer:
        """Score the rows of the target table, or the keys in `at`.

        Args:
            rows: Rows of any tables. They see each other, and all that is stored.
            at: Keys to score instead, as a list of dictionaries or a frame, each with a time if you wish.
            top: For a ranking, how many items each example gets.
            among: For a ranking, a list of the keys of the only items that it may hold.
            repeats: For a ranking, whether it may hold items that the entity has linked to already.
            store: Whether to keep the rows. No later write then reaches these examples, in a refit or a backtest.
            request_id: With `store`, makes a retry safe: the same id and rows are scored again, but stored only once.
            reasons: Also give this many reasons for each score, as `predict` does.
        """
        evaluation.check_reasons(reasons)
        listing = Listing(top=top, among=among, repeats=repeats, find_stored=self._find_stored)
        (outcome,) = self._answer([Ask({} if rows is None else rows, at, request_id, reasons, listing)], store=store)
        if isinstance(outcome, DataError):
            raise outcome
        return outcome

    def score_each(
        self, requests: Sequence[Any], *, store: bool = False, request_ids: Sequence[str | None] | None = None
    ) -> list[Answer | DataError]:
        """Score many callers' rows at once, which is quicker than in turn.

        Args:
            requests: Each caller's `rows`.
            store: Whether to keep the rows, as if the callers came one after another. If not, none sees another's.
            request_ids: Each caller's `request_id`, or None.

        Returns:
            For each, what `score` would give, or the error that it would raise.
        """
        identified = zip(requests, request_ids or [None] * len(requests), strict=True)
        listing = Listing(find_stored=self._find_stored)
        return self._answer([Ask(rows, request_id=name, listing=listing) for rows, name in identified], store=store)

    def add(self, rows: Any, *, request_id: str | None = None) -> Answer:
        """Store whole rows, all or none. Each replaces any with its key, but keeps that one's label if it has none.

        Args:
            rows: Rows of any tables.
            request_id: Makes a retry safe: the same id and rows change nothing.
        """
        return self._write(rows, request_id, "add")

    def change(self, rows: Any, *, request_id: str | None = None) -> Answer:
        """Change some columns, such as a late label, of stored or remembered rows. None empties a value.

        Args:
            rows: Each row's key, and the columns to change.
            request_id: Makes a retry safe: the same id and rows change nothing.
        """
        return self._write(rows, request_id, "change")

    def remove(self, rows: Any, *, request_id: str | None = None, wait: bool = True) -> Removal:
        """Delete rows for good, and erase every version of them from the store and the model's folder.

        Args:
            rows: Each row's key, or all its columns if it has none. A key that names no row is counted in the notes.
            request_id: Makes a retry safe: the same id and rows change nothing.
            wait: Whether to return only once the rows are erased, which can take as long as saving the model.
        """
        removal = self._delete(rows, request_id)  # apart, so that nothing here keeps the old files mapped
        self._maintenance.wake()
        return self.wait_for_erasure(removal) if wait else removal

    def wait_for_erasure(self, removal: Removal) -> Removal:
        """Finish what `remove` left to the background. Other writes go on meanwhile.

        Args:
            removal: What `remove` gave.

        Returns:
            The same with `erased` set, or else with a note that says what the erasure is waiting for.
        """
        reason = "Something is using the store or the model's folder, or that holds a model which was refused."
        try:
            for _ in range(_ERASURE_TRIES):
                if self._maintenance.erase():
                    return replace(removal, erased=True)
                time.sleep(_SECONDS_BETWEEN_TRIES)
        except PropsageError as error:
            reason = str(error)
        note = Note("warning", "rows", f"they are deleted, and will be erased from the disk when they can be. {reason}")
        return replace(removal, notes=[*removal.notes, note])

    def explain(self, key: Any, rows: Any = None) -> Explanation:
        """Say which columns, links and nearby rows moved one score, as `Model.explain` does.

        Args:
            key: The row's key, or a tuple of its parts and perhaps a time.
            rows: Rows to add first, which are not stored.
        """
        state, is_stale = self._current()
        model = state.model
        description = model.bundle.description
        parts = list(key) if isinstance(key, tuple | list) else [key]
        if not all(isinstance(part, str | int | float | date) for part in parts):
            raise RequestError("key should be a key, or a list of its parts and perhaps a time.", field="key")
        received = writing.with_unstored(state, model.validator.check({} if rows is None else rows, "add", []), [])
        if isinstance(description.question, questions.RankingQuestion):
            return rankings.explain(model.bundle, received, [*map(str, parts)], self._find_stored)
        asked = description.question.ask_key(description.ingest_plan, received.graph, [*map(str, parts)], [])

        def find_keys(nodes: np.ndarray) -> dict[int, str]:
            kept = questions.known_keys(model.bundle.keys.values(), received, description.schema, nodes)
            return kept if is_stale else self._stored_keys(model, asked.graph, nodes) | kept

        title = ", ".join(map(str, parts))
        return evaluation.explain(model.bundle, asked.graph, asked.examples.take(slice(1)), title, find_keys)

    def _current(self) -> tuple[State, bool]:
        """The state to score on, and whether it may lack writes that another server has acknowledged."""
        try:
            return self._follower.current(), False
        except StoreUnavailable:
            if self._when_down == "refuse":
                raise
            return self.state, True

    def _answer(self, asks: Sequence[Ask], *, store: bool) -> list[Outcome]:
        if store:
            return answering.score_stored(self._follower, asks, self._watch)
        state, is_stale = self._current()
        outcomes = answering.score_unstored(state, asks, self._thread.scratch, self._watch)
        return [_as_stale(outcome) for outcome in outcomes] if is_stale else outcomes

    def _write(self, rows: Any, request_id: str | None, action: Action) -> Answer:
        notes: list[Note] = []
        with self._follower.updating() as update:
            model = update.model
            log = update.log
            checked = model.validator.check(rows, action, notes)
            receipt = writing.receipt_for(request_id, action, checked)
            if writing.is_retry(log, receipt):
                return Answer(model.id)
            arrival = model.clock.now(log.clock())
            if action == "add":
                received, writes = writing.put(update.state, log, checked, arrival, notes, as_examples=False)
                log.append(writes)
                update.finish(received.graph, receipt)
            else:
                update.finish(writing.patch(update.state, log, checked, arrival, notes), receipt)
        return Answer(model.id, rows=count_rows(checked), notes=notes_for_caller(notes))

    def _delete(self, rows: Any, request_id: str | None) -> Removal:
        notes: list[Note] = []
        with self._follower.updating() as update:
            model = update.model
            checked = model.validator.check(rows, "remove", notes)
            receipt = writing.receipt_for(request_id, "remove", checked)
            if writing.is_retry(update.log, receipt):
                return Removal(model.id)
            graph, count = writing.delete(update.state, update.log, checked, notes)
            update.finish(graph, receipt)
        return Removal(model.id, rows=count, notes=notes)

    def _find_stored(self, table: str, identities: Sequence[bytes]) -> list[Row]:
        """Those of some rows that the store has, or none while it is down."""
        try:
            with self._follower.store.reading() as log:
                return [write.values for write in log.newest(table, identities) if write is not None]
        except StoreUnavailable:
            return []

    def _stored_keys(self, model: ServedModel, graph: Graph, nodes: np.ndarray) -> dict[int, str]:
        """The keys, as text, of those nodes that the store has a write for."""
        rows = graph.reader(nodes)
        names = [graph.layout.tables[table].name for table in rows.get("table")]
        keys = {}
        with self._follower.store.reading() as log:
            for node, name, identity in zip(nodes.tolist(), names, as_identities(rows.get("digest")), strict=True):
                (write,) = log.newest(name, [identity])
                if write is not None and name in model.tables and (key := model.tables[name].schema.key):
                    keys[node] = ", ".join(str(write.values[column]) for column in key)
        return keys


class ServerLive(Live):
    """A server's `Live`, whose `watch` hears of rows in batches. As a worker, it shares even a SQLite store."""

    def __init__(self, model: Path, store: str | None, *, when_down: WhenDown, watch: Watch, as_worker: bool) -> None:
        self._is_worker = as_worker
        super().__init__(model, store, when_down=when_down)
        follower = self._follower
        self._watch = self._observer = BatchingObserver(watch, lambda: follower.state)

    def flush(self) -> None:
        """Tell the `watch` of all the rows that have been scored."""
        self._observer.flush()


def _as_stale(outcome: Outcome) -> Outcome:
    if isinstance(outcome, DataError):
        return outcome
    note = Note("warning", "store", "it cannot be reached, so these scores may lack the newest rows")
    return replace(outcome, notes=[note, *outcome.notes], stale=True)
