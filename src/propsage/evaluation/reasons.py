"""Reasons: how far each topic moves a score from that of a typical row. A row's effects add up to that distance.

The trees' part is divided exactly, and the networks' by gradients, whose small remainder is shared out in proportion.
Effects are worked out on the model's outputs, such as log-odds, and then scaled by one factor to the score's own units.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from propsage import scoring, tasks
from propsage.arrays import spool
from propsage.bundle import Baseline, Bundle
from propsage.errors import SettingError, argument
from propsage.evaluation.references import once_per_model, profile_of, typical_examples
from propsage.evaluation.topics import Topic, Topics
from propsage.graph import Graph
from propsage.sampling import Examples
from propsage.trees.credit import TreeCredit
from propsage.trees.families import Term

MOST_REASONS = 500
_PIECE = 256  # examples whose effects are worked out together
_TYPICAL_ROWS = 512
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Effects:
    """Some examples' scores, each as a base and an effect for each topic. All are in the user's units."""

    scores: np.ndarray  # float64 [examples, heads], as `scoring.score` gives them
    bases: np.ndarray  # float64 [examples]: what a typical row gets for the same class
    topics: list[Topic]  # in order of their names
    values: np.ndarray  # float64 [examples, topics]


def check_reasons(count: object) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or not 0 <= count <= MOST_REASONS:
        raise SettingError(f"{argument('reasons')} must be a whole number from 0 to {MOST_REASONS}, not {count!r}.")


def reason_types(count: int) -> dict[str, pl.DataType]:
    """The columns that follow the scores."""
    kinds = {"reason": pl.String(), "effect": pl.Float64()}
    return {f"{name}_{place}": kind for place in range(1, count + 1) for name, kind in kinds.items()}


def score_with_reasons(
    bundle: Bundle, graph: Graph, examples: Examples, count: int
) -> tuple[np.ndarray, dict[str, list[Any]]]:
    """What `scoring.score` gives, and the `reason_types` columns: the largest effects first, whatever their signs.

    A row that has fewer reasons than are asked for has None for the rest.
    """
    columns: dict[str, list[Any]] = {name: [] for name in reason_types(count)}
    if not count or not len(examples):
        return scoring.score(bundle, graph, examples), columns
    scores = []
    for effects in find_effects(bundle, graph, examples):
        scores.append(effects.scores)
        names, largest = largest_effects([topic.name for topic in effects.topics], effects.values, count)
        chosen = np.stack([names, largest], 2)
        chosen[np.isnan(largest)] = None
        for column, more in zip(columns.values(), chosen.reshape(len(names), -1).T.tolist(), strict=True):
            column += more
    return np.concatenate(scores), columns


def largest_effects(names: list[str], values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """From [rows, names], the names and the values of each row's `count` largest; None and NaN where it has fewer."""
    values = np.pad(values, ((0, 0), (0, count)))
    order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    largest = np.take_along_axis(values, order, 1)
    chosen = np.array([*names, None], object)[np.where(largest != 0, order, -1)]
    return chosen, np.where(largest != 0, largest, np.nan)


def columns_with_reasons(count: int, bundle: Bundle, graph: Graph, examples: Examples) -> list[pl.Series]:
    """`score_with_reasons` as the columns of an answer."""
    scores, reasons = score_with_reasons(bundle, graph, examples, count)
    typed = [pl.Series(name, reasons[name], kind) for name, kind in reason_types(count).items()]
    return [*tasks.score_columns(bundle.description.task, scores), *typed]


def find_effects(bundle: Bundle, graph: Graph, examples: Examples) -> Iterator[Effects]:
    """The effects of the examples, a piece at a time. They add up to the `tasks.leading_scores`, less the bases."""
    explainer = _explainer(bundle)
    examples = _with_summaries(bundle, graph, examples)
    outputs = scoring.run(bundle, graph, examples)
    for span in spool.spans(len(examples), _PIECE):
        yield explainer.effects(graph, examples.take(span), outputs[span])


