"""Fits trees to the window summaries, weighs them against the networks, and refits them with the newest rows."""

from concurrent.futures import Future
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from propsage import tasks
from propsage.bundle import Bundle, Description, TreeRun
from propsage.kernels.launch import threads
from propsage.progress import Watcher
from propsage.questions import Labelled
from propsage.training.loop import choose_share
from propsage.training.steps import draw
from propsage.trees import Booster, Summarizer, Trees, boost

MOST_CLASSES = 16  # each class costs a forest
_LARGE = 30_000  # past this many rows, one forest of larger trees reads only the most useful summaries
_MOST_COLUMNS = 128
_WORTH_THREADS = 10_000_000  # values
_MOST_ROUNDS = 1000

_COMMON = {
    "learning_rate": 0.04,
    "num_leaves": 15,
    "feature_fraction": 0.3,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


def add_trees(
    bundle: Bundle, rows: Labelled, gap: Labelled, held: Labelled, networks: np.ndarray, watcher: Watcher
) -> tuple[Bundle, Bundle, np.ndarray, TreeRun]:
    """The model with its trees, before and after any refit, and the former's outputs on the held-out rows."""
    description, task = bundle.description, bundle.description.task
    graph, summarizer = bundle.graph, description.summarizer
    rows = _newest(rows, description.settings.tree_rows)
    common = _settings(description) | {"min_data_in_leaf": min(20, max(2, len(rows) // 25))}
    variants, columns = [common, common | {"extra_trees": True}], list(range(len(summarizer.names)))
    watcher.stage("Summarising the newest rows around each example")
    if len(rows) > _LARGE:
        variants = [common | {"num_leaves": 63, "learning_rate": 0.06, "min_data_in_leaf": 100}]
        sample = draw(rows, _LARGE, task, np.random.default_rng(description.seed))
        scouts = _boost(
            common | {"learning_rate": 0.1}, task, summarizer.summarize(graph, sample.examples), sample, 150
        )
        gains = np.sum([scout.result().gains for scout in scouts], 0)
        columns = np.sort(np.argsort(-gains, kind="stable")[:_MOST_COLUMNS]).tolist()
    train, check = (summarizer.only(columns).summarize(graph, part.examples) for part in (rows, held))

    watcher.stage("Training trees")
    forests = [_boost(variant, task, train, rows, _MOST_ROUNDS, (check, held)) for variant in variants]
    trees = Trees(1.0, tuple(columns), _as_text(forests))
    alone = trees.outputs(check)
    trees = replace(trees, share=choose_share(task, torch.from_numpy(alone), torch.from_numpy(networks), held))
    judged = final = replace(bundle, trees=trees)
    if description.settings.refit and trees.share:
        watcher.stage("Refitting the trees with the validation rows")
        train = np.concatenate([train, summarizer.only(columns).summarize(graph, gap.examples), check])
        rows = rows.then(gap).then(held)
        rounds = (max(booster.result().best_iteration for booster in forest) * 11 // 10 for forest in forests)
        forests = [_boost(variant, task, train, rows, count) for variant, count in zip(variants, rounds, strict=True)]
        later = (
            replace(description, cutoff=int(rows.examples.times.max())) if description.encoding.dated else description
        )
        final = replace(bundle, description=later, trees=replace(trees, forests=_as_text(forests)))
    score = tasks.headline(task, tasks.activate(task, alone), held.truth)[1]
    return (
        judged,
        final,
        trees.blend(alone, networks),
        TreeRun(trees.share, len(trees.columns), score),
    )


def plain_trees(bundle: Bundle, summarizer: Summarizer, rows: Labelled, held: Labelled) -> np.ndarray:
    """The held-out outputs of one forest, for comparison."""
    description = bundle.description
    rows = draw(rows, 2 * _LARGE, description.task, np.random.default_rng(description.seed))
    train, check = (summarizer.summarize(bundle.graph, part.examples) for part in (rows, held))
    settings = _settings(description) | {"learning_rate": 0.1, "feature_fraction": 0.8}
    return Trees(1.0, (), _as_text([_boost(settings, description.task, train, rows, 300, (check, held))])).outputs(
        check
    )


def _newest(rows: Labelled, count: int) -> Labelled:
    return rows.take(np.arange(len(rows))[-count:])


def _settings(description: Description) -> dict[str, Any]:
    task = description.task
    objective = {"multiclass": "multiclass", "regression": "l1"}.get(task.kind, "binary")
    classes = task.outputs if task.kind == "multiclass" else 1
    # Without a bound on a leaf's step, a few rare positives throw their leaves far out.
    bound = 2 if task.kind == "binary" and min(task.prior[0], 1 - task.prior[0]) < 0.05 else 0
    own = {"objective": objective, "num_class": classes, "max_delta_step": bound}
    return _COMMON | own | {"seed": description.seed % 2**31}


def _boost(
    settings: dict[str, Any],
    task: tasks.Task,
    inputs: np.ndarray,
    rows: Labelled,
    rounds: int,
    check: tuple[np.ndarray, Labelled] | None = None,
) -> list[Future[Booster]]:
    """One booster, or one per class of a multi-label task. With rows to `check` on, each stops when it is best."""
    # OpenMP's threads spin between small steps, which on a busy machine makes a small fit many times slower.
    settings = settings | {"num_threads": threads() if inputs.size > _WORTH_THREADS else 1}

    def labels(rows: Labelled, output: int) -> np.ndarray:
        return rows.truth.argmax(1) if task.kind == "multiclass" else rows.truth[:, output].copy()

    def weights(rows: Labelled) -> np.ndarray:
        return rows.weights / (rows.weights.mean() or 1)

    return [
        boost(
            settings,
            inputs,
            labels(rows, output),
            rounds,
            weights=weights(rows),
            check=(check[0], labels(check[1], output), weights(check[1]), None) if check else None,
        )
        for output in range(task.outputs if task.kind == "multilabel" else 1)
    ]


def _as_text(forests: list[list[Future[Booster]]]) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(booster.result().text for booster in forest) for forest in forests)
