"""Scores set against labels: overall with intervals, over time, and by whether training had met the row's parents."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from propsage import scoring, tasks
from propsage.bundle import Bundle, Description, Evaluation, Slice
from propsage.errors import DataError, Note
from propsage.graph import UNPLACED, WHENEVER, Graph
from propsage.questions import Asked, Labelled
from propsage.sampling import Examples

_MOST_PERIODS = 6
_FEWEST_IN_PERIOD = 100


def evaluate(bundle: Bundle, asked: Asked, frame: pl.DataFrame, notes: list[Note]) -> Evaluation:
    """Score the examples that have a label in the frame, which has a row for each."""
    description = bundle.description
    question = description.question
    schema = description.ingest_plan.schema
    labels = question.read_labels(frame, schema, notes)
    if empty := labels.null_count():
        notes.append(Note("dropped", question.place, f"{empty:,} rows have no label, and are not evaluated", empty))
    if empty == len(labels):
        raise DataError(f"{question.place} is empty in every row, so there is nothing to evaluate against.")
    kept = np.flatnonzero(labels.is_not_null().to_numpy())
    examples = asked.examples.take(kept)
    truth = description.task.truth(labels.drop_nulls(), question.place, notes)
    rows = question.label(examples, truth, frame[kept], schema, notes)
    scores = scoring.score(bundle, asked.graph, examples)
    return assess(bundle, asked.graph, rows, scores, count_in_sample(bundle, examples))


def assess(bundle: Bundle, graph: Graph, rows: Labelled, scores: np.ndarray, in_sample: int = 0) -> Evaluation:
    """Judge some scores."""
    description = bundle.description
    task = description.task
    slices = tuple(
        Slice(name, int(members.sum()), tasks.headline(task, scores[members], rows.truth[members])[1])
        for name, members in (*_periods(description, rows.examples), *_familiar(bundle, graph, rows.examples))
    )
    return Evaluation(
        rows=len(rows),
        metrics=description.question.judge(task, scores, rows),
        baseline=tasks.measure_baseline(task, rows.truth, rows.amounts),
        intervals=tasks.intervals(task, scores, rows.truth, rows.amounts),
        slices=slices,
        in_sample=in_sample,
    )


def count_in_sample(bundle: Bundle, examples: Examples) -> int:
    """Dated examples up to the cutoff, and undated ones whose label the model was given."""
    if (cutoff := bundle.description.cutoff) is not None:
        return int(np.sum((examples.times <= cutoff) & (examples.times != UNPLACED)))
    labels = bundle.graph.base["labels"]
    return int(np.count_nonzero(labels.take(examples.nodes[examples.nodes < len(labels)]).lengths))


def _periods(description: Description, examples: Examples) -> Iterator[tuple[str, np.ndarray]]:
    if description.cutoff is None:
        return
    times = np.sort(examples.times[examples.times != UNPLACED])
    count = min(_MOST_PERIODS, len(times) // _FEWEST_IN_PERIOD)
    starts = np.unique(times[np.arange(count) * len(times) // max(count, 1)])
    periods = starts.searchsorted(examples.times, "right") - 1
    for period, start in enumerate(starts if len(starts) > 1 else ()):
        yield f"from {description.spell_time(int(start))}", periods == period


def _familiar(bundle: Bundle, graph: Graph, examples: Examples) -> Iterator[tuple[str, np.ndarray]]:
    """A parent was seen if, by the cutoff, the remembered graph had a row that linked to it."""
    cutoff = bundle.description.cutoff
    links = bundle.description.visibility.without_categories.parents(graph, examples.nodes, examples.times)
    old = np.flatnonzero(links.values < len(bundle.graph))
    nows = np.full(len(old), WHENEVER if cutoff is None else cutoff + 1)
    seen = np.zeros(len(links.slots), bool)
    seen[old[bundle.description.whole_past.children(bundle.graph, links.values[old], nows).items]] = True
    for link in np.unique(links.slots):
        sides = [np.isin(np.arange(len(examples)), links.rows[(links.slots == link) & side]) for side in (seen, ~seen)]
        if all(side.any() for side in sides):
            name = graph.layout.links[link].name
            yield from zip((f"{name} seen in training", f"{name} new"), sides, strict=True)
