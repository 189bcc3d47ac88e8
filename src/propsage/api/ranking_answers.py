"""What `Model.evaluate` does for a model that ranks."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from propsage.api.requests import receive
from propsage.bundle import Bundle, Evaluation, describe_ranker
from propsage.errors import Note
from propsage.evaluation import rankings
from propsage.evaluation.ranking_comparison import Judged, compare_rankers
from propsage.query.times import as_column
from propsage.questions import Asked, Request


def evaluate_ranker(
    bundle: Bundle, asked: Asked, frame: pl.DataFrame, request: Request, other: Bundle | None, notes: list[Note]
) -> Evaluation:
    """With an `other` model, that is asked for as many items as this one, as of the same dates."""
    assert asked.shortlist is not None
    outcome = rankings.rank_labelled(bundle, asked, frame, notes)
    evaluation = rankings.evaluate_outcome(bundle, asked, outcome)
    if other is None:
        return evaluation
    description = describe_ranker(bundle)
    request = replace(request, receive=partial(receive, other), top=asked.shortlist.top)
    if description.question.window is not None and request.labels is None:
        dates = as_column("", np.unique(asked.examples.times), steps=description.steps)
        request = replace(request, as_of=dates.to_list())
    theirs, their_frame = other.description.question.ask_labelled(other.remembered, request, [])
    their_outcome = rankings.rank_labelled(other, theirs, their_frame, [])
    judged = Judged.of(bundle, asked.graph, outcome), Judged.of(other, theirs.graph, their_outcome)
    return replace(evaluation, against=compare_rankers(*judged, notes))
