"""Rankings set against the links that were made, beside popularity and "the same again"."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from propsage.arrays.digests import number_pairs
from propsage.arrays.ragged import Ragged
from propsage.bundle import Bundle, Evaluation, RankingFigures, Slice, describe_ranker
from propsage.bundle.results import FEWEST_TO_JUDGE
from propsage.cluster import Cluster
from propsage.errors import DataError, Note, plural
from propsage.evaluation.intervals import FEWEST_ENTITIES, Clusters, bootstrap
from propsage.graph import WHENEVER
from propsage.kernels.ranking import NOBODY
from propsage.questions import Asked, Shortlist
from propsage.questions.ranking import EXAMPLE, ITEM
from propsage.ranking import Linked, Search
from propsage.ranking.features import Batch
from propsage.ranking.links import in_order, rows_of
from propsage.scoring import rankings
from propsage.tasks import Metrics

NEW_ENTITIES = "new entities"


@dataclass(frozen=True, eq=False)
class Outcome:
    """How the model and the simple rules ranked for some examples."""

    linked: Linked
    items: np.ndarray  # int32 [examples, top]
    best_scores: np.ndarray  # float64 [examples]
    popular: np.ndarray  # the same, by popularity
    again: np.ndarray  # the same, with the entity's own items first
    entities: np.ndarray  # int64 [examples]
    candidates: int  # of all the examples
    among_candidates: int  # links


def measure(linked: Linked, items: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric for each example, none of which has an empty truth. MAP is RelBench's."""
    top = items.shape[1]
    hits = linked.hits(np.arange(len(linked))[:, None], items)
    places = np.arange(1, top + 1)
    gains = 1 / np.log2(places + 1)
    findable = np.minimum(linked.truth.lengths, top)
    return {
        "map": (hits * hits.cumsum(1) / places).sum(1) / findable,
        "mrr": (hits / places).max(1),
        "recall": hits.sum(1) / linked.truth.lengths,
        "ndcg": hits @ gains / gains.cumsum()[findable - 1],
    }


def mean_metrics(headline: str, measured: dict[str, np.ndarray], picks: np.ndarray | slice = slice(None)) -> Metrics:
    return {name: float(measured[name][picks].mean()) for name in dict.fromkeys([headline, *measured])}


def mean_intervals(
    headline: str, measured: dict[str, np.ndarray], clusters: Clusters | None
) -> dict[str, tuple[float, float]]:
    """The intervals of `mean_metrics`, or none if the examples are too few to resample."""
    count = len(measured[headline])
    if count < FEWEST_TO_JUDGE:
        return {}
    return bootstrap(partial(mean_metrics, headline, measured), (count, len(measured)), clusters)


def find_truth(bundle: Bundle, asked: Asked, frame: pl.DataFrame, notes: list[Note]) -> Linked:
    """The distinct examples that have a link to find, from what `ask_labelled` gave."""
    question = describe_ranker(bundle).question
    wanted = asked.shortlist
    assert wanted is not None
    examples = question.askers(asked)
    numbers, firsts = number_pairs(examples.nodes, np.unique(examples.times, return_inverse=True)[1])
    linked = Linked.of(examples.take(firsts), numbers[frame[EXAMPLE].to_numpy()], frame[ITEM].to_numpy())
    is_kept = np.ones(len(linked.truth.slots), bool)
    if not wanted.repeats:
        search = rankings.search_of(bundle, wanted.graph)
        is_kept = ~search.are_repeats(search.batch(linked.examples), linked.truth)
        if count := int(np.sum(~is_kept)):
            text = f"{plural(count, 'link was', 'links were')} there already, and so cannot be ranked or judged"
            notes.append(Note("dropped", question.place, text, count))
    if wanted.among is not None:
        is_kept &= np.isin(linked.truth.slots, wanted.among)
    linked = replace(linked, truth=linked.truth.filter(is_kept)).answered()
    if not len(linked):
        raise DataError(f"The data has no new link to {question.items}, so there is nothing to evaluate against.")
    return linked.take(in_order(asked.graph, linked.examples))


def rank_labelled(bundle: Bundle, asked: Asked, frame: pl.DataFrame, notes: list[Note]) -> Outcome:
    assert asked.shortlist is not None
    search = rankings.search_of(bundle, asked.shortlist.graph)
    return rank_all(bundle, search, find_truth(bundle, asked, frame, notes), asked.shortlist, Cluster())


def evaluate_outcome(bundle: Bundle, asked: Asked, outcome: Outcome) -> Evaluation:
    assert asked.shortlist is not None
    evaluation = assess(bundle, rankings.search_of(bundle, asked.shortlist.graph), outcome)
    cutoff = bundle.description.cutoff
    return replace(evaluation, in_sample=0 if cutoff is None else int(np.sum(outcome.linked.examples.times <= cutoff)))


