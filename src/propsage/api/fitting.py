"""`propsage.fit`."""

import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import polars as pl

from propsage import discovery, interchange, logic, sources, training
from propsage.api import program_jobs
from propsage.api.inspecting import as_list, check_logic, read_with_schema
from propsage.api.model import Model, name_of
from propsage.bundle import Target
from propsage.cluster import Cluster
from propsage.config import choose_settings
from propsage.errors import DataError, Note, PropsageWarning, SettingError, nearest
from propsage.progress import Watcher
from propsage.report.progress import ProgressBar
from propsage.schema import PartialSchema, Schema
from propsage.tables import Tables, find_column, match_name


class _Quiet(Watcher):
    def warn(self, note: Note) -> None:
        warnings.warn(str(note), PropsageWarning, stacklevel=4)


def fit(
    data: Any,
    target: str | None = None,
    *,
    labels: Any = None,
    pos: Any = None,
    neg: Any = None,
    schema: Any = None,
    ignore: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    time: str | Sequence[str] = (),
    label_time: str | None = None,
    label_delay: str | int | None = None,
    weight: str | None = None,
    amount: str | None = None,
    preset: str | None = None,
    effort: str | None = None,
    folds: int = 0,
    settings: Mapping[str, Any] | None = None,
    budget: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    checkpoints: str | os.PathLike[str] | None = None,
    workers: int = 1,
    ray_address: str | None = None,
    ray_storage: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Model:
    """Train a model that predicts `target` ("TABLE.COLUMN"), or the examples in `labels` (a path or a frame).

    `data` is a path, a list of paths, a dict from table names to pandas, Polars or Arrow frames, or a `HeteroData`.
    `schema` is a YAML file or a dict. The other arguments are those of `propsage fit`, with `settings` for `--set`.
    A logic program's `pos` and `neg` are each a path, or a list of paths or of atoms as strings.
    A fit that is killed resumes from the folder `checkpoints`, which it empties of its files when it ends.
    Progress is shown on a terminal, unless `progress` says otherwise.
    """
    _check_options(labels, label_time, label_delay, epochs, folds, seed)
    settings = dict(settings or {}) | ({} if effort is None else {"effort": effort})
    choose_settings(preset, settings)
    limits, cluster = logic.choose_budget(budget), Cluster(workers, ray_address, ray_storage)
    rules, rest = logic.separate(data, surely=target is None and labels is None)
    check_logic(
        bool(rules), bool(rest), pos, neg, budget, (target, labels, schema, time or None, label_time, label_delay)
    )
    shown = sys.stderr.isatty() if progress is None else progress
    with ProgressBar() if shown else nullcontext(_Quiet()) as watcher:
        watcher.stage("Reading")
        notes: list[Note] = []
        if interchange.is_hetero_data(data):
            if labels is not None or schema is not None or ignore or time or label_time:
                raise SettingError(
                    "A HeteroData describes itself, so it takes no labels, schema, ignore, time or label_time."
                )
            job = _from_graph(data, target, notes)
        elif rules and not rest:
            job = program_jobs.job_from_program(
                rules, {"pos": pos, "neg": neg}, limits, as_list(ignore), as_list(keep), notes
            )
            keep = ()
        else:
            data = rest if rules else data
            job = _from_tables(data, target, labels, schema, as_list(ignore), as_list(time), label_time, notes)
            job = program_jobs.with_rules(job, rules, limits, notes) if rules else job
        job = replace(
            _with_columns(job, weight, amount),
            insisted=job.insisted | {find_column(Tables(dict(job.frames)), name) for name in as_list(keep)},
            label_delay=None if label_delay is None else str(label_delay),
            checkpoints=None if checkpoints is None else Path(checkpoints).expanduser(),
            cluster=cluster,
            preset=preset,
            changes=settings,
            folds=int(folds),
            epochs=epochs and int(epochs),
            seed=int(seed),
        )
        return Model(*training.fit(job, notes, watcher))


def _from_tables(
    data: Any,
    target: str | None,
    labels: Any,
    schema: Any,
    ignore: list[str],
    time: list[str],
    label_time: str | None,
    notes: list[Note],
) -> training.Job:
    if (target is None) == (labels is None):
        raise SettingError("Say what to predict with either --target TABLE.COLUMN or --labels FILE, and not both.")
    tables, given = read_with_schema(data, schema, ignore, target)
    aim = None if target is None else _find_target(tables, target, label_time)
    found = discovery.discover(
        tables,
        given,
        target=(aim.table, aim.column) if aim else None,
        label_time=aim.label_time if aim else None,
        ignore=ignore,
        times=time,
    )
    notes += [*tables.notes, *found.notes]
    aim, labelled = (aim, tables.frames[aim.table]) if aim else _read_labels(labels, found.schema, tables, notes)
    insisted = _insisted(given, found.schema)
    return training.Job(frames=tables.frames, schema=found.schema, target=aim, labelled=labelled, insisted=insisted)


def _from_graph(data: Any, target: str | None, notes: list[Note]) -> training.Job:
    frames, schema = interchange.graph_tables(data, notes)
    table, labelled, examples = interchange.graph_labels(data, target, notes)
    aim = Target(table=table, column="label", examples=examples)
    return training.Job(frames=frames, schema=schema, target=aim, labelled=labelled)


def _check_options(labels: Any, label_time: Any, label_delay: Any, epochs: Any, folds: Any, seed: Any) -> None:
    if label_time is not None and label_delay is not None:
        raise SettingError("Give --label-time or --label-delay, and not both.")
    if label_time is not None and labels is not None:
        raise SettingError("--label-time names a column beside --target. With --labels, give --label-delay.")
    if epochs is not None and not (isinstance(epochs, Integral) and int(epochs) >= 1):
        raise SettingError(f"--epochs must be a whole number of at least 1, not {epochs!r}.")
    if not (isinstance(folds, Integral) and (folds == 0 or 2 <= int(folds) <= 100)):
        raise SettingError(f"--folds must be a whole number from 2 to 100, not {folds!r}.")
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**63):
        raise SettingError(f"--seed must be a whole number from 0 to 2^63, not {seed!r}.")


