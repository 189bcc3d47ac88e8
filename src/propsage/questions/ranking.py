"""What the questions that rank items have in common, and the one that a link as the target asks."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from propsage import ingest, values
from propsage.errors import DataError, Note, SettingError, argument, plural
from propsage.graph import Graph, Layout, is_moment
from propsage.ingest import IngestPlan, Received
from propsage.query.reaching import link_number
from propsage.query.terms import Path, Step
from propsage.questions.arguments import name_of, read_examples
from propsage.questions.base import Question
from propsage.questions.examples import TEST, examples_of, read_split
from propsage.questions.keys import NODE, every_key, key_origins, keys_of
from propsage.questions.requests import Asked, Remembered, Request, Shortlist, already_received
from propsage.ranking import Draw, Linked, Reading
from propsage.ranking.links import as_links, final_links, rows_of
from propsage.sampling import Examples
from propsage.schema import Link, Schema, TableSchema
from propsage.sources import KeyOrigin
from propsage.tables import match_name

ANSWER_COLUMNS = "rank", "prediction", "score"
EXAMPLE = "example"  # the columns of the frame that `ask_labelled` gives, which has a row for each link
ITEM = "item"

_FEW_PLACES = 1000


@dataclass(frozen=True, kw_only=True)
class RankingQuestion(Question):
    """Its answer is a list of rows of one table, the items. Rows of another, or the same, make the links to them."""

    reads_labels: ClassVar[bool] = False
    has_repeats: ClassVar[bool] = True  # an item that the entity has linked to already can be the answer
    headline: ClassVar[str] = "map"

    @property
    @abstractmethod
    def top(self) -> int:
        """How many items an answer has, unless more or fewer are asked for."""

    @property
    @abstractmethod
    def item_path(self) -> Path:
        """From a row that makes a link, up to its item."""

    @property
    def items(self) -> str:
        """The table that is ranked."""
        return self.item_path[-1].parent

    @property
    def item_key(self) -> str:
        return self.item_path[-1].link

    @property
    def window(self) -> int | None:
        """About how long the links are waited for."""
        return None

    def reading(self, layout: Layout) -> Reading:
        """Which links are ranked. A fit works out the rest of what is read."""
        table = layout.numbers[self.item_path[0].table]
        return Reading(
            table=table,
            items=layout.numbers[self.items],
            item=tuple(link_number(layout, step) for step in self.item_path),
            entity=None,
            rows_ask=True,
            is_dated=layout.tables[table].dated,
        )

    def returned_tables(self, schema: Schema) -> dict[str, tuple[str, ...]]:
        return {self.items: (self.item_key,)} | super().returned_tables(schema)

    def key_origins(self, model: Remembered) -> dict[str, KeyOrigin]:
        schema = model.plan.schema
        table, key = self.subject(schema)
        named = Link(columns=key, table=table), Link(columns=("prediction",), table=self.items)
        return key_origins([*named, *self.naming(schema).links], model.keys, schema)

    def training_nodes(
        self, plan: IngestPlan, built: Received, labelled: pl.DataFrame, rows: np.ndarray, notes: list[Note]
    ) -> tuple[Graph, np.ndarray]:
        raise TypeError("A ranking is learned from `learning_examples`.")

    # Its examples, and the links that are their answers.

    @abstractmethod
    def learning_examples(self, built: Received, plan: IngestPlan, labelled: pl.DataFrame, draw: Draw) -> list[Linked]:
        """One set, if the examples can be split by time. Otherwise several, of which the first is for validation."""

    def settles(self, times: np.ndarray) -> np.ndarray:
        """When the answers of examples at these times are whole."""
        return times

    def askers(self, asked: Asked) -> Examples:
        """The entity or the row that each example is about."""
        return Examples(self.subject_nodes(asked)[1], asked.examples.times)

    def as_asked(self, model: Remembered, askers: Examples) -> Asked:
        """The inverse of `askers`, for remembered ones. It need have no keys."""
        return Asked(model.graph, askers, pl.DataFrame())

    def weigh(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        """For versions of rows that make links: 1 for those that the question would count, and 0 for the rest."""
        return np.ones(len(nodes), np.float32)

    def allowed(self, graph: Graph, now: int) -> np.ndarray | None:
        """bool [nodes], if the question itself limits the items."""
        return None

    # What to rank.

    def check_request(self, request: Request) -> None:
        top = request.top
        if top is not None and (isinstance(top, bool) or not isinstance(top, Integral) or int(top) < 1):
            raise SettingError(f"{argument('top')} must be a whole number of at least 1, not {top!r}.")

    def shortlist(self, model: Remembered, received: Received, request: Request, notes: list[Note]) -> Shortlist:
        """The items that a request may get, and how many."""
        among = None
        if request.among is not None:
            among = self.find_items(model.plan, received.graph, request.among, notes)
        top = int(request.top or self.top)
        if top > _FEW_PLACES:  # so that asking for everything makes no room for more than there is
            top = min(top, max(_FEW_PLACES, len(rows_of(received.graph, model.plan.layout.numbers[self.items]))))
        all_keys = cache(
            lambda: every_key(model.keys, received, model.plan.schema, self.items, self.item_key).sort(NODE)
        )
        return Shortlist(
            graph=received.graph,
            top=top,
            among=among,
            repeats=self.has_repeats and request.repeats,
            find_keys=lambda items: keys_of(all_keys(), items),
        )

    def find_items(self, plan: IngestPlan, graph: Graph, given: Any, notes: list[Note]) -> np.ndarray:
        """The nodes of the items in a list of keys, a frame or a file."""
        place = name_of(given, "among")
        is_one_column = len(getattr(given, "shape", ())) == 1
        if is_one_column or isinstance(given, list | tuple | set | frozenset | range):
            keys = pl.Series(self.item_key, [values.plain_value(key, None) for key in given], pl.String, strict=False)
        else:
            frame = read_examples(given, None, notes)
            keys = frame[self._item_column(plan, frame, place, frame.columns if frame.width == 1 else ())]
        nodes = graph.find(self.item_digests(plan, keys, place)[1])
        if unknown := int(np.sum(nodes < 0)):
            text = f"{plural(unknown, 'key names', 'keys name')} no row of {self.items}, and cannot be ranked"
            notes.append(Note("warning", place, text, unknown))
        return np.unique(nodes[nodes >= 0])

    def ask(self, model: Remembered, request: Request, notes: list[Note], *, only_unlabelled: bool) -> Asked:
        received = request.receive(request.data, notes)
        shortlist = self.shortlist(model, received, request, notes)
        request = replace(request, receive=already_received(received))
        asked = self.ask_whom(model, request, notes, only_unlabelled=only_unlabelled)
        return replace(asked, shortlist=shortlist)

    def ask_whom(self, model: Remembered, request: Request, notes: list[Note], *, only_unlabelled: bool) -> Asked:
        """`ask`, less the items."""
        return super().ask(model, request, notes, only_unlabelled=only_unlabelled)

    def ask_one(
        self, model: Remembered, request: Request, parts: list[object], notes: list[Note]
    ) -> tuple[Asked, Received]:
        """The parts are the example's key, then any item's, and then any time."""
        received = request.receive(request.data, notes)
        size = len(self.naming(model.plan.schema).key)
        if len(parts) == 1 and isinstance(parts[0], str):
            parts = [part.strip() for part in parts[0].split(",", size + 1)]
        item = parts[size : size + 1]
        asked = self.ask_key(model.plan, received.graph, [*parts[:size], *parts[size + 1 :]], notes)
        shortlist = self.shortlist(model, received, replace(request, among=item or None), [])
        if shortlist.among is not None and not len(shortlist.among):
            raise DataError(f"The model remembers no row {item[0]!r} of {self.items}. If it is new, give its data.")
        return replace(asked, shortlist=shortlist), received

    def ask_labelled(self, model: Remembered, request: Request, notes: list[Note]) -> tuple[Asked, pl.DataFrame]:
        """The frame has the place of an EXAMPLE and the node of an ITEM for each link that is to be found."""
        if request.atoms or request.labels is None:
            return super().ask_labelled(model, request, notes)
        self._refuse_as_of(request)
        received = request.receive(request.data, notes)
        place = name_of(request.labels, "labels")
        frame = read_examples(request.labels, self.naming(model.plan.schema), notes)
        is_test = read_split(frame, place) == TEST
        frame = frame.filter(is_test) if is_test.any() else frame
        taken = self.naming(model.plan.schema).key
        column = self._item_column(model.plan, frame.drop(taken, strict=False), place, ["label"])
        frame = frame.explode(column) if frame[column].dtype.is_nested() else frame
        filled, digests = self.item_digests(model.plan, frame[column], place)
        asked = self.ask_keys(model.plan, received.graph, frame[filled].drop(column), place, notes)
        items = ingest.add_keys(asked.graph, model.plan.layout.numbers[self.items], digests)[1]
        return self._with_answers(model, received, request, asked, np.arange(len(items)), items, notes)

    def _with_answers(
        self,
        model: Remembered,
        received: Received,
        request: Request,
        asked: Asked,
        places: np.ndarray,
        items: np.ndarray,
        notes: list[Note],
    ) -> tuple[Asked, pl.DataFrame]:
        shortlist = self.shortlist(model, received, request, notes)
        return replace(asked, shortlist=shortlist), pl.DataFrame({EXAMPLE: places, ITEM: items})

    def _item_column(self, plan: IngestPlan, frame: pl.DataFrame, place: str, others: Any) -> str:
        own_key = plan.schema.tables[self.items].key if self.items in plan.schema.tables else ()
        for name in (*others, self.item_key, *own_key):
            if column := match_name(name, frame.columns):
                return column
        raise DataError(f"{place} needs a column called {self.item_key!r}. It has {', '.join(frame.columns)}.")

    def item_digests(self, plan: IngestPlan, keys: pl.Series, place: str) -> tuple[np.ndarray, np.ndarray]:
        """The places of the keys that are not empty, and their digests."""
        values.check_digits(keys, place)
        filled, spelt = values.present(values.as_keys(keys.to_frame(), [keys.name]))
        return filled, ingest.key_digests(spelt, plan.layout.tables[plan.layout.numbers[self.items]])

    def _same_items(self, items: np.ndarray, graph: Graph, other: Graph) -> np.ndarray:
        """The nodes that some items of one graph have in another, or would have if they came."""
        return ingest.add_keys(other, other.layout.numbers[self.items], graph.reader(items).get("digest"))[1]


@dataclass(frozen=True, kw_only=True)
class LinkQuestion(RankingQuestion):
    """The target is a link. Examples are its table's rows, each at its own time, which see earlier rows' links."""

    kind: ClassVar[str] = "link"
    headline: ClassVar[str] = "mrr"

    parent: str  # the table that the link names

    @property
    def top(self) -> int:
        return 10

    @property
    def item_path(self) -> Path:
        return (Step(table=self.table, link=self.column, parent=self.parent, down=False),)

    def label_schema(self, schema: Schema) -> TableSchema:
        return schema.tables[self.table]

    def subject(self, schema: Schema) -> tuple[str, tuple[str, ...]]:
        return self.table, schema.tables[self.table].key

    def naming(self, schema: Schema) -> TableSchema:
        """It has no time: asked as of a later one, a row would see its own link."""
        table = schema.tables[self.table]
        return TableSchema(key=table.key, time=table.time if table.time in table.key else None, formats=table.formats)

    def optional(self, table: str) -> set[str]:
        return {self.column} if table == self.table else set()

    def adapt(self, plan: IngestPlan) -> IngestPlan:
        return replace(plan, ignored_links=frozenset())

    def learning_examples(self, built: Received, plan: IngestPlan, labelled: pl.DataFrame, draw: Draw) -> list[Linked]:
        graph = built.graph
        reading = self.reading(plan.layout)
        examples = examples_of(graph, reading.table, rows_of(graph, reading.table))
        if reading.is_dated:
            examples = examples.take(np.flatnonzero(is_moment(examples.times)))
        linked = Linked.of(examples, *self._links_of(graph, examples.nodes)).answered()
        if len(linked) and np.ptp(linked.examples.times):
            return [linked.take(draw.newest(graph, linked.examples))]
        rounds = [linked.take(places) for places in draw.rounds(graph, linked.examples)]
        return [replace(one, hidden=as_links(one.examples.nodes[one.truth.rows], one.truth.slots)) for one in rounds]

    def ask_rows(self, model: Remembered, received: Received, notes: list[Note], *, only_unlabelled: bool) -> Asked:
        asked = super().ask_rows(model, received, notes, only_unlabelled=False)
        if received.frames or not only_unlabelled:
            return asked
        empty = np.delete(np.arange(len(asked.examples)), self._links_of(asked.graph, asked.examples.nodes)[0])
        if not len(empty):
            text = f"every remembered row has a {self.column}. Give new rows to rank for, or {argument('at', 'FILE')}"
            notes.append(Note("warning", self.table, text))
        return Asked(asked.graph, asked.examples.take(empty), asked.keys[empty])

    def ask_own_labels(self, model: Remembered, request: Request, notes: list[Note]) -> tuple[Asked, pl.DataFrame]:
        """Undated rows read none of the data's links, so that the figure holds for rows that arrive without any."""
        received = request.receive(request.data, notes)
        frame = received.frames.get(self.table)
        if frame is None or frame[self.column].null_count() == frame.height:
            raise DataError(
                f"The data has no {self.place} to evaluate against. Add it, or give {argument('labels', 'FILE')}."
            )
        graph = received.graph
        places, items = self._links_of(graph, received.nodes[graph.layout.numbers[self.table]])
        if not model.plan.dated:
            emptied = frame.with_columns(pl.lit(None, pl.String).alias(self.column))
            before = received.before.graph if received.before else model.graph
            received = ingest.receive(model.plan, before, {**received.frames, self.table: emptied}, [])
            items = self._same_items(items, graph, received.graph)
        asked = self.ask_rows(model, received, notes, only_unlabelled=False)
        if empty := len(asked.examples) - len(np.unique(places)):
            notes.append(Note("dropped", self.place, f"it is empty in {plural(empty, 'row')}, not evaluated", empty))
        return self._with_answers(model, received, request, asked, places, items, notes)

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"parent": self.parent}

    @classmethod
    def restored(cls, stored: Mapping[str, Any], **own: Any) -> Self:
        return super().restored(stored, parent=stored["parent"], **own)

    def _links_of(self, graph: Graph, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each link that some rows make: the row's place, and the item."""
        links = final_links(graph, rows, (), self.reading(graph.layout).item)
        return links["place"].to_numpy(), links["item"].to_numpy(writable=True)
