"""Why an item is ranked as it is: how far each topic moves a pair's score from that of a typical candidate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from propsage.arrays import spool
from propsage.arrays.ragged import offsets_of
from propsage.bundle import Bundle, describe_ranker
from propsage.errors import DataError, plural
from propsage.evaluation.explaining import Explanation, Factor, Node
from propsage.evaluation.reasons import largest_effects
from propsage.evaluation.references import once_per_model
from propsage.kernels.pair_history import Pairs
from propsage.kernels.ranking import LONG_AGO
from propsage.questions import Asked, Shortlist
from propsage.ranking.features import Topic
from propsage.sampling import Examples
from propsage.scoring import rankings
from propsage.scoring.rankings import Ranked
from propsage.trees.credit import TreeCredit

_PAIRS_AT_ONCE = 20_000
_POPULAR = "it was no candidate, and fills a place by its popularity"


@dataclass(frozen=True, eq=False)
class Effects:
    """Some pairs' scores, each as a base and an effect for each topic."""

    scores: np.ndarray  # float64 [pairs]
    bases: np.ndarray  # float64 [pairs], all the same but for rounding
    topics: list[Topic]
    values: np.ndarray  # float64 [pairs, topics]


def find_effects(bundle: Bundle, features: np.ndarray) -> Effects:
    """The trees' output is divided exactly, and each pair's parts are then scaled by one factor to add up in scores."""
    assert bundle.trees is not None
    task = bundle.description.task
    of_features = [feature.topic for feature in describe_ranker(bundle).ranker.features]
    topics = list(dict.fromkeys(of_features))
    credit = _tree_credit(bundle)(features)[:, 0] @ np.array(
        [[one == topic for topic in topics] for one in of_features]
    )
    outputs = bundle.trees.forests[0][0].outputs(features)[:, 0]
    moved = credit.sum(1)
    scores = rankings.as_scores(task, outputs)
    bases = rankings.as_scores(task, outputs - moved)
    steepness = np.divide(scores - bases, moved, task.slope * bases * (1 - bases), where=np.abs(moved) > 1e-6)
    return Effects(scores, bases, topics, credit * steepness[:, None])


def base_score(bundle: Bundle) -> float:
    """The score of a typical candidate. Any pair's effects lead back to it."""
    features = np.zeros((1, len(describe_ranker(bundle).ranker.features)), np.float32)
    return float(find_effects(bundle, features).bases[0])


def rank_with_reasons(count: int, bundle: Bundle, examples: Examples, wanted: Shortlist) -> Ranked:
    """`rankings.rank`, with the largest `count` effects on each place as more columns."""
    ranked = rankings.rank(bundle, examples, wanted)
    if not count:
        return ranked
    is_scored = ranked.scores > 0
    names = np.full((int(is_scored.sum()), count), None, object)
    effects = np.full(names.shape, np.nan)
    done = 0
    for span in spool.spans(len(examples), max(1, _PAIRS_AT_ONCE // wanted.top)):
        features = _features(
            bundle, examples.take(span), wanted, is_scored[span].sum(1), ranked.items[span][is_scored[span]]
        )
        if len(features):
            own = find_effects(bundle, features)
            places = slice(done, done + len(features))
            names[places], effects[places] = largest_effects([topic.text for topic in own.topics], own.values, count)
            done += len(features)
    return replace(ranked, more=list(_reason_columns(names, effects, is_scored[ranked.items >= 0])))


def explain_pair(bundle: Bundle, asked: Asked) -> Explanation:
    """Explain the score of the one item that the shortlist names or, if it names none, of the best."""
    description = describe_ranker(bundle)
    question = description.question
    wanted = asked.shortlist
    assert wanted is not None and wanted.find_keys is not None
    example = question.askers(asked).take(slice(1))
    key = ", ".join(map(str, asked.keys.row(0)[: len(question.naming(description.ingest_plan.schema).key)]))
    ranked = rankings.rank(bundle, example, replace(wanted, top=1))
    items = ranked.items[0, ranked.items[0] >= 0]
    if not len(items):
        raise DataError(
            f"That {question.item_key} cannot be ranked for {key}: it does not exist by then, is not allowed by the "
            "query, or is linked already."
        )
    features = _features(bundle, example, wanted, np.ones(1, np.int64), items)
    effects = find_effects(bundle, features)
    evidence = dict(_evidence(bundle, features[0]))
    factors = [
        Factor(topic.kind, topic.place, topic.text + evidence.get(topic, ""), effect, reason=topic.text)
        for topic, effect in zip(effects.topics, effects.values[0].tolist(), strict=True)
        if effect
    ]
    title = f"{key}, {wanted.find_keys(items).item()}"
    return Explanation(
        key=title,
        output="score",
        score=float(effects.scores[0]),
        base=float(effects.bases[0]),
        factors=tuple(sorted(factors, key=lambda factor: -abs(factor.effect))),
        rows=(),
        nodes=(Node(title, -1),),
        question=question.text,
    )


@once_per_model
def _tree_credit(bundle: Bundle) -> TreeCredit:
    assert bundle.trees is not None
    return TreeCredit(bundle.trees, 1)


def _features(
    bundle: Bundle, examples: Examples, wanted: Shortlist, counts: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Those of some items for each example. They do not depend on which others were candidates."""
    search = rankings.search_of(bundle, wanted.graph)
    return search.describe(replace(search.batch(examples), pairs=Pairs(offsets_of(counts), items)))


def _reason_columns(names: np.ndarray, effects: np.ndarray, is_scored: np.ndarray) -> Iterator[pl.Series]:
    """From the reasons of the places that were scored, those of all."""
    for number in range(names.shape[1]):
        reasons = np.full(len(is_scored), None if number else _POPULAR, object)
        reasons[is_scored] = names[:, number]
        yield pl.Series(f"reason_{number + 1}", reasons.tolist(), pl.String)
        values = np.full(len(is_scored), np.nan)
        values[is_scored] = effects[:, number]
        yield pl.Series(f"effect_{number + 1}", values, nan_to_null=True)


def _evidence(bundle: Bundle, features: np.ndarray) -> Iterator[tuple[Topic, str]]:
    """For some topics, the values that a person would ask for."""
    description = describe_ranker(bundle)
    by_topic: dict[Topic, dict[str, float]] = {}
    for feature, value in zip(description.ranker.features, features.tolist(), strict=True):
        by_topic.setdefault(feature.topic, {})[feature.name] = value
    for topic, values in by_topic.items():
        count = values.get("count", values.get("links"))
        age = values.get("age", values.get("age of link 1", LONG_AGO))
        if count is not None:
            is_timed = description.plan.reading.is_dated and count > 0
            newest = f", the last {description.spell_span(age)} before" if is_timed else ""
            yield topic, f": {plural(round(count), 'time' if 'count' in values else 'link')}{newest}"
        elif "usual" in values and "share" in values:
            yield topic, f": {min(max(values['share'], 0), 1):.0%} like those of its earlier links"
