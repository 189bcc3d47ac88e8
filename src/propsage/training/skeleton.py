"""The graph before anything is fitted to it, with its examples and their split."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import scipy

from propsage import construct, prediction, tasks, values
from propsage.arrays import spool
from propsage.arrays.digests import index_digests
from propsage.bundle import counts_steps
from propsage.config import choose_settings
from propsage.errors import DataError, Note, SettingError
from propsage.graph import ALWAYS, NEVER, UNKNOWN, Graph
from propsage.schema import STEPS, Schema
from propsage.training import split as splitting
from propsage.training.job import Job


@dataclass(frozen=True, eq=False)
class Skeleton:
    graph: Graph  # keys, times and links; no cells, partitions or labels yet
    tables: list[construct.Parsed]
    nodes: dict[int, np.ndarray]  # per table, its rows' nodes
    table: int  # the target's
    dated: bool
    delay: int
    task: tasks.Task
    rows: prediction.Labelled  # the labelled frame's, less its test rows and those with no label
    known: np.ndarray | None  # int64 [examples], label times
    split: splitting.Split
    test: pl.DataFrame  # labelled rows that are kept out of the graph


def build_skeleton(job: Job, schema: Schema, fold: int | None, notes: list[Note]) -> Skeleton:
    target = job.target
    layout = construct.plan_layout(_with_subjects(target.widen(schema), job), target.table)
    table = layout.numbers[target.table]
    dated = layout.tables[table].dated
    delay = _check_times(job, target.widen(schema), dated)

    labels = prediction.read_target(job.labelled, schema, target, notes)
    parts = prediction.read_parts(job.labelled, "The labels file") if target.examples else np.zeros(len(labels), int)
    labelled = labels.is_not_null().to_numpy()
    if empty := labels.null_count():
        notes.append(
            Note("dropped", target.place, f"{empty:,} rows have no label, and are left out of the loss", empty)
        )
    kept = np.flatnonzero(labelled & (parts != prediction.TEST))
    needed = {target.column, target.label_time, target.weight, target.amount}
    frame = job.labelled if target.listed else job.labelled[[name for name in job.labelled.columns if name in needed]]
    frame, labels = frame[kept], labels.gather(kept)
    test = job.labelled.filter(labelled & (parts == prediction.TEST))

    frames = {**job.frames, target.table: frame} if target.listed else job.frames
    tables = prediction.parse_tables(frames, schema, layout, target, notes)
    graph, nodes = construct.add_tables(Graph.empty(layout, 0), tables, None, notes)
    if target.listed or target.examples is None:
        roots = nodes[table] if target.listed else nodes[table][kept]
    else:
        graph, roots = _find_labelled(job, schema, graph, kept, notes)
    construct.note_links(graph, tables, nodes, set(schema.tables), notes)
    tables = [replace(rows, links={}, digests=rows.digests[:0].copy()) for rows in tables]  # the graph has them now
    graph = graph.folded()
    spool.release()

    examples, known = prediction.as_examples(graph, table, roots), prediction.label_times(frame, schema, target, notes)
    usable = np.ones(len(kept), bool)
    if dated and len(kept):
        newest = int(graph.base.time.max(initial=-UNKNOWN, where=graph.base.time < UNKNOWN))
        usable = splitting.settled(examples.times, known, delay, newest, target.place, notes)
    if usable.sum() < 3:
        reason = f", as {len(kept) - usable.sum():,} have no time or could still turn" if not usable.all() else ""
        raise DataError(f"{target.place} has {usable.sum()} labels to train on{reason}. A model needs at least 3.")
    kind = tasks.task_kind((target.examples or schema.tables[target.table]).columns[target.column], target.place)
    strata = labels.rank("dense").to_numpy() if kind in ("binary", "multiclass") else np.zeros(len(kept))
    share, digests = choose_settings(job.preset, job.changes).validation, graph.base.digest[roots]
    ordered = np.flatnonzero(usable)[np.lexsort((digests[usable, 0], examples.times[usable]))]
    if fold is None:
        split = splitting.split(ordered, parts[kept] == prediction.VALIDATION, examples.times, strata, share, job.seed)
    else:
        settles = np.maximum(
            examples.times + delay, ALWAYS if known is None else np.where(known == NEVER, ALWAYS, known)
        )
        rest, tested = splitting.fold(ordered, examples.times, settles, strata, fold, job.folds, job.seed)
        split = replace(
            splitting.split(rest, np.zeros(len(kept), bool), examples.times, strata, share, job.seed), fold=tested
        )
        if not dated:  # with times, the fold is later than every training row, and so is out of sight already
            known = np.where(np.isin(np.arange(len(kept)), tested), NEVER, ALWAYS)
    if not len(split.train):
        raise DataError(f"{target.place} has no labelled row whose split is 'train'.")
    task = tasks.fit_task(kind, labels.gather(split.train), frame[target.column].gather(split.train), target.place)
    truth = task.truth(labels, target.place, notes)
    rows = prediction.label(examples, truth, frame, schema, target, notes)
    return Skeleton(graph, tables, nodes, table, dated, delay, task, rows, known, split, test)


def examples_are_apart(skeleton: Skeleton) -> bool:
    """Whether no path of links, however long, joins one example to another."""
    links, size = skeleton.graph.base.links, len(skeleton.graph)
    joined = scipy.sparse.coo_array((np.ones(len(links.values), bool), (links.rows, links.values)), (size, size))
    islands = scipy.sparse.csgraph.connected_components(joined, directed=False)[1][skeleton.rows.examples.nodes]
    return len(np.unique(islands)) == len(islands)


def _with_subjects(schema: Schema, job: Job) -> Schema:
    linked = {link.table for table in schema.tables.values() for link in table.links}
    if job.target.table not in {*schema.tables, *linked}:
        raise DataError(f"The labels are about {job.target.table}, but no table or link in use has that name.")
    return schema


def _check_times(job: Job, schema: Schema, dated: bool) -> int:
    """The label delay, on the one scale that all times must share."""
    spellings = {
        f"{name}.{table.time}": table.formats.get(table.time) for name, table in schema.tables.items() if table.time
    }
    if label_time := job.target.label_time:
        spellings[f"{job.target.table}.{label_time}"] = schema.tables[job.target.table].formats.get(label_time)
    if not dated and (label_time or job.label_delay is not None):
        raise SettingError(
            f"{'--label-time' if label_time else '--label-delay'} needs the examples to have times, and "
            f"{job.target.table} has none. Name its time column with --time TABLE.COLUMN."
        )
    scales = {spelling == STEPS: place for place, spelling in spellings.items()}
    if dated and len(scales) > 1:
        raise DataError(
            f"{scales[True]} holds whole numbers and {scales[False]} holds dates, so their rows cannot be put in "
            "order. Convert one to match the other."
        )
    return 0 if job.label_delay is None else values.parse_delay(job.label_delay, counts_steps(schema))


def _find_labelled(
    job: Job, schema: Schema, graph: Graph, kept: np.ndarray, notes: list[Note]
) -> tuple[Graph, np.ndarray]:
    """The nodes that a labels file with one key and no time names."""
    name, key = prediction.subject(schema, job.target.table, job.target.examples)
    table = graph.layout.numbers[name]
    digests = prediction.find_entities(job.labelled, key, table, "The labels file")
    firsts = index_digests(digests)[1]
    if len(repeats := np.flatnonzero(firsts != np.arange(len(firsts)))):
        value = ", ".join(map(str, job.labelled.select(key).row(int(repeats[0]))))
        raise DataError(
            f"The labels file names {'+'.join(key)} {value!r} {np.sum(firsts == firsts[repeats[0]])} times. "
            "Give each row one label, or add a time column that tells them apart."
        )
    if unknown := int(np.sum(graph.find(digests[kept]) < 0)):
        notes.append(Note("unmatched", job.target.place, f"{unknown:,} labels name a key that the data lacks", unknown))
    return construct.add_keys(graph, table, digests[kept])
