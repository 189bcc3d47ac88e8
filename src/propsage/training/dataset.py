"""The graph before anything is fitted to it, with its examples and their split."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import scipy

from propsage import ingest, tasks, values
from propsage.arrays import spool
from propsage.arrays.ordering import order_by
from propsage.errors import DataError, Note, SettingError, argument, plural
from propsage.features import empty_graph
from propsage.graph import NEVER, UNKNOWN, Graph, dated_tables, plan_layout
from propsage.ingest import IngestPlan, Parsed, Received
from propsage.questions import NODE, TEST, VALIDATION, Labelled, Question, examples_of, keyed_nodes
from propsage.sampling import Examples
from propsage.schema import STEPS, Schema
from propsage.training import split as splitting
from propsage.training.extent import end_of_data
from propsage.training.job import Job
from propsage.training.split import Split

_FEWEST_LABELS = 3
_MOST_CATEGORY_ENTITIES = 4
# The values that a category needs to be an entity. Without times it has no windows, and trees tell a few apart alone.
_FEWEST_VALUES = 5
_FEWEST_UNDATED_VALUES = 20
_MOST_PARENT_CATEGORIES = 2
_FEWEST_PARENT_VALUES = 50


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    schema: Schema  # the user's tables
    question: Question
    plan: IngestPlan  # with no encoding yet
    graph: Graph  # keys, times and links; no cells, partitions or labels yet
    tables: list[Parsed]
    nodes: dict[int, np.ndarray]  # per table, its frame's rows. They are numbered in one run, later versions last
    tick: int  # one second, or one step, in the unit of times
    label_delay: int
    task: tasks.Task
    rows: Labelled  # the labelled frame's, less its test rows and those with no label
    split: Split
    test: pl.DataFrame  # labelled rows that are kept out of the graph

    @property
    def table(self) -> int:
        """The number of the table whose rows are the examples."""
        return self.graph.layout.numbers[self.question.table]

    def kept_keys(self, frames: ingest.Frames) -> dict[str, pl.DataFrame]:
        """The keys that the model will keep, as they were given."""
        kept = {}
        for name, key in self.question.returned_tables(self.plan.schema).items():
            keys = keyed_nodes(Received(self.graph, frames, self.nodes), self.schema, name, key)
            kept[name] = pl.DataFrame(schema={NODE: pl.Int32}) if keys is None else keys
            for column in {*kept[name].columns, *key}:
                if column in tasks.score_names(self.task) or column.startswith(("probability_", "vector_")):
                    raise DataError(
                        f"{name}.{column} is the key, but the output needs that name for a column. Rename it."
                    )
        return kept

    def examples_are_apart(self) -> bool:
        """Whether no path of links, however long, joins one example to another."""
        links = self.graph.base.links
        size = len(self.graph)
        joined = scipy.sparse.coo_array((np.ones(len(links.values), bool), (links.rows, links.values)), (size, size))
        islands = scipy.sparse.csgraph.connected_components(joined, directed=False)[1][self.rows.examples.nodes]
        return len(np.unique(islands)) == len(islands)


def build_dataset(job: Job, schema: Schema, fold: int | None, notes: list[Note]) -> Dataset:
    """Build the graph of a job's tables under a schema, and split its examples; for one `fold`, if that is given."""
    problem = job.problem
    question = problem.question
    plan = _plan(job, schema)
    clock = _clock(job, plan)

    labels = question.read_labels(problem.labelled, plan.schema, notes)
    if empty := labels.null_count():
        notes.append(
            Note("dropped", question.place, f"{plural(empty, 'row has', 'rows have')} no label to train on", empty)
        )
    parts = question.read_split(problem.labelled)
    has_label = labels.is_not_null().to_numpy()
    kept = np.flatnonzero(has_label & (parts != TEST))
    labels = labels.gather(kept)
    frame = _label_columns(problem.labelled, question)[kept]

    frames = question.training_frames(problem.frames, problem.labelled, kept)
    tables = ingest.parse_tables(frames, plan, problem.versions, notes)
    graph, nodes = ingest.add_tables(empty_graph(plan.layout), tables, plan, notes)
    graph, roots = question.training_nodes(plan, Received(graph, frames, nodes), problem.labelled, kept, notes)
    ingest.note_links(graph, tables, nodes, schema.tables, notes)
    tables = [replace(rows, links={}, digests=rows.digests[:0].copy()) for rows in tables]  # the graph has them now
    graph = graph.compacted()
    spool.release()

    examples = examples_of(graph, plan.layout.numbers[question.table], roots)
    delay = 0 if job.label_delay is None else values.parse_delay(job.label_delay, clock)
    kind = tasks.task_kind(question.label_schema(plan.schema).columns[question.column], question.place)
    strata = labels.rank("dense").to_numpy() if kind in ("binary", "multiclass") else np.zeros(len(kept))
    split = _split(job, plan, graph, examples, strata, parts[kept] == VALIDATION, delay, fold, notes)
    given = frame[question.column].gather(split.train)
    task = tasks.fit_task(kind, labels.gather(split.train), given, question.place, notes, job.positive)
    if kind == "multiclass" and task.kind == "binary" and values.as_categories(labels.unique()).n_unique() > 2:
        task = replace(task, kind="multiclass", prior=(1 - task.prior[0], task.prior[0]))  # a third class comes later
    return Dataset(
        schema=schema,
        question=question,
        plan=plan,
        graph=graph,
        tables=tables,
        nodes=nodes,
        tick=1 if clock == STEPS else 1_000_000,
        label_delay=delay,
        task=task,
        rows=question.label(examples, task.truth(labels, question.place, notes), frame, plan.schema, notes),
        split=split,
        test=problem.labelled.filter(has_label & (parts == TEST)),
    )


