"""`propsage.Live`: what the server does, for Python programs too."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, Self

import numpy as np

from propsage import evaluation, questions, sources
from propsage.errors import DataError, Note, PropsageError, RequestError, SettingError
from propsage.evaluation import Explanation
from propsage.graph import Graph
from propsage.live import scoring, writing
from propsage.live.follower import Follower
from propsage.live.scoring import Watch, notes_for_caller
from propsage.live.served import ServedModel, State, load_model
from propsage.live.snapshots import Snapshots
from propsage.live.tracking import Performance, Tracker
from propsage.live.validation import Action, RowsByTable
from propsage.store import SqliteStore, as_identities

_ERASURE_TRIES = 20  # while something still reads a copy of the rows
_SECONDS_BETWEEN_TRIES = 0.05


@dataclass(frozen=True)
class Answer:
    """What `Live.score`, `Live.add` and `Live.change` give.

    Attributes:
        model: The id of the model that answered.
        scores: For each example, its key as it was given, and then the columns that `predict` has.
        rows: How many rows were stored, changed or deleted. It is 0 for a retry.
        notes: Whatever was dropped, coerced or guessed.
    """

    model: str
    scores: list[dict[str, Any]] = field(default_factory=list)
    rows: int = 0
    notes: list[Note] = field(default_factory=list)


@dataclass(frozen=True)
class Removal(Answer):
    """What `Live.remove` gives. The rows are deleted for good, whether or not they are erased yet.

    Attributes:
        erased: Whether they have left the disk. If not, they will in the background.
    """

    erased: bool = False


class Live:
    """A saved model, and a store of the rows that came later. Threads can share one.

    Rows are given as `{"payments": [{...}]}`, or with a frame in place of the list. A request with a wrong row raises
    `DataError`, one that the disk refuses raises `StoreError`, and neither stores anything. A model that is saved over
    the folder is taken up within a second or so.

    Args:
        model: The model's folder.
        store: The store's file, which is made if need be. By default it is the folder's name with `.store` added.
        watch: Called with the served model and what the scored rows were like, each time that some are scored.
    """

    def __init__(
        self, model: str | os.PathLike[str], store: str | os.PathLike[str] | None = None, *, watch: Watch | None = None
    ) -> None:
        # It is not resolved, since a link may be pointed at a new model.
        folder = Path(os.path.abspath(sources.local_path(model, "A model")))  # noqa: PTH100
        path = folder.with_name(f"{folder.name}.store") if store is None else sources.local_path(store, "The store")
        path = path.resolve()
        if path.is_relative_to(folder.resolve()):
            raise SettingError(f"The store {path} is inside the model's folder, which a refit replaces. Put it beside.")
        served = load_model(folder)
        opened = SqliteStore(path)
        try:
            self._follower = Follower(folder, served, opened, Snapshots(path.with_name(f"{path.name}.graph")))
        except BaseException:
            opened.close()
            raise
        self._watch = watch
        follower = self._follower
        self._tracker = Tracker(lambda: follower.state, opened)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Finish erasing whatever was deleted, and release the store."""
        self._tracker.close()
        self._follower.close()

    @property
    def state(self) -> State:
        """The model and the graph that the next request would read."""
        return self._follower.state

    @property
    def is_busy(self) -> bool:
        """Whether a write would have to wait for another thread."""
        return self._follower.is_writing

    @property
    def performance(self) -> Performance | None:
        """For a forecast, how the model did on the newest window that stored rows have closed, if there is one."""
        performance = self._tracker.performance
        return performance if performance is not None and performance.model == self.state.model.id else None

    def refresh(self) -> None:
        """Do now what is otherwise done in the background: take up a new model, erase, compact, and make labels."""
        self._follower.maintain()
        self._tracker.update()

    def score(self, rows: Any = None, *, at: Any = None, store: bool = False, request_id: str | None = None) -> Answer:
        """Score the rows of the target table, or the keys in `at`.

        Args:
            rows: Rows of any tables. They see each other, and all that is stored.
            at: Keys to score instead, as a list of dictionaries or a frame, each with a time if you wish.
            store: Whether to keep the rows. No later write then reaches these examples, in a refit or a backtest.
            request_id: With `store`, makes a retry safe: the same id and rows are scored again, but stored only once.
        """
        rows = {} if rows is None else rows
        notes: list[Note] = []
        if not store:
            state = self.state
            return self._score_unstored(state, state.model.validator.check(rows, "add", notes), rows, at, notes)
        with self._follower.updating() as update:
            model = update.state.model
            checked = model.validator.check(rows, "add", notes)
            if writing.is_retry(update.log, request_id, "add", checked):
                return self._score_unstored(update.state, checked, rows, at, notes)
            recent = update.log.clock()
            arrival = model.clock.now(recent)
            received = writing.put(update.state, update.log, checked, arrival, notes, as_examples=at is None)
            wanted = scoring.find_wanted(model, received, rows, at, notes)
            scores = scoring.score(model, wanted, self._watch)
            update.log.set_clock(model.clock.after(recent, wanted.examples.times))
            update.graph = received.graph
        return Answer(model.id, scores, _count(checked), notes_for_caller(notes))

    def score_each(self, requests: Sequence[Any]) -> list[Answer | DataError]:
        """Score many callers' rows at once, with no caller's rows visible to another's.

        Args:
            requests: Each caller's `rows`.

        Returns:
            For each, what `score` would give, or the error that it would raise.
        """
        state = self.state
        together = scoring.score_together(state, requests, self._watch)
        answers: list[Answer | DataError] = []
        for number, rows in enumerate(requests):
            try:
                answers.append(Answer(state.model.id, [together[number]]) if number in together else self.score(rows))
            except DataError as error:
                answers.append(error)
        return answers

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
        self._follower.wake()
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
                if self._follower.erase():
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
        state = self.state
        model = state.model
        description = model.bundle.description
        parts = list(key) if isinstance(key, tuple | list) else [key]
        if not all(isinstance(part, str | int | float | date) for part in parts):
            raise RequestError("key should be a key, or a list of its parts and perhaps a time.", field="key")
        received = writing.with_unstored(state, model.validator.check({} if rows is None else rows, "add", []), [])
        asked = description.question.ask_key(description.ingest_plan, received.graph, [*map(str, parts)], [])

        def find_keys(nodes: np.ndarray) -> dict[int, str]:
            kept = questions.known_keys(model.bundle.keys.values(), received, description.schema, nodes)
            return self._stored_keys(model, asked.graph, nodes) | kept

        title = ", ".join(map(str, parts))
        return evaluation.explain(model.bundle, asked.graph, asked.examples.take(slice(1)), title, find_keys)

    def _write(self, rows: Any, request_id: str | None, action: Action) -> Answer:
        notes: list[Note] = []
        with self._follower.updating() as update:
            model = update.state.model
            checked = model.validator.check(rows, action, notes)
            if writing.is_retry(update.log, request_id, action, checked):
                return Answer(model.id)
            arrival = model.clock.now(update.log.clock())
            if action == "add":
                update.graph = writing.put(update.state, update.log, checked, arrival, notes, as_examples=False).graph
            else:
                update.graph = writing.patch(update.state, update.log, checked, arrival, notes)
        return Answer(model.id, rows=_count(checked), notes=notes_for_caller(notes))

    def _delete(self, rows: Any, request_id: str | None) -> Removal:
        notes: list[Note] = []
        with self._follower.updating() as update:
            model = update.state.model
            checked = model.validator.check(rows, "remove", notes)
            if writing.is_retry(update.log, request_id, "remove", checked):
                return Removal(model.id)
            update.graph, count = writing.delete(update.state, update.log, checked, notes)
        return Removal(model.id, rows=count, notes=notes)

    def _score_unstored(self, state: State, checked: RowsByTable, rows: Any, at: Any, notes: list[Note]) -> Answer:
        wanted = scoring.find_wanted(state.model, writing.with_unstored(state, checked, notes), rows, at, notes)
        return Answer(state.model.id, scoring.score(state.model, wanted, self._watch), notes=notes_for_caller(notes))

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


def _count(rows: RowsByTable) -> int:
    return sum(map(len, rows.values()))
