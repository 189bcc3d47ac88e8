"""Chooses the summaries that the trees read, from a sample of all of them, and finds those that drift."""

from typing import NamedTuple

import numpy as np

from propsage.bundle import Description
from propsage.graph import Graph
from propsage.questions import Labelled
from propsage.tasks import Task
from propsage.training.drawing import draw
from propsage.training.forests import Sample, grow

SCOUT_ROWS = 20_000
_HELD_ROWS = 4000, 8000  # the fewest and most; between them, a twentieth of the training rows

_MOST_USEFUL = 160
_BEST = 32
_MOST_STEADY = 64  # more are added until this many of those chosen do not drift

_SCOUT = {
    "learning_rate": 0.1,
    "num_leaves": 15,
    "max_bin": 31,
    "bin_construct_sample_cnt": 4000,
    "bagging_fraction": 0.5,
    "bagging_freq": 10,
}
_SCOUT_ROUNDS = 100
_DRIFTING = 0.2  # the Kolmogorov-Smirnov distance between old rows and new
_COMPARED = 2000  # rows on each side


class Samples(NamedTuple):
    """Some training rows and some validation rows, in random order, with every summary. The audit reads them too."""

    train: Sample
    held: Sample


class Choice(NamedTuple):
    columns: np.ndarray  # int64, rising: the places of the chosen summaries
    gains: np.ndarray  # float64: how useful each of those is
    drifting: np.ndarray  # bool: likewise


def audited_rows(training_rows: int) -> int:
    """How many rows of each part are enough for the audit."""
    return int(np.clip(training_rows // 20, *_HELD_ROWS))


def sample_summaries(description: Description, graph: Graph, rows: Labelled, held: Labelled, count: int) -> Samples:
    """Summarise `count` of the training rows, and some validation rows."""
    generator = np.random.default_rng(description.seed)
    drawn = draw(rows, count, description.task, generator)
    held = draw(held, audited_rows(len(rows)), description.task, generator)
    train, check = (Sample(description.summarizer.summarize(graph, part.examples), part) for part in (drawn, held))
    return Samples(train, check)


def choose_summaries(description: Description, samples: Samples) -> Choice:
    gains = measure_columns(description.task, samples.train, description.seed % 2**31)
    drifting = np.zeros(len(gains), bool)
    if description.encoding.dated:
        times = samples.train.rows.examples.times
        older = np.flatnonzero(times <= np.quantile(times, 0.5, method="lower"))[:_COMPARED]
        drifting = find_drifting(samples.train.inputs[older], samples.held.inputs)
    columns = choose_columns(gains, drifting, description.summarizer.costly)
    columns = np.union1d(columns, description.summarizer.linear_scores)
    return Choice(columns, gains[columns], drifting[columns])


def column_share(columns: int) -> float:
    """The share of columns that one tree sees. Of a few it needs all, or it could not find two that act together."""
    return min(1.0, max(0.3, 24 / columns))


def measure_columns(task: Task, sample: Sample, seed: int) -> np.ndarray:
    """float64 [columns]: how useful some quick trees find each."""
    params = _SCOUT | {
        "seed": seed,
        "min_data_in_leaf": min(20, max(2, len(sample.rows) // 25)),
        "feature_fraction": column_share(sample.inputs.shape[1]),
    }
    variants = params, params | {"extra_trees": True}
    scouts = [grow(task, variant, sample, _SCOUT_ROUNDS, heads=max(2, task.outputs)) for variant in variants]
    return np.sum([scout.gains for scout in scouts], 0)


def find_drifting(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """bool [columns]: those whose values in the new rows are unlike those in the old, as counts over all time are."""
    old, new = (_sorted_sample(values) for values in (old, new))
    distances = np.zeros(old.shape[1])
    for column, (before, after) in enumerate(zip(old.T, new.T, strict=True)):
        cuts = np.concatenate([before[::20], after[::20]])
        gaps = before.searchsorted(cuts, "right") / len(before) - after.searchsorted(cuts, "right") / len(after)
        distances[column] = np.abs(gaps).max()
    noise = (1 / len(old) + 1 / len(new)) ** 0.5
    return distances > max(_DRIFTING, 2 * noise)


def choose_columns(gains: np.ndarray, drifting: np.ndarray, costly: np.ndarray) -> np.ndarray:
    """The places of the columns to read, rising. Those whose places are in `costly` have to be among the very best."""
    ranked = np.argsort(-gains, kind="stable")
    ranked = ranked[(np.arange(len(ranked)) < _BEST) | ~np.isin(ranked, costly)]
    return np.union1d(ranked[:_MOST_USEFUL], ranked[~drifting[ranked]][:_MOST_STEADY])


def _sorted_sample(values: np.ndarray) -> np.ndarray:
    return np.sort(np.nan_to_num(values[:: max(1, len(values) // _COMPARED)], nan=-np.inf), 0)
