"""A fit from start to finish."""

from dataclasses import replace

import numpy as np
import polars as pl
import torch

from propsage import prediction, tasks
from propsage.bundle import NODE, Bundle, Held, Report, build_network
from propsage.config import choose_settings
from propsage.errors import DataError, Note, SettingError
from propsage.graph import NEVER, Graph
from propsage.progress import Watcher
from propsage.schema import Schema
from propsage.training.boosting import add_trees
from propsage.training.describe import describe
from propsage.training.job import Job
from propsage.training.leaks import remove_leaks
from propsage.training.loop import Labelled, train
from propsage.training.skeleton import Skeleton, build_skeleton


def fit(job: Job, notes: list[Note], watcher: Watcher) -> tuple[Bundle, Report]:
    """`notes` holds those from reading and discovery, and the report has them all."""
    settings = choose_settings(job.preset, job.changes)
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise SettingError("The setting device cannot be 'cuda', as torch finds no GPU here.")
    watcher.stage("Building the graph")
    built: list[Note] = []
    skeleton = build_skeleton(job, job.schema, settings.validation, built)
    schema = remove_leaks(skeleton, job.schema, job.insisted, notes)
    if schema != job.schema:
        skeleton = build_skeleton(job, schema, settings.validation, built := [])
    keys = _remembered_keys(job, schema, skeleton)
    watcher.stage("Partitioning and encoding")
    description, graph = describe(job, schema, skeleton, built)
    notes += built
    for note in notes:
        if note.kind == "warning":
            watcher.warn(note)

    everyone = Labelled(skeleton.examples, skeleton.truth)
    rows, held = everyone.take(skeleton.split.train), everyone.take(skeleton.split.validation)
    sampler = description.sampler(graph if skeleton.dated else _without_labels(graph, held.examples.nodes))
    network = build_network(description)
    runs = train(network, description, sampler, rows, held, job.epochs, watcher)

    watcher.stage("Scoring held-out rows")
    bundle = Bundle(description, network, graph, keys, job.logic)
    outputs, trees = prediction.run(bundle, graph, held.examples), None
    if description.settings.trees:
        bundle, outputs, trees = add_trees(bundle, rows, held, outputs, watcher)
    description, scores = bundle.description, tasks.activate(description.task, outputs)
    task = replace(
        description.task, threshold=settings.threshold or tasks.choose_threshold(description.task, scores, held.truth)
    )
    bundle = replace(bundle, description=replace(description, task=task))
    counts = np.bincount(graph.base.table, minlength=len(graph.layout.tables))
    return bundle, Report(
        target=job.target.place,
        task=task.kind,
        mode=description.settings.mode,
        split=skeleton.split.method,
        cutoff=description.spell_cutoff(),
        training_rows=len(rows.truth),
        validation=prediction.assess(task, scores, held.truth),
        test=_test(bundle, skeleton.test, notes),
        threshold=task.threshold if task.kind in ("binary", "multilabel") else None,
        nodes={
            table.name: int(count) for table, count in zip(graph.layout.tables, counts, strict=True) if not table.edges
        },
        edges=len(graph.edges.sources) - int(graph.layout.is_edge[graph.base.table[graph.edges.owners]].sum()) // 2,
        parameters=sum(weight.numel() for weight in network.parameters()),
        networks=runs,
        trees=trees,
        notes=tuple(dict.fromkeys(notes)),
    )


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
            raise DataError(
                f"{name}.{column} is the key, but the output needs that name for its own column. Rename it."
            )
    return keys


def _test(bundle: Bundle, frame: pl.DataFrame, notes: list[Note]) -> Held | None:
    """Test rows are asked about as any later question is. Their labels are read here and nowhere else."""
    if frame.is_empty():
        return None
    description = bundle.description
    questions = prediction.about_keys(description, bundle.graph, frame, "The labels file", [])
    labels = prediction.read_target(frame, description.schema, description.target, [])
    scores = tasks.activate(description.task, prediction.run(bundle, questions.graph, questions.examples))
    return prediction.assess(description.task, scores, description.task.truth(labels, description.target.place, notes))