def _plan(job: Job, schema: Schema) -> IngestPlan:
    question = job.problem.question
    schema = question.graph_schema(schema)
    layout = plan_layout(schema, nodes=[question.table], categories=_category_entities(job, schema))
    if question.table not in layout.numbers:
        raise DataError(f"The labels are about {question.table}, but no table or link in use has that name.")
    dated = layout.tables[layout.numbers[question.table]].dated
    return question.adapt(IngestPlan(schema=schema, layout=layout, dated=dated, labels=question.label_columns))


def _category_entities(job: Job, schema: Schema) -> list[tuple[str, str]]:
    """The categories with the most values, of the examples and of their parents, which summaries treat as entities."""
    name = job.problem.question.table
    has_trees = job.settings.settings.trees and job.settings.epochs is None
    if not has_trees or name not in schema.tables or job.problem.may_be_apart:
        return []
    fewest = _FEWEST_VALUES if name in dated_tables(schema) else _FEWEST_UNDATED_VALUES
    parents = {link.table for link in schema.tables[name].links} - {name}
    return [
        *_varied_categories(job, schema, {name}, fewest)[:_MOST_CATEGORY_ENTITIES],
        *_varied_categories(job, schema, parents, _FEWEST_PARENT_VALUES)[:_MOST_PARENT_CATEGORIES],
    ]


def _varied_categories(job: Job, schema: Schema, tables: set[str], fewest: int) -> list[tuple[str, str]]:
    """The table and column of each category that has at least `fewest` values, those with the most first."""
    variety = {
        (name, column): values.as_categories(job.problem.frames[name][column].unique()).n_unique()
        for name in tables & job.problem.frames.keys() & schema.tables.keys()
        for column, kind in schema.tables[name].columns.items()
        if kind == "category" and column not in job.problem.question.hidden(name)
    }
    return sorted((place for place in variety if variety[place] >= fewest), key=lambda place: (-variety[place], place))


def _label_columns(labelled: pl.DataFrame, question: Question) -> pl.DataFrame:
    needed = {question.column, question.weight, question.amount}
    return labelled[[name for name in labelled.columns if name in needed]]


def _clock(job: Job, plan: IngestPlan) -> str | None:
    """The format of the examples' times, once it is known that all times share a scale: steps, or instants."""
    table = job.problem.question.table
    schemas = plan.schema.tables
    columns = [(name, schemas[name].time) for name in sorted(schemas, key=lambda name: name != table)]
    label_time = plan.labels.time if plan.labels else None
    if not plan.dated and (label_time or job.label_delay is not None):
        raise SettingError(
            f"{argument('label_time' if label_time else 'label_delay')} needs the examples to have times, and "
            f"{table} has none. Name its time column with {argument('time', 'TABLE.COLUMN')}."
        )
    formats = {
        f"{name}.{time}": schemas[name].formats.get(time) for name, time in (*columns, (table, label_time)) if time
    }
    return values.common_clock(formats, dated=plan.dated)


def _split(
    job: Job,
    plan: IngestPlan,
    graph: Graph,
    examples: Examples,
    strata: np.ndarray,
    is_validation: np.ndarray,
    delay: int,
    fold: int | None,
    notes: list[Note],
) -> Split:
    """`is_validation` marks the rows that a labels file holds out itself."""
    place = job.problem.question.place
    times = examples.times
    label_times = _label_times(job, plan, graph, examples)
    settles = splitting.settling_times(times, label_times, delay)
    usable = np.ones(len(times), bool)
    if plan.dated and len(times):
        end = end_of_data(graph, notes)
        if label_times is not None:
            end = max(end, label_times.max(initial=end, where=label_times < UNKNOWN))
        usable = splitting.usable(times, settles, end, place, notes)
    if usable.sum() < _FEWEST_LABELS:
        reason = "" if usable.all() else f", as {np.sum(~usable):,} have no time or could still change"
        raise DataError(f"{place} has {usable.sum()} labels to train on{reason}. A model needs at least 3.")
    rows = np.flatnonzero(usable)[order_by(times[usable], graph.base.digest[examples.nodes[usable], 0])]

    tested = rows[:0]
    share = job.settings.settings.validation
    if fold is not None:
        rows, tested = splitting.fold(rows, times, settles, strata, fold, job.folds, job.seed)
    if fold is None and is_validation[rows].any():
        split = Split(method="given", train=rows[~is_validation[rows]], validation=rows[is_validation[rows]])
    elif times[rows[0]] != times[rows[-1]]:
        split = splitting.by_time(rows, times, settles, share, place, notes)
        split = splitting.with_validation_sampled(split, strata, job.seed, place, notes)
    else:
        split = splitting.at_random(rows, strata, share, job.seed)
    if not len(split.train):
        raise DataError(f"{place} has no labelled row whose split is 'train'.")
    return replace(split, test=tested)


def _label_times(job: Job, plan: IngestPlan, graph: Graph, examples: Examples) -> np.ndarray | None:
    """When each example's label became known, or NEVER, if a column says so."""
    if plan.labels is None or plan.labels.time is None:
        return None
    name = plan.labels.table
    column = plan.labels.time
    spelling = plan.schema.tables[name].formats.get(column)
    times = values.filled(ingest.read_times(job.problem.labelled[column], f"{name}.{column}", spelling, []), NEVER)
    first_node = int(np.argmax(graph.base.table == plan.layout.numbers[name]))
    return times[examples.nodes - first_node]
