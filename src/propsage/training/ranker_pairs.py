"""The pairs of an example and a candidate that a ranker's trees learn from."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from propsage.arrays.ragged import offsets_of
from propsage.bundle import Bundle, describe_ranker
from propsage.cluster import Cluster
from propsage.graph import ALWAYS
from propsage.kernels import pair_history
from propsage.questions import Shortlist
from propsage.ranking import Draw, Linked, Search, Split
from propsage.ranking.links import as_links
from propsage.ranking.quotas import choose_quotas
from propsage.scoring import rankings

_PAIRS = 500_000  # at medium effort
_CANDIDATES = 150  # for an example, on average, unless twice its answer is more
_QUOTA_LINKS = 4000  # from which the quotas are chosen
_FEWEST_NEGATIVES = 0.2  # the share of wrong candidates that is kept, however many examples there are
_FEWEST_THINNED = 500
_FULL_WEIGHT_LINKS = 3  # an example with more links weighs no more, as metrics count each example once
_NEW_ENTITIES = 0.02  # the share of training examples that forget their entity's history
_NEW_ITEMS = 0.2  # this share of them forget all links to the same share of the items, if items have columns
_FORGETTING, _FORGOTTEN, _NEGATIVES = range(200, 203)  # salts


@dataclass(frozen=True, eq=False)
class Pairs:
    features: np.ndarray  # float32 [pairs, features]
    labels: np.ndarray  # float32 [pairs]
    weights: np.ndarray  # float32 [pairs], by how many links the example has
    times: np.ndarray  # int64 [pairs], the example's

    @classmethod
    def join(cls, parts: Sequence["Pairs"]) -> "Pairs":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Sampling:
    draw: Draw
    negatives: float  # the share of wrong candidates that is kept

    def pairs(self, bundle: Bundle, sets: Sequence[Linked], cluster: Cluster, *, forgetting: bool) -> Pairs:
        """With `forgetting`, some examples lose links, so that the trees learn about new entities and items."""
        width = len(describe_ranker(bundle).ranker.features)
        nothing = np.empty(0, np.float32)
        empty = Pairs(nothing.reshape(0, width), nothing, nothing, np.empty(0, np.int64))
        groups = self._groups(bundle, sets, forgetting=forgetting)
        return Pairs.join([empty, *cluster.each(partial(self._describe, *group) for group in groups)])

    def _groups(self, bundle: Bundle, sets: Sequence[Linked], *, forgetting: bool) -> Iterator[tuple[Search, Linked]]:
        """A few examples at a time, with the search that they get."""
        for linked in sets:
            whole = search_for(bundle, linked)
            for search, own in self._forgetful(whole, linked) if forgetting else [(whole, linked)]:
                for limited, places in rankings.searches(bundle, search, own.examples, whole_shortlist(bundle)):
                    yield limited, own.take(places)

    def _forgetful(self, search: Search, linked: Linked) -> Iterator[tuple[Search, Linked]]:
        graph = search.graph
        chances = self.draw.of_examples(graph, linked.examples, _FORGETTING)
        forgets_entity = chances < _NEW_ENTITIES
        forgets_items = chances > 1 - (_NEW_ITEMS if search.ranker.plan.reading.traits else 0)
        yield search, linked.take(np.flatnonzero(~forgets_entity & ~forgets_items))
        yield replace(search, has_history=False), linked.take(np.flatnonzero(forgets_entity))
        if forgets_items.any():
            is_forgotten = self.draw.chances(graph.base.digest[:, 0], _FORGOTTEN) < _NEW_ITEMS
            yield search.without(lambda _, items: is_forgotten[items]), linked.take(np.flatnonzero(forgets_items))

    def _describe(self, search: Search, linked: Linked) -> Pairs:
        graph = search.graph
        batch = search.with_candidates(search.batch(linked.examples))
        owners = batch.owners
        items = batch.pairs.items
        hits = linked.hits(owners, items)
        of_examples = graph.base.digest[linked.examples.nodes, 1] + linked.examples.times.astype(np.uint64)
        kept = hits | (
            self.draw.chances(of_examples[owners] ^ graph.base.digest[items, 0], _NEGATIVES) < self.negatives
        )
        sampled = pair_history.Pairs(offsets_of(np.bincount(owners[kept], minlength=len(linked))), items[kept])
        weights = 1 / np.maximum(np.bincount(owners[hits], minlength=len(linked)) / _FULL_WEIGHT_LINKS, 1)
        features = search.describe(replace(batch, pairs=sampled))
        owners = owners[kept]
        return Pairs(
            features, hits[kept].astype(np.float32), weights[owners].astype(np.float32), linked.examples.times[owners]
        )


def with_quotas(bundle: Bundle, split: Split, draw: Draw) -> tuple[Bundle, float]:
    """The model with its quotas of candidates, and how many an example then has on average."""
    question = describe_ranker(bundle).question
    top = question.top
    linked = max(split.training, key=len)
    most = max(200, round(_QUOTA_LINKS / np.minimum(linked.truth.lengths, top).mean()))
    linked = linked.take(draw.newest(bundle.graph, linked.examples, most))
    allowed = question.allowed(bundle.graph, int(linked.examples.times.max()))
    search = search_for(bundle, linked).limited(repeats=question.has_repeats, allowed=allowed)
    batch = search.batch(linked.examples)
    quotas = choose_quotas(search, batch, linked, top, max(_CANDIDATES, 2 * top))
    plan = search.ranker.plan.model_copy(update={"quotas": quotas})
    size = len(search.with_candidates(batch, quotas).pairs.items) / len(linked)
    return replace(bundle, description=replace(describe_ranker(bundle), plan=plan)), max(size, 1)


def plan_sampling(bundle: Bundle, split: Split, draw: Draw, candidates: float, scale: float) -> tuple[Sampling, Split]:
    """To keep within the budget of pairs, first leave out wrong candidates, and then examples.

    The validation examples may add half the budget, and so may the gap, however many there are beside training's.
    """
    trained = sum(map(len, split.training))
    affordable = _PAIRS * scale / (candidates * trained)
    negatives = float(np.clip(affordable, _FEWEST_NEGATIVES, 1))

    def thinned(linked: Linked, most: float = math.inf) -> Linked:
        count = round(affordable / negatives * min(len(linked), most))
        return linked.take(draw.newest(bundle.graph, linked.examples, max(count, _FEWEST_THINNED)))

    return Sampling(draw, negatives), replace(
        split,
        training=list(map(thinned, split.training)),
        validation=thinned(split.validation, trained / 2),
        gap=split.gap and thinned(split.gap, trained / 2),
    )


def search_for(bundle: Bundle, linked: Linked) -> Search:
    """The search that some examples get, in which their hidden links were never made."""
    graph = bundle.graph
    search = rankings.search_of(bundle, graph)
    if not len(linked.hidden):
        return search
    has_hidden = np.zeros(len(graph), bool)
    has_hidden[linked.hidden >> 32] = True

    def is_hidden(rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        firsts = graph.versions_at(np.ascontiguousarray(rows), np.full(len(rows), ALWAYS))
        hidden = has_hidden[firsts]
        hidden[hidden] = np.isin(as_links(firsts[hidden], items[hidden]), linked.hidden)
        return hidden

    return search.without(is_hidden)


def whole_shortlist(bundle: Bundle) -> Shortlist:
    question = describe_ranker(bundle).question
    return Shortlist(graph=bundle.graph, top=question.top, repeats=question.has_repeats)