def rank_all(bundle: Bundle, search: Search, linked: Linked, wanted: Shortlist, cluster: Cluster) -> Outcome:
    """Rank for some examples, by the model and by the simple rules."""
    groups = list(rankings.searches(bundle, search, linked.examples, wanted))
    sent = bundle if cluster.alone else replace(bundle, keys={})
    calls = (partial(_rank_group, sent, limited, linked.take(places), wanted.top) for limited, places in groups)
    parts = list(cluster.each(calls))
    order = np.argsort(np.concatenate([places for _, places in groups]))
    return Outcome(
        linked=linked,
        items=np.concatenate([part.items for part in parts])[order],
        best_scores=np.concatenate([part.best_scores for part in parts])[order],
        popular=np.concatenate([part.popular for part in parts])[order],
        again=np.concatenate([part.again for part in parts])[order],
        entities=np.concatenate([part.entities for part in parts])[order],
        candidates=sum(part.candidates for part in parts),
        among_candidates=sum(part.among_candidates for part in parts),
    )


def _rank_group(bundle: Bundle, search: Search, linked: Linked, top: int) -> Outcome:
    batch = search.with_candidates(search.batch(linked.examples))
    scores = rankings.score_pairs(bundle, search.describe(batch))
    ranked = rankings.in_order(search, batch, scores, top)
    return Outcome(
        linked=linked,
        items=ranked.items,
        best_scores=ranked.scores[:, 0],
        popular=_by_rule(search, batch, None, top),
        again=_by_rule(search, batch, "recent" if _goes_by_recency(search) else "frequent", top),
        entities=batch.askers.entities,
        candidates=len(scores),
        among_candidates=int(linked.hits(batch.owners, batch.pairs.items).sum()),
    )


def assess(bundle: Bundle, search: Search, outcome: Outcome) -> Evaluation:
    question = describe_ranker(bundle).question
    linked = outcome.linked
    each = measure(linked, outcome.items)

    means = partial(mean_metrics, question.headline)
    parts = {}
    slices = []
    for name, is_inside in _parts(bundle, search, outcome):
        kept = np.unique(linked.truth.rows[is_inside])
        if is_inside.any() and not is_inside.all():
            own = replace(linked, truth=linked.truth.filter(is_inside)).take(kept)
            parts[name] = means(measure(own, outcome.items[kept]))
            slices.append(Slice(name, len(kept), parts[name][question.headline]))
    clusters = entity_clusters(bundle, outcome.entities)
    catalog = rows_of(search.graph, search.ranker.plan.reading.items)
    figures = RankingFigures(
        top=outcome.items.shape[1],
        links=len(linked.truth.slots),
        again=means(measure(linked, outcome.again)) if question.has_repeats else None,
        candidates=outcome.candidates / len(linked),
        candidate_recall=outcome.among_candidates / len(linked.truth.slots),
        coverage=len(np.unique(outcome.items[outcome.items >= 0])) / max(len(catalog), 1),
        parts=parts,
    )
    return Evaluation(
        rows=len(linked),
        metrics=means(each),
        baseline=means(measure(linked, outcome.popular)),
        intervals=mean_intervals(question.headline, each, clusters),
        slices=tuple(slices),
        in_sample=0,
        resampled=clusters and clusters.link,
        ranking=figures,
    )


def entity_clusters(bundle: Bundle, entities: np.ndarray) -> Clusters | None:
    """An entity's examples do well or badly together, so intervals resample entities if any has several."""
    entities = np.where(entities == NOBODY, -1 - np.arange(len(entities)), entities)
    numbers = number_pairs(np.zeros(len(entities), np.int32), np.unique(entities, return_inverse=True)[1])[0]
    if not FEWEST_ENTITIES <= numbers.max() + 1 < len(numbers):
        return None
    return Clusters(entity_column(bundle) or "", numbers.astype(np.int64))


def entity_column(bundle: Bundle) -> str | None:
    """The name of the link to the entity whose history an example reads, if there is one."""
    description = describe_ranker(bundle)
    route = description.ranker.plan.reading.entity
    if route:
        return description.layout.links[route[-1]].name
    return None if route is None else description.question.subject(description.ingest_plan.schema)[1][0]


def _goes_by_recency(search: Search) -> bool:
    reading = search.ranker.plan.reading
    return reading.rows_ask and reading.is_dated


def _by_rule(search: Search, batch: Batch, source: str | None, top: int) -> np.ndarray:
    """The items that one source of candidates puts first, if one is named, and then the popular ones."""
    batch = search.with_candidates(batch, {source: top} if source else {})
    return rankings.in_order(search, batch, np.ones(len(batch.pairs.items)), top).items


def _parts(bundle: Bundle, search: Search, outcome: Outcome) -> Iterator[tuple[str, np.ndarray]]:
    """Each part's name, and which of the links are in it. What is new had no link by the model's cutoff."""
    truth: Ragged = outcome.linked.truth
    cutoff = bundle.description.cutoff
    now = WHENEVER if cutoff is None else cutoff + 1
    has_history = search.ranker.plan.reading.entity is not None
    if has_history and describe_ranker(bundle).question.has_repeats:
        is_repeat = search.are_repeats(search.batch(outcome.linked.examples), truth)
        yield from (("repeats", is_repeat), ("first links", ~is_repeat))
    is_known = search.count_links(search.index.by_item, truth.slots, now) > 0
    yield from (("known items", is_known), ("new items", ~is_known))
    if has_history:
        is_known = search.count_links(search.index.by_entity, outcome.entities[truth.rows], now) > 0
        yield from (("known entities", is_known), (NEW_ENTITIES, ~is_known))