def base_scores(bundle: Bundle) -> dict[str, float]:
    """The score of a typical row, by the column of answers that has it."""
    task = bundle.description.task
    scores = tasks.activate(task, [baseline_of(bundle).outputs])[0, : task.outputs] * task.scale + task.center
    return dict(zip(tasks.output_names(task), scores.tolist(), strict=True))


def fit_baseline(bundle: Bundle, examples: Examples) -> Baseline:
    """The means of a sample of these examples of the model's own graph."""
    graph = bundle.graph
    description = bundle.description
    examples = _with_summaries(
        bundle, graph, examples.take(np.unique(np.linspace(0, len(examples) - 1, _TYPICAL_ROWS).astype(int)))
    )
    baseline = Baseline(outputs=tuple(scoring.run(bundle, graph, examples).mean(0, np.float64).tolist()))
    share = bundle.trees.share if bundle.trees else 0
    if examples.summaries is not None:
        assert bundle.trees is not None
        credit = TreeCredit(bundle.trees, description.task.outputs)(examples.summaries).mean(0) if share else []
        terms = [term.compute(graph, examples).mean(0) for score in _linear_scores(bundle) for term in score.terms]
        baseline = replace(baseline, credit=_as_tuples(credit), terms=_as_tuples(terms))
    if share == 1:
        return baseline
    from propsage.evaluation.network_credit import with_typical_inputs  # and with it torch

    return with_typical_inputs(baseline, description, bundle.network, graph, examples)


@once_per_model
def baseline_of(bundle: Bundle) -> Baseline:
    """A model of format 1 stored none, so its newest rows stand in."""
    return bundle.baseline or fit_baseline(bundle, typical_examples(bundle))


def with_references(bundle: Bundle) -> Bundle:
    """The model with all that it would otherwise work out from its rows, so that it can do without them."""
    return replace(bundle, profile=profile_of(bundle), baseline=baseline_of(bundle))


def _as_tuples(rows: Any) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(row.tolist()) for row in rows)


def _with_summaries(bundle: Bundle, graph: Graph, examples: Examples) -> Examples:
    if bundle.trees is None or not (bundle.trees.share or bundle.description.settings.summaries):
        return examples
    return replace(examples, summaries=bundle.tree_inputs.summarize(graph, examples))


class _LinearScore(NamedTuple):
    """Summaries that add up several topics' terms, and whose credit is passed on to those."""

    columns: np.ndarray  # int64 [outputs], among the trees' summaries
    slope: float
    terms: list[Term]


def _linear_scores(bundle: Bundle) -> list[_LinearScore]:
    if bundle.trees is None:
        return []
    summarizer = bundle.description.summarizer
    families = [family for family in summarizer.families if family.is_linear_score]
    slopes = bundle.trees.start.slopes if bundle.trees.start else [1.0] * len(families)
    columns = np.searchsorted(bundle.trees.columns, summarizer.linear_scores)
    terms = (family.terms(summarizer.context) for family in families)
    return [_LinearScore(own, slope or 1.0, parts) for own, slope, parts in zip(columns, slopes, terms, strict=True)]


@once_per_model
def _explainer(bundle: Bundle) -> "_Explainer":
    return _Explainer(bundle)


