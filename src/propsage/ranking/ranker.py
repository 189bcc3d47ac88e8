"""From examples to their candidates and those candidates' features. Training and every answer take this path."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from propsage.arrays.ragged import Ragged, offsets_of
from propsage.features import Encoding
from propsage.graph import ALWAYS, Graph, Layout, Visibility, is_moment
from propsage.kernels import candidates
from propsage.kernels.candidates import SOURCES, Catalog
from propsage.kernels.link_lists import NO_ROW, Lists, View, count_each
from propsage.kernels.pair_history import Pairs
from propsage.kernels.ranking import ID_BITS, NOBODY, Askers, Index
from propsage.ranking import scratch
from propsage.ranking.ends import Reached, follow, node_ids, tokens
from propsage.ranking.features import Batch, Family, Feature, families
from propsage.ranking.index import Indexer, Weigh, row_ties, without_links
from propsage.ranking.links import rows_of
from propsage.ranking.plan import RankerPlan
from propsage.sampling import Examples

_MOST_NAMED = 500
_ALLOW_ALL = np.empty(0, bool)
_NO_PAIRS = Pairs(np.zeros(1, np.int64), np.empty(0, np.int32))


@dataclass(frozen=True, eq=False)
class Ranker:
    plan: RankerPlan
    layout: Layout
    encoding: Encoding
    has_rows: bool  # the items are a table of the user's, and not made from a link's values
    weigh: Weigh

    @cached_property
    def features(self) -> list[Feature]:
        return [feature for family in self.families for feature in family.features]

    @cached_property
    def families(self) -> list[Family]:
        return families(self.plan, self.layout, self.encoding)

    def __getstate__(self) -> dict[str, Any]:
        """For a worker. The families hold kernels, and are made again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def over(self, graph: Graph) -> "Search":
        """The ranker at work on a graph, with every item allowed."""
        reading = self.plan.reading
        lists = Indexer(reading, self.encoding, self.weigh).lists(graph)
        scales = np.array(self.plan.half_lives, np.int64)
        index = Index._make([*lists, reading.is_dated, scales, node_ids(self.encoding)])
        return Search(self, graph, index, Catalog(graph.layers, self.has_rows, _ALLOW_ALL, repeats=True))


