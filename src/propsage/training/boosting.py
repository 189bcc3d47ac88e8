"""Fits trees to the summaries, and refits them with the newest rows.

Three forests are averaged. One is greedy. One draws its thresholds at random, which smooths it. With dated examples,
one more reads no summary that drifts, so that the model depends less on values that later rows will have left behind.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propsage.bundle import Bundle, Description
from propsage.cluster import Cluster
from propsage.graph import Graph
from propsage.progress import Watcher
from propsage.questions import Labelled
from propsage.tasks import Task
from propsage.training import selection, sharing
from propsage.training.forests import Growing, Params, Sample, as_trees, grow
from propsage.training.steps import draw
from propsage.trees import Family, Start, Summarizer, Trees, fit_start

_SCOUT_ROWS = 20_000
_LARGE = 30_000  # past this many rows there are two forests, of larger trees unless yes is rare
_NO_PER_YES = 25  # where yes is rarer than this, the trees read a weighted sample of the rest
_FEWEST_DRAWN = 100_000
_ROWS_PER_RARER = 4
_SNAPSHOT = 100  # listed examples on one date, at which they are taken to be the same entities as on the others
_MOST_ROUNDS = 1000
_MORE_ROUNDS = 1.1  # a refit has more rows

# Coarse bins are quick, but lose a number's tails, so the most useful summaries get fine ones.
_COARSE_BINS = 63
_FINE_BINS = 1023
_FINELY_BINNED = 12
_ROWS_PER_FINE_BIN = 40

_SMALL_FOREST = {"learning_rate": 0.08, "num_leaves": 15, "bagging_fraction": 0.8, "bagging_freq": 1}
_LARGE_FOREST = {"learning_rate": 0.06, "num_leaves": 63, "min_data_in_leaf": 100}
_SHRINKING_ROWS = 100  # a leaf's step is shrunk as if it also held this many rows that need none


@dataclass(frozen=True, kw_only=True, eq=False)
class Boosted:
    """Trees that have not seen the validation rows, and how they were grown."""

    trees: Trees
    rows: Labelled  # those that they were trained on, with their summaries
    no_share: float  # of the rows that are not yes, the share that they read
    held: Labelled  # the validation rows, with theirs
    held_outputs: np.ndarray
    gains: np.ndarray  # float64 [the trees' columns]: how useful each is
    forests: tuple[tuple[Params, list[int]], ...]  # each one's parameters, and its rounds for each head


def fit_trees(
    description: Description, graph: Graph, rows: Labelled, held: Labelled, cluster: Cluster, watcher: Watcher
) -> Boosted:
    """Choose the summaries, and train each forest until the validation rows stop gaining."""
    task = description.task
    watcher.stage("Summarising the rows around each example")
    no_share = _no_share(task, rows)
    rows = _tree_rows(description, rows, no_share)
    gains, drifting = _scout(description, graph, rows, held)
    columns = selection.choose_columns(gains, drifting, description.summarizer.costly)
    columns = np.union1d(columns, description.summarizer.linear_scores)
    useful = np.argsort(-gains[columns], kind="stable")
    summarizer = description.summarizer.only(columns.tolist())
    train, check = (
        _sample(sharing.summarize(cluster, summarizer, graph, part.examples), part) for part in (rows, held)
    )

    watcher.stage("Training trees")
    variants = _variants(description, rows, useful, drifting[columns])
    forests = _grow_all(task, summarizer, [(params, _MOST_ROUNDS) for params in variants], train, check, cluster)
    trees = as_trees(forests, columns.tolist())
    return Boosted(
        trees=trees,
        rows=train.rows,
        no_share=no_share,
        held=check.rows,
        held_outputs=trees.outputs(check.inputs),
        gains=gains[columns],
        forests=tuple(zip(variants, (forest.rounds for forest in forests), strict=True)),
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class Refit:
    """Trees that are being grown again, with all that their summaries have learned again."""

    families: tuple[Family, ...]
    graph: Graph
    cutoff: int | None
    forests: tuple[Growing, ...]
    newest: Labelled  # the rows that were added and as many before them, with their summaries

    def applied_to(self, bundle: Bundle) -> Bundle:
        """Wait for the trees, and put them in place of the model's own."""
        assert bundle.trees is not None
        return replace(
            bundle,
            description=replace(bundle.description, summaries=self.families, cutoff=self.cutoff),
            graph=self.graph,
            trees=replace(as_trees(self.forests, bundle.trees.columns), share=bundle.trees.share),
        )


def start_refit(
    description: Description, graph: Graph, boosted: Boosted, trained: Labelled, gap: Labelled, cluster: Cluster
) -> Refit:
    """Start growing the trees again, in the same way, with the rows of the gap and the validation rows too."""
    task = description.task
    rows = trained.then(gap).then(boosted.held)
    summarizer = description.summarizer.refitted(graph, rows.examples, rows.truth)
    graph = summarizer.attach(graph, rows.examples, rows.truth)
    summarizer = summarizer.only(boosted.trees.columns)
    gap, held = (_tree_rows(description, part, boosted.no_share) for part in (gap, boosted.held))
    inputs = np.concatenate([_renewed(summarizer, graph, part, cluster) for part in (boosted.rows, gap, held)])
    newest = slice(-description.settings.tree_rows, None)
    train = _sample(inputs[newest], boosted.rows.then(gap).then(held).take(newest))
    plans = [(params, [round(count * _MORE_ROUNDS) for count in rounds]) for params, rounds in boosted.forests]
    forests = _grow_all(task, summarizer, plans, train, None, cluster)
    cutoff = int(rows.examples.times.max()) if description.encoding.dated else None
    recent = train.rows.take(slice(-2 * (len(gap) + len(held)), None)) if description.encoding.dated else train.rows
    return Refit(families=summarizer.families, graph=graph, cutoff=cutoff, forests=tuple(forests), newest=recent)


