"""A fit from start to finish."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
import torch

from propsage import evaluation, scoring, tasks
from propsage.arrays import spool
from propsage.bundle import Bundle, Evaluation, NetworkRun, Part, Report, TreeRun, Weights
from propsage.errors import Note, worst_first
from propsage.progress import Watcher
from propsage.scoring import networks
from propsage.training import checkpoints, losses
from propsage.training.audit import audit
from propsage.training.boosting import Boosted, fit_trees, start_refit
from propsage.training.dataset import Dataset, build_dataset
from propsage.training.describe import describe, without_labels
from propsage.training.job import Job, NetworkJob
from propsage.training.leaks import remove_leaks
from propsage.training.loop import catch_up, choose_share, train, train_twins
from propsage.training.needs import check_needs
from propsage.training.planning import resolve_settings
from propsage.training.study import study
from propsage.trees import check_lightgbm, lightgbm_started

_SPLITS = {
    "time": "by time, with the newest rows held out",
    "random": "at random",
    "given": "as the labels file gives it",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class _Fitted:
    dataset: Dataset
    validated: Bundle  # what the validation rows are scored by
    final: Bundle  # the same, after any refit with those rows
    scores: np.ndarray  # of the validation rows
    networks: tuple[NetworkRun, ...]
    trees: TreeRun | None


def fit(job: Job, notes: list[Note], watcher: Watcher) -> tuple[Bundle, Report]:
    """Fit a model and report on it. `notes` holds those from reading and discovery, and the report has them all."""
    asked = job.settings.settings
    may_boost = asked.audit or (job.settings.epochs is None and (asked.trees or asked.study))
    with lightgbm_started() if may_boost else nullcontext(), job.cluster.kept_open():
        return _fit_and_report(job, notes, watcher)


def _fit_and_report(job: Job, notes: list[Note], watcher: Watcher) -> tuple[Bundle, Report]:
    check_needs(job, watcher)
    fitted = _fit(job, None, notes, watcher)
    bundle = fitted.final
    graph = bundle.graph
    description = bundle.description
    task = description.task
    dataset = fitted.dataset
    rows = dataset.rows.take(dataset.split.train)
    held = dataset.rows.take(dataset.split.validation)
    spool.release()
    watcher.stage("Writing the report")
    bundle = replace(
        bundle,
        profile=evaluation.fit_profile(description, graph, rows.then(held).examples, fitted.scores),
        baseline=evaluation.fit_baseline(bundle, held.examples),
    )
    categories = [graph.layout.tables[link.parent] for link in graph.layout.links if link.category]
    sizes = zip(graph.layout.tables, graph.count_rows().tolist(), strict=True)
    test = _test(bundle, dataset.test, notes)
    parts = {
        "training": evaluation.describe_part(description, rows.examples, rows.truth),
        "validation": evaluation.describe_part(description, held.examples, held.truth),
    }
    report = Report(
        target=description.question.text or description.question.place,
        question=job.problem.statement,
        task=task.kind,
        audit=audit(fitted.validated, dataset, fitted.scores, job.problem.hidden),
        mode=description.settings.mode,
        split=_SPLITS[dataset.split.method],
        cutoff=None if description.cutoff is None else description.spell_time(description.cutoff),
        training_rows=len(rows),
        parts=parts | ({"test": Part(test.rows, test.positives)} if test else {}),
        validation=evaluation.assess(fitted.validated, graph, held, fitted.scores),
        study=study(fitted.validated, bundle, rows, held, fitted.scores) if description.settings.study else None,
        node_state=evaluation.measure_node_state(fitted.validated, held.examples, held, fitted.scores)
        if description.settings.study
        else None,
        usual=evaluation.drift_reference(bundle, held.examples, fitted.scores),
        test=test,
        folds=tuple(_test_fold(job, fold, watcher) for fold in range(job.folds)),
        threshold=task.threshold if task.kind in ("binary", "multilabel") else None,
        base=evaluation.base_scores(bundle),
        nodes={table.name: size for table, size in sizes if not table.edges and table not in categories},
        edges=graph.count_edges(),
        parameters=sum(weight.numel() for weight in bundle.network.parameters()),
        networks=fitted.networks,
        trees=fitted.trees,
        refitted=bundle.weights is not fitted.validated.weights or bundle.trees != fitted.validated.trees,
        notes=tuple(worst_first(notes)),
    )
    checkpoints.clear(job.checkpoints)
    return replace(bundle, graph=description.question.to_remember(graph)), report


def _fit(job: Job, fold: int | None, notes: list[Note], watcher: Watcher) -> _Fitted:
    watcher.stage("Building the graph" if fold is None else f"Fold {fold + 1} of {job.folds}")
    dataset = _dataset_without_leaks(job, fold, notes)
    settings = resolve_settings(job, dataset, notes)
    keys = dataset.kept_keys(job.problem.frames)
    watcher.stage("Preparing the columns and links")
    description, graph = describe(job, dataset, settings, notes)
    for note in dict.fromkeys(notes):
        if note.kind == "warning" and fold is None:
            watcher.warn(note)
    if settings.trees or settings.study or settings.audit:
        check_lightgbm()

    split = dataset.split
    rows = dataset.rows.take(split.train)
    held = dataset.rows.take(split.validation)
    boosted = fit_trees(description, graph, rows, held, job.cluster, watcher) if settings.trees else None
    if boosted is not None and settings.summaries > len(boosted.gains):
        settings = settings.model_copy(update={"summaries": len(boosted.gains)})
        description = replace(description, settings=settings)
    refit = None
    if boosted is not None and settings.refit:  # it runs on the cores that the networks leave idle
        refit = start_refit(description, graph, boosted, rows, dataset.rows.take(split.gap), job.cluster)
    training_graph = graph if dataset.plan.dated else without_labels(graph, held.examples.nodes)
    network_job = NetworkJob(description, training_graph, rows, job.settings.epochs, job.checkpoints)
    if boosted is not None and settings.summaries:
        network_job = replace(network_job, rows=boosted.rows, trees=boosted.trees, gains=boosted.gains)
        held = boosted.held
    network, runs = job.cluster.together(partial(train, network_job, held), watcher)
    spool.release()

    watcher.stage("Scoring the validation rows")
    validated = Bundle(description, Weights.of(description, network), graph, keys, job.problem.logic)
    outputs = networks.run(network, description, graph, held.examples, embed=False).numpy()
    final = validated
    trees = None
    if boosted is not None:
        validated, outputs, trees = _blend(validated, boosted, outputs)
        final = validated
        if refit is not None and trees.share < 1 and settings.summaries:
            later = replace(network_job, graph=refit.graph, rows=refit.newest)
            final = replace(
                final, weights=Weights.of(description, job.cluster.together(partial(catch_up, later, network), watcher))
            )
        if refit is not None and trees.share:
            watcher.stage("Refitting the trees with the validation rows")
            final = refit.applied_to(final)
    if settings.twins and (trees is None or trees.share < 1):
        network_job = replace(network_job, graph=graph, rows=rows.then(held))
        twinned = job.cluster.together(partial(train_twins, network_job, network, runs), watcher)
        final = replace(final, weights=Weights.of(description, twinned))

    task = description.task
    if settings.calibrate:
        task = losses.calibrate(task, outputs, held.truth, held.weights)
    scores = tasks.activate(task, outputs)
    task = replace(task, threshold=tasks.choose_threshold(task, scores, held.truth, settings, notes))
    validated, final = (replace(one, description=replace(one.description, task=task)) for one in (validated, final))
    return _Fitted(dataset=dataset, validated=validated, final=final, scores=scores, networks=runs, trees=trees)


def _blend(bundle: Bundle, boosted: Boosted, outputs: np.ndarray) -> tuple[Bundle, np.ndarray, TreeRun]:
    """The model with its trees weighed against its networks, and its outputs on the validation rows."""
    description = bundle.description
    own = boosted.held_outputs
    share = choose_share(description.task, torch.from_numpy(own), torch.from_numpy(outputs), boosted.held)
    trees = replace(boosted.trees, share=share)
    _, score = tasks.headline(evaluation.judge(description, own, boosted.held))
    return replace(bundle, trees=trees), trees.blend(own, outputs), TreeRun(share, len(trees.columns), score)


def _dataset_without_leaks(job: Job, fold: int | None, notes: list[Note]) -> Dataset:
    """The dataset, built a second time if a column turns out to be the label in disguise."""
    building: list[Note] = []
    dataset = build_dataset(job, job.problem.schema, fold, building)
    schema = remove_leaks(dataset, job.problem.kept, notes)
    if schema != dataset.schema:
        building.clear()
        dataset = build_dataset(job, schema, fold, building)
    notes += building
    return dataset


def _test(bundle: Bundle, frame: pl.DataFrame, notes: list[Note]) -> Evaluation | None:
    """Test rows are asked about as any later question is. Their labels are read here and nowhere else."""
    if frame.is_empty():
        return None
    description = bundle.description
    asked = description.question.ask_keys(description.ingest_plan, bundle.graph, frame, "The labels file", [])
    return evaluation.evaluate(bundle, asked, frame, notes)


def _test_fold(job: Job, fold: int, watcher: Watcher) -> Evaluation:
    fitted = _fit(job, fold, [], watcher)
    bundle = fitted.final
    rows = fitted.dataset.rows.take(fitted.dataset.split.test)
    return evaluation.assess(bundle, bundle.graph, rows, scoring.score(bundle, bundle.graph, rows.examples))
