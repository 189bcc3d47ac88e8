"""The questions that LIST_DISTINCT asks: which items an entity will link to in a window, or has yet to link to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from propsage import ingest
from propsage.errors import DataError, Note, argument, plural
from propsage.graph import UNKNOWN, WHENEVER, Graph, Layout
from propsage.ingest import IngestPlan, Received
from propsage.query.evaluating import Columns, Entities
from propsage.query.examples import AS_OF
from propsage.query.extent import Clock
from propsage.query.reaching import link_number
from propsage.query.terms import Aggregate, Path, Ranking
from propsage.query.times import later, shifted
from propsage.query.windows import PLACE
from propsage.questions.keys import NODE, every_key
from propsage.questions.query import ForecastQuestion, QueryQuestion
from propsage.questions.ranking import RankingQuestion
from propsage.questions.requests import Asked, Remembered, Request, already_received
from propsage.ranking import Draw, Linked, Reading
from propsage.ranking.links import as_links, final_links, rows_of
from propsage.sampling import Examples
from propsage.schema import Schema, TableSchema

_HIDDEN = 0.2  # of an entity's links, which it must then find again
_MOSTLY = 0.9  # of the links go both ways, in a table that lists each link twice


@dataclass(frozen=True, kw_only=True)
class RankingQuery(RankingQuestion, QueryQuestion):
    """Examples are entities."""

    @property
    def top(self) -> int:
        return self._ranking.top

    @property
    def item_path(self) -> Path:
        return self._ranking.items

    def reading(self, layout: Layout) -> Reading:
        entity = tuple(link_number(layout, step) for step in self._ranking.entities)
        return super().reading(layout).model_copy(update={"entity": entity, "rows_ask": False})

    def weigh(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        if self._ranking.counted is None:
            return super().weigh(graph, nodes)
        nows = graph.reader(nodes).get("visible") + 1 if self.reading(graph.layout).is_dated else None
        return (Columns(self.query, graph, nodes, nows).value(self._ranking.counted) == 1).astype(np.float32)

    def allowed(self, graph: Graph, now: int) -> np.ndarray | None:
        if self._ranking.allowed is None:
            return None
        items = rows_of(graph, graph.layout.numbers[self.items])
        allowed = np.zeros(len(graph), bool)
        allowed[items] = Columns(self.query, graph, items, np.full(len(items), now)).value(self._ranking.allowed) == 1
        return allowed

    def links(self, graph: Graph) -> pl.DataFrame:
        """Every link, as `final_links` gives it, with whether it `counts` by the inner WHERE."""
        reading = self.reading(graph.layout)
        rows = rows_of(graph, reading.table)
        links = final_links(graph, rows, reading.entity or (), reading.item)
        if self._rows.condition is None:
            return links.with_columns(counts=True)
        counts = Columns(self.query, graph, graph.versions_at(rows)).value(self._rows.condition) == 1
        return links.with_columns(counts=counts[links["place"].to_numpy()])

    def answers(self, graph: Graph, examples: Examples) -> Linked:
        """What some entities link to, as the query counts it."""
        asked = pl.DataFrame({"entity": examples.nodes, "example": np.arange(len(examples))})
        pairs = self.links(graph).filter("counts").join(asked, "entity")
        return Linked.of(examples, pairs["example"].to_numpy(), pairs["item"].to_numpy())

    def labelled_examples(self, graph: Graph, labelled: pl.DataFrame) -> Examples:
        """The entities that a frame of the query's own examples names, at its times."""
        table = graph.layout.tables[graph.layout.numbers[self.query.entity]]
        nodes = graph.find(ingest.named_digests(labelled, TableSchema(key=(self.query.key,)), table, PLACE))
        if AS_OF not in labelled.columns:
            return Examples(nodes, np.full(len(nodes), WHENEVER))
        return Examples(nodes, labelled[AS_OF].cast(pl.Int64).to_numpy(writable=True))

    @property
    def _ranking(self) -> Ranking:
        assert self.query.ranking is not None
        return self.query.ranking

    @property
    def _rows(self) -> Aggregate:
        assert isinstance(self.query.target, Aggregate)
        return self.query.target


