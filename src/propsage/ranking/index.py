"""A graph's links between entities and items, with the tokens of both, as sorted lists for the kernels.

The lists of a graph's base are made once in a process. Those of its overlay are made for each graph, and cost only as
much as the overlay.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from propsage.arrays.ordering import order_by
from propsage.arrays.ragged import offsets_of
from propsage.features import Encoding
from propsage.graph import ALWAYS, UNKNOWN, Graph, Rows, Visibility
from propsage.kernels.link_lists import ENTRY, TIE_BITS, Layer, Lists
from propsage.kernels.ranking import EVERYTHING, ID_BITS, ID_MASK, NOBODY
from propsage.query.reaching import LATEST
from propsage.ranking.ends import Reached, follow, tokens
from propsage.ranking.plan import End, Reading

Weigh = Callable[[Graph, np.ndarray], np.ndarray]  # for versions of rows that make links: 1 if each counts, else 0

_EMPTY = Layer(np.empty(0, np.int64), np.zeros(1, np.int64), np.empty(0, ENTRY))


class Layers(NamedTuple):
    """One layer of each of an `Index`'s lists."""

    by_entity: Layer = _EMPTY
    by_item: Layer = _EMPTY
    links: Layer = _EMPTY
    traits: Layer = _EMPTY
    holders: Layer = _EMPTY


class _Entries(NamedTuple):
    keys: np.ndarray  # int64 [entries]
    entries: np.ndarray  # ENTRY [entries]


_bases: WeakKeyDictionary[Rows, dict[Reading, Layers]] = WeakKeyDictionary()
_overlays: WeakKeyDictionary[Rows, dict[Reading, tuple[Lists, ...]]] = WeakKeyDictionary()


