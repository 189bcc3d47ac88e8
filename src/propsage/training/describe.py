"""Fits all that comes before the weights: what examples may see, the columns' encoders, and the partitions."""

from dataclasses import replace
from functools import partial

import numpy as np

from propsage import ingest
from propsage.arrays import spool
from propsage.bundle import Description
from propsage.config import Settings
from propsage.errors import Note, argument
from propsage.features import Encoding
from propsage.graph import ALWAYS, NEVER, WHENEVER, Graph, Visibility
from propsage.kernels.launch import meanwhile
from propsage.sampling import Scope
from propsage.training.dataset import Dataset
from propsage.training.job import Job
from propsage.training.reach import Reach
from propsage.trees import FAMILIES, Training, plan_summaries
from propsage.trees.word_scores import scored_tables


def describe(job: Job, dataset: Dataset, settings: Settings, notes: list[Note]) -> tuple[Description, Graph]:
    """The description, and the graph with its cells, partitions and labels."""
    layout = dataset.graph.layout
    question = dataset.question
    dated = dataset.plan.dated
    times = dataset.rows.examples.times[dataset.split.train]
    cutoff = int(times.max()) if dated else None
    visibility = Visibility(layout=layout, table=dataset.table, events=question.examples_are_events)
    reach = Reach(dataset.graph, visibility, WHENEVER if cutoff is None else cutoff + 1)
    until, partitions_after = partition_times(times) if dated else (None, ALWAYS)
    partitioned = Reach(dataset.graph, visibility.without_categories, reach.now if until is None else until + 1)
    partition_notes: list[Note] = []
    partitions = meanwhile(partial(partitioned.partitions, settings, job.seed, partition_notes))
    del partitioned

    readable = reach.rows
    spool.release()
    tables = dataset.graph.base.table[readable]
    fitted = {table: readable[tables == table] - np.int32(nodes[:1].sum()) for table, nodes in dataset.nodes.items()}
    paired = scored_tables(visibility) if settings.trees else set()
    example_times = times if dated else None
    encoding = ingest.fit_encoding(dataset.tables, fitted, layout, settings, example_times, dataset.tick, paired)
    graph = _with_values(dataset, encoding, notes)
    spool.release()

    used = reach.links
    visibility = replace(
        visibility,
        labels=_reads_labels(job, settings, dataset, notes),
        label_delay=dataset.label_delay,
        ignored=tuple(number for number, relation in enumerate(layout.relations) if relation.link not in used),
    )
    _note_unused(dataset, used, fitted, encoding, settings, notes)
    description = Description(
        schema=dataset.schema,
        question=question,
        task=dataset.task,
        preset=job.settings.preset,
        settings=settings,
        seed=job.seed,
        encoding=encoding,
        visibility=visibility,
        scope=_scope(settings, visibility, partitions_after),
        summaries=(),
        cutoff=cutoff,
        bookmark=job.problem.bookmark,
    )
    rows = dataset.rows.take(dataset.split.train)
    training = Training(
        context=description.summarizer.context,
        graph=graph,
        readable=readable,
        examples=rows.examples,
        truth=rows.truth,
        labels_allowed=settings.labels,
    )
    description = replace(description, summaries=plan_summaries(training, FAMILIES if settings.trees else FAMILIES[:1]))
    notes += [note for family in description.summaries for note in family.notes(training.context)]
    graph = description.summarizer.attach(graph, rows.examples, rows.truth)
    graph = graph.with_attached(partitions=partitions())
    notes += partition_notes
    spool.release()
    return description, graph


def partition_times(times: np.ndarray) -> tuple[int, int]:
    """The last time that METIS reads, and the time after which examples use its answer.

    A live row's partition comes from an older graph than its own. So that training rows meet the same rule,
    METIS reads the first half of them, and only the second half has partitions.
    """
    halfway = int(np.quantile(times, 0.5, method="lower"))
    return halfway, halfway


def without_labels(graph: Graph, nodes: np.ndarray) -> Graph:
    """A compacted graph in which no example sees the labels of these undated rows."""
    times = graph.base["label_time"].copy()
    times[nodes] = NEVER
    return graph.with_attached(label_time=times)


def _with_values(dataset: Dataset, encoding: Encoding, notes: list[Note]) -> Graph:
    plan = replace(dataset.plan, encoding=encoding, task=dataset.task)
    graph = ingest.attach_values(dataset.graph, dataset.tables, plan, notes)
    nodes = dataset.rows.examples.nodes
    if plan.labels is None:
        graph = ingest.with_labels(graph, nodes, dataset.rows.truth, dataset.task)
    # With times, a fold is later than every training row, and so is out of sight already.
    if len(dataset.split.test) and not plan.dated:
        graph = without_labels(graph, nodes[dataset.split.test])
    return graph


def _scope(settings: Settings, visibility: Visibility, partitions_after: int) -> Scope:
    if settings.mode == "whole":  # the furthest nodes that are read need their own neighbours, to vote
        return Scope(hops=settings.rounds + settings.reach + 1, whole_graph=True)
    # PropInit section IV-D: the rounds run inside the subgraph that was sampled for the layers.
    return Scope(
        hops=settings.reach or settings.rounds,
        whole_graph=False,
        fanout=settings.fanout if visibility.events else (settings.fanout[0], *settings.fanout),
        budget=settings.budget,
        partitions_after=partitions_after,
    )


def _reads_labels(job: Job, settings: Settings, dataset: Dataset, notes: list[Note]) -> bool:
    columns = dataset.plan.labels
    has_times = job.label_delay is not None or (columns is not None and columns.time is not None)
    if not settings.labels or not dataset.plan.dated or has_times:
        return settings.labels
    how = argument("label_delay", "30d")
    if columns is not None and columns.table in dataset.schema.tables:
        how = f"{argument('label_time', 'COLUMN')} or {how}"
    text = f"labels that come after the fit are not read, as it is not known when each comes. To use them, give {how}"
    notes.append(Note("warning", dataset.question.place, text))
    return False


def _note_unused(
    dataset: Dataset,
    used_links: set[int],
    fitted: dict[int, np.ndarray],
    encoding: Encoding,
    settings: Settings,
    notes: list[Note],
) -> None:
    layout = dataset.graph.layout
    for link in (at for at, link in enumerate(layout.links) if at not in used_links and not link.category):
        text = "no training example can reach such a link, so it is ignored"
        notes.append(Note("dropped", layout.link_name(link), text))
    encoded = {(encoder.table, encoder.column) for encoder in encoding.encoders}
    for rows in dataset.tables:
        table = layout.tables[rows.table]
        unread = [column for column in rows.columns if (rows.table, column) not in encoded]
        if not len(fitted[rows.table]):
            notes.append(Note("dropped", table.name, "no training example can reach a row of it", rows.height))
        elif unread and settings.features:
            text = f"no training example can read a value of {', '.join(unread)}"
            notes.append(Note("dropped", table.name, text, len(unread)))
