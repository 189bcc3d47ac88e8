"""Fits all that comes before the weights: what examples may see, the columns' encoders, and the partitions."""

from dataclasses import replace

import numpy as np
import torch

from propsage import construct, prediction
from propsage.arrays import spool
from propsage.bundle import Description, counts_steps
from propsage.config import Settings, choose_settings
from propsage.errors import Note, SettingError
from propsage.graph import ALWAYS, WHENEVER, Graph
from propsage.sampling import Scope, plan_survey
from propsage.schema import Schema
from propsage.training.boosting import MOST_CLASSES
from propsage.training.job import Job
from propsage.training.reach import Reach
from propsage.training.skeleton import Skeleton

# Nodes plus an eighth of the edges. Past this, hundreds of passes over the whole graph cost more than sampling.
_LARGEST_WHOLE = 120_000
_FEW_EXAMPLES = 400  # a network's luck then matters most, and on a small graph more of them cost little
_WORTH_A_GPU = 32_768  # examples in a step, times the width. Below it, launching kernels costs more than they save


def describe(job: Job, schema: Schema, skeleton: Skeleton, notes: list[Note]) -> tuple[Description, Graph]:
    """The description, and the graph with its cells, partitions and labels."""
    graph, layout = skeleton.graph, skeleton.graph.layout
    settings = _settle_mode(job, skeleton)
    train = skeleton.rows.examples.take(skeleton.split.train)
    cutoff = int(train.times.max()) if skeleton.dated else None
    seen = Reach(graph, skeleton.table, job.target.listed, WHENEVER if cutoff is None else cutoff + 1)
    until, parts_after = partition_times(train.times) if skeleton.dated else (cutoff, ALWAYS)
    parts = (seen if until is None else replace(seen, now=until + 1)).partitions(settings, job.seed, notes)

    readable, used = seen.rows, seen.links
    spool.release()
    tables = graph.base.table[readable]
    fitted = {table: readable[tables == table] - np.int32(nodes[:1].sum()) for table, nodes in skeleton.nodes.items()}
    tick = 1 if counts_steps(job.target.widen(schema)) else 1_000_000
    encoding = construct.fit_encoding(
        skeleton.tables, fitted, layout, settings, train.times if skeleton.dated else None, tick
    )
    graph = construct.with_cells(graph, skeleton.tables, encoding, notes)
    graph = Graph.frozen(layout, replace(graph.base, parts=parts), graph.index, graph.edges)
    spool.release()
    labelled = skeleton.rows
    graph = prediction.store_labels(graph, labelled.examples.nodes, labelled.truth, skeleton.known, skeleton.task, True)

    scope = Scope(
        table=skeleton.table,
        listed=job.target.listed,
        hops=_hops(settings),
        whole=settings.mode == "whole",
        fanout=() if settings.mode == "whole" else settings.fanout[:1] * job.target.listed + settings.fanout,
        budget=settings.budget,
        labels=_reads_labels(job, settings, skeleton.dated, notes),
        delay=skeleton.delay,
        ignored=tuple(number for number, relation in enumerate(layout.relations) if relation.link not in used),
        parts_after=parts_after,
    )
    _note_unused(
        skeleton,
        schema,
        used,
        fitted,
        {(encoder.table, encoder.column) for encoder in encoding.encoders},
        settings,
        notes,
    )
    description = Description(
        schema=schema,
        target=job.target,
        task=skeleton.task,
        preset=job.preset,
        settings=settings,
        seed=job.seed,
        layout=layout,
        encoding=encoding,
        scope=scope,
        survey=plan_survey(graph, scope, encoding, readable),
        cutoff=cutoff,
    )
    spool.release()
    return description, graph


def partition_times(times: np.ndarray) -> tuple[int, int]:
    """The last time that METIS reads, and the time after which examples use its answer.

    A live row's partition comes from an older graph than its own. So that training rows meet the same rule,
    METIS reads the first half of them, and only the second half has partitions.
    """
    halfway = int(np.quantile(times, 0.5, method="lower"))
    return halfway, halfway