def row_ties(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """int64 [nodes]: what stands for each row in the ties of its entries, whichever version made them."""
    firsts = graph.versions_at(nodes, np.full(len(nodes), ALWAYS))
    return (graph.reader(firsts).get("digest")[:, 0] >> np.uint64(TIE_BITS + 1)).astype(np.int64)


def without_links(lists: Sequence[Lists], is_hidden: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> list[Lists]:
    """The lists of a graph with no overlay, as if some links had never been made. Those go by row and item."""
    by_entity, by_item, links, *others = lists
    smaller = []
    for own in (by_entity, by_item, links):
        keys, offsets, entries = own.base
        items = keys.repeat(np.diff(offsets)) if own is by_item else entries["other"]
        kept = np.flatnonzero(~is_hidden(entries["row"], items))
        smaller.append(Lists(Layer(keys, kept.searchsorted(offsets), entries.take(kept)), _EMPTY, _EMPTY))
    return [*smaller, *others]


@dataclass(frozen=True, eq=False)
class Indexer:
    reading: Reading
    encoding: Encoding
    weigh: Weigh

    def lists(self, graph: Graph) -> tuple[Lists, ...]:
        """The lists of an `Index`, in its order."""
        of_overlay = _overlays.setdefault(graph.overlay, {})
        if self.reading not in of_overlay:
            frozen = Graph.frozen(graph.layout, graph.base, graph.index, graph.edges)
            of_base = _bases.setdefault(graph.base, {})
            if self.reading not in of_base:
                rows = {table: np.flatnonzero(graph.base.table == table) for table in self._ends}
                of_base[self.reading] = self._layers(frozen, rows)
            changed = {table: self._changed_rows(graph, table) for table in self._ends}
            removed = self._layers(frozen, {table: rows[rows < len(frozen)] for table, rows in changed.items()})
            of_overlay[self.reading] = tuple(map(Lists, of_base[self.reading], self._layers(graph, changed), removed))
        return of_overlay[self.reading]

    @cached_property
    def _contexts(self) -> list[End]:
        """As they are reached from the rows that make links."""
        route = () if self.reading.rows_ask else self.reading.entity or ()
        return [end.after(route) for end in self.reading.contexts]

    @cached_property
    def _ends(self) -> dict[int, list[End]]:
        """For each table whose rows make entries, all that is read from those rows."""
        reading = self.reading
        ends = {reading.table: [End(route=reading.item), End(route=reading.entity or ()), *self._contexts]}
        ends.setdefault(reading.items, [])
        for trait in reading.traits:
            ends.setdefault(trait.table, []).extend([End(route=trait.item), trait.value])
        return ends

    def _changed_rows(self, graph: Graph, table: int) -> np.ndarray:
        """Every version of the table's rows that are in the overlay, or that read a row which is."""
        layout = graph.layout
        changed = [graph.overlaid[graph.overlay.table == table]]
        routes = {
            end.route[:length]
            for end in self._ends[table]
            for length in range(1, len(end.route) + 1)
            if length < len(end.route) or end.slot is not None or layout.links[end.route[-1]].late
        }
        for route in routes:
            nodes = graph.overlaid[graph.overlay.table == layout.links[route[-1]].parent]
            for link in reversed(route if len(nodes) else ()):
                others = tuple(at for at, relation in enumerate(layout.relations) if relation.link != link)
                runs = Visibility(layout=layout, ignored=others).children(graph, nodes, np.full(len(nodes), LATEST))
                nodes = graph.with_versions(graph.newest(runs, runs.counts)[1])
            changed.append(nodes)
        return np.unique(np.concatenate(changed))

    def _layers(self, graph: Graph, nodes: dict[int, np.ndarray]) -> Layers:
        """The entries that some rows make. They include all the versions of each row."""
        reading = self.reading
        makers = {table: _Makers.of(graph, own, reading) for table, own in nodes.items() if len(own)}
        layers = Layers()
        if own := makers.get(reading.table):
            weights = self.weigh(graph, own.nodes)
            items = own.follow(reading.item)
            entities = own.follow(reading.entity or ())
            if reading.entity is None:
                entities = entities.take(np.empty(0, np.int64))
            links = [own.pair(own.constant(EVERYTHING), items, weights, reading.delay)]
            links += [
                own.pair(own.tokens(self.encoding, end, number), items, weights, reading.delay)
                for number, end in enumerate(self._contexts)
            ]
            layers = layers._replace(
                links=_sorted(links),
                by_entity=_sorted([own.pair(entities, items, weights, reading.delay)]),
                by_item=_sorted([own.pair(items, own.or_else(entities, NOBODY), weights, reading.delay)]),
            )
        traits = []
        holders = []
        if own := makers.get(reading.items):
            holders.append(own.pair(own.constant(EVERYTHING), own.follow(())))
        for number, trait in enumerate(reading.traits):
            if own := makers.get(trait.table):
                items = own.follow(trait.item)
                values = own.tokens(self.encoding, trait.value, number)
                traits.append(own.pair(items, values))
                keys, entries = own.pair(values, items)
                holders.append(_Entries(keys & ID_MASK, entries))
        return layers._replace(traits=_sorted(traits), holders=_sorted(holders))


@dataclass(frozen=True, eq=False)
class _Makers:
    """Rows that make entries. Each version of one reads its parents as they were when it became visible."""

    graph: Graph
    is_dated: bool
    nodes: np.ndarray  # int32 [versions]
    firsts: np.ndarray  # int32 [versions]: the node that stands for each one's row
    nows: np.ndarray  # int64 [versions]: just after each became visible
    ties: np.ndarray  # int64 [versions]

    @classmethod
    def of(cls, graph: Graph, nodes: np.ndarray, reading: Reading) -> "_Makers":
        nodes = nodes[~graph.reader(nodes).get("stub")].astype(np.int32)
        firsts = graph.versions_at(nodes, np.full(len(nodes), ALWAYS))
        nows = graph.reader(nodes).get("visible") + 1
        return cls(graph, reading.is_dated, nodes, firsts, nows, row_ties(graph, nodes))

    def follow(self, route: tuple[int, ...]) -> Reached:
        return follow(self.graph, self.firsts, self.nows, route)

    def tokens(self, encoding: Encoding, end: End, number: int) -> Reached:
        reached = tokens(self.graph, encoding, self.firsts, self.nows, end)
        reached.ids[:] |= (number + 1) << ID_BITS
        reached.digests[:] += np.uint64(number * 40_503)  # so that one parent under two links has two ties
        return reached

    def constant(self, id_: int, places: np.ndarray | None = None) -> Reached:
        places = np.arange(len(self.nodes)) if places is None else places
        always = np.full(len(places), ALWAYS)
        weights = np.ones(len(places), np.float32)
        return Reached(places, np.full(len(places), id_), np.zeros(len(places), np.uint64), weights, always, always)

    def or_else(self, reached: Reached, id_: int) -> Reached:
        """What was reached, and this id for each row that reached nothing."""
        rest = np.flatnonzero(np.bincount(reached.places, minlength=len(self.nodes)) == 0)
        if not len(rest):
            return reached
        both = Reached(*map(np.append, vars(reached).values(), vars(self.constant(id_, rest)).values()))
        return both.take(np.argsort(both.places, kind="stable"))

    def pair(self, keys: Reached, others: Reached, weights: np.ndarray | None = None, delay: int = 0) -> _Entries:
        """An entry for each key and other that one row leads to. Of a row's versions, the oldest with both makes it."""
        counts = np.bincount(others.places, minlength=len(self.nodes))
        repeats = counts[keys.places]
        left = np.arange(len(repeats)).repeat(repeats)
        right = (offsets_of(counts)[keys.places] - offsets_of(repeats)[:-1])[left] + np.arange(len(left))
        places = keys.places[left]
        entries = np.empty(len(left), ENTRY)
        entries["other"] = others.ids[right]
        entries["row"] = self.nodes[places]
        digests = (keys.digests[left] + others.digests[right]) % np.uint64(1 << TIE_BITS)
        entries["tie"] = self.ties[places] << TIE_BITS | digests.astype(np.int64)
        entries["weight"] = keys.weights[left] * others.weights[right] if weights is None else weights[places]
        entries["visible"] = ALWAYS
        if self.is_dated:
            known = [np.maximum(side.read, side.shown)[picks] for side, picks in ((keys, left), (others, right))]
            visible = np.maximum.reduce([self.nows[places] - 1, *known])
            entries["visible"] = np.where(np.abs(visible) < UNKNOWN, visible + delay, visible)
        made = _Entries(keys.ids[left], entries)
        if np.array_equal(self.nodes, self.firsts):
            return made
        order = np.lexsort((self.nows[places], entries["visible"]))
        named = pl.DataFrame({"row": self.firsts[places], "key": made.keys, "other": entries["other"]})[order]
        kept = order[named.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()]
        return _Entries(made.keys[kept], entries[kept])


def _sorted(parts: list[_Entries]) -> Layer:
    if not sum(len(part.keys) for part in parts):
        return _EMPTY
    keys, entries = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    order = order_by(keys, entries["visible"], entries["tie"])
    keys = keys[order]
    distinct = keys[np.append(True, keys[1:] != keys[:-1])]
    if distinct[-1] - distinct[0] < 4 * len(distinct):  # with no gaps, a key's place is known without a search
        distinct = np.arange(distinct[0], distinct[-1] + 1)
    return Layer(distinct, np.append(keys.searchsorted(distinct), len(keys)), entries.take(order))
