"""Scores set against labels: overall with intervals, over time, and by whether training had met the row's parents."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from propsage import scoring, tasks
from propsage.arrays.ragged import Ragged
from propsage.bundle import Bundle, Description, Evaluation, Part, Slice
from propsage.bundle.results import FEWEST_TO_JUDGE
from propsage.errors import DataError, Note, plural
from propsage.evaluation import rankings
from propsage.evaluation.decisions import count_confusion, try_thresholds
from propsage.evaluation.intervals import bootstrap, find_clusters
from propsage.graph import UNPLACED, WHENEVER, Graph
from propsage.questions import Asked, Labelled
from propsage.sampling import Examples

_MOST_PERIODS = 6
_FEWEST_IN_PERIOD = 100


@dataclass(frozen=True, eq=False)
class Scored:
    """Labelled examples with a model's scores."""

    bundle: Bundle
    graph: Graph
    rows: Labelled
    scores: np.ndarray  # float64 [examples, heads]
    keys: pl.DataFrame  # as the user gave them; a fit's own rows have none

    def take(self, picks: np.ndarray) -> "Scored":
        return replace(self, rows=self.rows.take(picks), scores=self.scores[picks], keys=self.keys[picks])

    @cached_property
    def parents(self) -> Ragged:
        examples = self.rows.examples
        return self.bundle.description.visibility.without_categories.parents(self.graph, examples.nodes, examples.times)


def evaluate(bundle: Bundle, asked: Asked, frame: pl.DataFrame, notes: list[Note]) -> Evaluation:
    """Score the examples that have a label in the frame, which has a row for each, and judge them."""
    if asked.shortlist is not None:
        return rankings.evaluate_outcome(bundle, asked, rankings.rank_labelled(bundle, asked, frame, notes))
    return evaluate_scored(score_labelled(bundle, asked, frame, notes))


def score_labelled(bundle: Bundle, asked: Asked, frame: pl.DataFrame, notes: list[Note]) -> Scored:
    """The first half of `evaluate`."""
    description = bundle.description
    question = description.question
    schema = description.ingest_plan.schema
    labels = description.task.recognised(question.read_labels(frame, schema, notes), question.place, notes)
    if empty := labels.null_count():
        notes.append(
            Note("dropped", question.place, f"{plural(empty, 'row has', 'rows have')} no label to evaluate", empty)
        )
    if empty == len(labels):
        raise DataError(f"{question.place} is empty in every row, so there is nothing to evaluate against.")
    kept = np.flatnonzero(labels.is_not_null().to_numpy())
    examples = asked.examples.take(kept)
    truth = description.task.truth(labels.drop_nulls(), question.place, notes)
    rows = question.label(examples, truth, frame[kept], schema, notes)
    return Scored(bundle, asked.graph, rows, scoring.score(bundle, asked.graph, examples), asked.keys[kept])


def evaluate_scored(scored: Scored) -> Evaluation:
    """The second half of `evaluate`."""
    in_sample = count_in_sample(scored.bundle, scored.rows.examples)
    return assess(scored.bundle, scored.graph, scored.rows, scored.scores, in_sample)


def assess(bundle: Bundle, graph: Graph, rows: Labelled, scores: np.ndarray, in_sample: int = 0) -> Evaluation:
    """Judge some scores."""
    question = bundle.description.question
    task = bundle.description.task
    scored = Scored(bundle, graph, rows, scores, pl.DataFrame())
    dates = question.judged_within(task, rows.examples)
    measure = measurer(scored)
    trivial = np.tile(task.prior, (len(rows), 1))
    evaluation = Evaluation(
        rows=len(rows),
        metrics=question.judge(task, scores, rows, dates),
        baseline=question.judge(replace(task, threshold=0.5), trivial, rows, dates),
        intervals={},
        slices=tuple(Slice(name, len(picks), tasks.headline(measure(picks))[1]) for name, picks in find_slices(scored)),
        in_sample=in_sample,
        positives=int(rows.truth.sum()) if task.kind == "binary" else None,
        dates=None if dates is None else int(dates.max()) + 1,
        confusion=count_confusion(task, scores, rows.truth),
        thresholds=try_thresholds(task, scores, rows.truth),
    )
    if evaluation.is_too_small:  # resampling a handful of rows gives an interval that is far too narrow
        return evaluation
    clusters = find_clusters(scored.parents, rows.truth, graph.layout)
    order = np.argsort(-scores[:, 0], kind="stable")

    def measure_in_order(picks: np.ndarray) -> tasks.Metrics:
        """Rows that come sorted by their scores are ranked in a fraction of the time."""
        return measure(order.repeat(np.bincount(picks, minlength=len(order))[order]))

    intervals = bootstrap(measure_in_order, rows.truth.shape, clusters)
    return replace(evaluation, intervals=intervals, resampled=clusters.link if clusters else None)


