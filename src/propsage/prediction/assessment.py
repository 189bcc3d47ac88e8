"""Scores set against labels: overall with intervals, over time, and by whether training had met the row's parents."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from propsage import tasks, values
from propsage.batch import Examples
from propsage.bundle import Bundle, Held, Slice, Target
from propsage.errors import DataError, Note
from propsage.graph import UNPLACED, WHENEVER, Graph
from propsage.prediction.questions import Questions
from propsage.prediction.scoring import run
from propsage.prediction.updates import read_target
from propsage.schema import Schema
from propsage.tables import match_name

_PERIODS, _FEWEST = 6, 100  # at most this many periods, of at least this many rows


@dataclass(frozen=True, eq=False)
class Labelled:
    examples: Examples
    truth: np.ndarray  # float32 [examples, outputs]
    weights: np.ndarray  # float32 [examples], in the loss
    amounts: np.ndarray | None = None  # float64 [examples], in recall

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: np.ndarray) -> "Labelled":
        amounts = None if self.amounts is None else self.amounts[rows]
        return Labelled(self.examples.take(rows), self.truth[rows], self.weights[rows], amounts)

    def then(self, other: "Labelled") -> "Labelled":
        """These rows and the other's, for training."""
        parts = ((rows.examples.nodes, rows.examples.times, rows.truth, rows.weights) for rows in (self, other))
        nodes, times, truth, weights = map(np.concatenate, zip(*parts, strict=True))
        return Labelled(Examples(nodes, times), truth, weights)


def label(
    examples: Examples, truth: np.ndarray, frame: pl.DataFrame, schema: Schema, target: Target, notes: list[Note]
) -> Labelled:
    """The examples with their labels, and with the weights and amounts of the frame, which has a row for each."""
    formats = (target.examples or schema.tables[target.table]).formats

    def numbers(name: str | None, otherwise: float) -> np.ndarray | None:
        if name is None or (column := match_name(name, frame.columns)) is None:
            return None
        found = values.as_numbers(frame[column], place := f"{target.table}.{name}", formats.get(name), notes)
        if empty := found.null_count():
            notes.append(Note("coerced", place, f"{empty:,} values are empty, and count as {otherwise:g}", empty))
        return found.fill_null(otherwise).to_numpy()

    weights, amounts = numbers(target.weight, 1), numbers(target.amount, 0)
    if weights is None:
        weights = np.ones(len(truth))
    elif weights.min() < 0 or not weights.any():
        raise DataError(
            f"{target.table}.{target.weight} holds the weight {weights.min():g}. None may be below 0, nor all 0."
        )
    return Labelled(examples, truth, weights.astype(np.float32), None if amounts is None else np.abs(amounts))


def count_in_sample(bundle: Bundle, examples: Examples) -> int:
    """Dated examples up to the cutoff, and undated ones whose label the model was given."""
    if (cutoff := bundle.description.cutoff) is not None:
        return int(np.sum((examples.times <= cutoff) & (examples.times != UNPLACED)))
    labels = bundle.graph.base.labels
    return int(np.count_nonzero(labels.take(examples.nodes[examples.nodes < len(labels)]).lengths))


def assess(bundle: Bundle, graph: Graph, rows: Labelled, scores: np.ndarray, in_sample: int = 0) -> Held:
    task = bundle.description.task
    slices = tuple(
        Slice(name, int(members.sum()), tasks.headline(task, scores[members], rows.truth[members])[1])
        for name, members in (*_periods(bundle, rows.examples), *_familiar(bundle, graph, rows.examples))
    )
    metrics, baseline = (
        tasks.measure(task, scores, rows.truth, rows.amounts),
        tasks.measure_baseline(task, rows.truth, rows.amounts),
    )
    return Held(
        len(rows), metrics, baseline, tasks.intervals(task, scores, rows.truth, rows.amounts), slices, in_sample
    )


def _periods(bundle: Bundle, examples: Examples) -> Iterator[tuple[str, np.ndarray]]:
    times = np.sort(examples.times[examples.times != UNPLACED])
    count = min(_PERIODS, len(times) // _FEWEST) * (bundle.description.cutoff is not None)
    starts = np.unique(times[np.arange(count) * len(times) // max(count, 1)])
    for place, start in enumerate(starts if len(starts) > 1 else ()):
        yield (
            f"from {bundle.description.spell_time(int(start))}",
            starts.searchsorted(examples.times, "right") == place + 1,
        )


def _familiar(bundle: Bundle, graph: Graph, examples: Examples) -> Iterator[tuple[str, np.ndarray]]:
    """A parent was seen if, by the cutoff, the remembered graph had a row that linked to it."""
    description, links = bundle.description, graph.reader(examples.nodes).get("links")
    old = np.flatnonzero(links.values < len(bundle.graph))
    limits = np.full(len(old), WHENEVER if description.cutoff is None else description.cutoff + 1)
    shifts = np.zeros((1, len(graph.layout.relations)), np.int64)
    seen = np.zeros(len(links.slots), bool)
    seen[old[bundle.graph.runs(links.values[old], limits, np.zeros(len(old), np.uint8), shifts)[:, 0]]] = True
    for link in np.unique(links.slots):
        sides = [np.isin(np.arange(len(examples)), links.rows[(links.slots == link) & side]) for side in (seen, ~seen)]
        if all(side.any() for side in sides):
            name = "+".join(graph.layout.links[link].columns)
            yield from zip((f"{name} seen in training", f"{name} new"), sides, strict=True)


def evaluate(bundle: Bundle, questions: Questions, frame: pl.DataFrame, notes: list[Note]) -> Held:
    """Score the questions that have a label in the frame, which has a row for each."""
    description, target = bundle.description, bundle.description.target
    given = read_target(frame, description.schema, target, notes)
    if empty := given.null_count():
        notes.append(Note("dropped", target.place, f"{empty:,} rows have no label, and are not evaluated", empty))
    if empty == len(given):
        raise DataError(f"{target.place} is empty in every row, so there is nothing to evaluate against.")
    kept = np.flatnonzero(given.is_not_null().to_numpy())
    examples, truth = questions.examples.take(kept), description.task.truth(given.drop_nulls(), target.place, notes)
    rows = label(examples, truth, frame[kept], description.schema, target, notes)
    scores = tasks.activate(description.task, run(bundle, questions.graph, examples))
    return assess(bundle, questions.graph, rows, scores, count_in_sample(bundle, examples))
