"""What a ranker learns from: the graph with its values, the examples and their split, and their candidates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from propsage import ingest, tasks, values
from propsage.arrays import spool
from propsage.bundle import Bundle, RankerDescription, Weights
from propsage.errors import DataError, Note, SettingError, argument
from propsage.features import empty_graph
from propsage.graph import WHENEVER, Visibility, plan_layout
from propsage.ingest import IngestPlan, Parsed, Received
from propsage.questions import RankingQuestion, keyed_nodes
from propsage.questions.ranking import ANSWER_COLUMNS
from propsage.ranking import Draw, Linked, Split
from propsage.ranking.planning import note_unread, plan_ranker
from propsage.sampling import Scope
from propsage.schema import STEPS
from propsage.training import split as splitting
from propsage.training.job import Job

_FEWEST_EXAMPLES = 3


def prepare(job: Job, draw: Draw, notes: list[Note]) -> tuple[Bundle, Split]:
    """A model with all but its candidates' quotas and its trees, and the examples to learn those from."""
    problem = job.problem
    question = problem.question
    assert isinstance(question, RankingQuestion)
    schema = question.graph_schema(problem.schema)
    layout = plan_layout(schema, nodes=schema.tables)
    reading = question.reading(layout)
    plan = question.adapt(IngestPlan(schema=schema, layout=layout, dated=reading.is_dated))
    by_nearness = sorted(schema.tables.items(), key=lambda named: named[0] != question.item_path[0].table)
    formats = {f"{name}.{table.time}": table.formats.get(table.time) for name, table in by_nearness if table.time}
    clock = values.common_clock(formats, dated=reading.is_dated)
    if job.label_delay is not None:
        if not reading.is_dated:
            raise SettingError(f"{argument('label_delay')} needs the rows of {question.table} to have times.")
        reading = reading.model_copy(update={"delay": values.parse_delay(job.label_delay, clock)})

    tables = ingest.parse_tables(problem.frames, plan, problem.versions, notes)
    graph, nodes = ingest.add_tables(empty_graph(layout), tables, plan, notes)
    ingest.note_links(graph, tables, nodes, problem.schema.tables, notes)
    built = Received(graph.compacted(), problem.frames, nodes)
    del graph
    split = _split(
        question, question.learning_examples(built, plan, problem.labelled, draw), draw, reading.delay, notes
    )

    times = np.concatenate([one.examples.times for one in split.training])
    now = int(times.max()) + 1 if reading.is_dated else WHENEVER
    fitted = {rows.table: _readable(built, rows, now) for rows in tables}
    settings = job.settings.settings
    tick = 1 if clock == STEPS else 1_000_000
    encoding = ingest.fit_encoding(tables, fitted, layout, settings, times if reading.is_dated else None, tick)
    graph = ingest.attach_values(built.graph, tables, replace(plan, encoding=encoding), notes)
    ranking = plan_ranker(graph, encoding, reading, now, question.window)
    note_unread(ranking, problem.schema, layout, encoding, notes)
    spool.release()
    # Drift checks read by this. A row that asks comes without its link, which is then no sign of a broken feed.
    asked_links = reading.item if reading.rows_ask else ()
    visibility = Visibility(
        layout=layout,
        table=layout.numbers[question.table],
        events=question.examples_are_events,
        ignored=tuple(number for number, relation in enumerate(layout.relations) if relation.link in asked_links),
    )
    description = RankerDescription(
        schema=problem.schema,
        question=question,
        task=tasks.Task(kind="ranking"),
        preset=None,
        settings=settings.model_copy(update={"mode": "sampled", "device": "cpu", "labels": False, "partitions": ()}),
        seed=job.seed,
        encoding=encoding,
        visibility=visibility,
        scope=Scope(hops=0, whole_graph=False),
        summaries=(),
        cutoff=now - 1 if reading.is_dated else None,
        bookmark=problem.bookmark,
        plan=ranking,
    )
    return Bundle(description, Weights(description, b""), graph, dict(_kept_keys(question, built, job))), split


def _split(question: RankingQuestion, sets: list[Linked], draw: Draw, delay: int, notes: list[Note]) -> Split:
    first, *others = sets
    if others:
        split = Split(method="random", training=[one for one in others if len(one)], validation=first)
    else:
        times = first.examples.times
        settles = question.settles(times) + delay
        parts = splitting.by_time(np.arange(len(first)), times, settles, draw.validation, question.place, notes)
        split = Split(
            method="time",
            training=[first.take(parts.train)],
            validation=first.take(parts.validation),
            gap=first.take(parts.gap),
        )
    count = sum(map(len, split.training))
    if count < _FEWEST_EXAMPLES or not len(split.validation):
        raise DataError(
            f"{question.place} has too few links to learn from: {count} examples for training, and "
            f"{len(split.validation)} for validation."
        )
    return split


def _readable(built: Received, rows: Parsed, now: int) -> np.ndarray:
    """The places in a table of the rows that training may read, in an order that does not depend on the file's."""
    graph = built.graph
    nodes = built.nodes[rows.table]
    seen = nodes[graph.base.visible[nodes] < now]
    seen = seen[np.argsort(graph.base.digest[seen, 0])]
    return graph.versions_at(seen, np.full(len(seen), now)) - np.int32(nodes[:1].sum())


def _kept_keys(question: RankingQuestion, built: Received, job: Job) -> Iterator[tuple[str, pl.DataFrame]]:
    schema = job.problem.schema
    table, key = question.subject(question.graph_schema(schema))
    if taken := set(key) & set(ANSWER_COLUMNS):
        raise DataError(f"{table}.{min(taken)} is the key, but the output needs that name for a column. Rename it.")
    for name, columns in question.returned_tables(question.graph_schema(schema)).items():
        keys = keyed_nodes(built, schema, name, columns)
        assert keys is not None
        yield name, keys