def measurer(scored: Scored) -> Callable[[np.ndarray], tasks.Metrics]:
    """A function that gives the metrics of some of the rows."""
    question = scored.bundle.description.question
    task = scored.bundle.description.task
    dates = question.judged_within(task, scored.rows.examples)

    def measure(picks: np.ndarray) -> tasks.Metrics:
        return question.judge(
            task, scored.scores[picks], scored.rows.take(picks), None if dates is None else dates[picks]
        )

    return measure


def has_too_few(task: tasks.Task, truth: np.ndarray) -> bool:
    """Whether the rows, or those of the rarer of yes and no, are too few for any conclusion."""
    rarest = min(truth.sum(), len(truth) - truth.sum()) if task.kind == "binary" else len(truth)
    return bool(rarest < FEWEST_TO_JUDGE)


def judge(description: Description, outputs: np.ndarray, rows: Labelled) -> tasks.Metrics:
    """The metrics alone, of some outputs from before the softmax or sigmoid."""
    task = description.task
    question = description.question
    return question.judge(task, tasks.activate(task, outputs), rows, question.judged_within(task, rows.examples))


def are_in_sample(bundle: Bundle, examples: Examples) -> np.ndarray:
    """bool [examples]: dated examples up to the cutoff, and undated ones whose label the model was given."""
    if (cutoff := bundle.description.cutoff) is not None:
        return (examples.times <= cutoff) & (examples.times != UNPLACED)
    labels = bundle.graph.base["labels"]
    is_fitted = examples.nodes < len(labels)
    is_fitted[is_fitted] = labels.take(examples.nodes[is_fitted]).lengths > 0
    return is_fitted


def count_in_sample(bundle: Bundle, examples: Examples) -> int:
    return int(are_in_sample(bundle, examples).sum())


def describe_part(description: Description, examples: Examples, truth: np.ndarray | None) -> Part:
    """How many some examples are, how many are yes, and when they are from."""
    positives = int(truth.sum()) if truth is not None and description.task.kind == "binary" else None
    if not description.encoding.dated or not len(examples):
        return Part(len(examples), positives)
    first, last = (description.spell_moment(int(time)) for time in (examples.times.min(), examples.times.max()))
    return Part(len(examples), positives, (first, last))


def find_slices(scored: Scored) -> Iterator[tuple[str, np.ndarray]]:
    """Each period, and for each link the rows whose parent training had and had not met: a name, and the rows."""
    yield from _periods(scored.bundle.description, scored.rows.examples)
    yield from _familiar(scored.bundle, scored.parents)


def _periods(description: Description, examples: Examples) -> Iterator[tuple[str, np.ndarray]]:
    if description.cutoff is None:
        return
    times = np.sort(examples.times[examples.times != UNPLACED])
    count = min(_MOST_PERIODS, len(times) // _FEWEST_IN_PERIOD)
    starts = np.unique(times[np.arange(count) * len(times) // max(count, 1)])
    periods = starts.searchsorted(examples.times, "right") - 1
    for period, start in enumerate(starts if len(starts) > 1 else ()):
        yield f"from {description.spell_moment(int(start))}", np.flatnonzero(periods == period)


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
