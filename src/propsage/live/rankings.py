"""Ranked items for a request's examples, under the items' own keys, which the model, the request or the store has."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from propsage import values
from propsage.bundle import Bundle, describe_ranker
from propsage.errors import Note, RequestError, SettingError
from propsage.evaluation import Explanation
from propsage.evaluation.ranking_reasons import explain_pair, rank_with_reasons
from propsage.evaluation.references import once_per_model
from propsage.graph import ALWAYS, Graph, Visibility
from propsage.ingest import Received
from propsage.live.validation import MOST_ROWS
from propsage.query.reaching import LATEST
from propsage.questions import NODE, Asked, RankingQuestion, Request, Shortlist, already_received
from propsage.questions.keys import keys_of, stacked
from propsage.sampling import Examples
from propsage.scoring import rankings
from propsage.store import Row, as_identities

MOST_PLACES = 100_000  # in one answer
_MENTIONS = 4  # of the newest rows that name an item, among which its key is looked for

FindStored = Callable[[str, Sequence[bytes]], list[Row]]  # the stored rows of a table that have some identities


@dataclass(frozen=True, kw_only=True, eq=False)
class Listing:
    """What a request says of the items that it wants, as the caller gave it."""

    top: Any = None
    among: Any = None
    repeats: bool = True
    find_stored: FindStored = lambda *_: []

    @property
    def is_given(self) -> bool:
        return self.top is not None or self.among is not None or not self.repeats


def shortlist(
    bundle: Bundle, received: Received, listing: Listing, examples: int, notes: list[Note]
) -> Shortlist | None:
    """The items that a request's examples may get, if the model ranks."""
    question = bundle.description.question
    if not isinstance(question, RankingQuestion):
        if listing.is_given:
            raise RequestError("top, among and repeats are for a model that ranks items, and this one does not.")
        return None
    among = listing.among
    is_list = isinstance(among, list | tuple) and all(isinstance(key, str | int | float) for key in among)
    if among is not None and not (is_list and len(among) <= 10 * MOST_ROWS):  # a path, above all, is never opened
        raise RequestError(f"among should be a list of at most {10 * MOST_ROWS:,} keys of items.", field="among")
    request = Request(receive=already_received(received), top=listing.top, among=among, repeats=listing.repeats)
    try:
        question.check_request(request)
    except SettingError:
        raise RequestError("top should be a whole number of at least 1.", field="top") from None
    wanted = question.shortlist(bundle.remembered, received, request, notes)
    if (places := (listing.top or wanted.top) * examples) > MOST_PLACES:
        text = f"The answer would have {places:,} places, and the limit is {MOST_PLACES:,}. Ask for fewer."
        raise RequestError(text, 413, field="top")
    return replace(wanted, find_keys=_KeyFinder(bundle, received, listing.find_stored))


def ranked_rows(bundle: Bundle, asked: Asked, reasons: int) -> tuple[np.ndarray, list[tuple[int, Row]]]:
    """Each example's best score, as float64 [examples, 1]; and for each place, its example and its columns."""
    assert asked.shortlist is not None
    ranked = rank_with_reasons(reasons, bundle, describe_ranker(bundle).question.askers(asked), asked.shortlist)
    owners, columns = rankings.as_columns(ranked, asked.shortlist)
    places = zip(owners.tolist(), pl.DataFrame(columns).to_dicts(), strict=True)
    return ranked.scores[:, :1], [(owner, place) for owner, place in places if place["prediction"] is not None]


def explain(bundle: Bundle, received: Received, parts: list[object], find_stored: FindStored) -> Explanation:
    request = Request(receive=already_received(received))
    asked = bundle.description.question.ask_one(bundle.remembered, request, parts, [])[0]
    assert asked.shortlist is not None
    wanted = replace(asked.shortlist, find_keys=_KeyFinder(bundle, received, find_stored))
    return explain_pair(bundle, replace(asked, shortlist=wanted))


def warm_up(bundle: Bundle, graph: Graph) -> None:
    """Make the index of the model's own links, and load the kernels, by ranking for a new entity."""
    example = Examples(np.array([len(graph)], np.int32), np.zeros(1, np.int64))
    rankings.rank(bundle, example, Shortlist(graph=graph, top=2, among=np.zeros(0, np.int32)))


@once_per_model
def _remembered_keys(bundle: Bundle) -> pl.DataFrame:
    question = describe_ranker(bundle).question
    return bundle.keys[question.items].select(pl.first().alias(question.item_key), NODE).sort(NODE)


@dataclass(frozen=True, eq=False)
class _KeyFinder:
    """An item that came after the fit has its key in its own row, or in one that names it."""

    bundle: Bundle
    received: Received  # with the request's own rows
    find_stored: FindStored

    @property
    def graph(self) -> Graph:
        return self.received.graph

    def __call__(self, items: np.ndarray) -> pl.Series:
        """Null for any whose key is only in a store that is down."""
        remembered = _remembered_keys(self.bundle)
        keys = keys_of(remembered, items)
        if not keys.has_nulls():
            return keys
        new = np.unique(items[keys.is_null().to_numpy()])
        description = describe_ranker(self.bundle)
        question = description.question
        given = pl.Series(question.item_key, list(self._mentioned(new)), pl.String, strict=False)
        filled, digests = question.item_digests(description.ingest_plan, given, question.items)
        found = given.gather(filled).to_frame().with_columns(pl.Series(NODE, self.graph.find(digests)))
        parts = remembered.filter(pl.col(NODE).is_in(items.tolist())), found.filter(pl.col(NODE).is_in(new.tolist()))
        return keys_of(stacked(list(parts)).unique(NODE, keep="first").sort(NODE), items)

    def _mentioned(self, items: np.ndarray) -> Iterator[Any]:
        """Keys of items, among which are those of these."""
        graph = self.graph
        layout = graph.layout
        description = describe_ranker(self.bundle)
        name = description.question.items
        if name in description.schema.tables:
            yield from (row.get(description.schema.tables[name].key[0]) for row in self._rows(name, items))
            return
        runs = Visibility(layout=layout).children(graph, items, np.full(len(items), LATEST))
        counts = np.minimum(runs.counts, _MENTIONS)
        owners = graph.newest(runs, counts)[1]
        for number, link in enumerate(layout.links):
            if link.parent == layout.numbers[name]:
                table = layout.tables[link.table].name
                own = owners[runs.relations.repeat(counts) == layout.relation_of[1, number]]
                for row in self._rows(table, own):
                    yield from _as_keys(row.get(link.columns[0]), many=link.many)

    def _rows(self, table: str, nodes: np.ndarray) -> Iterable[Row]:
        firsts = self.graph.versions_at(nodes, np.full(len(nodes), ALWAYS))
        given = self.received.frames[table].to_dicts() if table in self.received.frames else []
        return *given, *self.find_stored(table, as_identities(self.graph.reader(firsts).get("digest")))


def _as_keys(value: Any, *, many: bool) -> list[Any]:
    if isinstance(value, list):
        return value
    return values.as_lists(pl.Series([str(value)]))[0].to_list() if many and value is not None else [value]
