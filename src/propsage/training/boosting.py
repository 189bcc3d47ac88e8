"""Fits trees to the summaries, weighs them against the networks, and refits them with the newest rows."""

from dataclasses import replace

import numpy as np
import torch

from propsage import evaluation, tasks
from propsage.bundle import Bundle, TreeRun
from propsage.kernels.launch import threads
from propsage.progress import Watcher
from propsage.questions import Labelled
from propsage.training.forests import Sample, as_trees, grow
from propsage.training.loop import choose_share
from propsage.training.steps import draw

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
}


def add_trees(
    bundle: Bundle, rows: Labelled, gap: Labelled, held: Labelled, networks: np.ndarray, watcher: Watcher
) -> tuple[Bundle, Bundle, np.ndarray, TreeRun]:
    """The model with its trees, before and after any refit, and the former's outputs on the held-out rows."""
    description, task = bundle.description, bundle.description.task
    graph, summarizer = bundle.graph, description.summarizer
    rows = rows.take(np.arange(len(rows))[-description.settings.tree_rows :])
    common = _COMMON | {"seed": description.seed % 2**31, "min_data_in_leaf": min(20, max(2, len(rows) // 25))}
    variants, columns = [common, common | {"extra_trees": True}], list(range(len(summarizer.names)))
    watcher.stage("Summarising the newest rows around each example")
    if len(rows) > _LARGE:
        variants = [
            common | {"num_leaves": 63, "learning_rate": 0.06, "min_data_in_leaf": 100, "num_threads": threads()}
        ]
        sample = draw(rows, _LARGE, task, np.random.default_rng(description.seed))
        scout = grow(
            task, common | {"learning_rate": 0.1}, Sample(summarizer.summarize(graph, sample.examples), sample), 150
        )
        columns = np.sort(np.argsort(-scout.gains, kind="stable")[:_MOST_COLUMNS]).tolist()
    train, check = (Sample(summarizer.only(columns).summarize(graph, part.examples), part) for part in (rows, held))

    watcher.stage("Training trees")
    forests = [grow(task, variant, train, _MOST_ROUNDS, check) for variant in variants]
    trees = as_trees(forests, columns)
    alone = trees.outputs(check.inputs)
    trees = replace(trees, share=choose_share(task, torch.from_numpy(alone), torch.from_numpy(networks), held))
    judged = final = replace(bundle, trees=trees)
    if description.settings.refit and trees.share:
        watcher.stage("Refitting the trees with the validation rows")
        inputs = np.concatenate([train.inputs, summarizer.only(columns).summarize(graph, gap.examples), check.inputs])
        train = Sample(inputs, rows.then(gap).then(held))
        forests = [
            grow(task, variant, train, [count * 11 // 10 for count in forest.rounds])
            for variant, forest in zip(variants, forests, strict=True)
        ]
        if description.encoding.dated:
            description = replace(description, cutoff=int(train.rows.examples.times.max()))
        final = replace(bundle, description=description, trees=replace(as_trees(forests, columns), share=trees.share))
    score = tasks.headline(evaluation.judge(description, alone, held))[1]
    return judged, final, trees.blend(alone, networks), TreeRun(trees.share, len(trees.columns), score)
