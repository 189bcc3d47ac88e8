"""`propsage.fit`."""

import logging
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

from propsage import interchange, live, logic, sources, training
from propsage.api import bare_frames, problems, queries, rankings, returning
from propsage.api.inspecting import as_list, check_logic
from propsage.api.model import Model
from propsage.api.provenance import record_provenance, spell_call
from propsage.cluster import Cluster
from propsage.config import request_settings
from propsage.errors import Note, SettingError, argument
from propsage.kernels.launch import meanwhile
from propsage.progress import Watcher
from propsage.query import Written, parse
from propsage.questions import RankingQuestion
from propsage.report.progress import ProgressBar


class _Quiet(Watcher):
    def say(self, lines: list[str]) -> None:
        logging.getLogger("propsage").info("%s", "\n".join(lines))

    def warn(self, note: Note) -> None:
        returning.warn(note)


def fit(
    data: Any,
    target: str | None = None,
    *,
    query: str | None = None,
    as_of: Any = None,
    labels: Any = None,
    pos: Any = None,
    neg: Any = None,
    schema: Any = None,
    ignore: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    time: str | Sequence[str] = (),
    label_time: str | None = None,
    label_delay: str | int | None = None,
    positive: str | int | None = None,
    weight: str | None = None,
    amount: str | None = None,
    preset: str | None = None,
    effort: str | None = None,
    folds: int = 0,
    settings: Mapping[str, Any] | None = None,
    budget: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    for_serving: bool = False,
    checkpoints: str | os.PathLike[str] | None = None,
    workers: int = 1,
    ray_address: str | None = None,
    ray_storage: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Model:
    """Train a model that predicts a column, a query's answer, or the examples of a labels file or a logic program.

    Args:
        data: A path or database URL, a list of those, a dict from table names to pandas, Polars or Arrow frames, or
            a PyG `HeteroData`. A bare frame is the target's table. Prolog files among the paths are a logic program,
            or rules over the tables.
        target: The column to predict, as "TABLE.COLUMN". Rows where it is empty stay in the graph. If it is a link,
            the model ranks the rows that it could name.
        query: Instead of `target`, a question that makes its own labels: "PREDICT ... FOR EACH TABLE.KEY".
        as_of: The times that a query's examples are asked as of, instead of those that would be chosen.
        labels: Instead of `target`, a path or a frame with a key, `label`, and optionally a time and `split`.
        pos: A logic program's positive examples: a path, or a list of paths or of atoms as strings.
        neg: Its negative examples, likewise.
        schema: A YAML file, or a dict of the same shape. Whatever it leaves out is inferred.
        ignore: Tables, or columns as "TABLE.COLUMN", to leave out.
        keep: Columns, as "TABLE.COLUMN", to read even though they look like leaks.
        time: Tables' time columns, as "TABLE.COLUMN".
        label_time: A column beside the target that says when each label became known.
        label_delay: Instead, how long a label takes to become known, such as "30d". With neither, dated examples
            do not read their neighbours' labels.
        positive: Which of a target's two values means yes. By default the words decide, or else it is the rarer.
        weight: A column beside the label that says how much each row counts in training.
        amount: A column beside the label by which recall is also weighted, such as the money at stake.
        preset: "propinit" or "hetsage", for a paper's model as published.
        effort: "low", "medium" or "high": how much work to plan.
        folds: Also cross-validate with this many folds or, with times, backtest on this many periods.
        settings: Changes to the model's settings, by name, such as `{"width": 32}`.
        budget: Limits on grounding a logic program: "seconds", "facts" or "gigabytes".
        epochs: Train one network for exactly this many epochs, and no trees.
        seed: The same seed on the same machine fits the same model.
        for_serving: The model will be served, so refuse now whatever the server would refuse later.
        checkpoints: A folder from which a killed fit resumes. The fit removes its files when it ends.
        workers: How many Ray processes share the summaries, the trees and the networks.
        ray_address: A Ray cluster to use, as HOST:PORT, instead of this machine.
        ray_storage: A folder that all of that cluster's nodes share.
        progress: Whether to show progress. By default it is shown on a terminal.

    Example:
        `propsage.fit("shop/", target="payments.is_fraud", label_delay="3d").save("fraud.model")`
    """
    call = spell_call(fit, locals())
    _check_options(labels, label_time, label_delay, epochs, folds, seed)
    written = _parse_query(query, data, as_of, others=(target, labels))
    data, target = bare_frames.for_target(data if written is None else bare_frames.for_query(data, written), target)
    changes = dict(settings or {}) | ({} if effort is None else {"effort": effort})
    request = request_settings(preset, changes, epochs and int(epochs))
    limits = logic.choose_budget(budget)
    cluster = Cluster(workers, ray_address, ray_storage)
    ignore, keep, time = as_list(ignore), as_list(keep), as_list(time)
    rules, tables = logic.split_programs(data, expect_program=target is None and labels is None and query is None)
    for_tables = (target, query, labels, schema, time or None, label_time, label_delay)
    check_logic(rules, tables, pos=pos, neg=neg, budget=budget, for_tables=for_tables)
    if for_serving and rules:
        raise SettingError(f"{argument('for_serving')} was given, and the data has Prolog files. {live.NO_RULES}")
    shows_progress = sys.stderr.isatty() if progress is None else progress
    with ProgressBar() if shows_progress else nullcontext(_Quiet()) as watcher:
        watcher.stage("Reading")
        notes: list[Note] = []
        if interchange.is_hetero_data(data):
            if labels is not None or schema is not None or ignore or time or label_time:
                raise SettingError(
                    "A HeteroData describes itself, so it takes no labels, schema, ignore, time or label_time."
                )
            problem = problems.from_hetero_data(data, target, notes)
        elif rules and not tables:
            problem = problems.from_program(rules, {"pos": pos, "neg": neg}, limits, ignore, keep, notes)
            keep = []  # they named predicates, not columns
        elif written is not None:
            options = queries.Options(
                schema=schema,
                ignore=ignore,
                keep=keep,
                time=time,
                label_time=label_time,
                as_of=as_of,
                effort_scale=request.effort_scale,
            )
            problem = problems.from_query(tables if rules else data, written, options, notes)
            if label_delay is not None and not problem.question.reads_labels:
                raise SettingError(f"A window's label is known when it closes, so give no {argument('label_delay')}.")
        else:
            problem = problems.from_tables(
                tables if rules else data,
                target=target,
                labels=labels,
                schema=schema,
                ignore=ignore,
                keep=keep,
                time=time,
                label_time=label_time,
                notes=notes,
            )
        ranks = isinstance(problem.question, RankingQuestion)
        if ranks:
            unused = {"preset": preset, "epochs": epochs, "folds": folds, "label_time": label_time}
            rankings.check_options(problem.question, rules, **unused, positive=positive, weight=weight, amount=amount)
        if rules and tables:
            problem = problems.with_rules(problem, rules, limits, notes)
        if problem.statement is not None:
            watcher.say(problem.statement.lines())
        job = training.Job(
            problem=problems.with_options(problem, keep=keep, weight=weight, amount=amount),
            settings=request,
            label_delay=None if label_delay is None else str(label_delay),
            positive=None if positive is None else str(positive),
            folds=int(folds),
            seed=int(seed),
            checkpoints=None if checkpoints is None else sources.local_path(checkpoints, "The folder of checkpoints"),
            cluster=cluster,
        )
        provenance = meanwhile(partial(record_provenance, call, problem, job.seed))
        bundle, report = (training.fit_ranker if ranks else training.fit)(job, notes, watcher)
        return Model(bundle, replace(report, provenance=provenance()))


def _parse_query(query: Any, data: Any, as_of: Any, *, others: tuple[Any, ...]) -> Written | None:
    """A mistake in a query is found before any data is read."""
    if query is None:
        if as_of is not None:
            raise SettingError(f"{argument('as_of')} gives the dates of a {argument('query')}, and there is none.")
        return None
    if any(other is not None for other in others):
        raise SettingError(
            f"{argument('query')} makes its own labels, so give no {argument('target')} or {argument('labels')}."
        )
    if interchange.is_hetero_data(data):
        raise SettingError("A query is about tables, and not a HeteroData.")
    return parse(query)


def _check_options(labels: Any, label_time: Any, label_delay: Any, epochs: Any, folds: Any, seed: Any) -> None:
    if label_time is not None and label_delay is not None:
        raise SettingError(f"Give {argument('label_time')} or {argument('label_delay')}, and not both.")
    if label_time is not None and labels is not None:
        raise SettingError(
            f"{argument('label_time')} names a column beside {argument('target')}. "
            f"With {argument('labels')}, give {argument('label_delay')}."
        )
    if epochs is not None and not (isinstance(epochs, Integral) and int(epochs) >= 1):
        raise SettingError(f"{argument('epochs')} must be a whole number of at least 1, not {epochs!r}.")
    if not (isinstance(folds, Integral) and (folds == 0 or 2 <= int(folds) <= 100)):
        raise SettingError(f"{argument('folds')} must be a whole number from 2 to 100, not {folds!r}.")
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**63):
        raise SettingError(f"{argument('seed')} must be a whole number from 0 to 2^63, not {seed!r}.")