def _find_target(tables: Tables, target: str, label_time: str | None) -> Target:
    table, column = find_column(tables, target)
    if label_time is None:
        return Target(table=table, column=column)
    known = _find_beside(label_time, "--label-time", table, tables.frames[table].columns)
    if known == column:
        raise SettingError(f"--label-time names the target itself. Name the column that says when {column} was known.")
    return Target(table=table, column=column, label_time=known)


def _read_labels(source: Any, schema: Schema, tables: Tables, notes: list[Note]) -> tuple[Target, pl.DataFrame]:
    frame, read = sources.read_table(source)
    notes += read
    examples = discovery.discover_examples(frame, schema, tables, place=name_of(source, "labels"))
    (column,) = (name for name, kind in examples.columns.items() if kind != "ignore")
    if unused := [name for name in examples.columns if name not in (column, match_name("split", frame.columns))]:
        notes.append(
            Note("dropped", name_of(source, "labels"), f"the columns {', '.join(unused)} are not read", len(unused))
        )
    target = Target(table=examples.links[0].table, column=column, examples=examples)
    if not target.listed:
        return target, frame
    name, taken = (
        "examples",
        {*schema.tables, *(link.table for table in schema.tables.values() for link in table.links)},
    )
    while name in taken:
        name += "_"
    key = (*(part for link in examples.links for part in link.columns), *([examples.time] if examples.time else []))
    return Target(table=name, column=column, examples=examples.model_copy(update={"key": key})), frame


def _with_columns(job: training.Job, weight: str | None, amount: str | None) -> training.Job:
    """The job with the columns, beside the label, that weigh the loss and the recall."""
    target, columns = job.target, job.labelled.columns
    weight, amount = (
        name and _find_beside(name, option, target.table, columns)
        for name, option in ((weight, "--weight"), (amount, "--amount"))
    )
    table = target.examples or job.schema.tables[target.table]
    if weight and (weight == target.column or weight not in table.columns):
        raise SettingError(
            f"--weight names {weight}, which is the label, or a key, link or time. Name a column of numbers."
        )
    return replace(job, target=replace(target, weight=weight, amount=amount))


def _find_beside(name: str, option: str, table: str, columns: list[str]) -> str:
    found = match_name(name, columns) or match_name(name.removeprefix(f"{table}."), columns)
    if found is None:
        raise DataError(f"{table} has no column {name!r} for {option}. {nearest(name, columns)}")
    return found


def _insisted(given: PartialSchema | None, schema: Schema) -> frozenset[tuple[str, str]]:
    """What a schema singles out. One that lists all of a table, as `inspect` does, says nothing about any column."""
    insisted: set[tuple[str, str]] = set()
    for name, stated in (given.tables if given else {}).items():
        if (found := match_name(name, schema.tables)) is None:
            continue
        table = schema.tables[found]
        if stated.key is None or len(stated.columns) < len(table.columns):
            named = *stated.columns, *(column for link in stated.links for column in link)
            insisted |= {(found, match_name(column, table.used) or column) for column in named}
    return frozenset(insisted)
