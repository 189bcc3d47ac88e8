"""A fit from start to finish."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from propsage import prediction, tasks
from propsage.arrays import spool
from propsage.arrays.ragged import count
from propsage.bundle import NODE, Bundle, Held, Report, Run, TreeRun, Weights
from propsage.errors import DataError, Note
from propsage.graph import NEVER, Graph
from propsage.progress import Watcher
from propsage.schema import Schema
from propsage.training import checkpoints, losses
from propsage.training.boosting import add_trees
from propsage.training.describe import describe
from propsage.training.job import Job, Lesson
from propsage.training.leaks import remove_leaks
from propsage.training.loop import train, train_twins
from propsage.training.needs import check_needs
from propsage.training.skeleton import Skeleton, build_skeleton, examples_are_apart
from propsage.training.study import study

# Where examples share nothing, no neighbour has a label, and a partition could only tell which example a node is in.
_WHEN_APART = {"labels": False, "partitions": 1, "rounds": 0}


@dataclass(frozen=True, eq=False)
class _Fitted:
    skeleton: Skeleton
    judged: Bundle  # what the validation rows are scored by
    final: Bundle  # the same, after any refit
    scores: np.ndarray  # of the validation rows
    networks: tuple[Run, ...]
    trees: TreeRun | None


def fit(job: Job, notes: list[Note], watcher: Watcher) -> tuple[Bundle, Report]:
    """`notes` holds those from reading and discovery, and the report has them all."""
    check_needs(job, watcher)
    fitted = _fit(job, None, notes, watcher)
    bundle, skeleton, graph = fitted.final, fitted.skeleton, fitted.final.graph
    description, task = bundle.description, bundle.description.task
    rows, held = skeleton.rows.take(skeleton.split.train), skeleton.rows.take(skeleton.split.validation)
    spool.release()
    watcher.stage("Writing the report")
    counts = count(graph.base.table, len(graph.layout.tables)).tolist()
    report = Report(
        target=job.target.place,
        task=task.kind,
        mode=description.settings.mode,
        split=skeleton.split.method,
        cutoff=None if description.cutoff is None else description.spell_time(description.cutoff),
        training_rows=len(rows),
        validation=prediction.assess(fitted.judged, graph, held, fitted.scores),
        study=study(fitted.judged, rows, held, fitted.scores) if description.settings.study else None,
        usual=prediction.usual(description, graph, held.examples, fitted.scores),
        test=_test(bundle, skeleton.test, notes),
        folds=tuple(_test_fold(job, fold, watcher) for fold in range(job.folds)),
        threshold=task.threshold if task.kind in ("binary", "multilabel") else None,
        nodes={table.name: size for table, size in zip(graph.layout.tables, counts, strict=True) if not table.edges},
        edges=graph.count_edges(),
        parameters=sum(weight.numel() for weight in bundle.network.parameters()),
        networks=fitted.networks,
        trees=fitted.trees,
        refitted=fitted.final.weights is not fitted.judged.weights or fitted.final.trees != fitted.judged.trees,
        notes=tuple(dict.fromkeys(notes)),
    )
    checkpoints.clear(job.checkpoints)
    return bundle, report


def _fit(job: Job, fold: int | None, notes: list[Note], watcher: Watcher) -> _Fitted:
    watcher.stage("Building the graph" if fold is None else f"Fold {fold + 1} of {job.folds}")
    built: list[Note] = []
    skeleton = build_skeleton(job, job.schema, fold, built)
    schema = remove_leaks(skeleton, job.schema, job.insisted, notes)
    if schema != job.schema:
        skeleton = build_skeleton(job, schema, fold, built := [])
    if job.may_be_apart and job.preset is None and examples_are_apart(skeleton):
        job = replace(job, changes={**_WHEN_APART, **job.changes})
        notes.append(Note("guessed", job.target.place, "no path joins two examples, so labels and partitions are off"))
    keys = _remembered_keys(job, schema, skeleton)
    watcher.stage("Partitioning and encoding")
    description, graph = describe(job, schema, skeleton, built)
    notes += built
    for note in notes:
        if note.kind == "warning" and fold is None:
            watcher.warn(note)

    rows, held = skeleton.rows.take(skeleton.split.train), skeleton.rows.take(skeleton.split.validation)
    hidden = graph if skeleton.dated else _without_labels(graph, held.examples.nodes)
    lesson = Lesson(description, hidden, rows, job.epochs, job.checkpoints)
    network, runs = job.cluster.together(partial(train, lesson, held), watcher)
    spool.release()

    watcher.stage("Scoring held-out rows")
    judged = final = Bundle(description, Weights.of(description, network), graph, keys, job.logic)
    outputs, trees = prediction.run(judged, graph, held.examples), None
    if description.settings.trees:
        judged, final, outputs, trees = add_trees(judged, rows, held, outputs, watcher)
    if description.settings.twins and (trees is None or trees.share < 1):
        lesson = replace(lesson, graph=graph, rows=rows.then(held))
        twinned = job.cluster.together(partial(train_twins, lesson, network, runs), watcher)
        final = replace(final, weights=Weights.of(description, twinned))
    task = description.task
    if description.settings.calibrate:
        task = losses.calibrate(task, outputs, held.truth, held.weights)
    scores = tasks.activate(task, outputs)
    task = replace(task, threshold=tasks.choose_threshold(task, scores, held.truth, description.settings, notes))
    judged, final = (replace(bundle, description=replace(bundle.description, task=task)) for bundle in (judged, final))
    return _Fitted(skeleton, judged, final, scores, runs, trees)


def _without_labels(graph: Graph, nodes: np.ndarray) -> Graph:
    known = graph.base.known.copy()
    known[nodes] = NEVER
    return replace(graph, base=replace(graph.base, known=known))


def _remembered_keys(job: Job, schema: Schema, skeleton: Skeleton) -> pl.DataFrame:
    name, key = prediction.subject(schema, job.target.table, job.target.examples)
    keys = prediction.keyed_nodes(skeleton.graph, job.frames, skeleton.nodes, schema, name, key)
    keys = pl.DataFrame(schema={NODE: pl.Int32}) if keys is None else keys
    for column in {*keys.columns, *key}:
        if column in ("prediction", "probability") or column.startswith(("probability_", "vector_")):
            raise DataError(f"{name}.{column} is the key, but the output needs that name for a column. Rename it.")
    return keys


def _test(bundle: Bundle, frame: pl.DataFrame, notes: list[Note]) -> Held | None:
    """Test rows are asked about as any later question is. Their labels are read here and nowhere else."""
    if frame.is_empty():
        return None
    return prediction.evaluate(
        bundle, prediction.about_keys(bundle.description, bundle.graph, frame, "The labels file", []), frame, notes
    )


def _test_fold(job: Job, fold: int, watcher: Watcher) -> Held:
    fitted = _fit(job, fold, [], watcher)
    bundle, rows = fitted.final, fitted.skeleton.rows.take(fitted.skeleton.split.fold)
    scores = tasks.activate(bundle.description.task, prediction.run(bundle, bundle.graph, rows.examples))
    return prediction.assess(bundle, bundle.graph, rows, scores)
