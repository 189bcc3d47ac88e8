"""`propsage.Live`: what the server does, for Python programs too."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic_core import to_json

from propsage import bundle, evaluation, ingest, tasks
from propsage.errors import DataError, Note, RequestError, SettingError
from propsage.evaluation.drift import Observed
from propsage.graph import Graph
from propsage.live import changes
from propsage.live.changes import Grown, Tables
from propsage.live.form import Purpose, as_list
from propsage.live.keeper import Keeper, Served, State
from propsage.live.storage import Receipt
from propsage.sampling.batch import Examples
from propsage.sources.store import Row
from propsage.tables import match_name


@dataclass(frozen=True)
class Answer:
    model: str  # its id
    scores: list[Row] = field(default_factory=list)  # the key as it was given, then the columns that `predict` has
    rows: int = 0  # how many were stored, changed or deleted; 0 for a request that was made before
    notes: list[Note] = field(default_factory=list)


class Live:
    """A saved model, and a store of the rows that came later. Threads can share one.

    Rows are given as {"payments": [{...}]}, or with a frame in place of the list. A model that is saved over the
    folder is taken up within a second or so. `watch` is told of every row that is scored.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        store: str | os.PathLike[str] | None = None,
        *,
        watch: Callable[[Served, Observed], None] | None = None,
    ) -> None:
        folder = Path(os.path.abspath(Path(model).expanduser()))  # noqa: PTH100 (a link may be pointed at a new model)
        path = folder.with_name(f"{folder.name}.store") if store is None else Path(store).expanduser().absolute()
        if path.resolve().is_relative_to(folder.resolve()):
            raise SettingError(f"The store {path} is inside the model's folder, which a refit replaces. Put it beside.")
        self._keeper, self._watch = Keeper(folder, path), watch

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._keeper.close()

    @property
    def state(self) -> State:
        return self._keeper.state

    @property
    def is_busy(self) -> bool:
        """Whether a write would have to wait for another thread."""
        if free := self._keeper.lock.acquire(blocking=False):
            self._keeper.lock.release()
        return not free

    def refresh(self) -> None:
        """Do now what is otherwise done in the background: take up a new model, and fold stored rows in."""
        self._keeper.tend()

    def score(self, rows: Any = None, *, at: Any = None, store: bool = False, request_id: str | None = None) -> Answer:
        """Scores for the rows of the target table, or for the keys in `at`. With `store`, the rows are kept too."""
        rows = {} if rows is None else rows
        if store:
            return self._write(rows, request_id, "add", partial(self._scores, rows=rows, at=at))
        state, notes = self.state, list[Note]()
        grown = changes.grow(state, state.model.form.check(rows, "add", notes), notes)
        return Answer(state.model.id, self._scores(state.model, grown, notes, rows, at), notes=_distinct(notes))

    def score_each(self, requests: Sequence[Any]) -> list[Answer | DataError]:
        """What `score` gives for each of many callers' rows. No caller's rows are visible to another's."""
        state, together = self.state, dict[int, Row]()
        model, description = state.model, state.model.bundle.description
        name, answers = description.question.table, dict[int, Answer | DataError]()
        if (
            description.encoding.dated
            and getattr(description.question, "file", None) is None
            and description.schema.tables[name].key
        ):
            for number, rows in enumerate(requests):
                with suppress(DataError):
                    checked = model.form.check(rows, "add", notes := list[Note]())
                    if not notes and len(checked) == 1 and len(checked.get(name, ())) == 1:
                        together[number] = checked[name][0]
        with suppress(DataError):  # such as two callers with one key
            if together and (found := self._score_apart(state, [*together.values()])):
                for number, scores in zip(together, found, strict=True):
                    answers[number] = Answer(model.id, _with_keys(model, requests[number], [scores]))
        for number, rows in enumerate(requests):
            try:
                answers[number] = answers.get(number) or self.score(rows)
            except DataError as error:
                answers[number] = error
        return [answers[number] for number in range(len(requests))]

    def add(self, rows: Any, *, request_id: str | None = None) -> Answer:
        """Store rows, all or none, in place of any that have the same keys."""
        return self._write(rows, request_id, "add")

    def change(self, rows: Any, *, request_id: str | None = None) -> Answer:
        """Change some columns, such as a late label, of stored or remembered rows. Null empties a value."""
        return self._write(rows, request_id, "change")

    def remove(self, rows: Any, *, request_id: str | None = None) -> Answer:
        """Delete rows by key, from the store and from the model's folder. A key that names no row is passed over."""
        keeper, notes = self._keeper, list[Note]()
        with keeper.lock:
            model, graph = keeper.state.model, keeper.state.graph
            checked = model.form.check(rows, "remove", notes)
            receipt, count = _receipt(request_id, "remove", checked), 0
            if checked and not keeper.storage.is_repeat(receipt):
                digests = {name: changes.identify(model.form, name, table) for name, table in checked.items()}
                every = np.concatenate([*digests.values()])
                if prediction.has_rows(model.bundle.graph, model.bundle.graph.find(every)).any():
                    bundle.check_destination(keeper.folder)
                nodes = graph.find(every)
                nodes = nodes[prediction.has_rows(graph, nodes)]
                if (count := len(nodes)) < len(every):
                    notes.append(
                        Note("unmatched", "rows", f"{len(every) - count:,} keys name no row", len(every) - count)
                    )
                graph = ingest.remove_rows(graph, nodes)
                keeper.before_deleting()
                salts = model.bundle.description.layout.numbers
                keeper.storage.delete({name: [*map(bytes, found)] for name, found in digests.items()}, salts, receipt)
                keeper.publish(graph)
            keeper.after_deleting()  # on a retry too, in case that was the part that failed
        return Answer(model.id, rows=count, notes=notes)

    def explain(self, key: Any, rows: Any = None) -> evaluation.Explanation:
        """As `Model.explain`, over the stored rows and any others, which are not kept."""
        state, notes = self.state, list[Note]()
        model, parts = state.model, list(key) if isinstance(key, tuple | list) else [key]
        if not all(isinstance(part, str | int | float | date) for part in parts):
            raise RequestError("key should be a key, or a list of its parts and perhaps a time.", field="key")
        grown = changes.grow(state, model.form.check({} if rows is None else rows, "add", notes), notes)
        asked = prediction.about_key(model.bundle.description, grown.graph, [*map(str, parts)], notes)

        def keys(nodes: np.ndarray) -> dict[int, str]:
            rows, schema = asked.graph.reader(nodes), model.bundle.description.schema
            with self._keeper.lock:
                entries = self._keeper.storage.entries([*map(bytes, rows.get("digest"))])
            stored = {
                node: ", ".join(
                    str(entry.whole[column]) for column in schema.tables[asked.graph.layout.tables[table].name].key
                )
                for node, table, entry in zip(nodes.tolist(), rows.get("table"), entries, strict=True)
                if entry and entry.whole
            }
            return stored | prediction.known_keys(model.bundle, asked.graph, grown.frames, grown.nodes, nodes)

        return evaluation.explain(
            model.bundle, asked.graph, asked.examples.take(slice(1)), ", ".join(map(str, parts)), keys
        )

    def _write(
        self,
        rows: Any,
        request_id: str | None,
        purpose: Purpose,
        score: Callable[[Served, Grown, list[Note]], list[Row]] | None = None,
    ) -> Answer:
        keeper, notes = self._keeper, list[Note]()
        with keeper.lock:
            state, model = keeper.state, keeper.state.model
            checked = model.form.check(rows, purpose, notes)
            if keeper.storage.is_repeat(receipt := _receipt(request_id, purpose, checked)):
                return Answer(model.id, score(model, changes.grow(state, checked, notes), notes) if score else [])
            grown, entries = (changes.add if purpose == "add" else changes.change)(
                state, keeper.storage, checked, notes
            )
            scores = score(model, grown, notes) if score else []
            keeper.storage.put(entries, receipt)
            keeper.publish(grown.graph)
        return Answer(model.id, scores, sum(map(len, checked.values())), _distinct(notes))

    def _scores(self, model: Served, grown: Grown, notes: list[Note], rows: Any, at: Any) -> list[Row]:
        description, target = model.bundle.description, model.bundle.description.question
        if at is not None:
            asked = prediction.about_keys(description, grown.graph, model.form.check_asked(at, notes), "at", notes)
            given = _echo(as_list(at, "at"), model.form.asked.key)
            keys = [spelt | own for spelt, own in zip(asked.keys.to_dicts(), given, strict=True)]
        elif target.examples is None and target.table in grown.frames:
            examples = questions.examples_of(grown.graph, description.table, grown.nodes[description.table])
            return _with_keys(model, rows, self._run(model, grown.graph, examples))
        else:
            subject = prediction.subject(description.schema, target.table, target.examples)[0]
            if not grown.frames or (subject in description.schema.tables and subject not in grown.frames):
                raise RequestError(
                    f"There is nothing to score. Give rows of {subject}, or their keys in at.", field="rows"
                )
            asked = prediction.about_rows(model.bundle, grown.graph, grown.frames, grown.nodes, False, notes)
            keys = asked.keys.to_dicts()
            if subject in grown.frames:
                given = _echo(_rows_of(rows, subject), model.form.asked.key)
                keys = [spelt | own for spelt, own in zip(keys, given, strict=True)]
        return [key | scores for key, scores in zip(keys, self._run(model, asked.graph, asked.examples), strict=True)]

    def _score_apart(self, state: State, rows: list[Row]) -> list[Row] | None:
        """New dated rows in one pass, or None if any is not new, links to another, or has notes for its caller.

        Such a row is out of its own sight once a walk has left it, so it scores the same with no edges leading to it.
        """
        description = state.model.bundle.description
        grown = changes.grow(state, {description.question.table: rows}, notes := list[Note]())
        nodes = grown.nodes[description.table]
        if (
            _distinct(notes)
            or nodes.min() < len(state.graph)
            or np.isin(grown.graph.reader(nodes).get("links").values, nodes).any()
        ):
            return None
        graph = grown.graph.walking_as(state.graph)
        return self._run(state.model, graph, questions.examples_of(graph, description.table, nodes))

    def _run(self, model: Served, graph: Graph, examples: Examples) -> list[Row]:
        description = model.bundle.description
        scores = tasks.activate(description.task, scoring.run(model.bundle, graph, examples))
        if self._watch is not None and len(examples):
            self._watch(model, evaluation.observe(description, graph, examples, scores))
        named = tasks.score_values(description.task, scores)
        columns = (column.tolist() if isinstance(column, np.ndarray) else column for column in named.values())
        return [dict(zip(named, row, strict=True)) for row in zip(*columns, strict=True)]


def _rows_of(rows: Any, name: str) -> list[Row]:
    return next(as_list(table, name) for given, table in rows.items() if match_name(str(given), [name]))


def _echo(rows: list[Row], key: Sequence[str]) -> list[Row]:
    return [{column: row[match_name(column, row) or column] for column in key} for row in rows]


def _with_keys(model: Served, rows: Any, scores: list[Row]) -> list[Row]:
    key = model.form.asked.key
    keys = _echo(_rows_of(rows, model.bundle.description.question.table), key)
    return [(own or {"row": number}) | found for number, (own, found) in enumerate(zip(keys, scores, strict=True))]


def _distinct(notes: list[Note]) -> list[Note]:
    """New keys and categories are the rule in live rows, so `watch` counts them and the answer does not."""
    return [note for note in dict.fromkeys(notes) if note.kind != "unmatched"]


def _receipt(request_id: str | None, purpose: Purpose, rows: Tables) -> Receipt | None:
    if request_id is None:
        return None
    content = [purpose, sorted((name, [sorted(row.items()) for row in table]) for name, table in rows.items())]
    name, asked = (hashlib.sha256(to_json(part)).digest()[:16] for part in (str(request_id), content))
    return Receipt(name, asked)
