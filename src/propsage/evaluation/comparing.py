"""Two models on the same labelled rows: the differences with paired intervals, and the decisions that change."""

from collections.abc import Callable

import numpy as np
import polars as pl

from propsage import tasks, values
from propsage.bundle import ChangedDecisions, Comparison, SliceDifference
from propsage.errors import DataError, Note, argument, plural
from propsage.evaluation.assessment import Scored, are_in_sample, find_slices, has_too_few, measurer
from propsage.evaluation.intervals import MOST_DRAWS, Clusters, bootstrap, find_clusters
from propsage.tasks import Metrics, Task

_SLICE_DRAWS = 200


def compare(own: Scored, other: Scored, notes: list[Note]) -> Comparison:
    """Compare on the rows that both models scored and neither was fitted on. Each draw takes the same rows of both."""
    task = own.bundle.description.task
    own, other = _held_out(*_paired(own, other, notes), notes)
    _check_labels(own, other)
    measure_own = measurer(own)
    measure_other = measurer(other)

    def differences(picks: np.ndarray) -> Metrics:
        return _subtract(measure_own(picks), measure_other(picks))

    everything = np.arange(len(own.rows))
    clusters = find_clusters(own.parents, own.rows.truth, own.graph.layout)
    intervals = _intervals(own, everything, clusters, differences)
    slices = []
    for name, picks in find_slices(own):
        metric, score = tasks.headline(measure_own(picks))
        interval = _intervals(own, picks, clusters, differences, _SLICE_DRAWS).get(metric)
        slices.append(SliceDifference(name, len(picks), score, measure_other(picks).get(metric), interval))
    metrics = measure_own(everything)
    gains = [tasks.gain(task, end, 0) for end in intervals.get(tasks.headline(metrics)[0], (0, 0))]
    return Comparison(
        verdict="better" if min(gains) > 0 else "worse" if max(gains) < 0 else "unclear",
        rows=len(everything),
        metrics=metrics,
        other=measure_other(everything),
        differences=differences(everything),
        intervals=intervals,
        resampled=clusters.link if clusters and intervals else None,
        slices=tuple(slices),
        decisions=None if task.kind == "regression" else _changed_decisions(own, other),
    )


def check_same_task(own: Task, other: Task) -> None:
    """Refuse, before any data is read, two models whose answers cannot be compared."""
    if own.kind != other.kind:
        raise DataError(
            f"{argument('against')} needs a model of the same question. This one's task is {own.kind}, and the other's "
            f"is {other.kind}."
        )


def _paired(own: Scored, other: Scored, notes: list[Note]) -> tuple[Scored, Scored]:
    """The examples that have the same key and time in both, in one order."""

    def named(scored: Scored) -> pl.DataFrame:
        frame = pl.DataFrame({"key": values.as_keys(scored.keys, scored.keys.columns).fill_null("")})
        return frame.with_columns(repeat=pl.int_range(pl.len()).over("key")).with_row_index()

    pairs = named(own).join(named(other), ["key", "repeat"], maintain_order="left")
    if pairs.is_empty():
        raise DataError(f"The two models score none of the same rows, so {argument('against')} has nothing to compare.")
    if count := len(own.rows) + len(other.rows) - 2 * pairs.height:
        text = f"only one of the models scores {plural(count, 'row')}, which the comparison leaves out"
        notes.append(Note("dropped", own.bundle.description.question.place, text, count))
    return own.take(pairs["index"].to_numpy()), other.take(pairs["index_right"].to_numpy())


def _held_out(own: Scored, other: Scored, notes: list[Note]) -> tuple[Scored, Scored]:
    """A model looks better on the rows that it was fitted on, so those are left out, unless there are no others."""
    is_fitted = are_in_sample(own.bundle, own.rows.examples) | are_in_sample(other.bundle, other.rows.examples)
    place = own.bundle.description.question.place
    count = int(is_fitted.sum())
    if is_fitted.all():
        text = "every row is in-sample for one of the models, which favours it. Compare them on later rows"
        notes.append(Note("warning", place, text, count))
        return own, other
    if count:
        text = f"the comparison leaves out {plural(count, 'row')} that one of the models was fitted on"
        notes.append(Note("dropped", place, text, count))
    return own.take(np.flatnonzero(~is_fitted)), other.take(np.flatnonzero(~is_fitted))


def _check_labels(own: Scored, other: Scored) -> None:
    first = own.bundle.description
    second = other.bundle.description
    if first.task.kind == "regression":
        ours = own.rows.truth * np.float64(first.task.scale) + first.task.center
        theirs = other.rows.truth * np.float64(second.task.scale) + second.task.center
        differ = ~np.isclose(ours, theirs, rtol=1e-4, atol=1e-4 * first.task.scale)
    else:
        shared = [name for name in _classes(first.task) if name in _classes(second.task)]
        differ = _by_class(first.task, own.rows.truth > 0, shared) != _by_class(
            second.task, other.rows.truth > 0, shared
        )
    if count := int(differ.any(1).sum()):
        questions = [one.question.text or one.question.place for one in (first, second)]
        raise DataError(
            f"{argument('against')} needs a model of the same question, and with the same value as yes. These are of "
            f"{questions[0]} and of {questions[1]}, and their labels differ in {plural(count, 'row')}."
        )


def _classes(task: Task) -> tuple[str, ...]:
    """The name of each output."""
    return ("yes",) if task.kind == "binary" else task.classes


def _by_class(task: Task, marks: np.ndarray, classes: list[str]) -> np.ndarray:
    """bool [rows, classes], from [rows, the task's outputs]. A class that the task lacks is never marked."""
    places = {name: place for place, name in enumerate(_classes(task))}
    return np.pad(marks, ((0, 0), (0, 1)))[:, [places.get(name, -1) for name in classes]]


def _changed_decisions(own: Scored, other: Scored) -> ChangedDecisions:
    first = own.bundle.description.task
    second = other.bundle.description.task
    classes = list(dict.fromkeys(_classes(first) + _classes(second)))
    ours = _by_class(first, tasks.decide(first, own.scores), classes)
    theirs = _by_class(second, tasks.decide(second, other.scores), classes)
    truth = _by_class(first, own.rows.truth > 0, classes) | _by_class(second, other.rows.truth > 0, classes)
    changed = (ours != theirs).any(1)
    return ChangedDecisions(
        changed=int(changed.sum()),
        now_right=int(np.sum(changed & (ours == truth).all(1))),
        now_wrong=int(np.sum(changed & (theirs == truth).all(1))),
        now_yes=int(np.sum(ours & ~theirs)) if first.kind == "binary" else None,
    )


def _subtract(own: Metrics, other: Metrics) -> Metrics:
    pairs = ((name, value, other.get(name)) for name, value in own.items())
    return {name: None if value is None or theirs is None else value - theirs for name, value, theirs in pairs}


def _intervals(
    scored: Scored,
    picks: np.ndarray,
    clusters: Clusters | None,
    differences: Callable[[np.ndarray], Metrics],
    most_draws: int = MOST_DRAWS,
) -> dict[str, tuple[float, float]]:
    """Those of the differences on some of the rows, or none if they are too few to resample."""
    truth = scored.rows.truth[picks]
    if has_too_few(scored.bundle.description.task, truth):
        return {}
    if clusters is not None:
        clusters = clusters._replace(numbers=np.unique(clusters.numbers[picks], return_inverse=True)[1])
    return bootstrap(lambda drawn: differences(picks[drawn]), truth.shape, clusters, most_draws)
