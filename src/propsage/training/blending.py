"""Trains a model's trees and its networks, weighs one against the other, and refits both with the validation rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from propsage import evaluation, tasks
from propsage.arrays import spool
from propsage.bundle import Bundle, NetworkRun, TreeRun, Weights
from propsage.progress import Watcher
from propsage.scoring import run_networks
from propsage.training.boosting import Boosted, start_trees
from propsage.training.dataset import Dataset
from propsage.training.describe import without_labels
from propsage.training.drawing import draw
from propsage.training.job import Job, NetworkJob
from propsage.training.refit import start_refit
from propsage.training.selection import Samples

_TRIAL_ROWS = 8192  # validation rows on which a network must add to the trees, before it scores many more


@dataclass(frozen=True, kw_only=True, eq=False)
class Blended:
    validated: Bundle  # the model that has not seen the validation rows
    outputs: np.ndarray  # its own, on those rows
    final: Callable[[], Bundle]  # waits for any refit, whose trees may still be growing
    networks: tuple[NetworkRun, ...]
    trees: TreeRun | None
    samples: Samples | None  # from which the trees' summaries were chosen


def train_and_blend(job: Job, dataset: Dataset, untrained: Bundle, watcher: Watcher) -> Blended:
    description = untrained.description
    settings = description.settings
    graph = untrained.graph
    rows = dataset.rows.take(dataset.split.train)
    held = dataset.rows.take(dataset.split.validation)
    boosted = start_trees(description, graph, rows, held, job.cluster, watcher) if settings.trees else None
    from propsage.training import loop  # and with it torch, while the trees grow

    if boosted is not None and settings.summaries > len(boosted.choice.columns):
        settings = settings.model_copy(update={"summaries": len(boosted.choice.columns)})
        description = replace(description, settings=settings)
    training_graph = graph if dataset.plan.dated else without_labels(graph, held.examples.nodes)
    network_job = NetworkJob(description, training_graph, rows, job.settings.epochs, job.checkpoints)
    if boosted is not None and settings.summaries:
        network_job = replace(network_job, rows=boosted.rows, gains=boosted.choice.gains)
        held = boosted.held
    spool.release()
    network = loop.warmed_up(network_job)
    spool.release()

    refit = None
    if boosted is not None and settings.refit:  # it runs on the cores that the rest of the fit leaves idle
        refit = start_refit(description, graph, boosted, dataset, job.cluster)
    if boosted is not None and settings.summaries:
        network_job = replace(network_job, trees=boosted.trees)
    network, runs = job.cluster.together(partial(loop.train, network_job, network, held), watcher)
    spool.release()

    watcher.stage("Scoring the validation rows")
    validated = replace(untrained, description=description, weights=Weights.of(description, network))
    trees = None
    if boosted is None:
        outputs = run_networks(validated, graph, held.examples)
    else:
        validated, outputs, trees = _with_trees(validated, boosted)
    uses_networks = trees is None or trees.share < 1

    final = validated
    if refit is not None and uses_networks and settings.summaries:
        later = replace(network_job, graph=refit.graph, rows=refit.newest())
        network = job.cluster.together(partial(loop.catch_up, later, network), watcher)
        final = replace(final, weights=Weights.of(description, network))
    if settings.twins and uses_networks:
        later = replace(network_job, graph=graph, rows=rows.then(held))
        network = job.cluster.together(partial(loop.train_twins, later, network, runs), watcher)
        final = replace(final, weights=Weights.of(description, network))

    def finish() -> Bundle:
        if refit is None or trees is None or not trees.share:
            return final
        watcher.stage("Refitting the trees with the validation rows")
        return refit.applied_to(final)

    samples = None if boosted is None else boosted.samples
    return Blended(validated=validated, outputs=outputs, final=finish, networks=runs, trees=trees, samples=samples)


def _with_trees(bundle: Bundle, boosted: Boosted) -> tuple[Bundle, np.ndarray, TreeRun]:
    """The model with its trees weighed against its networks, and its outputs on the validation rows."""
    from propsage.training.shares import choose_share

    description = bundle.description
    held = boosted.held
    trees = boosted.trees
    assert held.examples.summaries is not None
    outputs = trees.outputs(held.examples.summaries)
    _, score = tasks.headline(evaluation.judge(description, outputs, held))
    if _may_add_to_trees(bundle, boosted):
        of_networks = run_networks(bundle, bundle.graph, held.examples)
        trees = replace(trees, share=choose_share(description.task, outputs, of_networks, held))
        outputs = trees.blend(outputs, of_networks)
    return replace(bundle, trees=trees), outputs, TreeRun(trees.share, len(trees.columns), score)


def _may_add_to_trees(bundle: Bundle, boosted: Boosted) -> bool:
    """False if there are many validation rows, and on a sample of them the trees do best alone."""
    from propsage.training.shares import best_share

    description = bundle.description
    if description.scope.whole_graph or len(boosted.held) <= 2 * _TRIAL_ROWS:
        return True
    rows = draw(boosted.held, _TRIAL_ROWS, description.task, np.random.default_rng(description.seed))
    assert rows.examples.summaries is not None
    of_trees = boosted.trees.outputs(rows.examples.summaries)
    return best_share(description.task, of_trees, run_networks(bundle, bundle.graph, rows.examples), rows) < 1
