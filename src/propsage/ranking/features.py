"""The features of an example and a candidate item: their names, what each is about, and who works them out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from propsage.features import Encoder, Encoding
from propsage.graph import Graph, Layout
from propsage.graph.visibility import known_dates
from propsage.kernels import pair_columns, pair_history, pair_paths
from propsage.kernels.pair_history import NEWEST_PLACES, Pairs
from propsage.kernels.ranking import HALF_LIVES, Askers, Index
from propsage.ranking import scratch
from propsage.ranking.ends import column_values, destination, encoder_at, follow
from propsage.ranking.plan import End, RankerPlan

_SCALES = [f"half-life {number + 1}" for number in range(HALF_LIVES)]
_LIKENESSES = "shared", "rare", "rarest", "cosine squared", "cosine cubed", "swing"
_PAIR, _ENTITY = range(2)
_HISTORY = [
    *((_PAIR, name) for name in ("count", "counted", "share")),
    *((_ENTITY, name) for name in ("links", "items", "repeats")),
    *((_PAIR, name) for name in ("age", "second age", "oldest age", "overdue", "occasions since", "items since")),
    *((_PAIR, name) for name in ("share since first", "share of few", "share of many")),
    *((_ENTITY, name) for name in ("occasions", "age", "oldest age", "pace", "stays")),
    (_PAIR, "lift"),
    *((_PAIR, f"{name}, {scale}") for name in ("faded count", "faded share") for scale in _SCALES),
]
_ITEM = [
    *("links", "counted", "repeats", "oldest age", "silence"),
    *(f"age of link {place}" for place in NEWEST_PLACES),
    *(f"{name}, {scale}" for name in ("share", "trend") for scale in _SCALES),
]
_PATHS = [
    *_LIKENESSES,
    *(f"{name}, per link" for name in _LIKENESSES),
    *("nearest", "neighbor share", "recent", "newest", "seed share", "best seed", "seed cosines", "seed chances"),
    *("newest seed", "neighbor age", "others since"),
]
_PRODUCTS = "faded share by popularity", "faded share by trend", "faded share by lift"
_CONTACTS = "out, out", "in, out", "out, in", "in, in", "any", "is itself", "links from it"


@dataclass(frozen=True)
class Topic:
    """What some features are about, as a person would name it."""

    kind: Literal["column", "relation"]
    place: str  # TABLE.COLUMN
    text: str


@dataclass(frozen=True)
class Feature:
    topic: Topic
    name: str  # within the topic


@dataclass(frozen=True, eq=False)
class Batch:
    """Some examples with their candidates, and all that their features are read from."""

    graph: Graph
    index: Index
    askers: Askers
    directs: np.ndarray  # int64 [examples], as `Visibility.direct_limits` gives them
    pairs: Pairs

    @property
    def owners(self) -> np.ndarray:
        """The example of each pair."""
        return np.arange(len(self.directs)).repeat(np.diff(self.pairs.offsets))


@dataclass(frozen=True, eq=False)
class Family:
    features: Sequence[Feature]
    fill: Callable[[Batch, int, np.ndarray], None]  # writes its columns of a matrix, from the given one on


def name_of(end: End, layout: Layout, encoding: Encoding) -> str:
    """TABLE.COLUMN."""
    if end.slot is None:
        return layout.link_name(end.route[-1])
    encoder = encoder_at(encoding, end.slot)
    return f"{layout.tables[encoder.table].name}.{encoder.column}"


def families(plan: RankerPlan, layout: Layout, encoding: Encoding) -> list[Family]:
    return [*_of_links(plan, layout), *_of_columns(plan, layout, encoding)]


def _of_links(plan: RankerPlan, layout: Layout) -> Iterator[Family]:
    reading = plan.reading
    rows = layout.tables[reading.table].name
    link = layout.link_name(reading.item[-1])
    item = layout.links[reading.item[-1]].name

    def family(text: str, names: Sequence[str], kernel: Any) -> Family:
        return Family([Feature(Topic("relation", link, text), name) for name in names], partial(_run, kernel, None))

    yield family(f"how popular this {item} is in {rows}", _ITEM, pair_history.describe_items)
    if reading.entity is None:
        return
    entity = layout.links[reading.entity[-1]].name if reading.entity else "row"
    texts = f"earlier {rows} of this {entity} with this {item}", f"the habits of this {entity} in {rows}"
    features = [Feature(Topic("relation", link, texts[about]), name) for about, name in _HISTORY]
    yield Family(features, partial(_run, pair_history.describe_history, lambda batch: [batch.index.by_entity]))
    yield family(
        f"the {rows} of others who have a {item} in common with this {entity}", _PATHS, pair_paths.describe_paths
    )
    if reading.is_dated:
        yield Family([Feature(features[0].topic, name) for name in _PRODUCTS], _fill_products)
        text = f"what others went on to in {rows}, after the newest {item} of this {entity}"
        yield family(text, ("after a few", "after the last"), pair_paths.describe_next)
    if destination(layout, reading.table, reading.entity) == reading.items:
        texts = f"earlier {rows} the other way, to this {entity}", f"all {rows} that name this {entity} as their {item}"
        features = [Feature(Topic("relation", link, texts[about]), name) for about, name in _HISTORY]
        yield Family(features, partial(_run, pair_history.describe_history, lambda batch: [batch.index.by_item]))
        yield family(f"contacts that the two have in common in {rows}", _CONTACTS, pair_paths.describe_contacts)


def _of_columns(plan: RankerPlan, layout: Layout, encoding: Encoding) -> Iterator[Family]:
    reading = plan.reading

    def features(ends: Sequence[End], text: str, names: Sequence[str]) -> list[Feature]:
        places = [name_of(end, layout, encoding) for end in ends]
        return [Feature(Topic("column", place, text.format(place)), name) for place in places for name in names]

    def with_slots(slots: Sequence[int]) -> Callable[[Batch], list[Any]]:
        return lambda batch: [_cells(batch.graph), np.array(slots, np.int64) + 1]  # a value follows the slot for gaps

    of_item = "{} of the item"
    of_asker = "{} of the example"
    if reading.contexts:
        names = "share", "squared share", "newest share"
        yield Family(features(reading.contexts, of_asker, names), partial(_run, pair_paths.describe_contexts, None))
    if reading.traits:
        ends = [trait.value for trait in reading.traits]
        names_of_traits = "share", "usual", "newest", "asker's own", "of peers"
        yield Family(features(ends, of_item, names_of_traits), partial(_run, pair_columns.describe_traits, None))
    if plan.link_numbers:
        ends = [End(slot=slot) for slot in plan.link_numbers]
        fill = partial(_run, pair_columns.describe_link_numbers, with_slots(plan.link_numbers))
        yield Family(
            features(ends, "{} in earlier rows", ("item's mean", "newest", "over the item's", "over the entity's")),
            fill,
        )
    numbers = [slot for slot in plan.item_columns if encoder_at(encoding, slot).kind == "number"]
    if numbers and reading.entity is not None:
        fill = partial(_run, pair_columns.describe_nearness, with_slots(numbers))
        yield Family(
            features([End(slot=slot) for slot in numbers], of_item, ("from the mean", "from the nearest")), fill
        )
    columns = [(End(slot=slot), of_item, _fill_item_column) for slot in plan.item_columns]
    for end, text, fill_column in (*columns, *((end, of_asker, _fill_asker_column) for end in plan.asker_columns)):
        encoder = encoder_at(encoding, end.slot or 0)
        yield Family(features([end], text, ["value"]), partial(fill_column, end, encoder))


def _run(kernel: Any, more: Callable[[Batch], list[Any]] | None, batch: Batch, first: int, out: np.ndarray) -> None:
    arguments = batch.index, batch.askers, batch.pairs, first, out, *(more(batch) if more else ())
    scratch.run(kernel, len(batch.directs), batch.index.node_ids + len(batch.graph), *arguments)


def _fill_products(batch: Batch, first: int, out: np.ndarray) -> None:
    """A pair's past, scaled by how its item is doing now. Trees need many splits to make a product.

    The features of items and of history come first, in that order.
    """
    shares = out[:, pair_history.ITEM_SHARES : pair_history.ITEM_TRENDS] + np.float32(1e-5)
    history = out[:, pair_history.ITEM_FEATURES :]
    faded = history[:, pair_history.FADED_SHARE + 1] + history[:, pair_history.FADED_SHARE + 2]
    out[:, first] = faded * np.cbrt(shares[:, 0])
    out[:, first + 1] = faded * np.sqrt(shares[:, 0] / shares[:, -1])
    out[:, first + 2] = faded * np.sqrt(history[:, pair_history.LIFT])


def _cells(graph: Graph) -> pair_columns.Cells:
    return pair_columns.Cells(graph.layers, graph.base["cells"].arrays, graph.overlay["cells"].arrays)


def _fill_item_column(end: End, encoder: Encoder, batch: Batch, first: int, out: np.ndarray) -> None:
    out[:, first] = _values(batch, encoder, batch.pairs.items, batch.askers.nows[batch.owners])


def _fill_asker_column(end: End, encoder: Encoder, batch: Batch, first: int, out: np.ndarray) -> None:
    known = np.flatnonzero(batch.askers.nodes >= 0)
    reached = follow(batch.graph, batch.askers.nodes[known].astype(np.int32), batch.askers.nows[known], end.route)
    places = known[reached.places]
    nodes = reached.ids.astype(np.int32)
    nows = batch.askers.nows[places]
    read = np.maximum(reached.read, batch.graph.reader(nodes).get("visible"))
    is_seen = (read < batch.directs[places]) & (reached.shown < nows)
    values = np.full(len(batch.directs), np.nan)
    values[places[is_seen]] = _values(batch, encoder, nodes[is_seen], nows[is_seen])
    out[:, first] = values[batch.owners]


def _values(batch: Batch, encoder: Encoder, nodes: np.ndarray, nows: np.ndarray) -> np.ndarray:
    """A date is read as its age, and one that is still to come as missing."""
    values = column_values(batch.graph, encoder, nodes, nows)
    if encoder.kind == "date" and batch.index.is_dated:
        return np.where(known_dates(values, nows), nows - values, np.nan)
    return values.clip(-1e30, 1e30)
