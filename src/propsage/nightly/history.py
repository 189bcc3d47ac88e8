"""The graph that all of the data would give, from a cache and only those rows that the cache lacks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from propsage import ingest
from propsage.arrays import spool
from propsage.bundle import Bundle
from propsage.errors import Note
from propsage.graph import ALWAYS, Graph
from propsage.graph.trimming import Differences, find_differences, trimmed
from propsage.ingest import Received
from propsage.live.erasure import anonymous
from propsage.nightly.cache import Cache, Held
from propsage.sources import Fingerprinted

MOST_PENDING = 250_000  # rows that each run reads again, before a graph with them in it is saved
_PIECE = 100_000  # rows
_MOST_ROUNDS = 2  # of fetching the held rows that new ones repeat, before their tables are read whole

# Gives tables, by the model's names for them, the model's columns.
Conform = Callable[[Mapping[str, pl.DataFrame], list[Note]], dict[str, pl.DataFrame]]


class History(NamedTuple):
    received: Received  # its frames are only the rows that were fetched
    cache: Cache | None  # one to save, unless the old one will do


@dataclass(frozen=True, kw_only=True, eq=False)
class Compared:
    """A table as it is now, beside what the cache has of it."""

    rows: Fingerprinted
    held: Held  # the cached rows that it still has
    gone: np.ndarray  # int32: the nodes of the others, which were changed or deleted
    wanted: np.ndarray | None  # uint64: the fingerprints of the rows to fetch; None for all

    @classmethod
    def of(cls, rows: Fingerprinted, cached: Held) -> Self:
        if not len(cached):
            return cls(rows=rows, held=cached, gone=cached.nodes, wanted=None)
        is_there, news = cached.compare(rows.fingerprints(len(cached)))
        return cls(rows=rows, held=cached.filter(is_there), gone=cached.nodes[~is_there], wanted=news)

    def afresh(self) -> Self:
        """This table, as if it had none of the cached rows."""
        return replace(self, held=Held(self.held.scheme), gone=np.append(self.gone, self.held.nodes), wanted=None)

    def also_wanting(self, is_wanted: np.ndarray) -> Self:
        """This table, with some of the held rows fetched too."""
        if self.wanted is None:
            return self
        return replace(self, wanted=np.append(self.wanted, self.held.fingerprints[is_wanted]))

    def fetch(self) -> "Fetched":
        frame, fingerprints = self.rows.fetch(self.wanted)
        if self.wanted is None:
            return Fetched(self, frame, fingerprints, Held(self.held.scheme))
        if len(np.unique(fingerprints)) < len(np.unique(self.wanted)):  # as from a view that calls random()
            return self.afresh().fetch()
        return Fetched(self, frame, fingerprints, self.held.without(self.wanted))


class Fetched(NamedTuple):
    table: Compared
    frame: pl.DataFrame
    fingerprints: np.ndarray  # uint64 [the frame's rows]
    rest: Held  # the table's other rows


def read_history(
    bundle: Bundle,
    cache: Cache,
    tables: Mapping[str, Compared],
    named: np.ndarray,
    conform: Conform,
    notes: list[Note],
) -> History:
    """Add some tables to the model's graph.

    Args:
        bundle: The model.
        cache: What an earlier run left of these same tables.
        tables: By the model's names for them, each beside that cache.
        named: bool [the cached graph's nodes]: those that answers may name, so that the frames must hold their keys.
        conform: Gives fetched rows the model's columns.
        notes: Collects what there is to say of the rows that are fetched.
    """
    start = cache.graph or bundle.graph
    fetched = {}
    for name, table in tables.items():
        if len(table.gone) and not bundle.description.schema.tables[name].key:
            table = table.afresh()  # equal rows with no key are numbered, and a loss changes their numbers
        fetched[name] = table.also_wanting(_naming_rows(bundle, start, table.held.nodes, named)).fetch()
        if cache.graph is None and table.wanted is None and len(fetched[name].frame) > _PIECE:
            fetched[name] = _less_remembered(bundle, name, fetched[name], named, conform)

    rounds = 0
    while True:
        collected: list[Note] = []
        received = _receive(bundle, cache, fetched, conform, collected)
        is_fetched = _mask(received.graph, *received.nodes.values())
        # A new row with a held one's key, or content if there is no key, is only understood beside that one.
        repeating = {name: own.table for name, own in fetched.items() if is_fetched[own.rest.nodes].any()}
        if not repeating:
            break
        for name, table in repeating.items():
            wider = table.also_wanting(is_fetched[table.held.nodes]) if rounds < _MOST_ROUNDS else table.afresh()
            fetched[name] = wider.fetch()
        rounds += 1
    notes += collected
    return _with_next_cache(bundle, cache, fetched, received)


def _less_remembered(bundle: Bundle, name: str, whole: Fetched, named: np.ndarray, conform: Conform) -> Fetched:
    """A whole table, less the rows that the model holds as they are. Trying them a piece at a time spares memory."""
    plan = bundle.description.ingest_plan
    table = plan.schema.tables[name]
    if not table.key:  # its rows are known only together
        return whole
    frame = conform({name: whole.frame}, [])[name]
    nodes = bundle.graph.find(
        ingest.identify(frame, name, table, (), plan.layout.tables[plan.layout.numbers[name]].salt)
    )
    is_held = bundle.graph.has_rows(nodes)
    is_held[is_held] = ~_naming_rows(bundle, bundle.graph, nodes[is_held], named)
    rows = np.flatnonzero(is_held)
    for piece in (rows[span] for span in spool.spans(len(rows), _PIECE)):
        tried = ingest.receive(plan, bundle.graph, {name: frame[piece]}, [], count_dangling=False)
        is_held[piece] = ~_news(tried.graph, find_differences(tried.graph))[nodes[piece]]
    held = whole.rest.adding(whole.fingerprints[is_held], nodes[is_held])
    others = whole.fingerprints[~is_held]
    return Fetched(replace(whole.table, held=held, wanted=others), whole.frame.filter(~is_held), others, held)


def _news(graph: Graph, differences: Differences) -> np.ndarray:
    """bool [nodes]: the rows that the graph's base lacks, or has otherwise in some version."""
    changed = differences.nodes[differences.in_any(differences.columns)]
    is_news = _mask(graph, graph.versions_at(changed, np.full(len(changed), ALWAYS)))
    is_news[len(graph.base) :] = True
    return is_news


def _naming_rows(bundle: Bundle, graph: Graph, rows: np.ndarray, named: np.ndarray) -> np.ndarray:
    """bool [rows]: those that are named, and for each named value of an id column, one row that links to it."""
    is_naming = named[rows]
    description = bundle.description
    schema = description.ingest_plan.schema
    for name in description.question.returned_tables(schema).keys() - schema.tables.keys():
        links = graph.reader(graph.versions_at(rows)).get("links")
        entries = np.flatnonzero(named[links.values] & (graph.base.table[links.values] == graph.layout.numbers[name]))
        is_naming[links.rows[entries[np.unique(links.values[entries], return_index=True)[1]]]] = True
    return is_naming


def _receive(
    bundle: Bundle, cache: Cache, fetched: Mapping[str, Fetched], conform: Conform, notes: list[Note]
) -> Received:
    graph = bundle.graph
    if cache.graph is not None:
        graph = ingest.restore_rows(cache.graph, bundle.graph, _gone(fetched))
    frames = conform({name: own.frame for name, own in fetched.items()}, notes)
    return ingest.receive(bundle.description.ingest_plan, graph, frames, notes)


def _with_next_cache(bundle: Bundle, cache: Cache, fetched: Mapping[str, Fetched], received: Received) -> History:
    """Decide what to save: nothing, the rows that the model itself holds, or a graph with every row in it."""
    differences = find_differences(received.graph)
    is_news = _news(received.graph, differences)
    graph = trimmed(received.graph, differences)
    nodes = {name: received.nodes[graph.layout.numbers[name]] for name in fetched}
    pending = sum(int(is_news[own].sum()) for own in nodes.values())
    quick = graph.compacted_if_slow()
    saves_graph = quick is not graph and len(graph) > MOST_PENDING
    if cache.graph is not None:
        gone = _gone(fetched)
        deleted = gone[~_mask(graph, *nodes.values())[gone]]
        is_models = bundle.graph.has_rows(np.where(deleted < len(bundle.graph), deleted, -1))
        saves_graph |= not is_models.all()  # the cache must not outlast a deleted row
        pending = max(pending, len(gone))

    if saves_graph or pending > MOST_PENDING:
        whole = anonymous(quick.compacted() if len(quick.overlaid) else quick, first=len(bundle.graph))
        held = {name: own.rest.adding(own.fingerprints, nodes[name]) for name, own in fetched.items()}
        return History(replace(received, graph=whole), replace(cache, graph=whole, tables=held))
    received = replace(received, graph=quick)
    is_old = {name: ~is_news[own] for name, own in nodes.items()}
    size = sum(map(len, cache.tables.values()))
    gain = sum(len(own.rest) + int(is_old[name].sum()) for name, own in fetched.items()) - (size - len(_gone(fetched)))
    if cache.graph is not None or not is_worth_saving(gain, size):
        return History(received, None)
    held = {
        name: own.rest.adding(own.fingerprints[is_old[name]], nodes[name][is_old[name]])
        for name, own in fetched.items()
    }
    return History(received, replace(cache, tables=held))


def is_worth_saving(gain: int, size: int) -> bool:
    """Whether a cache of some rows should be written again, to hold a few more."""
    return gain > size // 100


def _gone(fetched: Mapping[str, Fetched]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int32), *(own.table.gone for own in fetched.values())])


def _mask(graph: Graph, *nodes: np.ndarray) -> np.ndarray:
    """bool [the graph's nodes]."""
    mask = np.zeros(len(graph), bool)
    for some in nodes:
        mask[some] = True
    return mask
