"""A fit from start to finish."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from propsage import evaluation, scoring, tasks
from propsage.arrays import spool
from propsage.bundle import Bundle, Evaluation, Part, Report, Weights
from propsage.errors import Note, worst_first
from propsage.progress import Watcher
from propsage.training.audit import audit
from propsage.training.blending import Blended, train_and_blend
from propsage.training.calibration import calibrate
from propsage.training.dataset import Dataset, build_dataset
from propsage.training.describe import describe
from propsage.training.job import Job
from propsage.training.leaks import remove_leaks
from propsage.training.needs import check_needs
from propsage.training.planning import resolve_settings
from propsage.training.study import own_columns_score, study
from propsage.trees import check_lightgbm, lightgbm_started

_SPLITS = {
    "time": "by time, with the newest rows held out",
    "random": "at random",
    "given": "as the labels file gives it",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class _Fitted:
    dataset: Dataset
    blended: Blended
    task: tasks.Task  # with its calibration and its threshold
    scores: np.ndarray  # of the validation rows

    def validated(self) -> Bundle:
        """The model that the validation rows are scored by."""
        return self._calibrated(self.blended.validated)

    def final(self) -> Bundle:
        """The same after any refit with those rows, which it waits for."""
        return self._calibrated(self.blended.final())

    def _calibrated(self, bundle: Bundle) -> Bundle:
        return replace(bundle, description=replace(bundle.description, task=self.task))


def fit(job: Job, notes: list[Note], watcher: Watcher) -> tuple[Bundle, Report]:
    """Fit a model and report on it. `notes` holds those from reading and discovery, and the report has them all."""
    asked = job.settings.settings
    may_boost = asked.audit or (job.settings.epochs is None and (asked.trees or asked.study))
    with lightgbm_started() if may_boost else nullcontext(), job.cluster.kept_open():
        return _fit_and_report(job, notes, watcher)


def _fit_and_report(job: Job, notes: list[Note], watcher: Watcher) -> tuple[Bundle, Report]:
    check_needs(job, watcher)
    fitted = _fit(job, None, notes, watcher)
    dataset = fitted.dataset
    scores = fitted.scores
    rows = dataset.rows.take(dataset.split.train)
    held = dataset.rows.take(dataset.split.validation)
    spool.release()

    watcher.stage("Checking the validation figures")
    validated = fitted.validated()
    is_studied = validated.description.settings.study
    audited = audit(validated, dataset, scores, job.problem.hidden, fitted.blended.samples)
    validation = evaluation.assess(validated, validated.graph, held, scores)
    own_columns = own_columns_score(validated, rows, held) if is_studied else None
    node_state = evaluation.measure_node_state(validated, held.examples, held, scores) if is_studied else None
    spool.release()

    bundle = fitted.final()
    watcher.stage("Writing the report")
    graph = bundle.graph
    description = bundle.description
    task = description.task
    examples = dataset.rows.examples.take(np.concatenate([dataset.split.train, dataset.split.held_out]))
    bundle = replace(
        bundle,
        profile=evaluation.fit_profile(description, graph, examples, scores),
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
        audit=audited,
        mode=description.settings.mode,
        split=_SPLITS[dataset.split.method],
        cutoff=None if description.cutoff is None else description.spell_time(description.cutoff),
        training_rows=len(rows),
        parts=parts | ({"test": Part(test.rows, test.positives)} if test else {}),
        validation=validation,
        study=study(bundle, held, scores, own_columns) if is_studied else None,
        node_state=node_state,
        usual=evaluation.drift_reference(bundle, held.examples, scores),
        test=test,
        folds=tuple(_test_fold(job, fold, watcher) for fold in range(job.folds)),
        threshold=task.threshold if task.kind in ("binary", "multilabel") else None,
        base=evaluation.base_scores(bundle),
        nodes={table.name: size for table, size in sizes if not table.edges and table not in categories},
        edges=graph.count_edges(),
        parameters=sum(weight.numel() for weight in bundle.network.parameters()),
        networks=fitted.blended.networks,
        trees=fitted.blended.trees,
        refitted=bundle.weights is not validated.weights or bundle.trees != validated.trees,
        notes=tuple(worst_first(notes)),
    )
    from propsage.training import checkpoints  # which needs torch, so not before the trees have started

    checkpoints.clear(job.checkpoints)
    spool.release()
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

    untrained = Bundle(description, Weights(description, b""), graph, keys, job.problem.logic)
    blended = train_and_blend(job, dataset, untrained, watcher)
    held = dataset.rows.take(dataset.split.validation)
    task = description.task
    if settings.calibrate:
        task = calibrate(task, blended.outputs, held.truth, held.weights)
    scores = tasks.activate(task, blended.outputs)
    task = replace(task, threshold=tasks.choose_threshold(task, scores, held.truth, settings, notes))
    return _Fitted(dataset=dataset, blended=blended, task=task, scores=scores)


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
    bundle = fitted.final()
    rows = fitted.dataset.rows.take(fitted.dataset.split.test)
    return evaluation.assess(bundle, bundle.graph, rows, scoring.score(bundle, bundle.graph, rows.examples))