def _grow_all(
    task: Task,
    summarizer: Summarizer,
    plans: Sequence[tuple[Params, int | list[int]]],
    train: Sample,
    check: Sample | None,
    cluster: Cluster,
) -> list[Growing]:
    """Start a forest for each plan, which has its parameters and its rounds."""
    start = _start(task, summarizer, train)
    with sharing.boosters(cluster, len(train.rows)) as boost:
        return [
            grow(task, params, train, rounds, check, heads=_heads(task, place), start=start, boost=boost)
            for place, (params, rounds) in enumerate(plans)
        ]


def _no_share(task: Task, rows: Labelled) -> float:
    if task.kind != "binary":
        return 1.0
    return min(1.0, max(_FEWEST_DRAWN, _NO_PER_YES * int(rows.truth.sum())) / len(rows))


def _tree_rows(description: Description, rows: Labelled, no_share: float) -> Labelled:
    """At most `tree_rows` of the newest rows. Where yes is rare, every one is kept with a sample of the rest."""
    if no_share < 1:
        is_yes = rows.truth[:, 0] > 0
        drawn = np.random.default_rng(description.seed).random(len(rows)) < no_share
        weights = np.where(is_yes, rows.weights, rows.weights / np.float32(no_share))
        rows = replace(rows, weights=weights).take(np.flatnonzero(is_yes | drawn))
    return rows.take(np.arange(len(rows))[-description.settings.tree_rows :])


def _renewed(summarizer: Summarizer, graph: Graph, rows: Labelled, cluster: Cluster) -> np.ndarray:
    """The rows' summaries. Of any that they carry, only those that a refit has changed are made again."""
    assert summarizer.columns is not None
    if rows.examples.summaries is None:
        return sharing.summarize(cluster, summarizer, graph, rows.examples)
    stale = np.isin(summarizer.columns, summarizer.learned)
    if not stale.any():
        return rows.examples.summaries
    summaries = rows.examples.summaries.copy()
    columns = np.compress(stale, summarizer.columns).tolist()
    summaries[:, stale] = sharing.summarize(cluster, summarizer.only(columns), graph, rows.examples)
    return summaries


def _scout(description: Description, graph: Graph, rows: Labelled, held: Labelled) -> tuple[np.ndarray, np.ndarray]:
    """How useful each summary is, and whether it drifts. No validation label is read."""
    summarizer = description.summarizer
    generator = np.random.default_rng(description.seed)
    drawn = draw(rows, _SCOUT_ROWS, description.task, generator)
    sample = Sample(summarizer.summarize(graph, drawn.examples), drawn)
    gains = selection.measure_columns(description.task, sample, description.seed % 2**31)
    if not description.encoding.dated:
        return gains, np.zeros(len(gains), bool)
    older = rows.take(np.arange(max(1, len(rows) // 2)))
    old, new = (summarizer.summarize(graph, _spread_over(part).examples) for part in (older, held))
    return gains, selection.find_drifting(old, new)


def _spread_over(rows: Labelled, count: int = 2000) -> Labelled:
    return rows.take(np.arange(0, len(rows), max(1, len(rows) // count)))


def _sample(summaries: np.ndarray, rows: Labelled) -> Sample:
    """The rows carry their summaries too, for a network to read."""
    return Sample(summaries, replace(rows, examples=replace(rows.examples, summaries=summaries)))


def _start(task: Task, summarizer: Summarizer, train: Sample) -> Start | None:
    """What boosting starts from, if the label has classes and some summaries are linear scores."""
    if task.kind == "regression" or not len(summarizer.linear_scores):
        return None
    assert summarizer.columns is not None
    columns = np.searchsorted(summarizer.columns, summarizer.linear_scores)
    return fit_start(train.inputs, columns, train.rows.truth, train.rows.weights, exclusive=task.kind == "multiclass")


def _variants(description: Description, rows: Labelled, useful: np.ndarray, drifting: np.ndarray) -> list[Params]:
    """Each forest's parameters."""
    bins = np.full(len(useful), _COARSE_BINS)
    bins[useful[:_FINELY_BINNED]] = np.clip(len(rows) // _ROWS_PER_FINE_BIN, _COARSE_BINS, _FINE_BINS)
    size = _effective_size(description, rows)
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
            lean["learning_rate"] *= 2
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
    return _LARGE_FOREST if size > _LARGE else _SMALL_FOREST


def _heads(task: Task, place: int) -> int | None:
    """How many heads a forest has, or None for all. One forest is enough for the ends of a number's interval."""
    return 2 if place and task.kind == "regression" else None