@dataclass(frozen=True, kw_only=True)
class WindowRanking(RankingQuery, ForecastQuestion):
    """Examples are entities as of dates, and their answers the items that they link to in the window."""

    kind: ClassVar[str] = "ranking in a window"

    @property
    def window(self) -> int:
        return self.query.horizon

    def to_remember(self, graph: Graph) -> Graph:
        return graph

    def as_asked(self, model: Remembered, askers: Examples) -> Asked:
        keys = model.keys[self.query.entity].sort(NODE)
        named = keys[keys[NODE].to_numpy().searchsorted(askers.nodes)].select(pl.first().alias(self.query.key))
        return self.find_examples(model.plan, model.graph, named.with_columns(self._column(askers.times)), PLACE, [])

    def settles(self, times: np.ndarray) -> np.ndarray:
        return shifted(times, self._rows.end, self._rows.unit) - 1

    def answers(self, graph: Graph, examples: Examples) -> Linked:
        links = self.links(graph).filter("counts").select("entity", "item", "time").sort("time")
        times = links["time"].to_numpy()
        asked = pl.DataFrame({"entity": examples.nodes, "now": examples.times}).with_row_index("example")
        pairs = [links.clear().join(asked, "entity")]
        for (now,), own in asked.group_by("now"):
            ends = (later(now, count or 0, self._rows.unit) for count in (self._rows.start, self._rows.end))
            pairs.append(links[slice(*times.searchsorted(list(ends)).tolist())].join(own, "entity"))
        return Linked.of(examples, *pl.concat(pairs)["example", "item"].to_numpy().T)

    def learning_examples(self, built: Received, plan: IngestPlan, labelled: pl.DataFrame, draw: Draw) -> list[Linked]:
        examples = self.labelled_examples(built.graph, labelled)
        linked = self.answers(built.graph, examples.take(draw.newest(built.graph, examples))).answered()
        if len(linked) and np.ptp(linked.examples.times):
            return [linked]
        return [linked.take(places) for places in draw.rounds(built.graph, linked.examples)]

    def ask_own_labels(self, model: Remembered, request: Request, notes: list[Note]) -> tuple[Asked, pl.DataFrame]:
        received = request.receive(request.data, notes)
        asked = super().ask_own_labels(model, replace(request, receive=already_received(received)), notes)[0]
        truth = self.answers(received.graph, self.askers(asked)).truth
        if idle := int(np.sum(truth.lengths == 0)):
            text = f"{plural(idle, 'example links', 'examples link')} to nothing, so no ranking is judged for them"
            notes.append(Note("dropped", PLACE, text, idle))
        return self._with_answers(model, received, request, asked, truth.rows, truth.slots, notes)


@dataclass(frozen=True, kw_only=True)
class MissingLinks(RankingQuery):
    """Examples are entities as they are now, and their answers the items that they have no link to yet."""

    kind: ClassVar[str] = "missing links"
    has_repeats: ClassVar[bool] = False

    clock: Clock | None  # if the links have times

    def label_schema(self, schema: Schema) -> TableSchema:
        return self.naming(schema)

    def subject(self, schema: Schema) -> tuple[str, tuple[str, ...]]:
        return self.table, (self.query.key,)

    def naming(self, schema: Schema) -> TableSchema:
        return TableSchema(key=(self.query.key,))

    def present(self, graph: Graph, notes: list[Note]) -> int:
        return WHENEVER if self.clock is None else self.clock.now(self.query, graph, notes)

    def learning_examples(self, built: Received, plan: IngestPlan, labelled: pl.DataFrame, draw: Draw) -> list[Linked]:
        """Some of each entity's links are hidden from it: its newest, or else some at random."""
        graph = built.graph
        entities = self.labelled_examples(graph, labelled).nodes
        links = self.links(graph)
        if self.clock is not None:
            linked = _newest_links(links.filter(pl.col("entity").is_in(entities), pl.col("time").abs() < UNKNOWN))
            if len(linked) >= _HIDDEN * len(entities) and np.ptp(linked.examples.times):
                return [linked.take(draw.newest(graph, linked.examples))]
        examples = Examples(entities, np.full(len(entities), self.present(graph, [])))
        links = links.with_columns(digest=self._pair_digests(links) + _repeat_numbers(graph, links))
        rounds = draw.rounds(graph, examples, repeated=True)
        return [_hide_some(links, examples.take(places), draw, number) for number, places in enumerate(rounds)]

    def ask_whom(self, model: Remembered, request: Request, notes: list[Note], *, only_unlabelled: bool) -> Asked:
        """The keys in `at`, or else everyone who qualifies, be they remembered or new."""
        if request.at is not None:
            return super().ask_whom(model, request, notes, only_unlabelled=only_unlabelled)
        self._refuse_as_of(request)
        received = request.receive(request.data, notes)
        keys = every_key(model.keys, received, model.plan.schema, self.table, self.query.key)
        return self._qualifying(received.graph, keys, notes)

    def ask_rows(self, model: Remembered, received: Received, notes: list[Note], *, only_unlabelled: bool) -> Asked:
        return self._as_of_now(super().ask_rows(model, received, notes, only_unlabelled=False), notes)

    def find_examples(
        self, plan: IngestPlan, graph: Graph, named: pl.DataFrame, place: str, notes: list[Note]
    ) -> Asked:
        return self._as_of_now(super().find_examples(plan, graph, named, place, notes), notes)

    def ask_own_labels(self, model: Remembered, request: Request, notes: list[Note]) -> tuple[Asked, pl.DataFrame]:
        """The data's links are to be found, and so are kept out of the graph. Its other tables are read."""
        after = request.receive(request.data, notes)
        name = self.item_path[0].table
        if name not in after.frames:
            raise DataError(
                f"The data has no table {name!r}, whose new links are the ones to find. Add it, or give "
                f"{argument('labels', 'FILE')}."
            )
        others = {table: frame for table, frame in after.frames.items() if table != name}
        before = ingest.receive(model.plan, model.graph, others, [])
        keys = every_key(model.keys, before, model.plan.schema, self.table, self.query.key)
        asked = self._qualifying(before.graph, keys, notes)
        nodes = after.graph.find(before.graph.reader(asked.examples.nodes).get("digest"))
        truth = self.answers(after.graph, Examples(nodes, asked.examples.times)).truth
        items = self._same_items(truth.slots, after.graph, before.graph)
        return self._with_answers(model, before, request, asked, truth.rows, items, notes)

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"clock": self.clock and self.clock.model_dump()}

    @classmethod
    def restored(cls, stored: Mapping[str, Any], **own: Any) -> Self:
        return super().restored(stored, clock=stored["clock"] and Clock.model_validate(stored["clock"]), **own)

    def _as_of_now(self, asked: Asked, notes: list[Note]) -> Asked:
        nodes = asked.examples.nodes
        return replace(asked, examples=Examples(nodes, np.full(len(nodes), self.present(asked.graph, notes))))

    def _qualifying(self, graph: Graph, keys: pl.DataFrame, notes: list[Note]) -> Asked:
        nodes = keys[NODE].to_numpy(writable=True)
        now = self.present(graph, notes)
        kept = np.flatnonzero(Entities(self.query, graph, nodes).qualify(now))
        if count := len(nodes) - len(kept):
            text = f"{count:,} of {len(nodes):,} {self.table} do not meet its WHERE, and get no ranking"
            notes.append(Note("guessed" if len(kept) else "warning", PLACE, text, count))
        return Asked(graph, Examples(nodes[kept], np.full(len(kept), now)), keys[kept].drop(NODE))

    def _pair_digests(self, links: pl.DataFrame) -> np.ndarray:
        """Where each link is listed both ways, the two are hidden together: one would give the other away."""
        entities, items = (links[f"{end} digest"].to_numpy() for end in ("entity", "item"))
        both_ways = links.join(links, left_on=["entity", "item"], right_on=["item", "entity"], how="semi").height
        return entities + items * np.uint64(1 if both_ways > _MOSTLY * links.height else 3)


