"""Fits trees to the window summaries, weighs them against the networks, and refits them with the newest rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from propsage import prediction, tasks
from propsage.bundle import Bundle, TreeRun
from propsage.kernels.launch import threads
from propsage.progress import Watcher
from propsage.training.loop import Labelled, choose_share
from propsage.trees import Trees

_MOST_ROWS = 400_000  # the newest, for training and for validation alike
_LARGE = 30_000  # past this many rows, one forest of larger trees reads only the most useful summaries
_MOST_COLUMNS = 128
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
    bundle: Bundle, rows: Labelled, held: Labelled, networks: Tensor, watcher: Watcher
) -> tuple[Bundle, Tensor, TreeRun]:
    """The model with its trees, and its outputs on the held-out rows from before any refit."""
    description, task = bundle.description, bundle.description.task
    summarizer, rows = description.summarizer(bundle.graph), _newest(rows, _MOST_ROWS)
    common = _COMMON | _objective(task) | {"seed": description.seed % 2**31, "num_threads": threads()}
    variants, columns = [common, common | {"extra_trees": True}], None
    watcher.stage("Summarising the newest rows around each example")
    if len(rows.truth) > _LARGE:
        variants = [common | {"num_leaves": 63, "learning_rate": 0.06, "min_data_in_leaf": 100}]
        sample = rows.take(np.linspace(0, len(rows.truth) - 1, _LARGE).astype(np.int64))
        inputs = prediction.summarize(summarizer, sample.examples)
        gains = sum(
            _boost(common | {"learning_rate": 0.1}, inputs, label, 150).feature_importance("gain")
            for label in _labels(task, sample)
        )
        columns = np.sort(np.argsort(-np.asarray(gains), kind="stable")[:_MOST_COLUMNS]).tolist()
    train, check = (prediction.summarize(summarizer, part.examples, columns) for part in (rows, held))

    watcher.stage("Training trees")
    pairs = list(zip(_labels(task, rows), _labels(task, held), strict=True))
    forests = [
        [_boost(variant, train, label, _MOST_ROUNDS, (check, answer)) for label, answer in pairs]
        for variant in variants
    ]
    trees = Trees(1.0, tuple(range(train.shape[1]) if columns is None else columns), _as_text(forests))
    alone = torch.from_numpy(trees.outputs(check))
    trees = replace(trees, share=choose_share(task, alone, networks, held.truth))
    score = tasks.headline(task, tasks.activate(task, alone), held.truth)[1]

    refitted = description.settings.refit and trees.share > 0
    if refitted:
        watcher.stage("Refitting the trees with the validation rows")
        train = np.concatenate([train, check])
        forests = [
            [
                _boost(variant, train, np.concatenate(pair), booster.best_iteration * 11 // 10)
                for pair, booster in zip(pairs, forest, strict=True)
            ]
            for variant, forest in zip(variants, forests, strict=True)
        ]
        trees = replace(trees, forests=_as_text(forests))
        description = replace(description, cutoff=int(max(rows.examples.times.max(), held.examples.times.max())))
    run = TreeRun(trees.share, len(trees.columns), score, refitted)
    return replace(bundle, description=description, trees=trees), networks.lerp(alone, trees.share), run


def _newest(rows: Labelled, count: int) -> Labelled:
    return rows.take(np.arange(len(rows.truth))[-count:])


def _objective(task: tasks.Task) -> dict[str, Any]:
    if task.kind == "multiclass":
        return {"objective": "multiclass", "num_class": task.outputs}
    return {"objective": "l1" if task.kind == "regression" else "binary"}


def _labels(task: tasks.Task, rows: Labelled) -> list[np.ndarray]:
    """One array for each booster."""
    return [rows.truth.argmax(1)] if task.kind == "multiclass" else list(rows.truth.T.copy())


def _boost(
    settings: dict[str, Any],
    inputs: np.ndarray,
    label: np.ndarray,
    rounds: int,
    check: tuple[np.ndarray, np.ndarray] | None = None,
) -> Any:
    import lightgbm

    data = lightgbm.Dataset(inputs, label)
    if check is None:
        return lightgbm.train(settings, data, rounds)
    return lightgbm.train(
        settings, data, rounds, [data.create_valid(*check)], callbacks=[lightgbm.early_stopping(50, verbose=False)]
    )


def _as_text(forests: list[list[Any]]) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(booster.model_to_string() for booster in forest) for forest in forests)
