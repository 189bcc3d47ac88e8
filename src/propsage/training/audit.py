"""Asks whether the validation figure will hold: without the inputs whose time is unknown, and for new entities.

The model itself cannot answer, as one that leans on a leak has not learned to do without it. So quick trees are
trained on the summaries of a sample, with and without what is in doubt.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np

from propsage import evaluation, tasks
from propsage.bundle import Audit, Bundle, Doubt
from propsage.bundle.results import FEWEST_TO_JUDGE
from propsage.questions import Labelled
from propsage.schema.findings import Hidden
from propsage.training.dataset import Dataset
from propsage.training.forests import Growing, Sample, grow
from propsage.training.selection import Samples, audited_rows, sample_summaries
from propsage.trees import Source
from propsage.trees.folds import MOST_OUTPUTS

_QUICK = {
    "learning_rate": 0.15,
    "num_leaves": 8,
    "max_bin": 63,
    "feature_fraction": 0.5,
    "bin_construct_sample_cnt": 2000,
}
_ROUNDS = 80
_PATIENCE = 10
_COLUMNS_FOR_ENTITIES = 48
_MOST_ESTIMATED = 4  # links
_FEWEST_NEW = 50  # validation rows of new entities that are enough to measure on
_HELD_OUT_SHARE = 0.3  # of the entities
_CLEAR_GAIN = 0.02
NEARLY_PERFECT = 0.98
_MOST_CARRIERS = 8


def audit(
    bundle: Bundle, dataset: Dataset, scores: np.ndarray, hidden: tuple[Hidden, ...], samples: Samples | None
) -> Audit:
    """Audit a model, given its scores on the validation rows, and any samples that its trees have summarised."""
    description = bundle.description
    task = description.task
    rows = dataset.rows.take(dataset.split.train)
    held = dataset.rows.take(dataset.split.validation)
    can_train = description.settings.audit and task.outputs <= MOST_OUTPUTS
    trial = _Trial(bundle, rows, held, samples) if can_train else None
    doubt = trial.doubt() if trial and dataset.plan.dated else None

    def judge(picks: np.ndarray) -> tasks.Metrics:
        some = held.take(picks)
        dates = description.question.judged_within(task, some.examples)
        return description.question.judge(task, scores[picks], some, dates)

    metrics = judge(np.arange(len(held)))
    quality = metrics["r2"] if task.kind == "regression" else tasks.headline(metrics)[1]
    is_nearly_perfect = quality is not None and quality >= NEARLY_PERFECT

    new_entities = {}
    counts = {}
    estimated: list[str] = []
    for number, link in enumerate(description.layout.links):
        if link.table != description.table or link.category:
            continue
        parents = _parents(bundle, held, number)
        new = np.flatnonzero((parents >= 0) & ~np.isin(parents, _parents(bundle, rows, number)))
        measured = judge(new) if len(new) else dict.fromkeys(metrics)
        count = len(new)
        needs_estimate = not _is_enough(task, held.truth[new]) and len(estimated) < _MOST_ESTIMATED
        if needs_estimate and trial and (estimate := trial.with_entities_held_out(number)):
            measured, count = estimate
            estimated.append(link.name)
        new_entities[link.name] = measured
        counts[link.name] = count
    return Audit(
        split=dataset.split.method,
        gap_rows=len(dataset.split.gap),
        doubt=doubt,
        near_perfect=trial.carriers(set(trial.sources)) if trial and is_nearly_perfect else (),
        new_entities=new_entities,
        new_entity_rows=counts,
        estimated=tuple(estimated),
        hidden=hidden,
    )


def _parents(bundle: Bundle, rows: Labelled, link: int) -> np.ndarray:
    """int32 [rows]: each example's parent by one link, or -1."""
    links = bundle.graph.reader(rows.examples.nodes).get("links")
    parents = np.full(len(rows), -1, np.int32)
    parents[links.rows[links.slots == link]] = links.values[links.slots == link]
    return parents


def _is_enough(task: tasks.Task, truth: np.ndarray) -> bool:
    has_both = task.kind != "binary" or FEWEST_TO_JUDGE <= truth.sum() <= len(truth) - FEWEST_TO_JUDGE
    return len(truth) >= _FEWEST_NEW and has_both