def _newest_links(links: pl.DataFrame) -> Linked:
    """Each entity as of the first of its newest links, unless nothing came before that."""
    time = pl.col("time")
    firsts = links.group_by("entity", "item").agg(time.min(), pl.col("counts").any())
    ranked = time.rank("max").over("entity") > (1 - _HIDDEN) * pl.len().over("entity")
    firsts = firsts.with_columns(cut=pl.when(ranked).then(time).min().over("entity"), first=time.min().over("entity"))
    newest = firsts.filter("counts", time >= pl.col("cut"), pl.col("cut") > pl.col("first"))
    nodes, places, owners = np.unique(newest["entity"].to_numpy(), return_index=True, return_inverse=True)
    return Linked.of(Examples(nodes, newest["cut"].to_numpy()[places]), owners, newest["item"].to_numpy())


def _repeat_numbers(graph: Graph, links: pl.DataFrame) -> np.ndarray:
    """uint64: each link's number among those of its pair, from 0, whatever the order of the rows."""
    rows = links.with_columns(order=graph.reader(links["row"].to_numpy(writable=True)).get("digest")[:, 0])
    return rows.select(pl.col("order").rank("ordinal").over("entity", "item") - 1).to_numpy()[:, 0].astype(np.uint64)


def _hide_some(links: pl.DataFrame, examples: Examples, draw: Draw, number: int) -> Linked:
    """A pair is to be found only if all its rows are hidden, so that it is as hard as a later row's new pair is."""
    asked = pl.DataFrame({"entity": examples.nodes, "example": np.arange(len(examples))})
    is_drawn = draw.chances(links["digest"].to_numpy(), number) < _HIDDEN
    drawn = links.filter(is_drawn)
    own = drawn.join(asked, "entity")
    hidden = drawn.join(own, "digest", how="semi")
    own = own.filter("counts").join(links.filter(~is_drawn), ["entity", "item"], how="anti")
    linked = Linked.of(examples, own["example"].to_numpy(), own["item"].to_numpy()).answered()
    return replace(linked, hidden=as_links(hidden["row"].to_numpy(), hidden["item"].to_numpy()))
