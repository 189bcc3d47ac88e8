"""Fits trees to the summaries.

Three forests are averaged. One is greedy. One draws its thresholds at random, which smooths it. With dated examples,
one more reads no summary that drifts, so that the model depends less on values that later rows will have left behind.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from propsage.arrays import spool
from propsage.bundle import Description
from propsage.cluster import Cluster
from propsage.graph import Graph
from propsage.progress import Watcher
from propsage.questions import Labelled
from propsage.tasks import Task
from propsage.training import selection, sharing
from propsage.training.forests import Growing, Params, Sample, as_trees, grow
from propsage.training.selection import Choice, Samples
from propsage.trees import Start, Summarizer, Trees, fit_start

_LARGE = 30_000  # past this many rows there are two forests, of larger trees unless yes is rare
_NO_PER_YES = 25  # where yes is rarer than this, the trees read a weighted sample of the rest
_FEWEST_DRAWN = 100_000
_ROWS_PER_RARER = 4
_SNAPSHOT = 100  # listed examples on one date, at which they are taken to be the same entities as on the others
_MOST_ROUNDS = 1000
_PATIENCE = 25

# Coarse bins are quick, but lose a number's tails, so the most useful summaries get fine ones.
_COARSE_BINS = 63
_FINE_BINS = 1023
_FINELY_BINNED = 12
_ROWS_PER_FINE_BIN = 40

_SMALL_FOREST = {"learning_rate": 0.08, "num_leaves": 15, "bagging_fraction": 0.8, "bagging_freq": 1}
_LARGE_FOREST = {"learning_rate": 0.1, "num_leaves": 63, "min_data_in_leaf": 100}
# Whole-number gradients are added in two thirds of the time. A number's have tails that they would lose.
_ROUNDED_GRADIENTS = {"use_quantized_grad": True, "num_grad_quant_bins": 16}
_HASTE = 2  # times the learning rate, in large forests that a refit will replace
_SHRINKING_ROWS = 100  # a leaf's step is shrunk as if it also held this many rows that need none


class Plan(NamedTuple):
    """How one forest is grown."""

    params: Params
    rounds: int | list[int]  # the most, or the number for each head
    haste: float = 1  # it learns this many times as fast as `params` say, and so has fewer and coarser trees


@dataclass(frozen=True, kw_only=True, eq=False)
class Boosted:
    """Trees that have not seen the validation rows, and how they are grown. Reading `trees` waits for them."""

    samples: Samples
    choice: Choice
    rows: Labelled  # those that they are trained on, with their summaries
    no_share: float  # of the rows that are not yes, the share that they read
    held: Labelled  # the validation rows, with theirs
    plans: list[Plan]
    forests: list[Growing]

    @cached_property
    def trees(self) -> Trees:
        return as_trees(self.forests, self.choice.columns.tolist())


def start_trees(
    description: Description, graph: Graph, rows: Labelled, held: Labelled, cluster: Cluster, watcher: Watcher
) -> Boosted:
    """Choose the summaries, and start each forest. It grows until the validation rows stop gaining."""
    task = description.task
    watcher.stage("Summarising the rows around each example")
    no_share = _no_share(task, rows)
    rows = tree_rows(description, rows, no_share)
    samples = selection.sample_summaries(description, graph, rows, held, selection.SCOUT_ROWS)
    choice = selection.choose_summaries(description, samples)
    summarizer = description.summarizer.only(choice.columns.tolist())
    train = Sample(_summaries(summarizer, graph, rows, samples.train, cluster), rows)
    check = Sample(_summaries(summarizer, graph, held, samples.held, cluster), held)

    watcher.stage("Training trees")
    size = _effective_size(description, rows)
    haste = _HASTE if size > _LARGE and description.settings.refit else 1
    plans = [Plan(params, _MOST_ROUNDS, haste) for params in _variants(description, rows, size, choice)]
    return Boosted(
        samples=samples,
        choice=choice,
        rows=with_summaries(rows, train.inputs),
        no_share=no_share,
        held=with_summaries(held, check.inputs),
        plans=plans,
        forests=grow_all(task, plans, train, check, choose_start(task, summarizer, train), cluster),
    )


def grow_all(
    task: Task, plans: Sequence[Plan], train: Sample, check: Sample | None, start: Start | None, cluster: Cluster
) -> list[Growing]:
    """Start a forest for each plan."""
    with sharing.boosters(cluster, len(train.rows)) as boost:
        return [
            grow(
                task,
                {**plan.params, "learning_rate": plan.params["learning_rate"] * plan.haste},
                train,
                plan.rounds,
                check,
                heads=_heads(task, place),
                patience=round(_PATIENCE / plan.haste),
                start=start,
                boost=boost,
            )
            for place, plan in enumerate(plans)
        ]


def _summaries(summarizer: Summarizer, graph: Graph, rows: Labelled, sample: Sample, cluster: Cluster) -> np.ndarray:
    """The chosen summaries of some rows, given all the summaries of a sample of them."""
    assert summarizer.columns is not None
    _, here, there = np.intersect1d(rows.examples.nodes, sample.rows.examples.nodes, return_indices=True)
    out = spool.empty((len(rows), len(summarizer.columns)), np.float32)
    out[here] = sample.inputs[np.ix_(there, np.array(summarizer.columns))]
    others = np.delete(np.arange(len(rows)), here)
    if len(others):
        for piece, summaries in sharing.summarize(cluster, summarizer, graph, rows.examples.take(others)):
            out[others[piece]] = summaries
    return out


def _no_share(task: Task, rows: Labelled) -> float:
    if task.kind != "binary":
        return 1.0
    return min(1.0, max(_FEWEST_DRAWN, _NO_PER_YES * int(rows.truth.sum())) / len(rows))


def tree_rows(description: Description, rows: Labelled, no_share: float) -> Labelled:
    """At most `tree_rows` of the newest rows. Where yes is rare, every one is kept with a sample of the rest."""
    if no_share < 1:
        is_yes = rows.truth[:, 0] > 0
        drawn = np.random.default_rng(description.seed).random(len(rows)) < no_share
        weights = np.where(is_yes, rows.weights, rows.weights / np.float32(no_share))
        rows = replace(rows, weights=weights).take(np.flatnonzero(is_yes | drawn))
    return rows.take(np.arange(len(rows))[-description.settings.tree_rows :])


def with_summaries(rows: Labelled, summaries: np.ndarray) -> Labelled:
    """Rows that carry their summaries, for a network to read."""
    return replace(rows, examples=replace(rows.examples, summaries=summaries))


def choose_start(task: Task, summarizer: Summarizer, train: Sample) -> Start | None:
    """What boosting starts from, if the label has classes and some summaries are linear scores."""
    if task.kind == "regression" or not len(summarizer.linear_scores):
        return None
    assert summarizer.columns is not None
    columns = np.searchsorted(summarizer.columns, summarizer.linear_scores)
    return fit_start(train.inputs, columns, train.rows.truth, train.rows.weights, exclusive=task.kind == "multiclass")


def _variants(description: Description, rows: Labelled, size: int, choice: Choice) -> list[Params]:
    """Each forest's parameters, given the `_effective_size` of the rows."""
    useful = np.argsort(-choice.gains, kind="stable")
    drifting = choice.drifting
    bins = np.full(len(useful), _COARSE_BINS)
    bins[useful[:_FINELY_BINNED]] = np.clip(len(rows) // _ROWS_PER_FINE_BIN, _COARSE_BINS, _FINE_BINS)
    columns_seen = selection.column_share(len(useful))
    greedy = {
        "seed": description.seed % 2**31,
        "min_data_in_leaf": min(20, max(2, len(rows) // 25)),
        "lambda_l2": _shrinkage(description.task, rows),
        "feature_fraction": columns_seen,
        "max_bin_by_feature": bins.tolist(),
        **_forest_size(description.task, rows, size),
    }
    smooth = greedy | {"extra_trees": True}
    lean = greedy
    if drifting.any() and not drifting.all():
        steady = (~drifting).astype(float)
        lean = greedy | {"feature_contri": steady.tolist(), "feature_fraction": min(1, columns_seen / steady.mean())}
    elif size <= _LARGE:
        return [greedy, smooth]
    if size > _LARGE:
        lean = lean | {"seed": (description.seed + 1) % 2**31, "num_leaves": greedy["num_leaves"] // 2}
        if greedy["num_leaves"] == _LARGE_FOREST["num_leaves"]:  # it would take three times the rounds of the other
            lean["learning_rate"] *= 1.25
        return [greedy, lean]
    return [greedy, smooth, lean]


def _shrinkage(task: Task, rows: Labelled) -> float:
    """LightGBM measures it in second derivatives of the loss, which are small where a class is rare."""
    if task.kind == "regression":  # the few rows in a number's tail need their full step
        return 1.0
    shares = np.array(task.prior[: task.outputs])
    curvature = float(np.mean(shares * (1 - shares)))
    return max(1.0, min(_SHRINKING_ROWS, len(rows) / 50) * curvature)


def _effective_size(description: Description, rows: Labelled) -> int:
    """How many rows there are to learn from. The same entities, asked about on date after date, mostly repeat."""
    if description.question.examples_are_events:
        return len(rows)
    _, on_each_date = np.unique(rows.examples.times, return_counts=True)
    return int(on_each_date.max()) if on_each_date.mean() >= _SNAPSHOT else len(rows)


def _forest_size(task: Task, rows: Labelled, size: int) -> dict[str, Any]:
    """Larger trees for more rows. A yes/no task has only as much to learn from as its rarer answer has rows."""
    if task.kind == "binary":
        yeses = int(rows.truth.sum())
        size = min(size, _ROWS_PER_RARER * min(yeses, len(rows) - yeses))
    if size <= _LARGE:
        return _SMALL_FOREST
    return _LARGE_FOREST if task.kind == "regression" else _LARGE_FOREST | _ROUNDED_GRADIENTS


def _heads(task: Task, place: int) -> int | None:
    """How many heads a forest has, or None for all. One forest is enough for the ends of a number's interval."""
    return 2 if place and task.kind == "regression" else None
