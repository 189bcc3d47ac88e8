"""The one route from requests to scores: check the rows, add them to a graph, find the examples, and score those.

Requests that wait together take it together. Those that store share one transaction, and those that only look at one
new row each share one pass over the model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from propsage import questions
from propsage.errors import DataError, Note
from propsage.graph import Scratch
from propsage.ingest import Received
from propsage.live import scoring, writing
from propsage.live.follower import Follower, Update
from propsage.live.readers import notes_for_caller
from propsage.live.scoring import Ask, Observe, Wanted
from propsage.live.served import ServedModel, State
from propsage.live.validation import RowsByTable


@dataclass(frozen=True)
class Answer:
    """What `Live.score`, `Live.add` and `Live.change` give.

    Attributes:
        model: The id of the model that answered.
        scores: For each example, its key as it was given, and then the columns that `predict` has.
        rows: How many rows were stored, changed or deleted. It is 0 for a retry.
        notes: Whatever was dropped, coerced or guessed.
        stale: Whether the store could not be reached, so that the scores may lack other servers' newest rows.
    """

    model: str
    scores: list[dict[str, Any]] = field(default_factory=list)
    rows: int = 0
    notes: list[Note] = field(default_factory=list)
    stale: bool = field(default=False, kw_only=True)


Outcome = Answer | DataError


@dataclass(frozen=True, eq=False)
class _Checked:
    """A request, with its rows as they are stored."""

    ask: Ask
    rows: RowsByTable
    notes: list[Note]


def score_unstored(state: State, asks: Sequence[Ask], scratch: Scratch, watch: Observe | None) -> list[Outcome]:
    """For each request, its answer or what is wrong with it. None sees another's rows."""
    model = state.model
    outcomes: dict[int, Outcome] = {}
    together: dict[int, _Checked] = {}
    groups = []
    for number, ask in enumerate(asks):
        try:
            checked = _check(model, ask)
        except DataError as error:
            outcomes[number] = error
            continue
        if _is_one_dated_row(model, checked):
            together[number] = checked
        else:
            groups.append({number: checked})
    groups += [together] if together else []
    while groups:
        group = groups.pop()
        try:
            answers: Sequence[Outcome] = _score_group(state, list(group.values()), scratch, watch)
        except DataError as error:
            answers = [error] if len(group) == 1 else []
        if answers:
            outcomes |= zip(group, answers, strict=True)
        else:
            groups += ({number: checked} for number, checked in group.items())
    return [outcomes[number] for number in range(len(asks))]


def score_stored(follower: Follower, asks: Sequence[Ask], watch: Observe | None) -> list[Outcome]:
    """The same for requests whose rows are stored, one after another. No writer waits for the scores themselves."""
    found: list[tuple[Wanted, Answer] | DataError] = []
    with follower.updating() as update:
        model = update.model
        for ask in asks:
            try:
                found.append(_store(update, _check(model, ask)))
            except DataError as error:
                found.append(error)
    return [
        one if isinstance(one, DataError) else replace(one[1], scores=scoring.score(model, one[0], watch))
        for one in found
    ]


def count_rows(rows: RowsByTable) -> int:
    return sum(map(len, rows.values()))


def _check(model: ServedModel, ask: Ask) -> _Checked:
    notes: list[Note] = []
    return _Checked(ask, model.validator.check(ask.rows, "add", notes), notes)


def _store(update: Update, checked: _Checked) -> tuple[Wanted, Answer]:
    """A request's examples, and its answer but for their scores. Nothing is written until nothing can be refused."""
    model = update.model
    log = update.log
    ask = checked.ask
    notes = checked.notes
    receipt = writing.receipt_for(ask.request_id, "add", checked.rows)
    if writing.is_retry(log, receipt):
        wanted = scoring.find_wanted(model, writing.with_unstored(update.state, checked.rows, notes), ask, notes)
        return wanted, Answer(model.id, notes=notes_for_caller(notes))
    recent = log.clock()
    arrival = model.clock.now(recent)
    received, writes = writing.put(update.state, log, checked.rows, arrival, notes, as_examples=ask.at is None)
    wanted = scoring.find_wanted(model, received, ask, notes)
    if _is_one_dated_row(model, checked):
        wanted = _with_single_rows(wanted, received, checked)
    log.append(writes)
    log.set_clock(model.clock.after(recent, wanted.examples.times))
    update.finish(received.graph, receipt)
    return wanted, Answer(model.id, rows=count_rows(checked.rows), notes=notes_for_caller(notes))


def _is_one_dated_row(model: ServedModel, checked: _Checked) -> bool:
    """Such a row is out of its own sight once a walk has left it, so it scores the same with no edges leading to it."""
    description = model.bundle.description
    question = description.question
    return (
        description.encoding.dated
        and isinstance(question, questions.ColumnQuestion)
        and bool(model.validator.asked.key)
        and checked.ask.at is None
        and not checked.ask.listing.is_given
        and not checked.ask.reasons
        and not checked.notes
        and len(checked.rows) == len(checked.rows.get(question.table, ())) == 1
    )


def _score_group(state: State, group: Sequence[_Checked], scratch: Scratch, watch: Observe | None) -> list[Answer]:
    """Any one request's answer, or those of several that have one dated row each; none if they must go one by one."""
    model = state.model
    whole = group[0]
    if len(group) > 1:
        table = model.bundle.description.question.table
        given = [scoring.rows_of(checked.ask.rows, table)[0] for checked in group]
        rows = [checked.rows[table][0] for checked in group]
        whole = _Checked(replace(whole.ask, rows={table: given}), {table: rows}, [])
    notes = list(whole.notes)
    received = writing.with_unstored(state, whole.rows, notes, scratch)
    are_single = _is_one_dated_row(model, group[0]) and _are_new_and_apart(state, received)
    if are_single:
        received = replace(received, graph=received.graph.walking_as(state.graph))
    elif len(group) > 1:
        return []
    wanted = scoring.find_wanted(model, received, whole.ask, notes)
    if are_single:
        wanted = _with_single_rows(wanted, received, whole)
    notes = notes_for_caller(notes)
    if len(group) == 1:
        return [Answer(model.id, scoring.score(model, wanted, watch), notes=notes)]
    return [] if notes else [Answer(model.id, [score]) for score in scoring.score(model, wanted, watch)]


def _with_single_rows(wanted: Wanted, received: Received, checked: _Checked) -> Wanted:
    (rows,) = checked.rows.values()
    return replace(wanted, single_rows=rows) if isinstance(received, writing.ShortPathRows) else wanted


def _are_new_and_apart(state: State, received: Received) -> bool:
    """Whether the target table's rows replace nothing, and name neither themselves nor each other."""
    description = state.model.bundle.description
    nodes = received.nodes[description.table]
    if nodes.min() < len(state.graph):
        return False
    if not any(link.table == link.parent == description.table for link in description.layout.links):
        return True
    return set(nodes.tolist()).isdisjoint(received.graph.reader(nodes).get("links").values.tolist())