class _Explainer:
    """All that is worked out once for a model. Threads can share one."""

    def __init__(self, bundle: Bundle) -> None:
        description = bundle.description
        baseline = baseline_of(bundle)
        self._task = description.task
        self._topics = Topics(description)
        self._typical = np.array(baseline.outputs)
        self._bases = np.array(list(base_scores(bundle).values()))
        self._sources = bundle.tree_inputs.sources
        self._linear_scores = _linear_scores(bundle)
        self._mean_terms = np.array(baseline.terms)
        self._mean_credit = np.array(baseline.credit)
        self._share = bundle.trees.share if bundle.trees else 0
        self._trees = TreeCredit(bundle.trees, self._task.outputs) if bundle.trees and self._share else None
        self._networks = None
        if self._share < 1:
            from propsage.evaluation.network_credit import NetworksCredit  # and with it torch

            self._networks = NetworksCredit(description, bundle.network, baseline)

    def effects(self, graph: Graph, examples: Examples, outputs: np.ndarray) -> Effects:
        task = self._task
        scores = tasks.activate(task, outputs)
        heads = tasks.leading_heads(task, scores)
        direction = self._direction(outputs, heads)
        moved = np.sum((outputs - self._typical)[:, : task.outputs] * direction, 1)

        summaries = np.zeros((len(examples), 0 if examples.summaries is None else len(self._sources)))
        if self._trees is not None:
            assert examples.summaries is not None
            summaries += self._share * np.einsum(
                "eos,eo->es", self._trees(examples.summaries) - self._mean_credit, direction
            )
        sources = self._sources[: summaries.shape[1]]
        others = np.empty((len(examples), 0))
        if self._networks is not None:
            credit = self._networks(graph, examples, direction)
            parts = (1 - self._share) * np.hstack([credit.summaries, credit.values])
            more, others = np.hsplit(_adding_up(parts, moved - summaries.sum(1)), [summaries.shape[1]])
            summaries += more
            sources += credit.sources
        terms = list(self._to_terms(graph, examples, summaries, direction)) if summaries.size else []
        sources += [term.source for score in self._linear_scores[: len(terms)] for term in score.terms]
        topics, values = _by_topic(list(map(self._topics.of, sources)), np.hstack([summaries, others, *terms]))

        leading = tasks.leading_scores(task, scores)
        bases = self._bases[heads]
        values *= self._steepness(leading, bases)[:, None]
        return Effects(scores, bases, topics, _adding_up(values, leading - bases))

    def _direction(self, outputs: np.ndarray, heads: np.ndarray) -> np.ndarray:
        """float64 [examples, outputs]: how the outputs move the log-odds of a row's class, halfway from typical."""
        is_explained = np.arange(self._task.outputs) == heads[:, None]
        if self._task.kind != "multiclass":
            return is_explained.astype(np.float64)
        rivals = np.where(is_explained, 0, tasks.activate(self._task, (outputs + self._typical) / 2).clip(min=_TINY))
        return is_explained - rivals / rivals.sum(1, keepdims=True)

    def _steepness(self, scores: np.ndarray, bases: np.ndarray) -> np.ndarray:
        """How far the score moves for a unit of output, on average between its base and itself."""
        task = self._task
        if task.kind == "regression":
            return np.full(len(scores), task.slope * task.scale)
        scores, bases = (np.clip(chance, _TINY, 1 - _TINY) for chance in (scores, bases))
        moved = np.log(scores / (1 - scores) * (1 - bases) / bases)
        return task.slope * np.divide(scores - bases, moved, bases * (1 - bases), where=np.abs(moved) > 1e-6)

    def _to_terms(
        self, graph: Graph, examples: Examples, summaries: np.ndarray, direction: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Take each linear score's credit out of `summaries`, and give it as [examples, terms]."""
        means = iter(self._mean_terms)
        for score in self._linear_scores:
            terms = [np.sum((term.compute(graph, examples) - next(means)) * direction, 1) for term in score.terms]
            total = summaries[:, score.columns].sum(1)
            summaries[:, score.columns] = 0
            yield _adding_up(score.slope * np.column_stack(terms), total)


def _adding_up(parts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Each row's parts, with what they lack of its total shared among them by size. A part of zero stays so."""
    sizes = np.abs(parts)
    whole = sizes.sum(1)
    return parts + sizes * np.divide(totals - parts.sum(1), whole, np.zeros(len(parts)), where=whole > 0)[:, None]


def _by_topic(topics: list[Topic], values: np.ndarray) -> tuple[list[Topic], np.ndarray]:
    """The distinct topics in order, and the sum of the columns that each has."""
    if not topics:
        return topics, values
    order = sorted(range(len(topics)), key=topics.__getitem__)
    starts = [at for at, column in enumerate(order) if not at or topics[column].name != topics[order[at - 1]].name]
    return [topics[order[at]] for at in starts], np.add.reduceat(values[:, order], starts, 1)