class _Trial:
    """Quick trees on the summaries of some training and validation rows. Nothing is computed until it is needed."""

    def __init__(self, bundle: Bundle, rows: Labelled, held: Labelled, samples: Samples | None) -> None:
        self.bundle = bundle
        summarizer = bundle.description.summarizer
        unread = np.setdiff1d(summarizer.costly, bundle.trees.columns if bundle.trees else ())
        self._columns = np.setdiff1d(np.arange(len(summarizer.names)), unread)
        self.sources = [summarizer.sources[column] for column in self._columns]
        task = bundle.description.task
        if task.kind == "regression":  # its median alone
            task = replace(task, estimates=task.estimates[:1])
        self.description = replace(bundle.description, task=replace(task, slope=1.0, shift=0.0))
        self._rows = rows
        self._held = held
        self._given = samples

    @cached_property
    def _samples(self) -> Samples:
        count = audited_rows(len(self._rows))
        bundle = self.bundle
        samples = self._given or sample_summaries(bundle.description, bundle.graph, self._rows, self._held, count)
        return Samples(*(sample.take(slice(count)).only(self._columns) for sample in samples))

    @property
    def train(self) -> Sample:
        return self._samples.train

    @property
    def check(self) -> Sample:
        return self._samples.held

    @cached_property
    def forest(self) -> Growing:
        return self._grow(self.train, self.check)

    def doubt(self) -> Doubt | None:
        """What the inputs whose time is unknown are worth, or None if there are none."""
        doubtful = {source for source in self.sources if self._is_undated(source)}
        if not doubtful:
            return None
        sound = [place for place, source in enumerate(self.sources) if source not in doubtful]
        forest = self.forest
        check = self.check.only(sound)
        without = self._score(self._grow(self.train.only(sound), check), check)
        with_all = self._score(forest, self.check)
        is_clear = with_all is not None and without is not None and self._gain(with_all, without) > _CLEAR_GAIN
        tables = sorted({self.description.layout.tables[source.table].name for source in doubtful})
        carriers = self.carriers(doubtful) if is_clear else ()
        return Doubt(inputs=tuple(tables), score_with=with_all, score_without=without, carriers=carriers)

    def carriers(self, among: Collection[Source]) -> tuple[str, ...]:
        """The inputs whose values the trees' figure falls most without, when they are shuffled between rows."""
        columns = {source: [at for at, other in enumerate(self.sources) if other == source] for source in among}
        gains = self.forest.gains
        ranked = sorted(columns, key=lambda source: (-gains[columns[source]].sum(), columns[source][0]))
        whole = self._score(self.forest, self.check)
        order = np.random.default_rng(0).permutation(len(self.check.rows))
        losses = {}
        for source in ranked[:_MOST_CARRIERS]:
            shuffled = self.check.inputs.copy()
            shuffled[:, columns[source]] = shuffled[:, columns[source]][order]
            score = self._score(self.forest, Sample(shuffled, self.check.rows))
            losses[source] = 0.0 if whole is None or score is None else self._gain(whole, score)
        largest = max(losses.values(), default=0)
        named = [source for source in sorted(losses, key=lambda one: -losses[one]) if losses[source] > largest / 5]
        return tuple(self._place(source) for source in (named if largest > 0 else ranked[:1]))

    def with_entities_held_out(self, link: int) -> tuple[tasks.Metrics, int] | None:
        """The metrics, and the number of rows, of trees that never met those rows' parents; None if too few exist."""
        train = self.train
        check = self.check
        if not self.description.encoding.dated:  # any row of a held-out entity will do, as none is later than another
            check = train = Sample(np.concatenate([train.inputs, check.inputs]), train.rows.then(check.rows))
        train_parents = _parents(self.bundle, train.rows, link)
        check_parents = _parents(self.bundle, check.rows, link)
        entities = np.unique(check_parents[check_parents >= 0])
        entities = entities[np.argsort(self.bundle.graph.base.digest[entities, 1])]
        held_out = entities[: max(1, round(len(entities) * _HELD_OUT_SHARE))]
        train = train.take(np.flatnonzero(~np.isin(train_parents, held_out)))
        check = check.take(np.flatnonzero(np.isin(check_parents, held_out)))
        if len(train.rows) < _FEWEST_NEW or not len(check.rows):
            return None
        # A new entity has no labels, unless they arrive as time passes.
        label = Source(self.description.table, self.description.question.column)
        arrive = self.description.encoding.dated and self.description.visibility.labels
        gains = np.where([source == label and not arrive for source in self.sources], -1, self.forest.gains)
        columns = np.sort(np.argsort(-gains, kind="stable")[: min(_COLUMNS_FOR_ENTITIES, np.sum(gains >= 0))])
        forest = self._grow(train.only(columns), None)
        return evaluation.judge(self.description, forest.outputs(check.inputs[:, columns]), check.rows), len(check.rows)

    def _grow(self, train: Sample, check: Sample | None) -> Growing:
        params = _QUICK | {
            "seed": self.description.seed % 2**31,
            "min_data_in_leaf": min(20, len(train.rows) // 25 + 2),
        }
        rounds = _ROUNDS if check else self.forest.rounds
        return grow(self.description.task, params, train, rounds, check, patience=_PATIENCE)

    def _score(self, forest: Growing, check: Sample) -> float | None:
        return tasks.headline(evaluation.judge(self.description, forest.outputs(check.inputs), check.rows))[1]

    def _gain(self, score: float, over: float) -> float:
        return tasks.gain(self.description.task, score, over)

    def _place(self, source: Source) -> str:
        table = self.description.layout.tables[source.table].name
        return f"{table}.{source.column}" if source.column else f"the rows of {table}"

    def _is_undated(self, source: Source) -> bool:
        """Whether the data leaves it open when an input became known."""
        table = self.description.layout.tables[source.table]
        schema = self.description.schema.tables.get(table.name)
        if schema is None or source.table == self.description.table:
            return False
        if source.column in schema.known or schema.columns.get(source.column or "") == "date":
            return False
        if schema.time or schema.arrival:  # an entity's time is when it began, and its columns may have changed since
            is_column = source.column in schema.columns
            return is_column and source.table in self._long_lived and not schema.history
        if not table.dated:
            return source.column is not None or any(
                link.table == source.table for link in self.description.layout.links
            )
        parents = {link.parent for link in self.description.layout.links if link.table == source.table and link.dates}
        return parents <= {*self._long_lived, self.description.table}

    @cached_property
    def _long_lived(self) -> set[int]:
        """The tables that other rows, with times of their own, go on linking to."""
        layout = self.description.layout
        tables = self.description.ingest_plan.schema.tables
        return {
            link.parent
            for link in layout.links
            if tables[layout.tables[link.table].name].time and not link.with_parent and not link.late
        }