def _settle_mode(job: Job, skeleton: Skeleton) -> Settings:
    mode, graph = choose_settings(job.preset, job.changes).mode, skeleton.graph
    if mode == "whole" and skeleton.dated:
        raise SettingError(
            f"The setting mode cannot be 'whole', as the examples of {job.target.table} have times and each must see "
            "only its own past. Leave it at 'auto'."
        )
    shared = not job.cluster.alone
    if shared and (mode == "whole" or choose_settings(job.preset, job.changes).device == "cuda"):
        raise SettingError(
            "Workers share out sampled batches on CPUs, so leave the settings mode and device at 'auto'."
        )
    if mode == "auto":
        nodes = np.sum(~graph.layout.is_edge[graph.base.table])
        mode = (
            "sampled" if shared or skeleton.dated or nodes + len(graph.edges.sources) / 8 > _LARGEST_WHOLE else "whole"
        )
    settings = choose_settings(job.preset, job.changes, len(skeleton.split.train) if mode == "sampled" else None)
    # A listed example is one hop from the row that it is about.
    fixed: dict[str, object] = {"mode": mode, "layers": settings.layers + job.target.listed}
    if skeleton.task.outputs > MOST_CLASSES:
        fixed["trees"] = False
    if job.epochs is not None:
        fixed |= dict.fromkeys(("blend", "trees", "refit", "study"), False)
    if mode != "whole" or not (settings.features and settings.reach and any(rows.columns for rows in skeleton.tables)):
        fixed["extremes"] = False
    if skeleton.dated or job.epochs is not None or not settings.refit:
        fixed["twins"] = 0
    elif len(skeleton.split.train) < _FEW_EXAMPLES and len(graph) < _LARGEST_WHOLE / 4 and "twins" not in job.changes:
        fixed["twins"] = 4
    if skeleton.task.kind != "binary" and (settings.review_rate or settings.target_precision or job.target.amount):
        raise SettingError(
            f"review_rate, target_precision and --amount are for a yes/no target, and {job.target.place} is not one."
        )
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise SettingError("The setting device cannot be 'cuda', as torch finds no GPU here.")
    if settings.device == "auto":
        heavy = mode == "whole" or settings.batch_size * settings.width >= _WORTH_A_GPU
        fixed["device"] = "cuda" if heavy and not shared and torch.cuda.is_available() else "cpu"
    return settings.model_copy(update=fixed)


def _hops(settings: Settings) -> int:
    if settings.mode == "whole":  # the furthest nodes that are read need their own neighbours, to vote
        return settings.rounds + settings.reach + 1
    # PropInit section IV-D: the rounds run inside the subgraph that was sampled for the layers.
    return settings.reach or settings.rounds


def _reads_labels(job: Job, settings: Settings, dated: bool, notes: list[Note]) -> bool:
    if settings.labels and dated and job.target.label_time is None and job.label_delay is None:
        how = "--label-delay 30d" if job.target.examples else "--label-time COLUMN or --label-delay 30d"
        text = f"neighbours' labels are off, as it is not known when each became known. To turn them on, give {how}"
        notes.append(Note("warning", job.target.place, text))
        return False
    return settings.labels


def _note_unused(
    skeleton: Skeleton,
    schema: Schema,
    used: set[int],
    fitted: dict[int, np.ndarray],
    encoded: set[tuple[int, str]],
    settings: Settings,
    notes: list[Note],
) -> None:
    layout = skeleton.graph.layout
    for link in sorted(set(range(len(layout.links))) - used):
        notes.append(
            Note("dropped", layout.link_name(link), "no training example can reach such a link, so it is ignored")
        )
    overwritten = []
    for rows in skeleton.tables:
        name = layout.tables[rows.table].name
        unread = [column for column in rows.columns if (rows.table, column) not in encoded]
        if not len(fitted[rows.table]):
            notes.append(Note("dropped", name, "no training example can reach a row of it", len(rows)))
        elif unread and settings.features:
            notes.append(
                Note("dropped", name, f"no training example can read a value of {', '.join(unread)}", len(unread))
            )
        if (
            skeleton.dated
            and not layout.tables[rows.table].dated
            and len(unread) < len(rows.columns)
            and name in schema.tables
        ):
            overwritten.append(name)
    if overwritten:
        text = "rows have no time, so every example sees today's values. Ignore any column that changes after the event"
        notes.append(Note("warning", ", ".join(overwritten), text))