@dataclass(frozen=True, eq=False)
class Search:
    """A ranker, a graph, and the items that may be ranked."""

    ranker: Ranker
    graph: Graph
    index: Index
    catalog: Catalog
    named: np.ndarray | None = None  # int32: the only items that a caller wants, if they are few enough to score
    has_history: bool = True  # if not, every example is taken for one of a new entity

    def limited(self, *, repeats: bool, allowed: np.ndarray | None = None, among: np.ndarray | None = None) -> "Search":
        """With or without an entity's own earlier items, and only any `allowed` (bool) nodes that are `among` some."""
        named = None
        if among is not None:
            is_among = np.zeros(len(self.graph), bool)
            is_among[among] = True
            allowed = is_among if allowed is None else allowed & is_among
            named = self.by_digest(among) if len(among) <= _MOST_NAMED else None
        catalog = self.catalog._replace(allowed=_ALLOW_ALL if allowed is None else allowed, repeats=repeats)
        return replace(self, catalog=catalog, named=named)

    def without(self, is_hidden: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> "Search":
        """As if some links, which are picked by their rows and items, had never been made."""
        lists = without_links(self.index[:5], is_hidden)
        return replace(self, index=Index._make([*lists, *self.index[5:]]))

    def batch(self, examples: Examples) -> Batch:
        """What the kernels need to know of some examples, with no candidates yet. A node may be one that is unknown."""
        graph = self.graph
        reading = self.ranker.plan.reading
        known = np.flatnonzero(examples.nodes < len(graph))
        nodes = examples.nodes[known]
        nows = examples.times[known]
        directs = examples.times.copy()
        owns = np.full(len(examples), NO_ROW)
        if reading.rows_ask:
            directs[known] = Visibility(layout=graph.layout).direct_limits(graph, nodes, nows)
            if not reading.is_dated:
                linking = np.unique(follow(graph, nodes, nows, reading.item).places)
                owns[known[linking]] = row_ties(graph, nodes[linking])

        def seen(reached: Reached) -> tuple[np.ndarray, np.ndarray]:
            is_seen = (reached.read < directs[known][reached.places]) & (reached.shown < nows[reached.places])
            return known[reached.places[is_seen]], reached.ids[is_seen]

        selves = np.full(len(examples), NOBODY)
        selves[known] = nodes
        entities = np.full(len(examples), NOBODY)
        if self.has_history and reading.entity is not None:
            places, ids = seen(follow(graph, nodes, nows, reading.entity if reading.rows_ask else ()))
            entities[places] = ids
        entries = [(known[:0], known[:0], known[:0])]
        for number, end in enumerate(reading.contexts):
            places, ids = seen(tokens(graph, self.ranker.encoding, nodes, nows, end))
            entries.append((places, np.full(len(ids), number), ids | (number + 1) << ID_BITS))
        context = Ragged.from_entries(len(examples), *map(np.concatenate, zip(*entries, strict=True)))
        askers = Askers(entities, selves, np.ascontiguousarray(examples.times), owns, context.arrays)
        return Batch(graph, self.index, askers, directs, _NO_PAIRS)

    def propose(self, batch: Batch, quotas: Mapping[str, int]) -> np.ndarray:
        """int32 [examples, all the quotas]: the best of each source in the order of SOURCES, and -1 for the rest."""
        sizes = np.array([quotas.get(source, 0) for source in SOURCES])
        proposed = np.full((len(batch.directs), sizes.sum()), -1, np.int32)
        arguments = self.index, batch.askers, self.catalog, sizes, self.ranker.plan.popular_links, proposed
        scratch.run(candidates.propose, len(proposed), self._ids, *arguments)
        return proposed

    def with_candidates(self, batch: Batch, quotas: Mapping[str, int] | None = None) -> Batch:
        """By the plan's quotas, unless others are given. If a caller has named only a few items, all are candidates."""
        proposed = self.propose(batch, self.ranker.plan.quotas if quotas is None else quotas)
        if quotas is None and self.named is not None:
            named = np.full((len(proposed), len(self.named)), -1, np.int32)
            self.fill_up(batch, np.arange(len(proposed)), self.named, named)
            proposed = np.hstack([proposed, named])
        scratch.run(candidates.drop_repeats, len(proposed), self._ids, proposed)
        is_candidate = proposed >= 0
        return replace(batch, pairs=Pairs(offsets_of(is_candidate.sum(1)), proposed[is_candidate]))

    def describe(self, batch: Batch) -> np.ndarray:
        """float32 [pairs, features]."""
        out = np.zeros((len(batch.pairs.items), len(self.ranker.features)), np.float32)
        first = 0
        for family in self.ranker.families:
            family.fill(batch, first, out)
            first += len(family.features)
        return out

    def are_repeats(self, batch: Batch, items: Ragged) -> np.ndarray:
        """bool [entries]: whether each example's entity has linked to each of its items already."""
        out = np.empty(len(items.slots), bool)
        arguments = self.index, batch.askers, items.offsets, items.slots, out
        scratch.run(candidates.find_repeats, len(items), self._ids, *arguments)
        return out

    def count_links(
        self, lists: Lists, nodes: np.ndarray, now: int, *, since: int = ALWAYS, own: int = NO_ROW
    ) -> np.ndarray:
        """int64 [nodes]: each one's links that became visible before `now`, and from `since` on."""
        counts = np.empty(len(nodes), np.int64)
        count_each(lists, nodes.astype(np.int64), since, View(now, own), counts)
        return counts

    def pad(self, batch: Batch, examples: np.ndarray, ranked: np.ndarray) -> None:
        """`fill_up` with the items that were most popular at each example's time."""
        plan = self.ranker.plan
        catalog = rows_of(self.graph, plan.reading.items)
        if len(self.catalog.allowed):
            catalog = catalog[self.catalog.allowed[catalog]]
        catalog = self.by_digest(catalog)
        nows = batch.askers.nows[examples]
        nows = np.where(is_moment(nows), nows - nows % plan.popular_step, nows)
        views, numbers = np.unique(np.column_stack([nows, batch.askers.owns[examples]]), axis=0, return_inverse=True)
        for number, (now, own) in enumerate(views.tolist()):
            starts = (ALWAYS, now - plan.popular_span) if plan.reading.is_dated else (ALWAYS,)
            counts = [-self.count_links(self.index.by_item, catalog, now, since=since, own=own) for since in starts]
            self.fill_up(batch, examples[numbers == number], catalog[np.lexsort(counts)], ranked)

    def fill_up(self, batch: Batch, examples: np.ndarray, spare: np.ndarray, ranked: np.ndarray) -> None:
        """Fill the empty ends of some rows of int32 [examples, places] with the first spare items that may be there."""
        arguments = self.index, batch.askers, self.catalog, examples, spare, ranked
        scratch.run(candidates.fill_up, len(examples), self._ids, *arguments)

    def by_digest(self, nodes: np.ndarray) -> np.ndarray:
        return nodes[np.argsort(self.graph.reader(nodes).get("digest")[:, 0])]

    @property
    def _ids(self) -> int:
        return self.index.node_ids + len(self.graph)
