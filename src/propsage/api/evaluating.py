"""What `Model.evaluate` does: judge a model and, if there is another, ask that about the same examples."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl

from propsage import evaluation
from propsage.api.requests import receive
from propsage.bundle import Bundle, Evaluation, describe_ranker
from propsage.errors import Note
from propsage.evaluation import rankings
from propsage.evaluation.ranking_comparison import Judged, compare_rankers
from propsage.query.times import as_column
from propsage.questions import Asked, Request

T = TypeVar("T")


def evaluate(bundle: Bundle, request: Request, other: Bundle | None, notes: list[Note]) -> Evaluation:
    """The model's figures on the request's labelled examples, with a comparison if there is an `other`."""
    asked, frame = _ask(bundle, request, notes)
    if other is None:
        return evaluation.evaluate(bundle, asked, frame, notes)
    against = _against_scorer if asked.shortlist is None else _against_ranker
    return against(bundle, other, asked, frame, request, notes)


def _against_scorer(
    bundle: Bundle, other: Bundle, asked: Asked, frame: pl.DataFrame, request: Request, notes: list[Note]
) -> Evaluation:
    own = evaluation.score_labelled(bundle, asked, frame, notes)
    question = bundle.description.question
    time = question.naming(bundle.description.ingest_plan.schema).time
    if not question.examples_are_events and request.labels is None and time in own.keys.columns:
        # A forecast chooses dates from the end of its own data, which the other's need not share.
        request = replace(request, as_of=own.keys[time].unique().sort().to_list())
    theirs = _put_to_other(other, request, evaluation.score_labelled, notes)
    return replace(evaluation.evaluate_scored(own), against=evaluation.compare(own, theirs, notes))


def _against_ranker(
    bundle: Bundle, other: Bundle, asked: Asked, frame: pl.DataFrame, request: Request, notes: list[Note]
) -> Evaluation:
    """The other is asked for as many items as this one, as of the same dates."""
    assert asked.shortlist is not None
    own = _judge_ranker(bundle, asked, frame, notes)
    description = describe_ranker(bundle)
    request = replace(request, top=asked.shortlist.top)
    if description.question.window is not None and request.labels is None:
        dates = as_column("", np.unique(asked.examples.times), steps=description.steps)
        request = replace(request, as_of=dates.to_list())
    theirs = _put_to_other(other, request, _judge_ranker, notes)
    return replace(rankings.evaluate_outcome(bundle, asked, own.outcome), against=compare_rankers(own, theirs, notes))


def _judge_ranker(bundle: Bundle, asked: Asked, frame: pl.DataFrame, notes: list[Note]) -> Judged:
    return Judged.of(bundle, asked.graph, rankings.rank_labelled(bundle, asked, frame, notes))


def _put_to_other(
    other: Bundle, request: Request, answer: Callable[[Bundle, Asked, pl.DataFrame, list[Note]], T], notes: list[Note]
) -> T:
    """Each model reads the data in its own way. Of the other's notes, only those that are new are kept."""
    theirs: list[Note] = []
    asked, frame = _ask(other, replace(request, receive=partial(receive, other)), theirs)
    answered = answer(other, asked, frame, theirs)
    notes += [replace(note, place=f"{note.place}, for the other model") for note in theirs if note not in notes]
    return answered


def _ask(bundle: Bundle, request: Request, notes: list[Note]) -> tuple[Asked, pl.DataFrame]:
    asked, frame = bundle.description.question.ask_labelled(bundle.remembered, request, notes)
    evaluation.note_gaps(bundle, asked.graph, asked.examples, notes)
    return asked, frame
