"""Scores set against labels: overall with intervals, over time, and by whether training had met the row's parents."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from propsage import scoring, tasks
from propsage.arrays.ragged import Ragged
from propsage.bundle import Bundle, Description, Evaluation, Slice
from propsage.errors import DataError, Note
from propsage.evaluation.intervals import bootstrap, find_clusters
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
    labels = description.task.recognised(question.read_labels(frame, schema, notes), question.place, notes)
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
    question = description.question
    task = description.task
    dates = question.judged_within(task, rows.examples)

    def measure(picks: np.ndarray) -> tasks.Metrics:
        return question.judge(task, scores[picks], rows.take(picks), None if dates is None else dates[picks])

    parents = description.visibility.without_categories.parents(graph, rows.examples.nodes, rows.examples.times)
    subsets = (*_periods(description, rows.examples), *_familiar(bundle, parents))
    trivial = np.tile(task.prior, (len(rows), 1))
    evaluation = Evaluation(
        rows=len(rows),
        metrics=question.judge(task, scores, rows, dates),
        baseline=question.judge(replace(task, threshold=0.5), trivial, rows, dates),
        intervals={},
        slices=tuple(Slice(name, len(picks), tasks.headline(measure(picks))[1]) for name, picks in subsets),
        in_sample=in_sample,
        positives=int(rows.truth.sum()) if task.kind == "binary" else None,
        dates=None if dates is None else int(dates.max()) + 1,
    )
    if evaluation.is_too_small:  # resampling a handful of rows gives an interval that is far too narrow
        return evaluation
    clusters = find_clusters(parents, rows.truth, graph.layout)
    intervals = bootstrap(measure, rows.truth.shape, clusters)
    return replace(evaluation, intervals=intervals, resampled=clusters.link if clusters else None)


def judge(description: Description, outputs: np.ndarray, rows: Labelled) -> tasks.Metrics:
    """The metrics alone, of some outputs from before the softmax or sigmoid."""
    task = description.task
    question = description.question
    return question.judge(task, tasks.activate(task, outputs), rows, question.judged_within(task, rows.examples))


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
        yield f"from {description.spell_time(int(start))}", np.flatnonzero(periods == period)


def _familiar(bundle: Bundle, links: Ragged) -> Iterator[tuple[str, np.ndarray]]:
    """A parent was seen if, by the cutoff, the remembered graph had a row that linked to it."""
    cutoff = bundle.description.cutoff
    old = np.flatnonzero(links.values < len(bundle.graph))
    nows = np.full(len(old), WHENEVER if cutoff is None else cutoff + 1)
    seen = np.zeros(len(links.slots), bool)
    seen[old[bundle.description.whole_past.children(bundle.graph, links.values[old], nows).items]] = True
    for link in np.unique(links.slots):
        sides = [np.unique(links.rows[(links.slots == link) & side]) for side in (seen, ~seen)]
        if all(map(len, sides)):
            name = bundle.graph.layout.links[link].name
            yield from zip((f"{name} seen in training", f"{name} new"), sides, strict=True)
