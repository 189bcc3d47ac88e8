"""Scores for a request's rows or keys, each under its key as the caller spelt it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NotRequired

import numpy as np
import polars as pl
from pydantic import WithJsonSchema

from propsage import evaluation, questions, tasks
from propsage.errors import Note, RequestError
from propsage.graph import Graph
from propsage.ingest import Received
from propsage.live.rankings import Listing, ranked_rows, shortlist
from propsage.live.served import ServedModel
from propsage.live.validation import as_list, json_types, typed_dict
from propsage.questions import Shortlist
from propsage.sampling import Examples
from propsage.store import Row, columns_of
from propsage.tables import match_name

_DESCRIBED_REASONS = 3  # in the API's description; any more follow in the same way


@dataclass(frozen=True, eq=False)
class Ask:
    """One request for scores, as the caller gave it."""

    rows: Any
    at: Any = None
    request_id: str | None = None
    reasons: int = 0  # for each score
    listing: Listing = field(default_factory=Listing)


@dataclass(frozen=True, eq=False)
class Wanted:
    """The examples that a request asks about, the graph that they are in, and what to call each in the answer."""

    graph: Graph
    examples: Examples
    keys: list[Row]
    reasons: int
    single_rows: Sequence[Row] = ()  # the examples as they are stored, if each came alone and by the short path
    shortlist: Shortlist | None = None  # if the model ranks


Observe = Callable[[ServedModel, Wanted, np.ndarray], None]


def find_wanted(model: ServedModel, received: Received, ask: Ask, notes: list[Note]) -> Wanted:
    """The keys in `at`, or else the rows that have come; and for a ranking, the items that it may hold."""
    wanted = _find_examples(model, received, ask, notes)
    return replace(wanted, shortlist=shortlist(model.bundle, received, ask.listing, len(wanted.keys), notes))


def _find_examples(model: ServedModel, received: Received, ask: Ask, notes: list[Note]) -> Wanted:
    rows = ask.rows
    at = ask.at
    description = model.bundle.description
    question = description.question
    key = model.validator.asked.key
    subject = question.subject(description.ingest_plan.schema)[0]
    if at is not None:
        frame = model.validator.check_at(at, notes)
        asked = question.ask_keys(description.ingest_plan, received.graph, frame, "at", notes)
        given = _as_given(as_list(at, "at"), key)
    elif not received.frames or (subject in description.schema.tables and subject not in received.frames):
        raise RequestError(f"There is nothing to score. Give rows of {subject}, or their keys in at.", field="rows")
    elif isinstance(question, questions.ColumnQuestion):  # the usual request, which needs no frame of keys
        examples = questions.examples_of(received.graph, description.table, received.nodes[description.table])
        return Wanted(received.graph, examples, _row_keys(model, rows), ask.reasons)
    else:
        asked = question.ask_rows(model.bundle.remembered, received, notes, only_unlabelled=False)
        given = [{}] * len(asked.examples)
        if subject in received.frames:
            given = _as_given(rows_of(rows, subject), description.schema.tables[subject].key)
            given = [dict(zip(asked.keys.columns, own.values(), strict=False)) for own in given]
    keys = [parsed | own for parsed, own in zip(asked.keys.to_dicts(), given, strict=True)]
    return Wanted(asked.graph, asked.examples, keys, ask.reasons)


def score(model: ServedModel, wanted: Wanted, watch: Observe | None) -> list[Row]:
    """For each example, its key and then the columns that `predict` has."""
    description = model.bundle.description
    if wanted.shortlist is not None:
        asked = questions.Asked(wanted.graph, wanted.examples, pl.DataFrame(), wanted.shortlist)
        best_scores, places = ranked_rows(model.bundle, asked, wanted.reasons)
        if watch is not None and len(wanted.examples):
            watch(model, wanted, best_scores)
        return [wanted.keys[example] | place for example, place in places]
    scores, reasons = evaluation.score_with_reasons(model.bundle, wanted.graph, wanted.examples, wanted.reasons)
    if watch is not None and len(wanted.examples):
        watch(model, wanted, scores)
    named = tasks.score_values(description.task, scores) | reasons
    columns = [column.tolist() if isinstance(column, np.ndarray) else column for column in named.values()]
    return [key | dict(zip(named, values, strict=True)) for key, *values in zip(wanted.keys, *columns, strict=True)]


def score_type(model: ServedModel) -> Any:
    """The type of what `score` gives for one example."""
    task = model.bundle.description.task
    asked = model.validator.asked
    fields: dict[str, Any] = {} if asked.key else {"row": int}
    for name, column in columns_of(asked).items():
        fields[name] = NotRequired[Annotated[Any, WithJsonSchema({"type": [*json_types(column), "null"]})]]
    if task.kind == "ranking":
        fields |= {"rank": int, "prediction": str | int | float, "score": float}
    else:
        fields |= {one.name: one.dtype.to_python() for one in tasks.score_columns(task, np.zeros((0, task.outputs)))}
    for name, kind in evaluation.reason_types(_DESCRIBED_REASONS).items():
        fields[name] = NotRequired[kind.to_python() | None]
    return typed_dict("Score", fields, "ignore")


def rows_of(rows: Any, name: str) -> list[Row]:
    """A request's rows of one table, as the caller gave them."""
    given = name if name in rows else next(given for given in rows if match_name(str(given), [name]))
    return as_list(rows[given], name)


def _as_given(rows: list[Row], key: Sequence[str]) -> list[Row]:
    return [
        {column: row[column if column in row else match_name(column, row) or column] for column in key} for row in rows
    ]


def _row_keys(model: ServedModel, rows: Any) -> list[Row]:
    """The keys of a request's rows of the target table, or their numbers if it has no key."""
    given = _as_given(rows_of(rows, model.bundle.description.question.table), model.validator.asked.key)
    return [key or {"row": number} for number, key in enumerate(given)]
