"""A second model, asked about the examples that the first was evaluated on."""

from dataclasses import replace
from functools import partial

from propsage import evaluation
from propsage.api.requests import receive
from propsage.bundle import Bundle, Comparison
from propsage.errors import Note
from propsage.questions import Request


def compare_with(other: Bundle, own: evaluation.Scored, request: Request, notes: list[Note]) -> Comparison:
    """Each model reads the data in its own way. Of the other's notes, only those that are new are kept."""
    description = own.bundle.description
    time = description.question.naming(description.ingest_plan.schema).time
    if not description.question.examples_are_events and request.labels is None and time in own.keys.columns:
        # A forecast chooses dates from the end of its own data, which the other's need not share.
        request = replace(request, as_of=own.keys[time].unique().sort().to_list())
    theirs: list[Note] = []
    request = replace(request, receive=partial(receive, other))
    asked, frame = other.description.question.ask_labelled(other.remembered, request, theirs)
    evaluation.note_gaps(other, asked.graph, asked.examples, theirs)
    scored = evaluation.score_labelled(other, asked, frame, theirs)
    notes += [replace(note, place=f"{note.place}, for the other model") for note in theirs if note not in notes]
    return evaluation.compare(own, scored, notes)
